"""The older spellings of linear algebra, which stand in `rushlight` itself and are methods of Tensor."""

from __future__ import annotations

import math
from typing import Any

from . import _C, linalg
from ._creation import eye
from ._delivery import deliver, named
from ._sampling import randn
from ._tensor import Tensor
from .amp.autocast_mode import _in_float32
from .linalg._checks import require_matrices

_METHODS = [
    "cholesky",
    "cholesky_inverse",
    "cholesky_solve",
    "cross",
    "det",
    "inverse",
    "logdet",
    "lu",
    "lu_solve",
    "matrix_power",
    "orgqr",
    "ormqr",
    "pinverse",
    "qr",
    "slogdet",
    "svd",
    "triangular_solve",
]
__all__ = ["chain_matmul", "lu_unpack", "pca_lowrank", "svd_lowrank", *_METHODS]

matrix_power = linalg.matrix_power


def svd_lowrank(
    A: Tensor, q: int | None = 6, niter: int | None = 2, M: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """Estimates U, S and V for the `q` greatest singular values of `A - M`, from a random subspace."""
    require_matrices("svd_lowrank", A, False)
    matrix = A if M is None else A - M
    is_wide = A.size(-2) < A.size(-1)
    tall = matrix.mH if is_wide else matrix
    start = randn(tall.size(-1), 6 if q is None else q, dtype=A.dtype, device=A.device)
    basis = linalg.qr(tall @ start).Q
    for _ in range(2 if niter is None else niter):
        basis = linalg.qr(tall @ linalg.qr(tall.mH @ basis).Q).Q
    left, values, right = linalg.svd(basis.mH @ tall, full_matrices=False)
    return (right.mH, values, basis @ left) if is_wide else (basis @ left, values, right.mH)


def pca_lowrank(
    A: Tensor, q: int | None = None, center: bool = True, niter: int = 2
) -> tuple[Tensor, Tensor, Tensor]:
    """`svd_lowrank` of samples in rows, less their mean. The columns of V are the principal directions."""
    require_matrices("pca_lowrank", A, False)
    rank = min(A.shape[-2:])
    if niter < 0 or not 0 <= (q or 0) <= rank:
        raise ValueError(f"pca_lowrank: q={q} must be from 0 to {rank}, and niter={niter} not negative")
    return svd_lowrank(
        A, min(6, rank) if q is None else q, niter, A.mean(-2, keepdim=True) if center else None
    )


def det(input: Tensor) -> Tensor:
    """The determinant."""
    return linalg.det(input)


def slogdet(input: Tensor, *, out: Any = None) -> Any:
    """The determinant's sign, and the logarithm of its magnitude."""
    return deliver(named("slogdet", "sign logabsdet", linalg.slogdet(input)), out)


def logdet(input: Tensor) -> Tensor:
    """The logarithm of the determinant, which is NaN where a real one is negative."""
    sign, logarithm = linalg.slogdet(input)
    return sign.log() + logarithm if input.is_complex() else logarithm.where(sign != -1, math.nan)


def inverse(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inverse."""
    return linalg.inv(input, out=out)


@_in_float32
def pinverse(input: Tensor, rcond: float = 1e-15) -> Tensor:
    """The Moore-Penrose inverse."""
    return linalg.pinv(input, rcond)


def chain_matmul(*matrices: Tensor, out: Tensor | None = None) -> Tensor:
    """The product of matrices, in the cheapest order."""
    return deliver(matrices[0].clone() if len(matrices) == 1 else linalg.multi_dot(matrices), out)


def cross(input: Tensor, other: Tensor, dim: int | None = None, *, out: Tensor | None = None) -> Tensor:
    """The cross products along `dim`, which is by default the first dimension of size 3."""
    if dim is None and 3 not in input.shape:
        raise RuntimeError(f"cross: input has no dimension of size 3, in shape {list(input.shape)}")
    return linalg.cross(input, other, dim=input.shape.index(3) if dim is None else dim, out=out)


def cholesky(input: Tensor, upper: bool = False, *, out: Tensor | None = None) -> Tensor:
    """The lower triangular `L` with `L @ L.mH == input`, or with `upper` its adjoint."""
    return linalg.cholesky(input, upper=upper, out=out)


@_in_float32
def cholesky_solve(
    input: Tensor, input2: Tensor, upper: bool = False, *, out: Tensor | None = None
) -> Tensor:
    """`X` in `A @ X == input`, where `input2` is the Cholesky factor of `A`."""
    lower = input2.mH if upper else input2
    halfway = linalg.solve_triangular(lower, input, upper=False)
    return linalg.solve_triangular(lower.mH, halfway, upper=True, out=out)


@_in_float32
def cholesky_inverse(input: Tensor, upper: bool = False, *, out: Tensor | None = None) -> Tensor:
    """The inverse of the matrix that has this Cholesky factor."""
    identity = eye(input.size(-1), dtype=input.dtype, device=input.device)
    return cholesky_solve(identity, input, upper, out=out)


@_in_float32
def triangular_solve(
    input: Tensor,
    A: Tensor,
    upper: bool = True,
    transpose: bool = False,
    unitriangular: bool = False,
    *,
    out: Any = None,
) -> Any:
    """`X` in `A @ X == input` for a triangular `A`, and a copy of `A`."""
    matrix = A.mT if transpose else A
    solution = linalg.solve_triangular(matrix, input, upper=upper != transpose, unitriangular=unitriangular)
    copy = A.expand(*solution.shape[:-2], -1, -1).clone()
    return deliver(named("triangular_solve", "solution cloned_coefficient", (solution, copy)), out)


def lu(A: Tensor, pivot: bool = True, get_infos: bool = False, out: Any = None) -> Any:
    """The packed LU factors and the pivots; with `get_infos`, also the first pivot that is zero."""
    return deliver(tuple(linalg.lu_factor_ex(A, pivot=pivot))[: 3 if get_infos else 2], out)


def lu_solve(input: Tensor, LU_data: Tensor, LU_pivots: Tensor, *, out: Tensor | None = None) -> Tensor:
    """`X` in `A @ X == input`, from the LU factors of `A`."""
    return linalg.lu_solve(LU_data, LU_pivots, input, out=out)


def lu_unpack(
    LU_data: Tensor,
    LU_pivots: Tensor,
    unpack_data: bool = True,
    unpack_pivots: bool = True,
    *,
    out: Any = None,
) -> Any:
    """`P`, `L` and `U` from what `lu_factor` gave. Those that are not asked for are empty."""
    parts = zip(_C.operators["linalg_lu"](LU_data, LU_pivots), (unpack_pivots, unpack_data, unpack_data))
    results = [part if is_wanted else LU_data.new_empty(0) for part, is_wanted in parts]
    return deliver(named("lu_unpack", "P L U", results), out)


def qr(input: Tensor, some: bool = True, *, out: Any = None) -> Any:
    """Orthonormal columns and an upper triangle. Without `some`, `Q` is square."""
    return deliver(named("qr", "Q R", linalg.qr(input, "reduced" if some else "complete")), out)


def orgqr(input: Tensor, input2: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The first columns of the product of the reflectors that `geqrf` gives."""
    return linalg.householder_product(input, input2, out=out)


@_in_float32
def ormqr(
    input: Tensor,
    input2: Tensor,
    input3: Tensor,
    left: bool = True,
    transpose: bool = False,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """Multiplies `input3` by the product of the reflectors that `geqrf` gives."""
    require_matrices("ormqr", input)
    require_matrices("ormqr", input3)
    reflectors = input[..., : input2.size(-1)]
    padding = input.new_zeros(*input.shape[:-1], input.size(-2) - reflectors.size(-1))
    q = linalg.householder_product(_C.operators["cat"]([reflectors, padding], -1), input2)
    q = q.mH if transpose else q
    return deliver(q @ input3 if left else input3 @ q, out)


@_in_float32
def svd(input: Tensor, some: bool = True, compute_uv: bool = True, *, out: Any = None) -> Any:
    """The singular value decomposition, with `V` where `linalg.svd` gives its adjoint."""
    if compute_uv:
        u, values, vh = linalg.svd(input, full_matrices=not some)
        v = vh.mH
    else:
        values = linalg.svdvals(input)
        u, v = (input.new_zeros(*input.shape[:-2], side, side) for side in input.shape[-2:])
    return deliver(named("svd", "U S V", (u, values, v)), out)


for _name in _METHODS:
    setattr(Tensor, _name, globals()[_name])
