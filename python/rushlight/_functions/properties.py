"""Questions about tensors that give Python values."""

from __future__ import annotations

from typing import Any

from .._shapes import order_of_strides
from .._tensor import Tensor
from .support import method, ops, require_tensors

__all__ = [
    "allclose",
    "equal",
    "get_device",
    "is_distributed",
    "is_inference",
    "is_neg",
    "is_nonzero",
    "is_same_size",
    "is_signed",
]


@method
def equal(input: Tensor, other: Tensor) -> bool:
    """Whether two tensors have the same shape and the same elements."""
    require_tensors("equal", input, other)
    return input.shape == other.shape and input.eq(other).all().item()


@method
def allclose(
    input: Tensor, other: Tensor, rtol: float = 1e-05, atol: float = 1e-08, equal_nan: bool = False
) -> bool:
    """Whether `|input - other| <= atol + rtol * |other|` everywhere."""
    return ops["isclose"](input, other, rtol, atol, equal_nan).all().item()


@method
def is_nonzero(input: Tensor) -> bool:
    """Whether the only element is not zero."""
    require_tensors("is_nonzero", input)
    return bool(input)


@method
def is_same_size(input: Tensor, other: Tensor) -> bool:
    """Whether two tensors have the same shape."""
    require_tensors("is_same_size", input, other)
    return input.shape == other.shape


@method
def dim_order(input: Tensor) -> tuple[int, ...]:
    """The dimensions as they lie in memory, outermost first."""
    return tuple(range(input.ndim)) if input.is_contiguous() else order_of_strides(input.stride())


def is_signed(input: Tensor) -> bool:
    """Whether the tensor's dtype holds negative numbers."""
    return input.is_signed()


def get_device(input: Tensor) -> int:
    """The index of the tensor's device, which is -1 for the CPU."""
    return input.get_device()


@method
def is_inference(input: Tensor) -> bool:
    """False, since `inference_mode` makes ordinary tensors."""
    return False


@method
def is_neg(input: Tensor) -> bool:
    """False, since negation is never deferred."""
    return False


@method
def is_distributed(input: Tensor) -> bool:
    """False, since a tensor lives in one process."""
    return False


@method
def sparse_dim(input: Tensor) -> int:
    """0, since every tensor is dense."""
    return 0


@method
def dense_dim(input: Tensor) -> int:
    """The number of dimensions, since every tensor is dense."""
    return input.ndim


@method
def to_dense(input: Tensor, dtype: Any = None, *, masked_grad: bool = True) -> Tensor:
    """This tensor, which is dense already."""
    return input.to(dtype)
