"""Times `vmap(grad(loss))` on an MLP and a small CNN, beside PyTorch.

The two frameworks take turns, each time in a new process, and the best time of each is shown.
"""

from __future__ import annotations

import argparse
import json
import sys
import time
from typing import Any

import frameworks

MODELS = ("mlp", "cnn")
MODES = ("eager", "compiled")


def build(torch: Any, name: str) -> Any:
    nn = torch.nn
    if name == "mlp":
        hidden = [nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU()]
        return nn.Sequential(nn.Flatten(), *hidden, nn.Linear(256, 10))
    features = [
        nn.Conv2d(1, 16, 3),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(16, 32, 3),
        nn.ReLU(),
        nn.MaxPool2d(2),
    ]
    return nn.Sequential(*features, nn.Flatten(), nn.Linear(800, 10))


def measure(name: str, mode: str, batch: int, steps: int) -> dict[str, Any]:
    """Runs in the process of either framework."""
    import torch

    torch.manual_seed(0)
    model = build(torch, name)
    parameters = {key: value.detach() for key, value in model.named_parameters()}
    images, labels = torch.rand(batch, 1, 28, 28), torch.randint(10, (batch,))

    def loss(parameters: Any, image: Any, label: Any) -> Any:
        scores = torch.func.functional_call(model, parameters, (image.unsqueeze(0),))
        return torch.nn.functional.cross_entropy(scores, label.unsqueeze(0))

    gradients = torch.func.vmap(torch.func.grad(loss), in_dims=(None, 0, 0))
    if mode == "compiled":
        gradients = torch.compile(gradients)
    norms = [each.double().norm().item() for each in gradients(parameters, images, labels).values()]
    times = []
    for _ in range(steps):
        start = time.perf_counter()
        gradients(parameters, images, labels)
        times.append(time.perf_counter() - start)
    return {"seconds": sorted(times)[steps // 2], "values": norms}


def compare(options: argparse.Namespace) -> bool:
    """Prints the table, and gives whether all results agreed."""
    both, agrees = (frameworks.rushlight(), frameworks.pytorch(options.torch_python)), True
    sizes = "--batch", str(options.batch), "--steps", str(options.steps)
    print("| Model | Mode | Rushlight, ms | PyTorch, ms | Speed-up | Difference |\n" + "|---" * 6 + "|")
    for name in options.models:
        for mode in options.modes:
            rounds = [
                [json.loads(each.output(__file__, "--one", name, mode, *sizes)) for each in both]
                for _ in range(options.rounds)
            ]
            ours, theirs = (min(run["seconds"] for run in runs) * 1000 for runs in zip(*rounds))
            error = frameworks.largest_error(*(run["values"] for run in rounds[0]))
            agrees &= error <= frameworks.TOLERANCE
            print(
                f"| {name} | {mode} | {ours:.2f} | {theirs:.2f} | {theirs / ours:.2f} | {error:.0e} |",
                flush=True,
            )
    return agrees


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--torch-python", help="a Python that has real PyTorch")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--modes", nargs="+", choices=MODES, default=MODES)
    parser.add_argument("--batch", type=int, default=64)
    parser.add_argument("--steps", type=int, default=21, help="timed calls in each process")
    parser.add_argument("--rounds", type=int, default=3, help="processes for each framework")
    parser.add_argument("--one", nargs=2, metavar=("MODEL", "MODE"), help=argparse.SUPPRESS)
    options = parser.parse_args()
    if min(options.batch, options.steps, options.rounds) < 1:
        parser.error("--batch, --steps and --rounds must be positive")
    if options.one:
        name, mode = options.one
        print(json.dumps(measure(name, mode, options.batch, options.steps)))
    elif not options.torch_python:
        parser.error("--torch-python is required")
    elif not compare(options):
        sys.exit("the gradients differ from PyTorch's")


if __name__ == "__main__":
    main()
