"""What diagnostics cost: a compiled call in its steady state, and an eager operator, plain and watched.

usage: python bench/diagnostics.py
"""

import contextlib
import os
import subprocess
import sys
import tempfile
import timeit

import rushlight as torch

OPERATORS = 100


def chain(x: torch.Tensor) -> torch.Tensor:
    for _ in range(OPERATORS // 2):
        x = x.sin() + x
    return x


def measure(title: str, context: contextlib.AbstractContextManager[object]) -> None:
    x, long, short = torch.ones(8), torch.compile(chain), torch.compile(torch.sin)
    calls = (lambda: long(x), lambda: short(x), x.sin)
    with context:
        times = [min(timeit.repeat(call, number=20, repeat=100)) / 20 * 1e6 for call in calls]
    print(f"{title:10}" + "".join(f"{time:23.2f}" for time in times), flush=True)


def main() -> None:
    if "RUSHLIGHT_TRACE" in os.environ:
        measure("trace log", contextlib.nullcontext())
        return
    print(f"{'us':10}{f'{OPERATORS} compiled':>23}{'1 compiled':>23}{'1 eager':>23}")
    measure("plain", contextlib.nullcontext())
    measure("profiler", torch.profiler.profile())
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([sys.executable, __file__], env={**os.environ, "RUSHLIGHT_TRACE": folder}, check=True)


if __name__ == "__main__":
    main()
