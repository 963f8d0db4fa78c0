"""Prints what a small call costs in each mode, and how tracing grows with the number of unbacked symbols."""

import time
import timeit
from collections.abc import Callable
from typing import Any

import rushlight as torch

ROUNDS, CALLS = 15, 5000
SYMBOL_COUNTS = (1000, 10_000, 100_000)


def small(x: torch.Tensor, y: torch.Tensor, scale: float) -> torch.Tensor:
    return (x * scale + y).relu()


def ragged(lengths: torch.Tensor) -> torch.Tensor:
    sizes = lengths.tolist()
    for size in sizes:
        torch._check(size >= 0)
    return torch.zeros(sum(sizes))


def seconds_of(function: Callable[..., Any], *args: Any) -> float:
    start = time.perf_counter()
    function(*args)
    return time.perf_counter() - start


def main() -> None:
    x, y = torch.rand(4), torch.rand(4)
    modes = {"eager": small, "compile": torch.compile(small), "jit": torch.jit(small)}
    rounds = [
        [timeit.timeit(lambda f=function: f(x, y, 0.5), number=CALLS) for function in modes.values()]
        for _ in range(ROUNDS)
    ]
    for name, times in zip(modes, zip(*rounds)):
        print(f"(x * scale + y).relu(), {name}: {sorted(times)[ROUNDS // 2] / CALLS * 1e6:.2f} us")
    for count in SYMBOL_COUNTS:
        fast, lengths = torch.jit(ragged), torch.randint(0, 5, (count,))
        trace, replay = seconds_of(fast, lengths), seconds_of(fast, lengths.flip(0))
        print(f"{count} unbacked symbols: traced in {trace * 1e3:.0f} ms, replayed in {replay * 1e3:.2f} ms")


if __name__ == "__main__":
    main()
