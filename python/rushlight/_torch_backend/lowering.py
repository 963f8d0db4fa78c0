"""Runs one node of an ATen graph on our tensors, and finds out beforehand whether that works."""

from __future__ import annotations

import operator
from collections.abc import Mapping
from typing import Any, Callable

import torch
from torch.fx import Node

from .. import _C, _dtypes
from .._tensor import Tensor
from . import general, layers
from .bridge import DTYPES
from .examples import NUMBERS, example_of, hint_of, hints_of
from .table import LOWERINGS

SIZE_QUERIES, VIEWS, WHOLE_VIEWS = general.SIZE_QUERIES, general.VIEWS, general.WHOLE_VIEWS
SEEDED = layers.SEEDED
WRITE = torch.ops.aten.copy_.default

# The node's example says where its result lies, and how.
_PLACEMENT_ARGUMENTS = {"device", "layout", "pin_memory", "memory_format", "non_blocking"}
_HALVES = torch.float16, torch.bfloat16


def _translated(argument: Any, value_of: Callable[[Node], Any]) -> Any:
    if isinstance(argument, Node):
        return value_of(argument)
    if isinstance(argument, (list, tuple)):
        return [_translated(item, value_of) for item in argument]
    return DTYPES[argument] if isinstance(argument, torch.dtype) else argument


def _rounded(value: Any, example: Any) -> Any:
    is_wide = isinstance(value, Tensor) and value.dtype is _dtypes.float32
    return value._to_dtype(DTYPES[example.dtype]) if is_wide and example.dtype in _HALVES else value


def evaluate(node: Node, value_of: Callable[[Node], Any], extra: Mapping[str, Any]) -> Any:
    example = example_of(node)
    keywords = {
        name: _translated(argument, value_of)
        for name, argument in node.kwargs.items()
        if name not in _PLACEMENT_ARGUMENTS
    }
    schema = getattr(node.target, "_schema", None)
    if schema and any(argument.name == "layout" for argument in schema.arguments):
        keywords["dtype"] = DTYPES[example.dtype]
    value = LOWERINGS[node.target](*_translated(node.args, value_of), **keywords, **extra)
    if isinstance(example, (list, tuple)):
        return [None if like is None else _rounded(each, like) for each, like in zip(value, example)]
    return None if example is None else _rounded(value, example)


def _stand_in(example: Any) -> Any:
    """Raises if we have nothing like it."""
    if isinstance(example, NUMBERS):
        return hint_of(example)
    if not isinstance(example, torch.Tensor):
        raise NotImplementedError(f"it takes or gives a {type(example).__name__}")
    if example.device.type != "cpu":
        raise NotImplementedError(f"a tensor is on {example.device}")
    if example.dtype not in DTYPES:
        raise NotImplementedError(f"a tensor is {example.dtype}")
    if example.layout is not torch.strided or example.is_nested or example.is_neg():
        raise NotImplementedError("a tensor is not stored as plain elements")
    return _C.empty(hints_of(example.shape), DTYPES[example.dtype])


def _results_in_use(node: Node, value: Any) -> list[tuple[Any, Any]]:
    example = example_of(node)
    if not isinstance(example, (list, tuple)):
        return [(value, example)]
    places = [user.args[1] for user in node.users if user.target is operator.getitem]
    if len(places) != len(node.users):
        raise NotImplementedError("its results are used as one list")
    return [(value[place], example[place]) for place in places if example[place] is not None]


def _rehearse(node: Node) -> None:
    if node.target is WRITE:
        if node.args[0].op != "placeholder":
            raise NotImplementedError("it writes to something other than an input")
        for operand in node.args[:2]:
            _stand_in(example_of(operand))
        return
    if node.target not in LOWERINGS or "val" not in node.meta:
        raise NotImplementedError("Rushlight has no lowering of it")
    operands = {operand: _stand_in(example_of(operand)) for operand in node.all_input_nodes}
    value = evaluate(node, operands.__getitem__, {"seed": 0} if node.target in SEEDED else {})
    for ours, example in _results_in_use(node, value):
        theirs = _stand_in(example)
        if isinstance(theirs, Tensor) and (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
            raise NotImplementedError(
                f"ours gives {ours.dtype} {list(ours.shape)}, not {example.dtype} {list(theirs.shape)}"
            )


def obstacle_to(node: Node) -> str | None:
    """Why we cannot run the node, if we cannot. It is tried on meta tensors, which have no data."""
    try:
        _C.call_on_meta(_rehearse, (node,), {})
    except KeyError as error:
        return f"Rushlight has no {error.args[0]}"
    except Exception as error:
        return str(error)
    return None
