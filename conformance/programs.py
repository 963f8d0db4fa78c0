"""Compares random programs on real PyTorch with Rushlight's eager mode, the tests' reference."""

import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/python"))

from random_programs.search import failures
from random_programs.ways import Worker

# PyTorch refuses these, and Rushlight gives the result that they mean.
REFUSALS = (
    "without overflow",
    "can't assign a numpy",
    "modified by an inplace operation",
    "to a single memory location",
    "not implemented for",
    "a leaf Variable",
)
# Rushlight refuses these too, but with the class that PyTorch uses for the same mistake elsewhere.
ODD_CLASSES = ("INDICES element", "operator.invert")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--torch-python", required=True, help="a Python that has PyTorch")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--seeds", type=int, default=800, help="how many programs to run")
    args = parser.parse_args()
    failed = 0
    with Worker(
        "eager", torch_python=str(Path(args.torch_python).absolute()), excused=REFUSALS + ODD_CLASSES
    ) as pytorch:
        seeds = range(args.first, args.first + args.seeds)
        for report in failures(seeds, {"PyTorch": pytorch}, is_portable=True):
            print(report, flush=True)
            failed += 1
    print(f"{args.seeds - failed} passed, {failed} failed")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
