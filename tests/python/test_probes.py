"""The Python API gives the answers that were recorded from PyTorch."""

import json
import math

import probes
import pytest

import rushlight

ANSWERS = json.loads(probes.ANSWERS.read_text())


def differences(got, want, path):
    if isinstance(got, list) and isinstance(want, list) and len(got) == len(want):
        for index, pair in enumerate(zip(got, want)):
            yield from differences(*pair, [*path, index])
    elif isinstance(got, float) and isinstance(want, float):
        if not math.isclose(got, want, rel_tol=1e-5, abs_tol=2e-6):
            yield f"at {path}: {got}, not {want}"
    elif got != want:
        yield f"at {path}: {got!r}, not {want!r}"


@pytest.mark.parametrize("name", probes.PROBES)
def test_same_as_pytorch(name):
    found = list(differences(probes.results(name, rushlight), ANSWERS[name], []))
    assert not found, "\n".join(found[:30])
