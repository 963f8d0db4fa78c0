"""Compares every operator sample with real PyTorch: values, dtypes, gradients and exception classes.

python conformance/operators.py --torch-python PATH [--match TEXT]
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests" / "python" / "operators"))
import operator_samples

DTYPES = ("float32", "float64")


def answer_for_pytorch() -> None:
    """The other interpreter's part: samples come in on stdin, and outcomes go out on stdout."""
    import torch

    if not hasattr(torch._C, "_TensorBase"):
        sys.exit("this interpreter's `torch` is not PyTorch")
    json.dump(
        [operator_samples.comparable_outcome(torch, text, dtype) for text, dtype in json.load(sys.stdin)],
        sys.stdout,
    )


def ask_pytorch(interpreter: str, cases: list[tuple[str, str]]) -> Any:
    command = [interpreter, __file__, "--answer"]
    try:
        done = subprocess.run(command, input=json.dumps(cases), stdout=subprocess.PIPE, text=True, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"could not run PyTorch with {interpreter}: {error}")
    return json.loads(done.stdout)


def compare(interpreter: str, match: str) -> int:
    import rushlight

    cases = [(text, dtype) for text in operator_samples.load() if match in text for dtype in DTYPES]
    passed = failed = 0
    for (text, dtype), expected in zip(cases, ask_pytorch(interpreter, cases)):
        for mode in ("eager", "compiled"):
            actual = operator_samples.comparable_outcome(rushlight, text, dtype, compiled=mode == "compiled")
            problem = operator_samples.difference(
                actual, expected, operator_samples.tolerance_of(text, dtype)
            )
            if problem:
                print(f"{text} [{dtype}, {mode}]: {problem}", flush=True)
            failed += problem is not None
            passed += problem is None
    print(f"{passed} passed, {failed} failed")
    return 1 if failed or not passed else 0


def main() -> int:
    parser = argparse.ArgumentParser(description="Compares every operator sample with real PyTorch.")
    role = parser.add_mutually_exclusive_group(required=True)
    role.add_argument("--torch-python", metavar="PATH", help="an interpreter that has PyTorch")
    role.add_argument("--answer", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--match", default="", metavar="TEXT", help="only the samples that contain this")
    args = parser.parse_args()
    if args.answer:
        answer_for_pytorch()
        return 0
    return compare(args.torch_python, args.match)


if __name__ == "__main__":
    sys.exit(main())
