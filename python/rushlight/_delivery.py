"""`out=` and named results, for functions that are composed in Python."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ._functions import support
from ._results import named_results


def deliver(result: Any, out: Any) -> Any:
    """`result`; or `out`, resized and filled with it. Both may be tuples of tensors."""
    return support.deliver("out=", result, out)


def named(function: str, fields: str, values: Sequence[Any]) -> Any:
    """`values` as the function's named tuple. Spaces separate the fields."""
    return named_results(function, tuple(fields.split()))(values)
