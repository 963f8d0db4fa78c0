"""Layers, losses and optimizers give the answers that were recorded from PyTorch."""

import json

import nn_cases
import pytest

import rushlight

ANSWERS = dict(zip(nn_cases.CASES, json.loads(nn_cases.ANSWERS.read_text())))


@pytest.mark.parametrize("compiled", [False, True], ids=["eager", "compiled"])
@pytest.mark.parametrize("case", nn_cases.CASES, ids=lambda case: case[:60])
def test_same_as_pytorch(case, compiled):
    results = nn_cases.answer(case, rushlight, *[rushlight.compile] * compiled)
    (text, sums), (expected_text, expected_sums) = nn_cases.digest(results), ANSWERS[case]
    assert text == expected_text, (
        "a dtype, shape, key, repr or error differs; conformance/layers.py shows which"
    )
    for (total, _), (expected, scale) in zip(sums, expected_sums):
        assert total == pytest.approx(expected, abs=2e-5 * (1 + scale))
