"""Shapes, and the orders in which dimensions lie in memory."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any


class Size(tuple):
    """A tensor's shape: a tuple of ints."""

    __slots__ = ()

    def numel(self) -> int:
        """The number of elements in a tensor of this shape."""
        return math.prod(self)

    def __getitem__(self, index: Any) -> Any:
        item = tuple.__getitem__(self, index)
        return Size(item) if type(index) is slice else item

    def __add__(self, other: Any) -> Size:
        return Size(tuple.__add__(self, other))

    def __radd__(self, other: Any) -> Size:
        return Size(tuple.__add__(other, self)) if isinstance(other, tuple) else NotImplemented

    def __mul__(self, count: Any) -> Size:
        return Size(tuple.__mul__(self, count))

    __rmul__ = __mul__

    def __repr__(self) -> str:
        return f"torch.Size({list(self)})"


class _Constant:
    """A named singleton, which pickles as a reference to this module."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __repr__(self) -> str:
        return f"torch.{self._name}"

    def __reduce__(self) -> str:
        return self._name


class layout(_Constant):
    """How a tensor's elements are stored. Every tensor is `strided`."""


class memory_format(_Constant):
    """An order of dimensions in memory."""


strided = layout("strided")
contiguous_format = memory_format("contiguous_format")
preserve_format = memory_format("preserve_format")
channels_last = memory_format("channels_last")
channels_last_3d = memory_format("channels_last_3d")

MAX_RANK = 16
CHANNELS_LAST_RANKS = {channels_last: 4, channels_last_3d: 5}


def order_of_format(form: memory_format, rank: int) -> tuple[int, ...]:
    """The dimensions, outermost first, of a tensor in this format."""
    if form is contiguous_format:
        return tuple(range(rank))
    if form not in CHANNELS_LAST_RANKS:
        raise TypeError(
            f"memory_format must be contiguous_format, channels_last or channels_last_3d here, not {form!r}"
        )
    if rank != CHANNELS_LAST_RANKS[form]:
        raise RuntimeError(f"{form} needs a tensor with {CHANNELS_LAST_RANKS[form]} dimensions, not {rank}")
    return (0, *range(2, rank), 1)


def order_of_strides(strides: Sequence[int]) -> tuple[int, ...]:
    """The dimensions, outermost first. Broadcast ones say nothing about the order, so they stay in place."""
    stored = iter(sorted((dim for dim, step in enumerate(strides) if step), key=lambda dim: -strides[dim]))
    return tuple(next(stored) if step else dim for dim, step in enumerate(strides))


def inverse_order(order: Sequence[int]) -> list[int]:
    """The permutation that undoes `order`."""
    return sorted(range(len(order)), key=order.__getitem__)


def resolve_size(separate: tuple[Any, ...], size: Sequence[int] | None) -> Sequence[int]:
    """Reads a shape given as separate ints, as one sequence, or as `size=`."""
    if size is not None and not separate:
        return size
    if size is not None or not separate:
        raise TypeError("give the size once: as separate ints, as one sequence, or as size=")
    return separate[0] if len(separate) == 1 and isinstance(separate[0], (tuple, list)) else separate
