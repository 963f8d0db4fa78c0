"""Linear systems, inverses and least squares."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from .. import _C
from .._creation import arange
from .._delivery import deliver, named
from .._dtypes import finfo, int64
from .._tensor import Tensor
from ..amp.autocast_mode import _in_float32
from ._checks import require_inexact, require_matrices, require_same_dtype
from ._decompositions import eigvalsh, svdvals

_ops = _C.operators


def solve_ex(A: Tensor, B: Tensor, *, left: bool = True, check_errors: bool = False, out: Any = None) -> Any:
    """`solve`, and for each matrix the place of its first zero pivot, counting from 1."""
    return deliver(_ops["linalg_solve_ex"](A, B, left, check_errors), out)


@_in_float32
def solve(A: Tensor, B: Tensor, *, left: bool = True, out: Tensor | None = None) -> Tensor:
    """`X` in `A @ X == B`, or in `X @ A == B`. `B` may be a vector or a batch of them."""
    return deliver(solve_ex(A, B, left=left, check_errors=True)[0], out)


def solve_triangular(
    input: Tensor,
    B: Tensor,
    *,
    upper: bool,
    left: bool = True,
    unitriangular: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """`solve` for the upper or lower triangle of `input`."""
    return deliver(_ops["linalg_solve_triangular"](input, B, upper, left, unitriangular), out)


@_in_float32
def lu_solve(
    LU: Tensor,
    pivots: Tensor,
    B: Tensor,
    *,
    left: bool = True,
    adjoint: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """`solve` for the matrix, or its adjoint, whose factors `lu_factor` gave."""
    return deliver(_ops["linalg_lu_solve"](LU, pivots, B, left, adjoint), out)


@_in_float32
def inv_ex(A: Tensor, *, check_errors: bool = False, out: Any = None) -> Any:
    """`inv`, and for each matrix the place of its first zero pivot, counting from 1."""
    return deliver(_ops["linalg_inv_ex"](A, check_errors), out)


@_in_float32
def inv(A: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inverse."""
    return deliver(inv_ex(A, check_errors=True)[0], out)


def _tolerances(function: str, x: Tensor, atol: Any, rtol: Any) -> tuple[Any, Any]:
    """A positive `atol` turns off the default `rtol`."""
    require_matrices(function, x)
    require_inexact(function, x)
    atol = 0.0 if atol is None else atol
    if rtol is not None:
        return atol, rtol
    default = finfo(x.dtype).eps * max(x.shape[-2:])
    if isinstance(atol, Tensor):
        return atol, (atol <= 0).double() * default
    return atol, 0.0 if atol > 0 else default


def _from_lower_triangle(function: str, x: Tensor) -> Tensor:
    """The Hermitian matrix with this lower triangle. Gradients treat both triangles alike."""
    require_matrices(function, x, square=True)
    places = arange(x.shape[-1], device=x.device)
    is_lower, fixed = places <= places.unsqueeze(1), x.detach()
    change = (x - fixed).where(fixed.isfinite(), 0)
    return fixed.where(is_lower, fixed.mH) + change


@_in_float32
def pinv(
    input: Tensor,
    rcond: Any = None,
    hermitian: bool = False,
    *,
    atol: Any = None,
    rtol: Any = None,
    out: Tensor | None = None,
) -> Tensor:
    """The Moore-Penrose inverse. Singular values up to `max(atol, rtol * largest)` count as zero."""
    if rcond is not None and (atol is not None or rtol is not None):
        raise TypeError("pinv: give rcond, or atol and rtol, not both")
    tolerances = _tolerances("pinv", input, atol, rtol if rcond is None else rcond)
    matrix = _from_lower_triangle("pinv", input) if hermitian else input
    return deliver(_ops["linalg_pinv"](matrix, *tolerances), out)


def _count_above(values: Tensor, atol: Any, rtol: Any) -> Tensor:
    if values.shape[-1] == 0:
        return values.new_zeros(values.shape[:-1], dtype=int64)
    atol, rtol = (limit.unsqueeze(-1) if isinstance(limit, Tensor) else limit for limit in (atol, rtol))
    return ((values > atol) & (values > rtol * values.amax(-1, keepdim=True))).sum(-1)


