"""Gives a traced function stand-ins for its arguments, and notes what later arguments must be like."""

from __future__ import annotations

import inspect
import operator
from typing import Any, Callable

from .. import _C, _complex, _numpy
from .._tensor import Tensor
from ..nn.parameter import Parameter
from . import marks, patterns
from .patterns import Pattern


class Untraceable(Exception):
    """An argument is of a kind that only `compile` serves."""


def positional_names(function: Callable[..., Any], count: int) -> list[str]:
    try:
        parameters = inspect.signature(getattr(function, "forward", function)).parameters.values()
    except (TypeError, ValueError):
        parameters = {}.values()
    names = [
        each.name for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)
    ]
    return [names[index] if index < len(names) else f"args[{index}]" for index in range(count)]


def summary(value: Any, name: str, found: dict[str, str], depth: int = 0) -> dict[str, str]:
    """What each part of an argument is, for saying how two calls differ."""
    parts = patterns.parts_of(value) if depth < patterns.MOST_NESTED else None
    if parts is not None:
        found[name] = f"a {type(value).__name__} of {list(parts.keys) if parts.keys else len(parts.children)}"
        for suffix, child in zip(parts.names, parts.children):
            summary(child, name + suffix, found, depth + 1)
    elif type(value) is Tensor:
        first = found.setdefault(f"id {id(value)}", name)
        found[name] = "a tensor" if first == name else f"the same tensor as {first}"
    elif patterns.constant(value)[0] == patterns.EQUAL or value is None:
        found[name] = repr(value)[:80]
    else:
        found[name] = f"the {type(value).__name__} at {id(value):#x}"
    return found


class Arguments:
    def __init__(self, core: _C.Trace, is_dynamic: bool) -> None:
        self._core, self._is_dynamic = core, is_dynamic
        self._tensors: dict[int, tuple[int, Tensor]] = {}
        self._containers: list[tuple[str, Any, tuple[Any, ...]]] = []
        self.number_names: set[str] = set()

    def take(self, value: Any, name: str, depth: int = 0) -> tuple[Any, Pattern]:
        """The stand-in and the pattern."""
        patterns.check_depth(depth)
        if isinstance(value, _C.TensorBase):
            return self._take_tensor(value, name)
        if _numpy.is_array(value):
            raise TypeError(
                f"jit: {name} is a NumPy array, whose values would be frozen; pass from_numpy() of it"
            )
        kind = patterns.number_kind(value) if self._is_dynamic else None
        if kind is not None:
            self.number_names.add(name)
            return self._core.add_number(value, name), (kind, type(value), ())
        parts = patterns.parts_of(value)
        if parts is None:
            return value, patterns.constant(value)
        taken = [
            self.take(child, name + suffix, depth + 1) for suffix, child in zip(parts.names, parts.children)
        ]
        stand_ins = tuple(stand_in for stand_in, _ in taken)
        rebuilt = parts.rebuild(stand_ins)
        self._containers.append((name, rebuilt, stand_ins))
        return rebuilt, patterns.container(value, parts, [pattern for _, pattern in taken])

    def _take_tensor(self, tensor: Any, name: str) -> tuple[Any, Pattern]:
        # An optimizer knows a parameter by its identity, so it gets no stand-in.
        if isinstance(tensor, Parameter):
            return tensor, patterns.constant(tensor)
        if tensor.is_complex() and _complex.class_for(Tensor, tensor) is type(tensor):
            self._core.suspend()
            pairs = _complex.to_pairs(tensor)
            self._core.resume()
            stand_in, pattern = self._take_tensor(pairs, name)
            opened = patterns.CUSTOM, type(tensor), (pattern,), lambda value: (_complex.to_pairs(value),)
            return _complex.from_pairs(stand_in), opened
        if type(tensor) is not Tensor or tensor.is_meta:
            raise Untraceable
        if id(tensor) in self._tensors:
            place, stand_in = self._tensors[id(tensor)]
            return stand_in, (patterns.SAME_TENSOR, place, ())
        self._core.suspend()
        stand_in = _C.TensorBase.__new__(Tensor, tensor)
        self._core.resume()
        vars(stand_in).update(vars(tensor))
        self._core.add_argument(stand_in, tensor, name, marks.marks_of(tensor, self._is_dynamic))
        self._tensors[id(tensor)] = len(self._tensors), stand_in
        return stand_in, (patterns.TENSOR, Tensor, ())

    def check_unchanged(self) -> None:
        """The function had copies of its containers, so a change to one would be lost."""
        for name, rebuilt, stand_ins in self._containers:
            parts = patterns.parts_of(rebuilt)
            assert parts is not None
            if len(parts.children) != len(stand_ins) or not all(map(operator.is_, parts.children, stand_ins)):
                raise NotImplementedError(
                    f"jit: the function changes its argument {name}, a {type(rebuilt).__name__}; "
                    "return the new one instead, or use compile"
                )
