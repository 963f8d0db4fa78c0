"""Linear algebra on the real matrix in which each complex element has become a block [[x, -y], [y, x]]."""

from __future__ import annotations

from typing import Any

from .. import _C
from .._creation import eye
from .._delivery import named
from .._tensor import Tensor
from ..linalg._checks import require_matrices
from .functions import joined
from .parts import form_of, require_dtype

_ops = _C.operators


def _first_columns(z: Tensor) -> Tensor:
    """The left column of each block, which says all."""
    return _ops["stack"]([z.real, z.imag], -2).flatten(-3, -2)


def _embedded(function: str, z: Tensor, square: bool = True) -> Tensor:
    require_matrices(function, z, square)
    return _ops["stack"]([_first_columns(z), _first_columns(joined(-z.imag, z.real))], -1).flatten(-2)


def _from_columns(x: Tensor) -> Tensor:
    return joined(x[..., 0::2, :], x[..., 1::2, :])


def _halved(info: Tensor) -> Tensor:
    return (info + 1) // 2


@form_of("linalg_cholesky_ex")
def _cholesky(a: Tensor, upper: bool, check_errors: bool) -> Any:
    factor, info = _ops["linalg_cholesky_ex"](
        _embedded("cholesky", a.mH if upper else a), False, check_errors
    )
    lower = _from_columns(factor[..., ::2])
    return named("linalg_cholesky_ex", "L info", (lower.mH if upper else lower, _halved(info)))


@form_of("linalg_solve_ex")
def _solve(a: Tensor, b: Tensor, left: bool, check_errors: bool) -> Any:
    require_dtype("solve", a, b)
    is_vector = left and (b.ndim == 1 or b.shape == a.shape[:-1])
    matrix, given = (a, b.unsqueeze(-1) if is_vector else b) if left else (a.mT, b.mT)
    # A leading dimension keeps the real operator from taking the columns for a batch of vectors.
    columns = _first_columns(given)[(None,) * max(a.ndim - given.ndim, 0)]
    x, info = _ops["linalg_solve_ex"](_embedded("solve", matrix), columns, True, check_errors)
    result = _from_columns(x) if left else _from_columns(x).mT
    return named(
        "linalg_solve_ex", "result info", (result.squeeze(-1) if is_vector else result, _halved(info))
    )


@form_of("linalg_solve_triangular")
def _solve_triangular(a: Tensor, b: Tensor, upper: bool, left: bool, unitriangular: bool) -> Tensor:
    require_matrices("solve_triangular", b)
    triangle = a.triu(int(unitriangular)) if upper else a.tril(-int(unitriangular))
    if unitriangular:
        triangle = triangle + eye(a.size(-1), device=a.device)
    return _solve(triangle, b[(None,) * max(a.ndim - b.ndim, 0)], left, False)[0]


@form_of("linalg_inv_ex")
def _inverse(a: Tensor, check_errors: bool) -> Any:
    inverse, info = _ops["linalg_inv_ex"](_embedded("inv", a), check_errors)
    return named("linalg_inv_ex", "inverse info", (_from_columns(inverse[..., ::2]), _halved(info)))


@form_of("linalg_pinv")
def _pseudoinverse(a: Tensor, atol: Any, rtol: Any) -> Tensor:
    return _from_columns(_ops["linalg_pinv"](_embedded("pinv", a, square=False), atol, rtol)[..., ::2])


@form_of("matrix_exp")
def _exponential(input: Tensor) -> Tensor:
    return _from_columns(_embedded("matrix_exp", input).matrix_exp()[..., ::2])


def _once_each(values: Tensor) -> Tensor:
    """The real matrix has each value twice."""
    return (values[..., 0::2] + values[..., 1::2]) / 2


@form_of("linalg_svdvals")
def _singular_values(a: Tensor) -> Tensor:
    return _once_each(_ops["linalg_svdvals"](_embedded("svdvals", a, square=False)))


@form_of("linalg_eigvalsh")
def _eigenvalues(a: Tensor, upper: bool) -> Tensor:
    return _once_each(_ops["linalg_eigvalsh"](_embedded("eigvalsh", a), upper))
