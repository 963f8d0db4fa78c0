"""Passes checkpoints between real PyTorch and Rushlight, and checks the answers that the tests record."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

TESTS = Path(__file__).parents[1] / "tests/python/files"


def output_of(python: list[str], script: str, *arguments: object) -> str:
    command = [*python, str(TESTS / script), *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--torch-python", required=True, help="a Python that has PyTorch")
    pytorch = [parser.parse_args().torch_python, "-W", "ignore"]
    rushlight = [sys.executable, "-m", "rushlight"]
    results = {}
    for name in "loader_orders", "helper_answers":
        results[name] = output_of(pytorch, f"{name}.py"), name
    for name, writer, reader in ("to PyTorch", rushlight, pytorch), ("from PyTorch", pytorch, rushlight):
        with tempfile.TemporaryDirectory() as folder:
            output_of(writer, "checkpoints.py", "write", folder)
            results[f"checkpoints {name}"] = (
                output_of(reader, "checkpoints.py", "describe", folder),
                "checkpoints",
            )
    failed = [
        name
        for name, (output, recorded) in results.items()
        if json.loads(output) != json.loads((TESTS / f"recorded/{recorded}.json").read_text())
    ]
    print(f"{len(results) - len(failed)} passed, {len(failed)} failed", *failed, sep="\n")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
