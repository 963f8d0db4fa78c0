"""Compares function transforms, autocast and checkpoints with real PyTorch's."""

import argparse
import json
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/python/operators"))

from operator_samples import difference

CASES = str(Path(__file__).with_name("transform_cases.py"))
TOLERANCE = 1e-4


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--torch-python", required=True, help="a Python that has PyTorch")
    commands = [sys.executable, "-m", "rushlight", CASES], [parser.parse_args().torch_python, CASES]
    ours, theirs = (json.loads(subprocess.check_output(command)) for command in commands)
    problems = {text: difference(ours[text], theirs[text], TOLERANCE) for text in theirs}
    problems |= {
        text: f"PyTorch raised {result}" for text, result in theirs.items() if isinstance(result, str)
    }
    failed = [f"{text}\n    {problem}" for text, problem in problems.items() if problem]
    print(*failed, f"{len(theirs) - len(failed)} passed, {len(failed)} failed", sep="\n")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
