"""The table's samples under vmap, against a loop over the batch. RUSHLIGHT_EVERY_OPERATOR=1 runs more."""

import os
import re

import operator_samples
import pytest
from operator_samples import Sample, described, difference, outcome, tolerance_of

import rushlight as torch

COUNT = 3
# These give sizes or Python values that depend on the data, or write to a tensor that is not an input.
NEEDS_DATA = re.compile("cannot be read here|that all samples share|depends on the data")


def chosen_samples():
    """For each combination of functions, the first sample with inputs that is neither random nor ragged."""
    first = {}
    for text in operator_samples.load():
        if re.search(r"\b[fpuikbt]\(", text) and not re.search(
            "dropout|rrelu|gumbel|rand|fractional|unique", text
        ):
            first.setdefault(frozenset(re.findall(r"\.(\w+)\(", text)) or text, text)
    return list(first.values())[:: 1 if os.environ.get("RUSHLIGHT_EVERY_OPERATOR") else 11]


def variants(sample):
    """Three sets of inputs that are as valid as the sample's own: its elements in other orders."""
    chosen = sample.inputs
    return [[x.detach().flatten().roll(shift).view(x.shape) for x in chosen] for shift in range(COUNT)]


def evaluated(sample, inputs):
    sample.inputs = list(inputs)
    return [y for y in sample.evaluate() if isinstance(y, torch.Tensor)]


def score(results):
    weighted = [
        (y * torch.linspace(-1, 2, y.numel()).view(y.shape)).sum() for y in results if y.is_floating_point()
    ]
    return sum(weighted, torch.zeros(()))


def compare(actual, expected, text):
    described_all = [[described(torch, x) for x in each] for each in (actual, expected)]
    assert difference(*described_all, 4 * tolerance_of(text, "float32")) is None


@pytest.mark.parametrize("text", chosen_samples())
def test_vmap_equals_a_loop(text):
    sample = Sample(torch, text, torch.float32)
    if isinstance(outcome(torch, text), str):
        pytest.skip("the sample is one that raises")
    sample.evaluate()
    places, given = range(len(sample.inputs)), sample.inputs
    for mapped in {tuple(places), tuple(places[:1]), tuple(places[-1:])}:
        sample.inputs = given
        check_mapped(sample, text, [place in mapped for place in places])


def check_mapped(sample, text, is_mapped):
    columns = list(zip(*variants(sample)))
    # The batch goes last, so that the samples are not dense.
    batches = [torch.stack(each, -1) if flag else each[0] for each, flag in zip(columns, is_mapped)]
    dims = tuple(-1 if flag else None for flag in is_mapped)
    reals = tuple(index for index, x in enumerate(batches) if x.is_floating_point())

    def results(*inputs):
        return evaluated(sample, [x.contiguous() for x in inputs])

    def looped(function, inputs):
        calls = [
            function(*(x[..., n] if flag else x for x, flag in zip(inputs, is_mapped))) for n in range(COUNT)
        ]
        return [torch.stack(parts) for parts in zip(*calls)]

    expected = looped(results, batches)
    try:
        compare(torch.vmap(results, dims)(*batches), expected, text)
    except RuntimeError as error:
        if not NEEDS_DATA.search(str(error)):
            raise
        pytest.skip(f"vmap refuses what needs the data, or writes to a shared tensor: {text}")
    if not reals or "out=" in text:
        return
    gradient = torch.func.grad(lambda *inputs: score(results(*inputs)), reals)
    compare(torch.compile(torch.vmap(gradient, dims))(*batches), looped(gradient, batches), text)
    of_batch = torch.func.grad(lambda *inputs: score(torch.vmap(results, dims)(*inputs)), reals)
    compare(
        of_batch(*batches),
        torch.func.grad(lambda *inputs: score(looped(results, inputs)), reals)(*batches),
        text,
    )
