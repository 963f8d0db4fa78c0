"""Sharing memory with other libraries through DLPack."""

from __future__ import annotations

import enum
from typing import TYPE_CHECKING, Any

from . import _C, _dtypes
from ._device import resolve_real_device

if TYPE_CHECKING:
    from ._tensor import Tensor

# DLPack's code for each family of dtypes.
_CODES = {"int": 0, "uint": 1, "float": 2, "bfloat": 4, "complex": 5, "bool": 6}


class DLDeviceType(enum.IntEnum):
    """DLPack's codes for devices."""

    kDLCPU = 1
    kDLCUDA = 2


def _code_of(kind: _dtypes.dtype) -> int:
    return _CODES[kind._name.rstrip("0123456789")]


def _dtype_of(code: int, bits: int, lanes: int) -> _dtypes.dtype:
    for kind in _dtypes.BY_NAME.values():
        if (_code_of(kind), 8 * kind.itemsize, 1) == (code, bits, lanes):
            return kind
    family = next((name for name, known in _CODES.items() if known == code), f"code {code}")
    raise BufferError(f"from_dlpack: Rushlight has no dtype for {family} of {bits} bits and {lanes} lanes")


def device_of(self: Tensor) -> tuple[DLDeviceType, int]:
    """The device, as DLPack names it."""
    if self.is_meta:
        raise ValueError("DLPack has no name for the meta device")
    if not self.is_cpu:
        raise BufferError(f"Rushlight lacks DLPack for memory on {self.device}; use cpu() first")
    return DLDeviceType.kDLCPU, 0


def export(
    self: Tensor,
    *,
    stream: Any = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> Any:
    """A DLPack capsule that shares this tensor's memory, or with `copy` that of a copy."""
    if self.requires_grad:
        raise BufferError("__dlpack__: this tensor requires grad; use tensor.detach()")
    if self.is_meta:
        raise BufferError("__dlpack__: a tensor on the meta device has no data")
    if device_of(self) != tuple(dl_device or device_of(self)) or stream not in (None, -1):
        raise BufferError(f"__dlpack__: the tensor is on the CPU, not device {dl_device} or stream {stream}")
    is_versioned = max_version is not None and max_version[0] >= 1
    return _C.to_dlpack(self.clone() if copy else self, _code_of(self.dtype), is_versioned)


def to_dlpack(tensor: Tensor) -> Any:
    """A DLPack capsule that shares the tensor's memory. It can be consumed once."""
    return export(tensor.detach())


def from_dlpack(ext_tensor: Any, *, device: Any = None, copy: bool | None = None) -> Tensor:
    """Shares the memory of a capsule, or of an object with `__dlpack__`. Read-only memory is copied."""
    if device is not None and resolve_real_device(device).type != "cpu":
        if copy is False:
            raise BufferError(f"from_dlpack: Rushlight lacks DLPack for memory on {device}, so it must copy")
        return from_dlpack(ext_tensor).to(device)
    capsule = ext_tensor
    if isinstance(ext_tensor, _C.TensorBase) and not ext_tensor.requires_grad and not ext_tensor.is_meta:
        return ext_tensor.clone() if copy else ext_tensor.detach()
    if hasattr(ext_tensor, "__dlpack__"):
        try:
            capsule = ext_tensor.__dlpack__(max_version=(1, 0))
        except TypeError:  # A producer from before DLPack 1.
            capsule = ext_tensor.__dlpack__()
    tensor, is_read_only = _C.from_dlpack(capsule, _dtype_of)
    if is_read_only and copy is False:
        raise BufferError("from_dlpack: the memory is read-only, so it cannot be shared; leave copy unset")
    return tensor.clone() if copy or is_read_only else tensor
