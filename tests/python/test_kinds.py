"""The programs in `kinds` give PyTorch's eager answers, within their number of plans."""

import json
import math
import sys

import kinds
import pytest
from interpreter import IS_PYPY
from test_cases import same

import rushlight

pytest.importorskip("numpy", reason="some programs share memory with NumPy, which is optional")

EXPECTED = json.loads(kinds.ANSWERS.read_text())


@pytest.fixture
def programs(monkeypatch):
    for suffix, module in (("", rushlight), (".nn", rushlight.nn), (".autograd", rushlight.autograd)):
        monkeypatch.setitem(sys.modules, f"torch{suffix}", module)
    monkeypatch.setitem(sys.modules, "torch.nn.functional", rushlight.nn.functional)
    return kinds.programs()


def test_every_program_has_an_answer(programs):
    assert list(programs) == list(EXPECTED)


@pytest.mark.parametrize("name", EXPECTED)
def test_eager(name, programs):
    got = kinds.answer(programs[name])
    assert same(got, EXPECTED[name]), got


RESHAPING = {
    f"one_plan.{name}"
    for name in ("attention", "attention_written_out", "growing_cache", "cache_written_in_place")
}


@pytest.mark.parametrize("name", EXPECTED)
def test_compiled(name, programs):
    before = rushlight.compiler.stats()["compiles"]
    got = kinds.answer(programs[name], rushlight.compile)
    assert same(got, EXPECTED[name]), got
    most_plans = getattr(programs[name], "most_plans", math.inf)
    # There a small record stores each reshape's result, which at length 1 is no copy but a view.
    most_plans += IS_PYPY and name in RESHAPING
    assert rushlight.compiler.stats()["compiles"] - before <= most_plans
