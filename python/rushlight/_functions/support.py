"""What the functions of this package share: their method, in-place and `out=` forms, and checks."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, Callable, TypeVar, cast

from .. import _C
from .._tensor import Tensor

Function = TypeVar("Function", bound=Callable[..., Any])
ops = _C.operators


def method(function: Function) -> Function:
    """Makes a function a method of Tensor as well."""
    setattr(Tensor, function.__name__, function)
    return function


def method_and_in_place(function: Function) -> Function:
    """Also gives Tensor the method that writes the result into the tensor."""

    @functools.wraps(function)
    def in_place(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        # The gradient may need what is overwritten.
        result = function(input.clone() if _C.is_grad_enabled() else input, *args, **kwargs)
        if result.shape != input.shape or result.dtype is not input.dtype:
            raise RuntimeError(
                f"{in_place.__name__}: the result is {summary(result)}, which does not fit the tensor, "
                f"{summary(input)}; use the out-of-place operator"
            )
        return input.copy_(result)

    in_place.__name__ = in_place.__qualname__ = f"{function.__name__}_"
    method(in_place)
    return method(function)


def also_axis(function: Function) -> Function:
    """Lets `dim` be given by NumPy's name, `axis`."""

    @functools.wraps(function)
    def renaming(*args: Any, **kwargs: Any) -> Any:
        if "axis" in kwargs and "dim" not in kwargs:
            kwargs["dim"] = kwargs.pop("axis")
        return function(*args, **kwargs)

    return cast(Function, renaming)


def deliver(name: str, result: Any, out: Any) -> Any:
    """The result or tuple of results, written to `out` if that is given."""
    if out is None:
        return result
    written = ops["_out"](name, *([x] if isinstance(x, Tensor) else x for x in (result, out)))
    return written[0] if isinstance(result, Tensor) else type(result)(written)


def summary(tensor: Tensor) -> str:
    """A tensor's dtype and shape, for a message."""
    return f"{tensor.dtype} of shape {list(tensor.shape)}"


def require_tensors(name: str, *values: Any) -> None:
    for value in values:
        if not isinstance(value, Tensor):
            raise TypeError(f"{name}: expected a Tensor, not {type(value).__name__}")


def require_rank(name: str, argument: str, tensor: Tensor, rank: int, or_more: bool = False) -> None:
    require_tensors(name, tensor)
    if tensor.ndim < rank or (tensor.ndim > rank and not or_more):
        wanted = f"{'at least ' * or_more}{rank}-d"
        raise RuntimeError(f"{name}: {argument} must be {wanted}, but has shape {list(tensor.shape)}")


def wrap_dim(name: str, dim: int, rank: int) -> int:
    """`dim` counted from the start. A 0-d tensor accepts 0 and -1."""
    count = max(rank, 1)
    if not -count <= dim < count:
        raise IndexError(f"{name}: dimension {dim} is out of range; it must be from {-count} to {count - 1}")
    return int(dim) % count


def unpacked(name: str, tensors: Sequence[Any]) -> Sequence[Tensor]:
    """Tensors given one by one, or as one list."""
    tensors = tensors[0] if len(tensors) == 1 and isinstance(tensors[0], (list, tuple)) else tensors
    require_tensors(name, *tensors)
    return tensors
