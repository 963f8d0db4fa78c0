"""Norms of vectors and matrices, and condition numbers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from .. import _C
from .._complex.functions import promote_types
from .._delivery import deliver
from .._tensor import Tensor
from ..amp.autocast_mode import _in_float32
from ._checks import require_inexact, require_matrices
from ._decompositions import svdvals
from ._solvers import inv_ex


def _widened(function: str, x: Tensor, dtype: Any) -> Tensor:
    require_inexact(function, x)
    if dtype is None:
        return x
    if promote_types(x.dtype, dtype) is not dtype or dtype.is_complex != x.dtype.is_complex:
        raise RuntimeError(f"{function}: dtype must be {x.dtype} or a wider one of its kind, not {dtype}")
    return x.to(dtype)


def vector_norm(
    x: Tensor,
    ord: float = 2,
    dim: int | Sequence[int] | None = None,
    keepdim: bool = False,
    *,
    dtype: Any = None,
    out: Tensor | None = None,
) -> Tensor:
    """The norm of order `ord` of the elements along `dim`, or of all."""
    if isinstance(ord, str):
        raise TypeError(f"vector_norm: ord must be a number, not {ord!r}")
    return deliver(_C.operators["norm"](_widened("vector_norm", x, dtype), ord, dim, keepdim), out)


def _norm_of_last_two(x: Tensor, order: Any) -> Tensor:
    if order == "nuc":
        return svdvals(x).sum(-1)
    sizes = svdvals(x) if abs(order) == 2 else x.abs().sum(-2 if abs(order) == 1 else -1)
    if order > 0 and sizes.shape[-1] == 0:
        return sizes.sum(-1)
    return sizes.amax(-1) if order > 0 else sizes.amin(-1)


def matrix_norm(
    input: Tensor,
    ord: Any = "fro",
    dim: Sequence[int] = (-2, -1),
    keepdim: bool = False,
    *,
    dtype: Any = None,
    out: Tensor | None = None,
) -> Tensor:
    """The norm of the matrices over two dimensions. `ord` is 'fro', 'nuc', or 1, 2 or inf with any sign."""
    require_matrices("matrix_norm", input)
    if ord not in ("fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf):
        raise RuntimeError(f"matrix_norm: ord must be 'fro', 'nuc', or 1, 2 or inf of any sign, not {ord!r}")
    if not isinstance(dim, (tuple, list)) or len(dim) != 2:
        raise RuntimeError(f"matrix_norm: dim must name two dimensions, not {dim}")
    x = _widened("matrix_norm", input, dtype)
    if ord == "fro":
        return vector_norm(x, 2, dim, keepdim, out=out)
    result = _norm_of_last_two(x.movedim(tuple(dim), (-2, -1)), ord)
    for place in sorted(place % x.ndim for place in dim) if keepdim else ():
        result = result.unsqueeze(place)
    return deliver(result, out)


def norm(
    input: Tensor,
    ord: Any = None,
    dim: int | Sequence[int] | None = None,
    keepdim: bool = False,
    *,
    out: Tensor | None = None,
    dtype: Any = None,
) -> Tensor:
    """`matrix_norm` over two dimensions and `vector_norm` over one; with no arguments, the 2-norm of all."""
    count = input.ndim if dim is None else len(dim) if isinstance(dim, (tuple, list)) else 1
    if count not in (1, 2) and (dim is not None or ord is not None):
        raise RuntimeError(f"norm: needs one or two dimensions, not dim={dim} of shape {list(input.shape)}")
    if isinstance(ord, str) or (ord is not None and count == 2):
        both: Any = (0, 1) if dim is None else dim
        return matrix_norm(input, ord, both, keepdim, dtype=dtype, out=out)
    return vector_norm(input, 2 if ord is None else ord, dim, keepdim, dtype=dtype, out=out)


@_in_float32
def cond(input: Tensor, p: Any = None, *, out: Tensor | None = None) -> Tensor:
    """The condition number under the matrix norm of order `p`, which is 2 by default."""
    require_matrices("cond", input, square=p not in (None, 2, -2))
    if p not in (None, 2, -2):
        inverse, info = inv_ex(input)
        size = matrix_norm(input, p) * matrix_norm(inverse.where((info == 0)[..., None, None], 0), p)
        return deliver(size.where(info == 0, math.inf), out)
    values = svdvals(input)
    if values.shape[-1] == 0:
        return deliver(values.sum(-1), out)
    return deliver(values[..., -1] / values[..., 0] if p == -2 else values[..., 0] / values[..., -1], out)
