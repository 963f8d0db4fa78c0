"""What the functions that are composed in Python ask of their arguments."""

from __future__ import annotations

from .._tensor import Tensor


def require_matrices(function: str, x: Tensor, square: bool = False) -> None:
    """The last two dimensions are those of the matrices."""
    if x.ndim < 2 or (square and x.shape[-2] != x.shape[-1]):
        kind = "square matrix" if square else "matrix"
        raise RuntimeError(f"{function}: expected a {kind} or a batch of them, not shape {list(x.shape)}")


def require_inexact(function: str, x: Tensor) -> None:
    """The dtype is a floating or a complex one."""
    if not (x.dtype.is_floating_point or x.dtype.is_complex):
        raise RuntimeError(f"{function}: expected a floating or complex tensor, not {x.dtype}; use .float()")


def require_same_dtype(function: str, a: Tensor, b: Tensor) -> None:
    """Nothing is promoted."""
    if a.dtype is not b.dtype:
        raise RuntimeError(f"{function}: the operands are {a.dtype} and {b.dtype}; convert one with .to()")
