"""The benchmark's programs run unchanged, and give the values that were recorded from PyTorch."""

import json
from pathlib import Path

import pytest

RUN = Path(__file__).parents[2] / "bench" / "workloads" / "run.py"
EXPECTED = json.loads((Path(__file__).parent / "recorded" / "workloads.json").read_text())


@pytest.mark.parametrize("mode", ["eager", "compile"])
@pytest.mark.parametrize("name", EXPECTED)
def test_values(python, name, mode):
    run = python("-m", "rushlight", RUN, name, mode, "--rounds", 1)
    assert run.returncode == 0, run.stderr
    assert json.loads(run.stdout)["values"] == pytest.approx(EXPECTED[name], rel=1e-3)