@_in_float32
def matrix_rank(
    input: Tensor,
    tol: Any = None,
    hermitian: bool = False,
    *,
    atol: Any = None,
    rtol: Any = None,
    out: Tensor | None = None,
) -> Tensor:
    """How many singular values exceed `max(atol, rtol * largest)`."""
    if tol is not None and (atol is not None or rtol is not None):
        raise TypeError("matrix_rank: give tol, or atol and rtol, not both")
    tolerances = _tolerances("matrix_rank", input, *((atol, rtol) if tol is None else (tol, 0.0)))
    values = eigvalsh(input.detach()).abs() if hermitian else svdvals(input.detach())
    return deliver(_count_above(values, *tolerances), out)


@_in_float32
def lstsq(
    input: Tensor, b: Tensor, rcond: float | None = None, *, driver: str | None = None, out: Any = None
) -> Any:
    """The shortest `X` that minimizes the norm of `input @ X - b`. `driver` chooses the other results."""
    driver = "gelsy" if driver is None else driver.lower()
    if driver not in ("gels", "gelsy", "gelsd", "gelss"):
        raise RuntimeError(f"lstsq: driver must be 'gels', 'gelsy', 'gelsd' or 'gelss', not {driver!r}")
    atol, rtol = _tolerances("lstsq", input, None, 0.0 if driver == "gels" else rcond)
    if rtol < 0:
        rtol = finfo(input.dtype).eps / 2
    require_same_dtype("lstsq", input, b)
    is_vector = b.ndim == 1 or b.shape == input.shape[:-1]
    targets = b.unsqueeze(-1) if is_vector else b
    rows, columns = input.shape[-2:]
    if b.ndim == 0 or input.ndim - b.ndim not in (0, 1) or targets.shape[-2] != rows:
        raise RuntimeError(f"lstsq: b of shape {list(b.shape)} does not fit matrices {list(input.shape)}")
    solution = _ops["linalg_pinv"](input, atol, rtol) @ targets
    values = svdvals(input.detach())
    rank, residuals = _count_above(values, atol, rtol), values.new_empty(0)
    if rows > columns and (driver == "gels" or (driver != "gelsy" and (rank == columns).all())):
        residuals = (input @ solution - targets).abs().square().sum(-2)
    results = (
        solution.squeeze(-1) if is_vector else solution,
        residuals,
        rank.new_empty(0) if driver == "gels" else rank,
        values if driver in ("gelsd", "gelss") else values.new_empty(0),
    )
    return deliver(named("linalg_lstsq", "solution residuals rank singular_values", results), out)


def _as_square(function: str, x: Tensor, split: int) -> Tensor:
    rows, columns = math.prod(x.shape[:split]), math.prod(x.shape[split:])
    if rows != columns:
        raise RuntimeError(
            f"{function}: the first {split} sizes of {list(x.shape)} must have the same product as the rest"
        )
    return x.reshape(rows, columns)


@_in_float32
def tensorinv(input: Tensor, ind: int = 2, *, out: Tensor | None = None) -> Tensor:
    """The inverse under `tensordot` over `ind` dimensions."""
    if ind <= 0:
        raise RuntimeError(f"tensorinv: ind must be positive, but is {ind}")
    inverse = inv(_as_square("tensorinv", input, ind))
    return deliver(inverse.reshape(input.shape[ind:] + input.shape[:ind]), out)


@_in_float32
def tensorsolve(
    input: Tensor, other: Tensor, dims: Sequence[int] | None = None, *, out: Tensor | None = None
) -> Tensor:
    """`X` in `tensordot(input, X, X.ndim) == other`, after moving `dims` of `input` to the end."""
    if dims:
        input = input.movedim(tuple(dims), tuple(range(-len(dims), 0)))
    solution = solve(_as_square("tensorsolve", input, other.ndim), other.flatten())
    return deliver(solution.reshape(input.shape[other.ndim :]), out)
