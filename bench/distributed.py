"""Times data-parallel training on Gloo beside PyTorch's, and measures the memory that sharding saves.

Each rank has one thread and a batch of its own. The jobs take turns, and each time is a median.
"""

from __future__ import annotations

import argparse
import contextlib
import statistics

import frameworks
from turns import Contender

SCRIPT = "workloads/ranks.py"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--torch-python", help="a Python that has PyTorch")
    parser.add_argument("--rounds", type=int, default=15)
    args = parser.parse_args()
    ours = frameworks.rushlight()
    ways = {"Rushlight": (ours, "compile")}
    if args.torch_python:
        theirs = frameworks.pytorch(args.torch_python)
        ways.update({"PyTorch, eager": (theirs, "eager"), "PyTorch, Inductor": (theirs, "compile")})

    with contextlib.ExitStack() as stack:
        jobs = {
            (name, size): stack.enter_context(Contender(framework, SCRIPT, "speed", mode, str(size)))
            for name, (framework, mode) in ways.items()
            for size in (1, 2)
        }
        rounds = [{key: job.ask() for key, job in jobs.items()} for _ in range(args.rounds)]
    print("| | One rank, ms a step | Two ranks | Throughput of two over one |\n|---|---|---|---|")
    for name in ways:
        one, two = (1000 * statistics.median(times[name, size] for times in rounds) for size in (1, 2))
        print(f"| {name} | {one:.1f} | {two:.1f} | {2 * one / two:.2f} |")

    print("\n| MB for each rank | Held after a step | Peak of the process |\n|---|---|---|")
    for title, size in (("One rank", 1), ("Four ranks, sharded", 4)):
        with Contender(ours, SCRIPT, "memory", "compile", str(size)) as job:
            print(f"| {title} | {job.greeting['held'] / 1e6:.0f} | {job.greeting['peak'] / 1e6:.0f} |")


if __name__ == "__main__":
    main()
