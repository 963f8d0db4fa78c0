"""Times the workloads and the example with a simulator on this Python and on PyPy.

The two take turns round by round. Times are means, so that they include PyPy's rare full collections.
The exit status is 1 if any results disagree.
"""

from __future__ import annotations

import argparse
import statistics
import sys
import time

import frameworks
from frameworks import Framework
from turns import Contender

# Their steps are so short that calls into the extension, which cost more on PyPy, are much of them.
OVERHEAD_BOUND = "policy_train", "llama_decode", "heat_stencil"
EXAMPLE = "train_rovers"


def compare(name: str, mode: str, ours: Framework, pypy: Framework, seconds: float) -> bool:
    """Prints a row of the table, and gives whether the results agree."""
    with (
        Contender(ours, "measure.py", name, mode) as first,
        Contender(pypy, "measure.py", name, mode) as second,
    ):
        for duration in (seconds / 2, seconds):  # The first warms PyPy's own compiler.
            turns, end = [], time.monotonic() + duration
            while time.monotonic() < end:
                turns.append((first.ask(), second.ask()))
    here, there = (statistics.mean(report["step_ms"] for report in side) for side in zip(*turns))
    peaks = " | ".join(str(report["peak_mb"]) for report in turns[-1])
    print(f"| {name} | {mode} | {here:.3g} | {there:.3g} | {there / here:.2f} | {peaks} |", flush=True)
    return (
        frameworks.largest_error(second.greeting["values"], first.greeting["values"]) <= frameworks.TOLERANCE
    )


def time_example(framework: Framework) -> float:
    began = time.perf_counter()
    framework.output(str(frameworks.ROOT / "examples" / f"{EXAMPLE}.py"))
    return time.perf_counter() - began


def main() -> None:
    known = (*frameworks.WORKLOADS, EXAMPLE)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", help=f"any of {', '.join(known)} (default: all)")
    parser.add_argument("--pypy", default="build/pypy-venv/bin/python", help="a PyPy that has Rushlight")
    parser.add_argument("--seconds", type=float, default=6, help="timed for each row (default: 6)")
    args = parser.parse_args()
    if unknown := set(args.jobs) - set(known):
        parser.error(f"no job is called {', '.join(sorted(unknown))}")
    if not args.seconds >= 0.1:
        parser.error("--seconds must be at least 0.1")

    ours, pypy = frameworks.rushlight(), Framework([args.pypy, "-m", "rushlight"])
    jobs, wrong = args.jobs or known, []
    print("| Workload | Mode | CPython, ms | PyPy, ms | Ratio | CPython, MB | PyPy, MB |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for name in (name for name in jobs if name != EXAMPLE):
        for mode in ("compile", "jit") if name in OVERHEAD_BOUND else ("compile",):
            if not compare(name, mode, ours, pypy, args.seconds):
                wrong.append(f"{name} with {mode}")
    if EXAMPLE in jobs:
        print(
            f"\n{EXAMPLE}, start to exit: CPython {time_example(ours):.1f} s, PyPy {time_example(pypy):.1f} s"
        )
    if wrong:
        sys.exit(f"The results disagree for {', '.join(wrong)}")


if __name__ == "__main__":
    main()
