"""Rarer ways to make tensors and to fill them with random values."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from .. import _C
from .._creation import arange, choose_dtype, empty, finish, ones
from .._device import placed
from .._dtypes import bool_, float64, int32, int64, resolve_dtype
from .._sampling import _fill, _floating, _stream
from .._shapes import inverse_order
from .._tensor import Tensor
from ..random import Generator
from .support import method

__all__ = ["empty_permuted", "empty_strided", "tril_indices", "triu_indices"]


def _as_new(view: Tensor, requires_grad: bool) -> Tensor:
    return view.detach().requires_grad_(requires_grad)


def empty_strided(
    size: Sequence[int], stride: Sequence[int], *, requires_grad: bool = False, **options: Any
) -> Tensor:
    """An uninitialised tensor with these strides."""
    span = 1 + sum((length - 1) * step for length, step in zip(size, stride)) if all(size) else 0
    return _as_new(empty(max(span, 0), **options).as_strided(size, stride), requires_grad)


@method
def new_empty_strided(
    input: Tensor, size: Sequence[int], stride: Sequence[int], *, dtype: Any = None, **options: Any
) -> Tensor:
    """Like `empty_strided`, in this tensor's dtype by default."""
    return empty_strided(size, stride, dtype=dtype or input.dtype, **{"device": input.device, **options})


def empty_permuted(
    size: Sequence[int], physical_layout: Sequence[int], *, requires_grad: bool = False, **options: Any
) -> Tensor:
    """An uninitialised tensor whose dimensions lie in memory in this order, outermost first."""
    if sorted(physical_layout) != list(range(len(size))):
        raise RuntimeError(
            f"empty_permuted: {list(physical_layout)} is not an order of {len(size)} dimensions"
        )
    stored = empty([size[dim] for dim in physical_layout], **options)
    return _as_new(stored.permute(inverse_order(physical_layout)), requires_grad)


def _triangle_indices(name: str, row: int, col: int, offset: int, dtype: Any, options: Any) -> Tensor:
    if row < 0 or col < 0:
        raise RuntimeError(f"{name}_indices: row and col must not be negative, but are {row} and {col}")
    kind = resolve_dtype(dtype, int64)
    if kind not in (int32, int64):
        raise NotImplementedError(f"{name}_indices: dtype must be int64 or int32, not {kind}")
    inside = _C.operators[name](ones(row, col, dtype=bool_, device="cpu"), offset)
    return finish(inside.nonzero().t().contiguous().to(kind), **options)


@placed
def tril_indices(row: int, col: int, offset: int = 0, *, dtype: Any = None, **options: Any) -> Tensor:
    """The rows and the columns of the elements on and below a diagonal."""
    return _triangle_indices("tril", row, col, offset, dtype, options)


@placed
def triu_indices(row: int, col: int, offset: int = 0, *, dtype: Any = None, **options: Any) -> Tensor:
    """The rows and the columns of the elements on and above a diagonal."""
    return _triangle_indices("triu", row, col, offset, dtype, options)


def closed_range(start: Any, end: Any, step: Any = 1, *, dtype: Any = None, **options: Any) -> Tensor:
    """The numbers from `start` to `end`, both included, `step` apart. Prefer `arange`."""
    if step == 0 or (end - start) * step < 0:
        raise RuntimeError(f"range: a step of {step} never leads from {start} to {end}")
    numbers = arange(int((end - start) / step) + 1, dtype=float64) * step + start
    return finish(numbers.to(choose_dtype(dtype, options)), **options)


@method
def cauchy_(
    input: Tensor, median: float = 0, sigma: float = 1, *, generator: Generator | None = None
) -> Tensor:
    """Fills the tensor from a Cauchy distribution."""
    if not sigma > 0:
        raise RuntimeError(f"cauchy_: sigma must be positive, but is {sigma}")
    _floating("cauchy_", input.dtype)

    def draw(size: Sequence[int]) -> Tensor:
        return (
            median
            + sigma * (math.pi * (_stream(generator, input)._uniform(size, float64, 0.0, 1.0) - 0.5)).tan()
        )

    return _fill(input, draw)


@method
def log_normal_(
    input: Tensor, mean: float = 1, std: float = 2, *, generator: Generator | None = None
) -> Tensor:
    """Fills the tensor with numbers whose logarithms have this normal distribution."""
    if not std > 0:
        raise RuntimeError(f"log_normal_: std must be positive, but is {std}")
    _floating("log_normal_", input.dtype)
    return _fill(
        input,
        lambda size: _stream(generator, input)._normal(size, float64, float(mean), float(std), False).exp(),
    )


@method
def geometric_(input: Tensor, p: float, *, generator: Generator | None = None) -> Tensor:
    """Fills the tensor with the numbers of trials up to the first success, which has probability `p`."""
    if not 0 < p < 1:
        raise RuntimeError(f"geometric_: p must lie between 0 and 1, but is {p}")
    return _fill(
        input,
        lambda size: (
            _stream(generator, input)._uniform(size, float64, 0.0, 1.0).log() / math.log1p(-p)
        ).ceil(),
    )
