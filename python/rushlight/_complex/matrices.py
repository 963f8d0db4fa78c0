"""Linear algebra on the real matrix in which each complex element has become a block [[x, -y], [y, x]]."""

from __future__ import annotations

from typing import Any

from .. import _C
from .._creation import eye
from .._delivery import named
from .._dtypes import complex128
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


def _triangulated(a: Tensor, columns: int) -> tuple[Tensor, Tensor]:
    """Reflects the rows until the first columns are upper triangular, with LAPACK's real diagonal.

    Also gives the determinant of the reflections. The blocks are no help here: they lose the phases.
    """
    a = a.to(complex128)
    rows = eye(a.size(-2), dtype=a.real.dtype, device=a.device)
    phase = a.new_ones(a.shape[:-2])
    for k in range(min(columns, a.size(-2))):
        unit = rows[:, k : k + 1]
        x = a[..., k : k + 1] * unit.cumsum(0)
        head = x[..., k : k + 1, :]
        square = (x.real.square() + x.imag.square()).sum(-2, keepdim=True)
        length = square.where(square != 0, 1).sqrt()
        diagonal = length.where(head.real < 0, -length)
        normal = x - diagonal * unit
        scaled = normal.mH / (diagonal * (diagonal - head)) * (square != 0)
        # LAPACK leaves a finished column alone. Reflecting it and undoing the sign keeps the gradient.
        is_finished = (x == head.real * unit).all(-2, keepdim=True) & (square != 0)
        signs = 1 - 2 * unit * is_finished
        a = (a - normal * (scaled @ a)) * signs
        phase = phase * ((1 - scaled @ normal) * signs[..., k : k + 1, :])[..., 0, 0]
    return a, phase


@form_of("linalg_qr")
def _qr(a: Tensor, complete: bool) -> Any:
    require_matrices("qr", a)
    height, width = a.shape[-2:]
    identity = eye(height, dtype=a.dtype, device=a.device).expand(*a.shape[:-1], height)
    both = _triangulated(_ops["cat"]([a, identity], -1), width)[0].to(a.dtype)
    kept = both[..., : height if complete else width, :]
    return named("linalg_qr", "Q R", (kept[..., width:].mH, kept[..., :width].triu()))


def _factors_of_determinant(function: str, a: Tensor) -> tuple[Tensor, Tensor]:
    require_matrices(function, a, square=True)
    triangle, phase = _triangulated(a, a.size(-1))
    return phase.conj(), triangle.real.diagonal(0, -2, -1)


@form_of("linalg_det")
def _determinant(a: Tensor) -> Tensor:
    phase, diagonal = _factors_of_determinant("det", a)
    return (phase * diagonal.prod(-1)).to(a.dtype)


@form_of("linalg_slogdet")
def _log_determinant(a: Tensor) -> Any:
    phase, diagonal = _factors_of_determinant("slogdet", a)
    sign, logarithm = phase * diagonal.sign().prod(-1), diagonal.abs().log().sum(-1)
    return named("linalg_slogdet", "sign logabsdet", (sign.to(a.dtype), logarithm.to(a.real.dtype)))
