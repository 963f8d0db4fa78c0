"""What libraries take from PyTorch's private modules."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

from .. import _C, _printing
from .._device import CPU, device, resolve_gpu
from .._dtypes import dtype
from .._gpu.platforms import accelerator_type
from .._shapes import Size
from .._tensor import parse_destination
from ..random import default_generator_of

__all__ = [
    "DispatchKeySet",
    "Size",
    "_TensorBase",
    "_get_accelerator",
    "_get_privateuse1_backend_name",
    "_get_tracing_state",
    "_log_api_usage_once",
    "_nn",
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
    return device(accelerator_type() or CPU)


def _get_privateuse1_backend_name() -> str:
    return "privateuseone"


def is_traceable_wrapper_subclass(t: Any) -> bool:
    """Whether `t` wraps other tensors, which it can list."""
    return (
        isinstance(t, _C.TensorBase)
        and hasattr(t, "__tensor_flatten__")
        and hasattr(t, "__tensor_unflatten__")
    )


def _parse_to(
    *args: Any, device: Any = None, dtype: Any = None, non_blocking: bool = False, memory_format: Any = None
) -> tuple[Any, ...]:
    return *parse_destination(args, device, dtype)[:2], non_blocking, memory_format


_nn = SimpleNamespace(_parse_to=_parse_to)


@contextlib.contextmanager
def printoptions(**options: Any) -> Iterator[None]:
    """`set_printoptions` for one block."""
    before = dict(_printing._options)
    _printing.set_printoptions(**options)
    try:
        yield
    finally:
        _printing._options.update(before)


def get_device_states(*args: Any) -> tuple[list[int], list[Any]]:
    """The indices of the GPUs that hold these tensors, and their generators' states."""
    places = list(dict.fromkeys(arg.device for arg in args if getattr(arg, "_place", 0) > 0))
    return [place.index for place in places], [default_generator_of(place).get_state() for place in places]


def set_device_states(devices: Any, states: Any, *, device_type: str | None = None) -> None:
    """Restores what `get_device_states` gave."""
    for index, state in zip(devices, states):
        default_generator_of(resolve_gpu(device_type, index)).set_state(state)
