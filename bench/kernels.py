"""Times single operators (products, convolutions, attention, a tiny sum) on Rushlight and on PyTorch.

The two take turns on each case. Times are the best of all turns, and a speed-up is the median of
each turn's ratio.
"""

from __future__ import annotations

import argparse
import re
import statistics

import frameworks
from turns import Contender, MachineLimits


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for the cases' names")
    parser.add_argument("--torch-python", required=True, help="a Python that has real PyTorch")
    parser.add_argument("--turns", type=int, default=5, help="turns for each (default: 5)")
    args = parser.parse_args()
    ratios, limits = {}, MachineLimits()
    ours, theirs = (
        Contender(side, "kernel_cases.py")
        for side in (frameworks.rushlight(), frameworks.pytorch(args.torch_python))
    )
    with ours, theirs:
        print(f"{'':44}{'ours, µs':>11}{'GFLOP/s':>9}{'PyTorch, µs':>13}{'speed-up':>10}")
        for case in filter(re.compile(args.pattern).search, ours.greeting):
            if len(ratios) % 16 == 0:
                limits.measure()
            turns = [(ours.ask(case), theirs.ask(case)) for _ in range(args.turns)]
            (mine, operations), (other, _) = map(min, zip(*turns))
            ratios[case] = statistics.median(b[0] / a[0] for a, b in turns)
            print(
                f"{case:44}{1e6 * mine:11.1f}{operations / mine / 1e9:9.1f}"
                f"{1e6 * other:13.1f}{ratios[case]:10.2f}"
            )
    if not ratios:
        parser.error(f"no case matches {args.pattern!r}")
    print(limits)
    least = min(ratios, key=ratios.__getitem__)
    print(
        f"{len(ratios)} cases: geometric mean {statistics.geometric_mean(ratios.values()):.2f}, "
        f"least {ratios[least]:.2f} ({least}), "
        f"{sum(ratio < 1 / 1.1 for ratio in ratios.values())} over 10% behind"
    )


if __name__ == "__main__":
    main()
