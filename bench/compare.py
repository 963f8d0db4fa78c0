"""Times the workloads on Rushlight and on PyTorch, in eager and compiled mode.

The four take turns within each repeat, so that a slow spell of the machine falls on all of them.
Figures are medians over the repeats. The exit status is 1 if any results disagree.
"""

from __future__ import annotations

import argparse
import json
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

import frameworks

# For each workload and contender, a report from each repeat.
Results = dict[str, dict[str, list[dict[str, Any]]]]

OURS_EAGER, OURS, EAGER, INDUCTOR = CONTENDERS = "Rushlight eager", "compiled", "PyTorch eager", "Inductor"
PROBE = """
import json, torch
from torch._inductor.cpu_vec_isa import pick_vec_isa
vectors = pick_vec_isa()
print(json.dumps([torch.__version__, torch.get_num_threads(), str(vectors) if vectors else None]))
"""


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "workloads", nargs="*", help=f"any of {', '.join(frameworks.WORKLOADS)} (default: all)"
    )
    parser.add_argument("--torch-python", required=True, help="a Python that has real PyTorch")
    parser.add_argument("--repeats", type=int, default=3, help="processes for each contender (default: 3)")
    parser.add_argument("--rounds", type=int, default=7, help="timed rounds in each process (default: 7)")
    parser.add_argument(
        "--inductor-cache", type=Path, help="keep Inductor's cache here, instead of starting cold"
    )
    parser.add_argument("--json", type=Path, help="also write every report to this file")
    args = parser.parse_args()
    if unknown := set(args.workloads) - set(frameworks.WORKLOADS):
        parser.error(f"no workload is called {', '.join(sorted(unknown))}")
    if args.repeats < 1 or args.rounds < 1:
        parser.error("--repeats and --rounds must be positive")
    return args


def collect(args: argparse.Namespace, inductor_cache: Path) -> Results:
    ours, theirs = frameworks.rushlight(), frameworks.pytorch(args.torch_python)
    theirs.environment["TORCHINDUCTOR_CACHE_DIR"] = str(inductor_cache.resolve())
    version, threads, vectors = json.loads(theirs.output("-c", PROBE))
    if vectors is None:
        sys.exit("Inductor finds no vector instructions here, so it would be timed on scalar code")
    our_threads = ours.output("-c", "import torch; print(torch.get_num_threads())")
    print(f"Rushlight on {our_threads} threads; PyTorch {version} on {threads} threads, with {vectors}")

    runs = list(zip(CONTENDERS, (ours, ours, theirs, theirs), ("eager", "compile") * 2))
    results: Results = {
        name: {who: [] for who in CONTENDERS} for name in args.workloads or frameworks.WORKLOADS
    }
    for repeat in range(args.repeats):
        for name, reports in results.items():
            for who, framework, mode in reversed(runs) if repeat % 2 else runs:
                reports[who].append(framework.measure(name, mode, args.rounds))
            times = ", ".join(f"{who} {reports[who][-1]['step_ms']:.3g}" for who in CONTENDERS)
            print(f"[{repeat + 1}/{args.repeats}] {name}, ms a step: {times}", file=sys.stderr, flush=True)
    return results


def print_table(title: str, headings: list[str], rows: dict[str, list[str]]) -> None:
    table = [[title, *headings], *([name, *cells] for name, cells in rows.items())]
    widths = [max(map(len, column)) for column in zip(*table)]
    print()
    for name, *cells in table:
        print("   ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]))


def median(reports: list[dict[str, Any]], field: str) -> float:
    return statistics.median(report[field] for report in reports)


def advantage(reports: dict[str, list[dict[str, Any]]], field: str) -> float:
    """The better of PyTorch's two modes, over compiled Rushlight."""
    return min(median(reports[EAGER], field), median(reports[INDUCTOR], field)) / median(reports[OURS], field)


def report_steps(results: Results) -> None:
    rows = {}
    for name, reports in results.items():
        repeats = [{who: reports[who][n : n + 1] for who in CONTENDERS} for n in range(len(reports[OURS]))]
        ratios = [advantage(repeat, "step_ms") for repeat in repeats]
        rows[name] = [
            *(f"{median(reports[who], 'step_ms'):.3f}" for who in CONTENDERS),
            f"{advantage(reports, 'step_ms'):.2f}",
            f"{min(ratios):.2f} to {max(ratios):.2f}",
        ]
    print_table("Step, ms", [*CONTENDERS, "speed-up", "in single repeats"], rows)
    speedups = {name: advantage(reports, "step_ms") for name, reports in results.items()}
    least = min(speedups, key=speedups.__getitem__)
    print(
        f"Speed-up over the better of PyTorch's modes: geometric mean "
        f"{statistics.geometric_mean(speedups.values()):.2f}, least {speedups[least]:.2f} ({least})"
    )


def report_first_rounds(results: Results) -> None:
    rows = {}
    for name, reports in results.items():
        first, *cached = reports[INDUCTOR]
        rows[name] = [
            *(f"{median(reports[who], 'first_s'):.3f}" for who in (OURS_EAGER, OURS, EAGER)),
            f"{first['first_s']:.1f} / " + (f"{median(cached, 'first_s'):.1f}" if cached else "-"),
            f"{first['first_s'] / median(reports[OURS], 'first_s'):.0f}",
            f"{1000 * median(reports[OURS], 'compile_seconds'):.1f}",
        ]
    headings = [OURS_EAGER, OURS, EAGER, "Inductor, first / cached", "first over ours", "our compiling, ms"]
    print_table("First round, s", headings, rows)


def report_memory(results: Results) -> None:
    rows = {
        name: [
            *(f"{median(reports[who], 'peak_mb'):.0f}" for who in CONTENDERS),
            f"{1 / advantage(reports, 'peak_mb'):.2f}",
        ]
        for name, reports in results.items()
    }
    print_table("Peak memory, MB", [*CONTENDERS, "ours over their least"], rows)


def report_values(results: Results) -> bool:
    rows, all_agree = {}, True
    for name, reports in results.items():
        reference = reports[EAGER][0]["values"]
        errors = [
            max(frameworks.largest_error(report["values"], reference) for report in reports[who])
            for who in (OURS_EAGER, OURS)
        ]
        agree = max(errors) <= frameworks.TOLERANCE
        rows[name] = [*(f"{error:.1e}" for error in errors), "yes" if agree else "NO"]
        all_agree &= agree
    print_table("Relative error", [OURS_EAGER, OURS, f"within {frameworks.TOLERANCE:g}"], rows)
    return all_agree


def main() -> int:
    args = parse_arguments()
    with tempfile.TemporaryDirectory() as scratch:
        results = collect(args, args.inductor_cache or Path(scratch))
    if args.json:
        args.json.write_text(json.dumps(results, indent=1))
    report_steps(results)
    report_first_rounds(results)
    report_memory(results)
    return 0 if report_values(results) else 1


if __name__ == "__main__":
    sys.exit(main())
