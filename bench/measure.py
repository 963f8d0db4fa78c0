"""Runs `workloads/run.py` with these arguments, and adds Rushlight's compile time to its line of JSON."""

import contextlib
import io
import json
import runpy
import sys
from pathlib import Path

import torch

WORKLOADS = Path(__file__).parent / "workloads"


def main() -> None:
    sys.path.insert(0, str(WORKLOADS))
    with contextlib.redirect_stdout(io.StringIO()) as output:
        runpy.run_path(str(WORKLOADS / "run.py"), run_name="__main__")
    report = json.loads(output.getvalue().splitlines()[-1])
    if torch.__name__ == "rushlight":
        report["compile_seconds"] = torch.compiler.stats()["compile_seconds"]
    print(json.dumps(report))


if __name__ == "__main__":
    main()
