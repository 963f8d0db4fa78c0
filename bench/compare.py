"""Times workloads on Rushlight, eager and compiled, and on its peers.

Each contender has its own process, and they take turns round by round. Times are medians over the rounds, and
a speed-up is the median of each turn's ratio. The exit status is 1 if any results disagree.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

import chart
import frameworks
from turns import Contender, MachineLimits

# A contender's reports on one workload: one for each round, with the facts of its process's first round.
Reports = dict[str, list[dict[str, Any]]]
Results = dict[str, Reports]

OURS_EAGER, OURS, EAGER, INDUCTOR = "Rushlight eager", "compiled", "PyTorch eager", "Inductor"
BACKEND = "our backend"
ONNX, JAX = ["onnxruntime", "onnx"], ["jax"]
# For each workload that has another peer: its name, mode and packages.
PEERS = {
    **dict.fromkeys(("encoder_serve", "resnet_serve"), ("ONNX Runtime", "onnx", ONNX)),
    **dict.fromkeys(("gpt_train", "heat_stencil", "nbody"), ("JAX", "jax", JAX)),
}
# Estimates of what a step cannot do without: GFLOP (by the direct method of convolution), and GB read.
LEAST_WORK = {
    "gpt_train": (4.03, 0),
    "cnn_train": (1.44, 0),
    "policy_train": (0.002, 0),
    "llama_decode": (0.03, 0.061),
    "encoder_serve": (2.0, 0.042),
    "resnet_serve": (3.65, 0.047),
    "heat_stencil": (0.03, 0.0084),
    "nbody": (0.096, 0),
}
# Rounding to bfloat16 turns a last-bit difference in a sum into one part in 256.
TOLERANCES = {"bfloat16_decode": 2e-2}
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
    known = frameworks.WORKLOADS + frameworks.WIDER_WORKLOADS
    parser.add_argument("workloads", nargs="*", help=f"any of {', '.join(known)} (default: the first eight)")
    parser.add_argument("--torch-python", required=True, help="a Python that has real PyTorch")
    parser.add_argument("--device", default="cpu", choices=("cpu", "cuda"), help="(default: cpu)")
    parser.add_argument("--wider", action="store_true", help="time the other workloads, without Inductor")
    parser.add_argument(
        "--peers", action="store_true", help="also time ONNX Runtime and JAX, installed in build/"
    )
    parser.add_argument(
        "--backend", action="store_true", help="time Rushlight as a backend of PyTorch's compile instead"
    )
    parser.add_argument("--repeats", type=int, default=1, help="processes for each contender (default: 1)")
    parser.add_argument("--rounds", type=int, default=11, help="timed rounds in each process (default: 11)")
    parser.add_argument(
        "--inductor-cache", type=Path, help="keep Inductor's cache here, instead of starting cold"
    )
    parser.add_argument("--json", type=Path, help="also write every report to this file")
    parser.add_argument("--chart", type=Path, help="also draw the speed-ups in this SVG file")
    args = parser.parse_args()
    if unknown := set(args.workloads) - set(known):
        parser.error(f"no workload is called {', '.join(sorted(unknown))}")
    if args.peers and args.device != "cpu":
        parser.error("--peers runs only on the CPU")
    if args.backend and (args.device != "cpu" or args.peers or args.wider or args.chart):
        parser.error("--backend runs only on the CPU, and without --peers, --wider and --chart")
    if args.repeats < 1 or args.rounds < 1:
        parser.error("--repeats and --rounds must be positive")
    args.workloads = args.workloads or (frameworks.WIDER_WORKLOADS if args.wider else frameworks.WORKLOADS)
    return args


def take_turns(
    name: str, runs: dict[str, tuple[frameworks.Framework, str]], args: argparse.Namespace, reports: Reports
) -> None:
    with contextlib.ExitStack() as stack:
        contenders = [
            (who, stack.enter_context(Contender(framework, "measure.py", name, mode, args.device)))
            for who, (framework, mode) in runs.items()
        ]
        for turn in range(args.rounds):
            for who, contender in reversed(contenders) if turn % 2 else contenders:
                reports.setdefault(who, []).append({**contender.greeting, **contender.ask()})


def collect(args: argparse.Namespace, inductor_cache: Path, limits: MachineLimits) -> Results:
    rushlight, pytorch = frameworks.rushlight(), frameworks.pytorch(args.torch_python)
    pytorch.environment["TORCHINDUCTOR_CACHE_DIR"] = str(inductor_cache.resolve())
    if args.device != "cpu":
        pytorch.environment["TRITON_CACHE_DIR"] = str(inductor_cache.resolve() / "triton")
        pytorch.environment["NVIDIA_TF32_OVERRIDE"] = "0"  # Its convolutions would round to 11 bits.
        rushlight.environment["RUSHLIGHT_CACHE_MB"] = "0"  # Both start cold.
    elif not args.wider:
        version, threads, vectors = json.loads(pytorch.output("-c", PROBE))
        if vectors is None:
            sys.exit("Inductor finds no vector instructions here, so it would be timed on scalar code")
        our_threads = rushlight.output("-c", "import torch; print(torch.get_num_threads())")
        print(f"Rushlight on {our_threads} threads; PyTorch {version} on {threads} threads, with {vectors}")

    results: Results = {name: {} for name in args.workloads}
    for name in list(results) * args.repeats:
        ours, theirs = rushlight, pytorch
        if name in frameworks.TRANSFORMERS_WORKLOADS:
            ours, theirs = (side.with_packages([frameworks.TRANSFORMERS]) for side in (ours, theirs))
        runs = {OURS_EAGER: (ours, "eager"), OURS: (ours, "compile")}
        if args.backend:
            runs = {BACKEND: (theirs.with_backend(), "backend")}
        runs[EAGER] = theirs, "eager"
        if not args.wider:
            runs[INDUCTOR] = theirs, "compile"
        if args.peers and name in PEERS:
            who, mode, packages = PEERS[name]
            runs[who] = theirs.with_packages(packages), mode
        take_turns(name, runs, args, results[name])
        if name in LEAST_WORK and args.device == "cpu" and not args.backend:
            limits.measure()
        times = ", ".join(f"{who} {median(reports, 'step_ms'):.3g}" for who, reports in results[name].items())
        print(f"{name}, ms a step: {times}", file=sys.stderr, flush=True)
    return results


def print_table(title: str, rows: dict[str, dict[str, str]]) -> None:
    headings = list(dict.fromkeys(heading for cells in rows.values() for heading in cells))
    table = [
        [title, *headings],
        *([name, *(cells.get(key, "") for key in headings)] for name, cells in rows.items()),
    ]
    widths = [max(map(len, column)) for column in zip(*table)]
    print()
    for name, *cells in table:
        print("   ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]))


def median(reports: list[dict[str, Any]], field: str) -> float:
    return statistics.median(report[field] for report in reports)


def speedup(reports: Reports, over: str, of: str = OURS) -> float:
    return statistics.median(
        theirs["step_ms"] / ours["step_ms"] for ours, theirs in zip(reports[of], reports[over])
    )


def report_steps(results: Results, limits: MachineLimits) -> dict[str, float]:
    rows, speedups = {}, {}
    for name, reports in results.items():
        speedups[name] = min(speedup(reports, who) for who in (EAGER, INDUCTOR) if who in reports)
        row = {who: f"{median(reports[who], 'step_ms'):.3g}" for who in reports}
        row["speed-up"] = f"{speedups[name]:.2f}"
        row["eager over eager"] = f"{speedup(reports, EAGER, OURS_EAGER):.2f}"
        if name in LEAST_WORK and limits.gflops:
            gflop, gigabytes = LEAST_WORK[name]
            least_ms = 1000 * max(gflop / limits.gflops, gigabytes / limits.gigabytes)
            row["share of the limit"] = f"{least_ms / median(reports[OURS], 'step_ms'):.0%}"
        if name in PEERS and PEERS[name][0] in reports:
            row["over the other peer"] = f"{speedup(reports, PEERS[name][0]):.2f}"
        rows[name] = row
    print_table("Step, ms", rows)
    least = min(speedups, key=speedups.__getitem__)
    print(
        f"Speed-up over PyTorch's better mode: geometric mean "
        f"{statistics.geometric_mean(speedups.values()):.2f}, least {speedups[least]:.2f} ({least})"
    )
    if limits.gflops:
        print(limits)
    return speedups


def report_costs(results: Results) -> None:
    first_rounds = {
        name: {
            **{who: f"{reports[who][0]['first_s']:.2f}" for who in reports},
            "our compiling, ms": f"{1000 * median(reports[OURS], 'compile_seconds'):.1f}",
        }
        for name, reports in results.items()
    }
    print_table("First round, s", first_rounds)
    peaks = {
        name: {who: str(reports[who][-1]["peak_mb"]) for who in reports} for name, reports in results.items()
    }
    print_table("Peak memory, MB", peaks)


def report_backend(results: Results) -> None:
    steps, costs = {}, {}
    for name, reports in results.items():
        steps[name] = {who: f"{median(reports[who], 'step_ms'):.3g}" for who in reports}
        steps[name]["over Inductor"] = f"{speedup(reports, INDUCTOR, BACKEND):.2f}"
        first, ours = (median(reports[BACKEND], field) for field in ("first_s", "backend_s"))
        costs[name] = {
            "ours": f"{ours:.2f}",
            "PyTorch's tracing": f"{first - ours - median(reports[BACKEND], 'round_s'):.2f}",
            "Inductor's first round": f"{reports[INDUCTOR][0]['first_s']:.2f}",
            "left to PyTorch": ", ".join(reports[BACKEND][0]["fallbacks"]) or "nothing",
        }
    print_table("Step, ms", steps)
    print_table("Compiling, s", costs)


def report_values(results: Results) -> bool:
    rows, all_agree = {}, True
    for name, reports in results.items():
        expected = reports[EAGER][0]["values"]
        errors = {
            who: max(frameworks.largest_error(report["values"], expected) for report in reports[who])
            for who in reports
            if who not in (EAGER, INDUCTOR)
        }
        agree = max(errors.values()) <= TOLERANCES.get(name, frameworks.TOLERANCE)
        rows[name] = {
            "agree": "yes" if agree else "NO",
            **{who: f"{error:.1e}" for who, error in errors.items()},
        }
        all_agree &= agree
    print_table("Relative error", rows)
    return all_agree


def main() -> int:
    args, limits = parse_arguments(), MachineLimits()
    with tempfile.TemporaryDirectory() as scratch:
        results = collect(args, args.inductor_cache or Path(scratch), limits)
    if args.json:
        args.json.write_text(json.dumps(results, indent=1))
    if args.backend:
        report_backend(results)
    else:
        speedups = report_steps(results, limits)
        if args.chart:
            args.chart.write_text(chart.draw(speedups))
        report_costs(results)
    return 0 if report_values(results) else 1


if __name__ == "__main__":
    sys.exit(main())
