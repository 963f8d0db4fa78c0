"""What PyTorch's tracing has noted of each node: an example of its value, with symbolic sizes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import optimization_hint

NUMBERS = (int, float, torch.SymInt, torch.SymFloat, torch.SymBool)
_UNKNOWN_SIZE = 8  # Stands for any size that depends on data.


def example_of(node: Node) -> Any:
    return node.meta.get("val")


def hint_of(number: Any) -> Any:
    """Its value in the call that was traced, or a likely one. This adds no guard."""
    if isinstance(number, (int, float)):
        return number
    if number.node.hint is not None:
        return number.node.hint
    if isinstance(number, torch.SymInt):
        return optimization_hint(number, fallback=_UNKNOWN_SIZE)
    return 1.0 if isinstance(number, torch.SymFloat) else True


def hints_of(numbers: Sequence[Any]) -> list[int]:
    return [hint_of(number) for number in numbers]


def static_dims(example: Any) -> int:
    """A bit for each size that is the same in every call."""
    shape = example.shape if isinstance(example, torch.Tensor) else ()
    return sum(1 << dim for dim, size in enumerate(shape) if type(size) is int)


def memory_order(tensor: Any) -> list[int]:
    """Its dimensions, outermost first."""
    sizes, strides = hints_of(tensor.shape), hints_of(tensor.stride())
    return sorted(range(len(sizes)), key=lambda dim: (-strides[dim], sizes[dim] == 1))


def fills_storage(tensor: Any) -> bool:
    """Whether its elements lie from the start of their storage, with no gaps or repeats."""
    sizes, strides, count = hints_of(tensor.shape), hints_of(tensor.stride()), 1
    if 0 in sizes:
        return True
    for stride, size in sorted(zip(strides, sizes)):
        if size > 1 and stride != count:
            return False
        count *= size
    return bool(hint_of(tensor.storage_offset()) == 0)
