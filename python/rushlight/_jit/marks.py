"""What a user says of a tensor's dimensions before it is passed to `jit` or `compile`."""

from __future__ import annotations

import operator
from typing import Any, NamedTuple

from .._tensor import Tensor
from ..nn.modules.module import Module

__all__ = ["mark_dynamic", "mark_static", "mark_unbacked", "maybe_mark_dynamic"]

DYNAMIC, STATIC, UNBACKED = range(3)
_NO_LIMIT = 2**63 - 1
_ATTRIBUTE = "_dimension_marks"


class Mark(NamedTuple):
    kind: int
    low: int = 0
    high: int = _NO_LIMIT


def marks_of(tensor: Tensor, is_dynamic: bool) -> list[Mark]:
    """One for each dimension."""
    marked, static_dims = vars(tensor).get(_ATTRIBUTE, {}), tensor._mark_static(0)
    return [
        Mark(*marked.get(dim, [DYNAMIC if is_dynamic and not static_dims >> dim & 1 else STATIC]))
        for dim in range(tensor.ndim)
    ]


def _mark(function: str, tensor: Any, index: Any, kind: int, low: Any = None, high: Any = None) -> None:
    if not isinstance(tensor, Tensor):
        raise TypeError(f"{function}: expected a tensor, not {type(tensor).__name__}")
    low, high = 0 if low is None else operator.index(low), _NO_LIMIT if high is None else operator.index(high)
    for given in index if isinstance(index, (tuple, list, range)) else [index]:
        if not -tensor.ndim <= given < tensor.ndim:
            raise IndexError(f"{function}: a tensor of shape {list(tensor.shape)} has no dimension {given}")
        dim = given % tensor.ndim
        if not low <= tensor.size(dim) <= high:
            raise RuntimeError(
                f"{function}: dimension {dim} has size {tensor.size(dim)}, outside min={low} and max={high}"
            )
        if kind == STATIC:
            operator.index(tensor.size(dim))  # Inside jit, this fixes it.
            tensor._mark_static(1 << dim)
        else:
            tensor._mark_static(0, 1 << dim)
        # A plain tuple in a new dict, so that copies and pickles of the tensor stay simple.
        vars(tensor)[_ATTRIBUTE] = {
            **vars(tensor).get(_ATTRIBUTE, {}),
            dim: (kind, max(low, 0), min(high, _NO_LIMIT)),
        }


def mark_dynamic(
    t: Tensor,
    index: Any,
    *,
    min: int | None = None,
    max: int | None = None,
    hint_override: Any = None,
    specialize_on: Any = None,
) -> None:
    """Makes these dimensions run-time inputs. `jit` guards that they lie from `min` to `max`."""
    _mark("mark_dynamic", t, index, DYNAMIC, min, max)


def maybe_mark_dynamic(t: Tensor, index: Any) -> None:
    """`mark_dynamic` with no range."""
    _mark("maybe_mark_dynamic", t, index, DYNAMIC)


def mark_static(t: Any, index: Any = None) -> Any:
    """Makes these dimensions, or all, constants: each size then gets a plan of its own.

    It gives a `Module` class back unchanged, so it may decorate one.
    """
    if isinstance(t, type) and issubclass(t, Module):
        return t
    _mark("mark_static", t, range(getattr(t, "ndim", 0)) if index is None else index, STATIC)
    return None


def mark_unbacked(
    t: Tensor,
    index: Any,
    hint_override: Any = None,
    strict: bool = False,
    specialize_on: Any = None,
    shape_id: str | None = None,
    *,
    min: int | None = None,
    max: int | None = None,
) -> None:
    """Has `jit` treat these dimensions as data: no size traces again, and branching on one is an error."""
    _mark("mark_unbacked", t, index, UNBACKED, min, max)
