"""The table's samples through export and a file, against eager mode.

With RUSHLIGHT_FUZZ_FOLDER, the files are kept there for tests/cpp/io to start from.
"""

import io
import os
import re
import sys
from pathlib import Path

import pytest

import rushlight as torch

sys.path.append(str(Path(__file__).parents[1] / "operators"))

import operator_samples
from operator_samples import Sample, described, difference, outcome, tolerance_of

RANDOM = re.compile("dropout|rrelu|gumbel|rand|fractional")


def exportable_samples():
    first = {}
    for text in operator_samples.load():
        if re.search(r"\b[fpuikbt]\(", text) and not RANDOM.search(text):
            first.setdefault(frozenset(re.findall(r"\.(\w+)\(", text)) or text, text)
    return list(first.values())


@pytest.mark.parametrize("text", exportable_samples())
def test_a_loaded_program_equals_eager(text):
    if isinstance(outcome(torch, text, with_gradients=False), str):
        pytest.skip("the sample is one that raises")
    sample = Sample(torch, text, torch.float32)
    sample.evaluate()
    examples = tuple(x.detach() for x in sample.inputs)

    def results(*inputs):
        sample.inputs = list(inputs)
        try:
            return sample.evaluate()
        finally:
            sample.inputs = []

    file = io.BytesIO()
    try:
        torch.export.save(torch.export(results, examples), file)
    except RuntimeError as error:
        if "data in Python" not in str(error):
            raise
        pytest.skip(f"export refuses what needs the data in Python: {text}")
    if folder := os.environ.get("RUSHLIGHT_FUZZ_FOLDER"):
        Path(folder, f"{sample.seed}.rush").write_bytes(file.getvalue())
    module = torch.export.load(io.BytesIO(file.getvalue())).module()
    # Other elements than the example's, which are as valid.
    both = [
        [
            described(torch, y)
            for y in function(*(x.flatten().roll(1).view(x.shape).clone() for x in examples))
        ]
        for function in (module, results)
    ]
    assert difference(*both, tolerance_of(text, "float32")) is None
