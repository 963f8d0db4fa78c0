"""Describes nested values to the extension, which matches arguments and rebuilds results without Python.

A pattern is `(kind, object, children)`. Tensors and numbers are its leaves.
"""

from __future__ import annotations

import dataclasses
import enum
import functools
import types
from collections.abc import Iterable, Sequence
from typing import Any, Callable, NamedTuple

from .. import _complex, _numpy
from .._device import device
from .._shapes import Size
from .._tensor import Tensor
from ..nn.parameter import Parameter
from ..utils import _pytree
from . import numbers

Pattern = tuple[Any, ...]

(
    TENSOR,  # Any tensor of this type.
    SAME_TENSOR,  # The tensor that was matched at this place.
    INT,  # Any int, or a NumPy scalar of this type.
    FLOAT,
    EQUAL,
    IDENTICAL,
    ABSENT,
    SEQUENCE,  # A tuple or list of this type. It builds a tuple.
    MAPPING,  # A dict of this type. The children are each key and then its value.
    CUSTOM,  # A value of this type, which a fourth item, a function, opens into a tuple.
    LEAF,  # Builds the leaf of this number.
    CALL,  # Builds what this function gives for a tuple of the children.
) = range(12)

MOST_NESTED = 64
_COMPARED_BY_VALUE = (
    int,
    float,
    complex,
    str,
    bytes,
    range,
    slice,
    frozenset,
    device,
    enum.Enum,
    types.MethodType,
)


class Parts(NamedTuple):
    """A container, taken apart."""

    children: Sequence[Any]
    names: Sequence[str]  # What follows the container's name to reach each child.
    rebuild: Callable[[Sequence[Any]], Any]
    keys: Sequence[Any] | None = None  # Of a dict.
    open: Callable[[Any], tuple[Any, ...]] | None = None  # Of another class: its context, then its children.


def _dict_of(keys: Sequence[Any], values: Sequence[Any]) -> dict[Any, Any]:
    return dict(zip(keys, values))


def _open_fields(value: Any) -> tuple[Any, ...]:
    return None, *(getattr(value, field.name) for field in dataclasses.fields(value))


def _from_fields(kind: Any, values: Sequence[Any]) -> Any:
    result = object.__new__(kind)
    for field, value in zip(dataclasses.fields(kind), values):
        object.__setattr__(result, field.name, value)
    return result


def _open_registered(value: Any) -> tuple[Any, ...]:
    children, context = _pytree.SUPPORTED_NODES[type(value)].flatten_fn(value)
    return context, *children


def parts_of(value: Any) -> Parts | None:
    """None for what is not a container that `jit` looks into."""
    kind = type(value)
    if kind is dict:
        keys = tuple(value)
        return Parts(
            tuple(value.values()), [f"[{key!r}]" for key in keys], functools.partial(_dict_of, keys), keys
        )
    if kind in (tuple, list, Size) or (isinstance(value, tuple) and hasattr(kind, "_fields")):
        return Parts(
            tuple(value), [f"[{index}]" for index in range(len(value))], getattr(kind, "_make", kind)
        )
    if kind in _pytree.SUPPORTED_NODES:
        context, *children = _open_registered(value)
        unflatten = _pytree.SUPPORTED_NODES[kind].unflatten_fn
        names = [f"[{index}]" for index in range(len(children))]
        return Parts(children, names, lambda items: unflatten(list(items), context), open=_open_registered)
    if dataclasses.is_dataclass(kind):
        names = [f".{field.name}" for field in dataclasses.fields(kind)]
        return Parts(_open_fields(value)[1:], names, functools.partial(_from_fields, kind), open=_open_fields)
    return None


def check_depth(depth: int) -> None:
    if depth > MOST_NESTED:
        raise ValueError(
            f"jit: an argument or result is nested more than {MOST_NESTED} deep, or holds itself"
        )


def constant(value: Any) -> Pattern:
    if type(value) is tuple:
        return SEQUENCE, tuple, tuple(map(constant, value))
    is_value = isinstance(value, _COMPARED_BY_VALUE) or (
        _numpy.is_array_or_scalar(value) and not _numpy.is_array(value)
    )
    return EQUAL if is_value else IDENTICAL, value, ()


def container(value: Any, parts: Parts, children: Sequence[Pattern]) -> Pattern:
    """Matches containers like `value` whose children match."""
    if parts.open is not None:
        return CUSTOM, type(value), ((EQUAL, parts.open(value)[0], ()), *children), parts.open
    if parts.keys is None:
        return SEQUENCE, type(value), tuple(children)
    return (
        MAPPING,
        type(value),
        tuple(item for pair in zip(map(constant, parts.keys), children) for item in pair),
    )


def number_kind(value: Any) -> int | None:
    """INT or FLOAT for a number that can be a run-time input."""
    number = numbers.plain(value)
    if isinstance(value, enum.Enum) or type(number) not in (int, float):
        return None
    if type(number) is float:
        return FLOAT
    is_subclass = isinstance(value, int) and type(value) is not int
    return INT if abs(number) < 2**62 and not is_subclass else None


def _holds_symbol(value: Any, depth: int = 3) -> bool:
    if numbers.is_symbol(value):
        return True
    if depth == 0 or callable(value) or isinstance(value, (Tensor, types.ModuleType)):
        return False
    if isinstance(value, slice):
        items: Iterable[Any] = value.start, value.stop, value.step
    elif isinstance(value, (tuple, list, dict)):
        items = value.values() if isinstance(value, dict) else value
    else:
        items = getattr(value, "__dict__", {}).values()
    return any(_holds_symbol(item, depth - 1) for item in items)


class Builder:
    """Makes the patterns that build values again, and collects their leaves."""

    def __init__(self) -> None:
        self.leaves: list[Any] = []
        self.frozen_class: type | None = None  # Of an object that hides a number which differs in each call.
        self._places: dict[int, int] = {}

    def pattern(self, value: Any, depth: int = 0) -> Pattern:
        check_depth(depth)
        if hasattr(type(value), "_refuse_in_jit"):
            value._refuse_in_jit()
        if isinstance(value, Tensor) and not isinstance(value, Parameter) and value.is_complex():
            return self.call(_complex.from_pairs, [_complex.to_pairs(value)])
        if type(value) is Tensor or numbers.is_symbol(value):
            if id(value) not in self._places:
                self._places[id(value)] = len(self.leaves)
                self.leaves.append(value)
            return LEAF, self._places[id(value)], ()
        parts = parts_of(value)
        if parts is None:
            if _holds_symbol(value):
                self.frozen_class = type(value)
            return IDENTICAL, value, ()
        children = tuple(self.pattern(child, depth + 1) for child in parts.children)
        return (SEQUENCE, None, children) if type(value) is tuple else (CALL, parts.rebuild, children)

    def call(self, function: Callable[..., Any], args: Sequence[Any]) -> Pattern:
        """Builds `function(*args)`."""
        return CALL, lambda items: function(*items), tuple(map(self.pattern, args))
