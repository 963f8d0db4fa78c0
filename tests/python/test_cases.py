"""Programs on which compilers go wrong give PyTorch's eager results, within their number of compiles."""

import json
import math
import runpy
import sys
from pathlib import Path

import pytest

import rushlight

CASES = Path(__file__).parent / "cases"
EXPECTED = json.loads((CASES / "expected.json").read_text())


def plain(value):
    if isinstance(value, rushlight.Tensor):
        return [str(value.dtype).split(".")[-1], list(value.shape), value.tolist()]
    return [plain(item) for item in value] if isinstance(value, (list, tuple)) else value


def same(got, want):
    if isinstance(want, list):
        return isinstance(got, list) and len(got) == len(want) and all(map(same, got, want))
    if isinstance(want, float) and isinstance(got, float):
        return (math.isnan(got) and math.isnan(want)) or math.isclose(got, want, rel_tol=1e-4, abs_tol=1e-5)
    return got == want


def load(name, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", rushlight)
    return runpy.run_path(str(CASES / f"{name}.py"))


@pytest.mark.parametrize("name", EXPECTED)
def test_eager(name, monkeypatch):
    got = plain(load(name, monkeypatch)["run"](lambda function, **options: function))
    assert same(got, EXPECTED[name]), got


@pytest.mark.parametrize("name", EXPECTED)
def test_compiled(name, monkeypatch):
    case = load(name, monkeypatch)
    before = rushlight.compiler.stats()["compiles"]
    got = plain(case["run"](rushlight.compile))
    assert same(got, EXPECTED[name]), got
    assert rushlight.compiler.stats()["compiles"] - before <= case.get("MAX_COMPILES", math.inf)
