"""What tests must know of the interpreter."""

import gc
import sys

import pytest

IS_PYPY = sys.implementation.name == "pypy"


def collect():
    """Frees all garbage. On PyPy, each dead container that C has seen keeps its items for another round."""
    for _ in range(4 if IS_PYPY else 1):
        gc.collect()


def fails_on_pypy(reason):
    """The test still runs there, and must fail."""
    return pytest.mark.xfail(IS_PYPY, reason=reason, raises=AssertionError)


def seeds(first, end):
    """Fewer on PyPy, where programs that run once are slow and each trace costs full collections."""
    return range(first, end, 5 if IS_PYPY else 1)
