"""Checks `torch.compile(backend="rushlight")` inside real PyTorch, against its eager mode.

PyTorch finds the installed Rushlight through its entry point, and has no compiler on its path.
"""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "bench"))

import frameworks

PARTS = Path(__file__).with_name("backend_parts")
# Each is a script and its cases, the slowest first.
RUNS = [
    ["hugging_face.py", "t5", "resnet", "vit"],
    ["hugging_face.py", "gpt2", "llama", "bert"],
    ["behaviour.py"],
    ["lowerings.py"],
]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--torch-python", required=True, help="a Python that has real PyTorch")
    parser.add_argument(
        "run", nargs=argparse.REMAINDER, help=f"one script of {PARTS.name}/ and its arguments (default: all)"
    )
    args = parser.parse_args()
    python = os.path.abspath(shutil.which(args.torch_python) or args.torch_python)
    pytorch = frameworks.Framework([python]).with_packages([frameworks.TRANSFORMERS]).with_backend()
    environment = {**os.environ, **pytorch.environment, "OMP_NUM_THREADS": "1"}
    environment["PATH"] = environment["CXX"] = os.devnull

    def passes(run: list[str]) -> bool:
        command = [*pytorch.command, PARTS / run[0], *run[1:]]
        return subprocess.run(command, env=environment, check=False).returncode == 0

    with ThreadPoolExecutor(min(os.cpu_count() or 1, len(RUNS))) as pool:
        return 0 if all(list(pool.map(passes, [args.run] if args.run else RUNS))) else 1


if __name__ == "__main__":
    sys.exit(main())
