"""Editors, type checkers and `inspect` can see the whole API."""

import importlib
import inspect
import pkgutil
import subprocess
import sys
from pathlib import Path

import pytest
from interpreter import fails_on_pypy

import rushlight

SCRIPT = Path(__file__).resolve().parents[3] / "scripts" / "generate_stubs.py"
MODULES = ["rushlight"] + [
    module.name
    for module in pkgutil.walk_packages(rushlight.__path__, "rushlight.")
    if not any(part.startswith("_") for part in module.name.split("."))
]


HIDDEN_DOCSTRINGS = fails_on_pypy("PyPy hides the docstrings of an extension's methods")


@HIDDEN_DOCSTRINGS
def test_the_stub_is_current():
    # A fresh interpreter has none of the names that tests or lazy imports add.
    done = subprocess.run([sys.executable, SCRIPT, "--check"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def is_ours(value):
    return (getattr(value, "__module__", None) or "rushlight").startswith("rushlight")


def undescribed(owner):
    """The public callables that lack a docstring or a signature."""
    for name in dir(owner):
        value = None if name.startswith("_") else getattr(owner, name, None)
        if not (inspect.isroutine(value) or inspect.isclass(value)) or not is_ours(value):
            continue
        if not (value.__doc__ or "").strip():
            yield f"{name} has no docstring"
        if inspect.isroutine(value):
            try:
                inspect.signature(value)
            except ValueError:
                yield f"{name} has no signature"


@pytest.mark.parametrize("name", [pytest.param(MODULES[0], marks=HIDDEN_DOCSTRINGS), *MODULES[1:]])
def test_public_callables_describe_themselves(name):
    assert list(undescribed(importlib.import_module(name))) == []


@HIDDEN_DOCSTRINGS
def test_tensor_methods_describe_themselves():
    assert list(undescribed(rushlight.Tensor)) == []
