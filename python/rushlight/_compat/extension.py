"""What libraries take from PyTorch's private modules."""

from __future__ import annotations

from typing import Any

from .. import _C
from .._device import CPU, device
from .._dtypes import dtype
from .._shapes import Size

__all__ = [
    "DispatchKeySet",
    "Size",
    "_TensorBase",
    "_get_accelerator",
    "_get_privateuse1_backend_name",
    "_get_tracing_state",
    "_log_api_usage_once",
    "device",
    "dtype",
]

_TensorBase = _C.TensorBase


def DispatchKeySet(key: Any) -> frozenset[Any]:
    """A set of one key. There is no dispatcher to give it to."""
    return frozenset([key])


def _log_api_usage_once(event: str) -> None:
    """Nothing is logged."""


def _get_tracing_state() -> None:
    """TorchScript never traces."""


def _get_accelerator(check: bool = False) -> device:
    return CPU


def _get_privateuse1_backend_name() -> str:
    return "privateuseone"


def is_traceable_wrapper_subclass(t: Any) -> bool:
    """Whether `t` wraps other tensors, which it can list."""
    return (
        isinstance(t, _C.TensorBase)
        and hasattr(t, "__tensor_flatten__")
        and hasattr(t, "__tensor_unflatten__")
    )
