"""Compares the cases of layers, losses and optimizers with real PyTorch, element by element."""

import argparse
import json
import math
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/python/nn"))

import nn_cases

import rushlight


def difference(ours: list, theirs: list) -> str:
    for place, (got, want) in enumerate(zip(ours, theirs)):
        if isinstance(got, str) or isinstance(want, str) or got[0] != want[0]:
            if got != want:
                return f"result {place} is {str(got)[:300]}, not {str(want)[:300]}"
            continue
        tolerance = 1e-5 * (1 + max(map(abs, want[1:]), default=0))
        for index, pair in enumerate(zip(got[1:], want[1:])):
            if not math.isclose(*pair, abs_tol=tolerance):
                return f"element {index} of result {place}, a {got[0]}, is {pair[0]}, not {pair[1]}"
    return "" if len(ours) == len(theirs) else f"{len(ours)} results, not {len(theirs)}"


def compare(torch_python: str) -> int:
    command = [torch_python, nn_cases.__file__, "--full"]
    answers = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True, text=True).stdout)
    failed = 0
    for case, theirs in zip(nn_cases.CASES, answers):
        for mode, wrap in (("eager", lambda function: function), ("compiled", rushlight.compile)):
            if problem := difference(nn_cases.answer(case, rushlight, wrap), theirs):
                print(f"{case}\n  {mode}: {problem}")
                failed += 1
    print(f"{2 * len(answers) - failed} passed, {failed} failed")
    return int(failed > 0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--torch-python", required=True, help="a Python that has PyTorch")
    sys.exit(compare(parser.parse_args().torch_python))
