"""Sharing memory with NumPy, which is optional and imported only when an array is asked for."""

from __future__ import annotations

import sys
import warnings
from typing import TYPE_CHECKING, Any

from . import _C, _complex
from ._dtypes import BY_NAME, bfloat16

if TYPE_CHECKING:
    from ._tensor import Tensor


def is_array(value: Any) -> bool:
    """Whether this is a NumPy array. There can be none unless NumPy is already imported."""
    numpy = sys.modules.get("numpy")
    return numpy is not None and isinstance(value, numpy.ndarray)


def is_array_or_scalar(value: Any) -> bool:
    """Whether this is a NumPy array or one of NumPy's numbers."""
    numpy = sys.modules.get("numpy")
    return numpy is not None and isinstance(value, (numpy.ndarray, numpy.generic))


class _Exported:
    """Describes a tensor's memory to NumPy, which keeps this object, and so the memory, alive."""

    def __init__(self, tensor: Tensor, typestr: str) -> None:
        address, self._loan = _C.lend(tensor)
        self.__array_interface__ = {
            "version": 3,
            "data": (address, False),
            "shape": tuple(tensor.shape),
            "strides": tuple(step * tensor.dtype.itemsize for step in tensor.stride()),
            "typestr": typestr,
        }


def to_numpy(tensor: Tensor) -> Any:
    """An array that shares the tensor's memory."""
    try:
        import numpy
    except ImportError as error:
        raise RuntimeError("numpy: NumPy is not installed; install it, or use tolist()") from error
    if tensor.is_meta:
        raise TypeError("numpy: a tensor on the meta device has no data")
    if not tensor.is_cpu:
        raise TypeError(
            f"numpy: can't convert a tensor on {tensor.device}; use Tensor.cpu() to copy it to the host first"
        )
    if tensor.dtype is bfloat16:
        raise TypeError("numpy: NumPy has no bfloat16; convert with float() first")
    kind = numpy.dtype(tensor.dtype._name)
    if tensor.numel() == 0:
        return numpy.empty(tensor.shape, kind)
    return numpy.asarray(_Exported(tensor, kind.str))


def _obstacle_to_sharing(array: Any) -> str | None:
    if not array.dtype.isnative:
        return "its bytes are not in this machine's order"
    if any(step < 0 for step, size in zip(array.strides, array.shape) if size > 1):
        return f"it has a negative stride, in {array.strides}"
    if not array.flags.aligned or any(step % array.itemsize for step in array.strides):
        return f"its elements are not aligned to their size of {array.itemsize} bytes"
    return None


def _share(array: Any) -> Tensor:
    if array.dtype.name in ("complex64", "complex128") and not _obstacle_to_sharing(array):
        return _complex.leaf_from_pairs(_share(array[..., None].view(array.real.dtype)))
    kind = BY_NAME.get(array.real.dtype.name)
    if kind is None:
        names = ", ".join(name for name in BY_NAME if name != "bfloat16")
        raise TypeError(f"Rushlight has no dtype for NumPy's {array.dtype}; convert it to one of {names}")
    obstacle = _obstacle_to_sharing(array)
    if obstacle:
        raise ValueError(f"cannot share this array's memory: {obstacle}; make a copy with tensor(array)")
    if array.size == 0:
        return _C.call_on_device(0, _C.empty, (array.shape, kind), {})
    strides = [abs(step) // array.itemsize for step in array.strides]
    return _C.from_address(array.__array_interface__["data"][0], kind, array.shape, strides, array)


def from_numpy(ndarray: Any) -> Tensor:
    """A tensor that shares the array's memory."""
    if not is_array(ndarray):
        raise TypeError(f"from_numpy: expected a NumPy array, not {type(ndarray).__name__}")
    if not ndarray.flags.writeable:
        warnings.warn("from_numpy: the array is read-only, so do not write to the tensor", stacklevel=2)
    return _share(ndarray)


def copy_from_numpy(value: Any) -> Tensor:
    """A tensor with the values of any array or NumPy number, in memory of its own."""
    array = sys.modules["numpy"].asarray(value)
    if _obstacle_to_sharing(array):
        array = array.astype(array.dtype.newbyteorder("="), order="C")
    return _share(array)._clone()
