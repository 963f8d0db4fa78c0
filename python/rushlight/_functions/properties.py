"""Questions about tensors that give Python values."""

from __future__ import annotations

from typing import Any

from .._dtypes import set_default_dtype
from .._shapes import order_of_strides
from .._tensor import Tensor, dtype_of_type
from .support import method, ops, require_tensors

__all__ = [
    "allclose",
    "equal",
    "get_device",
    "is_nonzero",
    "is_same_size",
    "is_signed",
    "set_default_tensor_type",
    "typename",
]


@method
def equal(input: Tensor, other: Tensor) -> bool:
    """Whether two tensors have the same shape and the same elements."""
    require_tensors("equal", input, other)
    return input.shape == other.shape and bool(input.eq(other).all())


@method
def allclose(
    input: Tensor, other: Tensor, rtol: float = 1e-05, atol: float = 1e-08, equal_nan: bool = False
) -> bool:
    """Whether `|input - other| <= atol + rtol * |other|` everywhere."""
    return bool(ops["isclose"](input, other, rtol, atol, equal_nan).all())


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
def is_set_to(input: Tensor, tensor: Tensor) -> bool:
    """Whether two tensors are the same view of the same memory."""
    require_tensors("is_set_to", tensor)
    ours, theirs = ((x._storage_id(), x.storage_offset(), x.shape, x.stride()) for x in (input, tensor))
    return ours == theirs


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


def typename(obj: Any, /) -> str:
    """A tensor's type, such as 'torch.FloatTensor', or the full name of another object or of its class."""
    if isinstance(obj, Tensor):
        return obj.type()
    named = obj if hasattr(obj, "__qualname__") else type(obj)
    module = getattr(named, "__module__", None)
    return named.__qualname__ if module in (None, "builtins") else f"{module}.{named.__qualname__}"


def set_default_tensor_type(t: Any, /) -> None:
    """Sets the default dtype to that of a type such as `DoubleTensor`, or of its name."""
    set_default_dtype(dtype_of_type(t))
