"""Lets operators be pickled by name, as when a module keeps its activation in an attribute."""

import copyreg
import sys
from typing import Any

from . import _C
from ._pypy import IS_PYPY

_NAMESPACES = ("rushlight", "rushlight.nn.functional", "rushlight.special", "rushlight.linalg")


def _operator_named(name: str) -> Any:
    return _C.operators[name]


def _reduce(function: Any) -> Any:
    """Python has one type for all built-in functions, so any other passes through unchanged."""
    name = function.__name__
    if _C.operators.get(name) is not function:
        return name if IS_PYPY else function.__reduce__()
    for namespace in _NAMESPACES:
        if getattr(sys.modules.get(namespace), "__dict__", {}).get(name) is function:
            function.__module__ = namespace  # Where pickle will look for it.
            return name
    return _operator_named, (name,)


copyreg.pickle(type(_C.operators["add"]), _reduce)
if IS_PYPY:  # Its pickler has a rule of its own for an extension's functions, which would come first.
    __import__("pickle")._Pickler.dispatch.pop(type(_C.operators["add"]), None)
