"""Products and powers."""

from __future__ import annotations

import operator
from collections.abc import Sequence

from .. import _C
from .._creation import eye
from .._delivery import deliver
from .._tensor import Tensor
from ._checks import require_inexact, require_matrices, require_same_dtype
from ._solvers import inv

matmul = _C.operators["matmul"]
matrix_exp = _C.operators["matrix_exp"]

_MOST_FACTORS = 256  # Finding the best order takes cubic time.


def diagonal(A: Tensor, *, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """A view of a diagonal of each matrix."""
    return A.diagonal(offset, dim1, dim2)


def vecdot(x: Tensor, y: Tensor, *, dim: int = -1, out: Tensor | None = None) -> Tensor:
    """The inner products along `dim`, with `x` conjugated."""
    require_inexact("vecdot", x)
    require_same_dtype("vecdot", x, y)
    return deliver((x.conj() * y).sum(dim), out)


def cross(input: Tensor, other: Tensor, *, dim: int = -1, out: Tensor | None = None) -> Tensor:
    """The cross products of the vectors of length 3 along `dim`."""
    require_same_dtype("cross", input, other)
    if input.ndim != other.ndim or input.size(dim) != 3 or other.size(dim) != 3:
        raise RuntimeError(
            f"cross: {list(input.shape)} and {list(other.shape)} must have equally many dimensions, "
            f"and the size 3 in dimension {dim}"
        )
    (a, b, c), (x, y, z) = input.unbind(dim), other.unbind(dim)
    return deliver(_C.operators["stack"]([b * z - c * y, c * x - a * z, a * y - b * x], dim), out)


def _cheapest_splits(sizes: Sequence[int]) -> dict[tuple[int, int], int]:
    """For each run of factors, where to cut it so that the fewest numbers are multiplied."""
    count = len(sizes) - 1
    costs, splits = {(first, first + 1): 0 for first in range(count)}, {}
    for length in range(2, count + 1):
        for first in range(count - length + 1):
            end = first + length
            costs[first, end], splits[first, end] = min(
                (costs[first, cut] + costs[cut, end] + sizes[first] * sizes[cut] * sizes[end], cut)
                for cut in range(first + 1, end)
            )
    return splits


def multi_dot(tensors: Sequence[Tensor], *, out: Tensor | None = None) -> Tensor:
    """The product of matrices, in the cheapest order. The first and the last may be vectors."""
    if not 2 <= len(tensors) <= _MOST_FACTORS:
        raise RuntimeError(f"multi_dot: needs from 2 to {_MOST_FACTORS} tensors, not {len(tensors)}")
    first, *middle, last = tensors
    if first.ndim not in (1, 2) or last.ndim not in (1, 2) or any(factor.ndim != 2 for factor in middle):
        shapes = [list(factor.shape) for factor in tensors]
        raise RuntimeError(f"multi_dot: needs matrices, with perhaps a vector at either end, not {shapes}")
    inner = [factor.shape[0] for factor in tensors[1:]]
    splits = _cheapest_splits([(1, *first.shape)[-2], *inner, (*last.shape, 1)[1]])

    def product(start: int, end: int) -> Tensor:
        if end - start == 1:
            return tensors[start]
        return product(start, splits[start, end]) @ product(splits[start, end], end)

    return deliver(product(0, len(tensors)), out)


def matrix_power(input: Tensor, n: int, *, out: Tensor | None = None) -> Tensor:
    """A square matrix multiplied by itself `n` times; for a negative `n`, its inverse."""
    require_matrices("matrix_power", input, square=True)
    n = operator.index(n)
    if n == 0:
        identity = eye(input.shape[-1], dtype=input.dtype, device=input.device)
        return deliver(input.clone().copy_(identity), out)
    result = base = inv(input) if n < 0 else input
    for digit in bin(abs(n))[3:]:
        result = result @ result @ base if digit == "1" else result @ result
    return deliver(result.clone() if n == 1 else result, out)


def vander(x: Tensor, N: int | None = None) -> Tensor:
    """The powers 0 to `N - 1` of each element, along a new last dimension."""
    column = (x if x.ndim else x.unsqueeze(0)).unsqueeze(-1)
    count = column.shape[-2] if N is None else N
    if count < 2:
        raise RuntimeError(f"vander: N must be at least 2, but is {count}")
    powers = column.expand(*column.shape[:-1], count - 1).cumprod(-1)
    return _C.operators["cat"]([powers.new_ones(column.shape), powers], -1)
