"""Tensors on memory that something else holds."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from . import _C, _creation, _dtypes, _numpy
from ._device import get_default_device
from ._dlpack import from_dlpack
from .storage import TypedStorage, UntypedStorage

if TYPE_CHECKING:
    from ._tensor import Tensor


def frombuffer(
    buffer: Any, *, dtype: Any, count: int = -1, offset: int = 0, requires_grad: bool = False
) -> Tensor:
    """A vector that shares a buffer's memory, from `offset` bytes in. A read-only buffer is copied."""
    import pickle  # Most programs never need it, and it would slow their start.

    kind = _dtypes.resolve_dtype(dtype)
    try:
        memory = memoryview(buffer)
    except TypeError:
        raise ValueError(f"frombuffer: a {type(buffer).__name__} is not a buffer") from None
    left = memory.nbytes - offset
    if count == 0 or not 0 <= offset < memory.nbytes:
        raise ValueError(f"frombuffer: {count=} and {offset=} take nothing from {memory.nbytes} bytes")
    if left % kind.itemsize if count < 0 else count * kind.itemsize > left:
        wanted = "a whole number of" if count < 0 else count
        raise ValueError(
            f"frombuffer: the {left} bytes after the offset do not hold {wanted} {kind} elements"
        )
    count = left // kind.itemsize if count < 0 else count
    exporter = pickle.PickleBuffer(memory)  # PyPy never frees a memoryview that the extension has seen.
    if memory.readonly:
        result = _C.from_buffer(exporter, kind, (count,), offset)
    else:
        result = _C.borrow_bytes(exporter, offset, count * kind.itemsize).view(kind)
    return result.requires_grad_(requires_grad)


def _shared(obj: Any, dtype: Any) -> Tensor | None:
    """A tensor on `obj`'s memory, if it has any."""
    if isinstance(obj, _C.TensorBase):
        return obj  # type: ignore[return-value]
    if isinstance(obj, (UntypedStorage, TypedStorage)):
        return obj.untyped()._bytes().view(_dtypes.resolve_dtype(dtype))
    if _numpy.is_array_or_scalar(obj):
        return _numpy.from_numpy(obj) if _numpy.is_array(obj) else None
    if type(obj).__name__ == "PyCapsule" or hasattr(obj, "__dlpack__"):
        return from_dlpack(obj)
    try:
        memoryview(obj)
    except TypeError:
        return None
    return frombuffer(obj, dtype=dtype)


def asarray(
    obj: Any,
    *,
    dtype: Any = None,
    device: Any = None,
    copy: bool | None = None,
    requires_grad: bool | None = None,
) -> Tensor:
    """A tensor of `obj`, which shares its memory where it can. `copy` demands or forbids a copy."""
    source = _shared(obj, dtype)
    if source is None:
        if copy is False:
            raise ValueError(f"asarray: a {type(obj).__name__} cannot become a tensor without a copy")
        return _creation.tensor(obj, dtype=dtype, device=device, requires_grad=bool(requires_grad))
    if device is None and get_default_device().type != "cpu":
        device = get_default_device()
    result = source.to(device=device, dtype=dtype, copy=bool(copy))
    if copy is False and result is not source:
        raise ValueError(f"asarray: a {source.dtype} tensor on {source.device} needs a copy to be converted")
    if requires_grad is None or requires_grad == result.requires_grad:
        return result
    return result.requires_grad_() if requires_grad else result.detach()
