"""Shows that long loops and ever-changing programs run in bounded memory.

For each job, it prints one line of JSON with the peak memory after each quarter of the work.
"""

import argparse
import importlib
import json
import random
import resource
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import rushlight as torch

Report = Callable[[], None]
UNARY = (torch.abs, torch.neg, torch.floor, torch.relu, torch.square, torch.clone, torch.sign)


def in_quarters(count: int, report: Report) -> Iterator[int]:
    for index in range(count):
        yield index
        if (index + 1) % (count // 4) == 0:
            report()


def long_loop(count: int, report: Report) -> None:
    """One call of `count` operators, with views and writes among them."""

    @torch.compile
    def count_up(x: torch.Tensor, total: torch.Tensor) -> torch.Tensor:
        for _ in in_quarters(count // 4, report):
            x = x + 1
            total[1:].add_(x[1:])
        return x

    assert count_up(torch.zeros(1024), torch.zeros(1024))[0].item() == count // 4


def changing_structure(count: int, report: Report) -> None:
    """Calls that each need a new signature, a new plan and new machine code."""
    rng, x = random.Random(0), torch.ones(8, requires_grad=True)

    @torch.compile
    def chain(x: torch.Tensor, length: int, beta: float) -> torch.Tensor:
        for function in rng.choices(UNARY, k=length):
            x = function(x)
        return torch.nn.functional.smooth_l1_loss(x, torch.zeros(8), reduction="none", beta=beta)

    first = chain(x, 0, 4.0)
    for index in in_quarters(count, report):
        chain(x.detach(), 4, 5.0 + index)
    # The tape has kept what it needs through all that.
    first.sum().backward()
    assert x.grad.tolist() == [0.25] * 8


def large_temporaries(count: int, report: Report) -> None:
    """Eager operators on 16 MB, beside a big Python heap. It also reports before the first."""
    heap = [index.to_bytes(400, "little") for index in range(1_000_000)]
    x = torch.zeros(4 << 20)
    report()
    for _ in in_quarters(count, report):
        x = (x + 2) * 0.5 + 1
    assert x[0].item() == 4 and heap


def gpt_train(count: int, report: Report) -> None:
    """The benchmark's training job, compiled."""
    torch.alias_as_torch()
    sys.path.insert(0, str(Path(__file__).with_name("workloads")))
    step = importlib.import_module("workloads").gpt_train(torch.compile, "cpu")
    for index in in_quarters(count, report):
        step(index)


JOBS = {long_loop: 1_000_000, changing_structure: 100_000, large_temporaries: 400, gpt_train: 10_000}


def measure(job: Callable[[int, Report], None], count: int) -> None:
    peaks, chunks = [], []

    def report() -> None:
        peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024)
        chunks.append(Path("/proc/self/maps").read_text().count("rushlight-code"))

    job(count, report)
    totals = torch.compiler.stats()
    figures = {
        "peak_mb": peaks,
        "code_mappings": chunks,
        "compiles": totals["compiles"],
        "kernels": totals["kernels"],
    }
    print(json.dumps({"job": job.__name__, "count": count, **figures}))


def main() -> None:
    jobs = {job.__name__: job for job in JOBS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", nargs="?", choices=jobs, help="by default, each in a process of its own")
    parser.add_argument("count", nargs="?", type=int)
    args = parser.parse_args()
    if args.job:
        measure(jobs[args.job], args.count or JOBS[jobs[args.job]])
    else:
        for name in jobs:
            subprocess.run([sys.executable, __file__, name], check=True)


if __name__ == "__main__":
    main()
