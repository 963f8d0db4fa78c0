"""Every sample in the table, against recorded answers, the other mode, float64 and finite differences."""

import re

import operator_samples
import pytest
import recorded_answers
from operator_samples import Sample, difference, outcome, tolerance_of

import rushlight

ANSWERS = recorded_answers.load()
STEP = 1e-6


def check_recorded(text):
    key = recorded_answers.checksum(text)
    assert key in ANSWERS, "record the answers again: see docs/operators.md"
    actual, expected = (
        recorded_answers.digest(operator_samples.comparable_outcome(rushlight, text)),
        ANSWERS[key],
    )
    assert actual[0] == expected[0], "the exception, a dtype, a shape or an exact element is not PyTorch's"
    assert actual[1:] == pytest.approx(expected[1:], abs=tolerance_of(text, "float32"))


def inner(tensors, directions):
    return sum((x.detach() * direction).sum().item() for x, direction in zip(tensors, directions))


def check_slope(sample, function, salt):
    """Compares the gradient of `function` with a central difference along one random direction."""
    origin = sample.inputs
    directions = sample.directions(sample.variables, salt + 1)
    slope = inner(sample.gradients(function(), salt), directions)

    def value_at(step):
        moves = iter(directions)
        sample.inputs = [
            (x + step * next(moves)).detach().requires_grad_() if x.requires_grad else x for x in origin
        ]
        real = [y for y in function() if isinstance(y, rushlight.Tensor) and y.is_floating_point()]
        sample.inputs = origin
        return inner(real, sample.directions(real, salt))

    estimate = (value_at(STEP) - value_at(-STEP)) / (2 * STEP)
    assert slope == pytest.approx(estimate, rel=1e-5, abs=1e-6)


def is_finite(results):
    return all(abs(x) < 1e6 for _, _, elements in results for x in elements)


@pytest.mark.parametrize("text", operator_samples.load())
def test_sample(text):
    tolerance = tolerance_of(text, "float32")
    check_recorded(text)
    eager = outcome(rushlight, text)
    assert difference(outcome(rushlight, text, compiled=True), eager, tolerance) is None

    sample = Sample(rushlight, text, rushlight.float64)
    if isinstance(eager, str) or not sample.smooth or not is_finite(eager) or "special" in text:
        return
    assert difference(eager, outcome(rushlight, text, "float64"), tolerance, compare_dtypes=False) is None
    sample.evaluate()
    if sample.variables:
        check_slope(sample, sample.evaluate, salt=10)
        check_slope(sample, lambda: sample.gradients(sample.evaluate(), create_graph=True), salt=20)


def test_all_of_nn_functional_is_sampled():
    tables = operator_samples.TABLE, operator_samples.TABLE.parents[1] / "nn" / "cases.txt"
    named = {word for table in tables for word in re.findall(r"\w+", table.read_text())}
    functional = rushlight.nn.functional
    own = {name for name, value in vars(functional).items() if callable(value) and name.islower()}
    assert {name for name in own if not name.startswith("_")} - named - {
        "no_grad",
        "missing_name_hook",
    } == set()
