"""Prints the time that each workload spends compiling, and how that grows from 12 to 120 layers.

Each figure is the least of several new processes. It counts all tracing, passes and code generation.
"""

import argparse
import json
import sys
from pathlib import Path

from frameworks import WORKLOADS, rushlight

DEPTHS = (12, 120)


def deep_transformer(layers: int):
    """Narrow, so that running it takes little beside compiling it."""
    import torch
    from models import Transformer

    model = Transformer(16, 8, 16, 2, layers)
    optimizer, ids = torch.optim.AdamW(model.parameters()), torch.randint(16, (2, 8))
    loss_of = torch.compile(lambda: model(ids).square().mean())

    def step(_: int) -> None:
        optimizer.zero_grad()
        loss_of().backward()
        optimizer.step()

    return step, 3


def run_here(name: str) -> None:
    """Runs one round of a workload, or of a transformer whose depth is `name`."""
    sys.path.insert(0, str(Path(__file__).with_name("workloads")))
    import torch
    from workloads import WORKLOADS as JOBS

    if name in JOBS:
        job, steps = JOBS[name]
        step = job(torch.compile, "cpu")
    else:
        step, steps = deep_transformer(int(name))
    for index in range(steps):
        step(index)
    print(json.dumps(torch.compiler.stats()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--run", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.run:
        return run_here(args.run)

    print("| Program | Compiling, ms | Plans | Kernels |\n|---|--:|--:|--:|")
    seconds = {}
    for name in (*WORKLOADS, *DEPTHS):
        runs = [json.loads(rushlight().output(__file__, "--run", str(name))) for _ in range(args.repeats)]
        seconds[name] = min(run["compile_seconds"] for run in runs)
        label = name if name in WORKLOADS else f"training {name} layers"
        print(f"| {label} | {1000 * seconds[name]:.1f} | {runs[0]['compiles']} | {runs[0]['kernels']} |")
    shallow, deep = DEPTHS
    print(f"\n{deep // shallow} times the layers take {seconds[deep] / seconds[shallow]:.1f} times as long.")


if __name__ == "__main__":
    main()
