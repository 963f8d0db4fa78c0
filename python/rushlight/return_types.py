"""The classes of the named tuples that operators with several results give, such as `return_types.max`."""

from __future__ import annotations

import re as _re

from . import _C
from ._results import named_results as _named_results

# Those of functions that are written in Python, and so have no schema.
_FIELDS = {"histogram": "hist, bin_edges", "histogramdd": "hist, bin_edges"}


def __getattr__(name: str) -> type:
    schema = (
        _re.search(r" -> (\w+(?:, \w+)+)", _C.operators[name].__doc__ or "") if name in _C.operators else None
    )
    fields = schema[1] if schema else _FIELDS.get(name)
    if fields is None:
        raise AttributeError(f"Rushlight does not have 'torch.return_types.{name}'")
    return _named_results(name, tuple(fields.split(", ")))
