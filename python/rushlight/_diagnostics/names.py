"""Finds what the author calls the tensors that a call read."""

from __future__ import annotations

import contextlib
import inspect
import itertools
from collections import deque
from collections.abc import Iterable, Iterator
from types import FunctionType, MethodType
from typing import Any

from .. import _C
from .._tensor import Tensor
from ..nn.modules.module import Module
from ..optim.optimizer import Optimizer

Call = tuple[Any, tuple[Any, ...], dict[str, Any]]
Names = dict[tuple[int, ...], str]

_MOST_OBJECTS = 50_000
_MOST_ITEMS = 1_000  # Of one list or dict, which may be a whole data set.


def tensor_names(call: Call | None) -> Names:
    """By `tensor_identity`: arguments, and what the function or module holds. The shortest path wins."""
    names: Names = {}
    queue = deque(_roots(*call) if call else ())
    optimizers = []
    seen: set[int] = set()
    while queue and len(seen) < _MOST_OBJECTS:
        name, value = queue.popleft()
        if id(value) in seen:
            continue
        seen.add(id(value))
        if issubclass(type(value), Tensor):
            names.setdefault(_C.tensor_identity(value), name)
        elif issubclass(type(value), Optimizer):
            optimizers.append(value)
        queue.extend(itertools.islice(_members(name, value), _MOST_ITEMS))
    for optimizer in optimizers:
        for parameter, state in optimizer.state.items():
            owner = names.get(_C.tensor_identity(parameter)) if isinstance(parameter, Tensor) else None
            for key, value in state.items() if owner else ():
                if isinstance(value, Tensor):
                    names.setdefault(_C.tensor_identity(value), f"{owner}.{key}")
    return names


def _roots(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    owner = function
    if isinstance(function, Module):
        function = function._modules.get("_orig_mod", function).forward
    if isinstance(function, MethodType):
        function, args = function.__func__, (function.__self__, *args)
    function = inspect.unwrap(function) if isinstance(function, FunctionType) else None
    code = function.__code__ if isinstance(function, FunctionType) else None
    parameters = code.co_varnames[: code.co_argcount] if code else ()
    if isinstance(owner, Module):
        yield "", owner
    yield from zip(parameters, args)
    yield "args", args[len(parameters) :]
    yield from kwargs.items()
    if code is None:
        return
    for name, cell in zip(code.co_freevars, function.__closure__ or ()):
        with contextlib.suppress(ValueError):  # The cell is empty.
            yield name, cell.cell_contents
    yield from ((name, function.__globals__[name]) for name in code.co_names if name in function.__globals__)


def _members(name: str, value: Any) -> Iterable[tuple[str, Any]]:
    """Reads containers directly, so that no code of the user's runs."""
    kind = type(value)
    if issubclass(kind, Module):
        state = vars(value)
        tables = [state.get(table, {}) for table in ("_parameters", "_buffers", "_modules")]
        members = [*(item for table in tables for item in table.items())]
        members += [(key, member) for key, member in state.items() if not key.startswith("_")]
        return [(name if key == "_orig_mod" else f"{name}.{key}".lstrip("."), item) for key, item in members]
    if issubclass(kind, Tensor):
        return [(f"{name}.grad", value.grad)] if kind.__name__ == "Parameter" else ()
    if issubclass(kind, dict):
        return ((f"{name}[{key!r}]", item) for key, item in dict.items(value) if type(key) in (str, int))
    for sequence in (list, tuple):
        if issubclass(kind, sequence):
            return ((f"{name}[{index}]", item) for index, item in enumerate(sequence.__iter__(value)))
    return ()
