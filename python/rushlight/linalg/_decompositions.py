"""Factorizations, determinants and eigenvalues."""

from __future__ import annotations

from typing import Any

from .. import _C
from .._complex import from_pairs
from .._delivery import deliver, named
from .._tensor import Tensor
from ..amp.autocast_mode import _in_float32

_ops = _C.operators


@_in_float32
def cholesky_ex(input: Tensor, *, upper: bool = False, check_errors: bool = False, out: Any = None) -> Any:
    """`cholesky`, and for each matrix the order of its first leading minor that is not positive-definite."""
    return deliver(_ops["linalg_cholesky_ex"](input, upper, check_errors), out)


@_in_float32
def cholesky(input: Tensor, *, upper: bool = False, out: Tensor | None = None) -> Tensor:
    """The lower triangular `L` with `L @ L.mH == input`, or with `upper` its adjoint."""
    return deliver(cholesky_ex(input, upper=upper, check_errors=True)[0], out)


def lu_factor_ex(A: Tensor, *, pivot: bool = True, check_errors: bool = False, out: Any = None) -> Any:
    """`lu_factor`, and for each matrix the place of its first zero pivot, counting from 1."""
    if not pivot:
        raise RuntimeError("lu: pivot=False is not implemented on the CPU")
    return deliver(_ops["linalg_lu_factor_ex"](A, check_errors), out)


def lu_factor(A: Tensor, *, pivot: bool = True, out: Any = None) -> Any:
    """`L` and `U` packed in one matrix, and the row swaps, for `lu_solve`."""
    factors = lu_factor_ex(A, pivot=pivot, check_errors=True)[:2]
    return deliver(named("linalg_lu_factor", "LU pivots", factors), out)


def lu(A: Tensor, *, pivot: bool = True, out: Any = None) -> Any:
    """A permutation, a unit lower triangle and an upper triangle, with `P @ L @ U == A`."""
    return deliver(_ops["linalg_lu"](*lu_factor_ex(A, pivot=pivot)[:2]), out)


def det(A: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The determinant."""
    return deliver(_ops["linalg_det"](A), out)


def slogdet(A: Tensor, *, out: Any = None) -> Any:
    """The determinant's sign, and the logarithm of its magnitude."""
    return deliver(_ops["linalg_slogdet"](A), out)


@_in_float32
def qr(A: Tensor, mode: str = "reduced", *, out: Any = None) -> Any:
    """Orthonormal columns and an upper triangle, with `Q @ R == A`. `mode` may be 'complete' or 'r'."""
    if mode not in ("reduced", "complete", "r"):
        raise RuntimeError(f"qr: mode must be 'reduced', 'complete' or 'r', not {mode!r}")
    result = _ops["linalg_qr"](A, mode == "complete")
    return deliver(type(result)((A.new_empty(0), result[1])) if mode == "r" else result, out)


@_in_float32
def householder_product(input: Tensor, tau: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The first columns of the product of the reflectors that `geqrf` gives."""
    return deliver(_ops["linalg_householder_product"](input, tau), out)


def _require_no_driver(function: str, driver: str | None) -> None:
    if driver is not None:
        raise RuntimeError(f"{function}: driver={driver!r} applies only to CUDA; omit it")


@_in_float32
def svd(A: Tensor, full_matrices: bool = True, *, driver: str | None = None, out: Any = None) -> Any:
    """The singular value decomposition, with `U @ diag(S) @ Vh == A` and `S` descending."""
    _require_no_driver("svd", driver)
    return deliver(_ops["linalg_svd"](A, full_matrices), out)


@_in_float32
def svdvals(A: Tensor, *, driver: str | None = None, out: Tensor | None = None) -> Tensor:
    """The singular values, descending."""
    _require_no_driver("svdvals", driver)
    return deliver(_ops["linalg_svdvals"](A), out)


def _is_upper(function: str, triangle: str) -> bool:
    if triangle not in ("L", "U", "l", "u"):
        raise RuntimeError(f"{function}: UPLO must be 'L' or 'U', not {triangle!r}")
    return triangle in "Uu"


@_in_float32
def eigh(input: Tensor, UPLO: str = "L", *, out: Any = None) -> Any:
    """The ascending eigenvalues and the eigenvectors of the symmetric matrix that has this triangle."""
    return deliver(_ops["linalg_eigh"](input, _is_upper("eigh", UPLO)), out)


@_in_float32
def eigvalsh(input: Tensor, UPLO: str = "L", *, out: Tensor | None = None) -> Tensor:
    """The ascending eigenvalues of the symmetric matrix that has this triangle."""
    return deliver(_ops["linalg_eigvalsh"](input, _is_upper("eigvalsh", UPLO)), out)


@_in_float32
def eig(input: Tensor, *, out: Any = None) -> Any:
    """The complex eigenvalues, in no set order, and the unit eigenvectors of a real square matrix."""
    pairs = _ops["linalg_eig"](input)
    return deliver(type(pairs)([from_pairs(part) for part in pairs]), out)


@_in_float32
def eigvals(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The complex eigenvalues of a real square matrix, in no set order."""
    return deliver(eig(input)[0], out)
