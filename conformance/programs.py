"""Compares the random programs of the tests on real PyTorch and on Rushlight, eager and compiled."""

import argparse
import json
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/python/core"))

from random_programs import difference, run_program


def settings(count: int) -> list[tuple[int, int, bool]]:
    return [(seed, scale, grads) for seed in range(count) for grads in (False, True) for scale in range(3)]


def print_pytorch_results(count: int) -> int:
    import torch

    for seed, scale, gradients in settings(count):
        print(json.dumps(run_program(torch, seed, scale, gradients=gradients, isolate=torch.clone)))
    return 0


def compare(torch_python: str, count: int) -> int:
    import rushlight

    command = [torch_python, __file__, "--seeds", str(count)]
    answers = subprocess.run(command, stdout=subprocess.PIPE, check=True, text=True).stdout.splitlines()
    passed = failed = 0
    for (seed, scale, gradients), answer in zip(settings(count), answers):
        for mode, compile in (("eager", lambda f: f), ("compiled", rushlight.compile)):
            problem = difference(run_program(rushlight, seed, scale, compile, gradients), json.loads(answer))
            if problem:
                print(f"seed {seed}, scale {scale}, gradients {gradients}, {mode}: {problem}")
            failed += bool(problem)
            passed += not problem
    print(f"{passed} passed, {failed} failed")
    return int(failed > 0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--torch-python", help="a Python that has PyTorch; without it, this is that Python")
    parser.add_argument("--seeds", type=int, default=400)
    args = parser.parse_args()
    sys.exit(
        compare(args.torch_python, args.seeds) if args.torch_python else print_pytorch_results(args.seeds)
    )
