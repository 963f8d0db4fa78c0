"""Compares random programs with eager mode, and prints each failure, shrunk."""

import argparse
import contextlib
import faulthandler
import sys

from .generate import generate
from .search import failures
from .ways import EXCUSED, WRAPPERS, Worker

PROCESSORS = ("evaluator", "avx2")


def worker_for(name):
    return Worker("compile", cpu=name) if name in PROCESSORS else Worker(name, excused=EXCUSED.get(name, ()))


def main():
    parser = argparse.ArgumentParser(prog="python -m random_programs", description=__doc__)
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("end", type=int, nargs="?", help="the seed to stop before; by default, the next")
    parser.add_argument(
        "--ways", nargs="+", choices=[*WRAPPERS, *PROCESSORS], default=["compile", "evaluator"]
    )
    parser.add_argument("--show", action="store_true", help="print the programs instead of running them")
    args = parser.parse_args()
    seeds = range(args.first, args.first + 1 if args.end is None else args.end)
    if args.show:
        print(*map(generate, seeds), sep="\n")
        return 0

    faulthandler.enable()
    failed = 0
    with contextlib.ExitStack() as stack:
        ways = {name: stack.enter_context(worker_for(name)) for name in args.ways}
        for report in failures(seeds, ways):
            print(report, flush=True)
            failed += 1
    print(f"{len(seeds) - failed} passed, {failed} failed")
    return int(failed > 0)


sys.exit(main())
