"""Whether autocast is on in this thread, for each type of device."""

from __future__ import annotations

import threading

from .. import _C, _dtypes

__all__ = [
    "clear_autocast_cache",
    "get_autocast_cpu_dtype",
    "get_autocast_dtype",
    "get_autocast_gpu_dtype",
    "is_autocast_cache_enabled",
    "is_autocast_cpu_enabled",
    "is_autocast_enabled",
    "set_autocast_cache_enabled",
    "set_autocast_dtype",
    "set_autocast_enabled",
]

DEVICE_TYPES = ("cpu", "cuda", "opencl", "mps", "xpu", "xla", "hpu", "mtia", "maia", "ipu")
_KINDS = {"cpu": 0, "cuda": 1, "opencl": 2, "xla": 3}  # As the extension numbers them.


class _Settings(threading.local):
    """For the types of device that the extension lacks. No tensor lives there, so these change no result."""

    def __init__(self) -> None:
        self.caches = True
        self.others: dict[str, tuple[bool, _dtypes.dtype]] = {}


_settings = _Settings()


def state_of(device_type: str) -> tuple[bool, _dtypes.dtype]:
    """Whether autocast is on, and its dtype."""
    kind = device_type.partition(":")[0]
    if kind not in DEVICE_TYPES:
        raise RuntimeError(f"autocast: the device type must be one of {DEVICE_TYPES}, not {device_type!r}")
    return (
        _C.get_autocast(_KINDS[kind])
        if kind in _KINDS
        else _settings.others.get(kind, (False, _dtypes.float16))
    )


def set_state(device_type: str, enabled: bool, dtype: _dtypes.dtype) -> None:
    """Sets what `state_of` gives."""
    kind = device_type.partition(":")[0]
    if kind in _KINDS:
        _C.set_autocast(_KINDS[kind], enabled, dtype)
    else:
        _settings.others[kind] = bool(enabled), dtype


def all_states() -> dict[str, tuple[bool, _dtypes.dtype]]:
    """The state for each type of device that can hold tensors."""
    return {kind: _C.get_autocast(number) for kind, number in _KINDS.items()}


def set_all_states(states: dict[str, tuple[bool, _dtypes.dtype]]) -> None:
    """Sets what `all_states` gives."""
    for kind, state in states.items():
        set_state(kind, *state)


def is_autocast_enabled(device_type: str = "cuda") -> bool:
    """Whether autocast is on for this type of device."""
    return state_of(device_type)[0]


def set_autocast_enabled(device_type: str | bool, enabled: bool | None = None) -> None:
    """Turns autocast on or off for a type of device. A bool alone means 'cuda'."""
    kind, enabled = ("cuda", device_type) if isinstance(device_type, bool) else (device_type, enabled)
    set_state(kind, bool(enabled), get_autocast_dtype(kind))


def get_autocast_dtype(device_type: str) -> _dtypes.dtype:
    """The dtype of matrix products and convolutions under autocast."""
    return state_of(device_type)[1]


def set_autocast_dtype(device_type: str, dtype: _dtypes.dtype) -> None:
    """Chooses the dtype of matrix products and convolutions under autocast."""
    set_state(device_type, is_autocast_enabled(device_type), dtype)


def is_autocast_cpu_enabled() -> bool:
    """The same as `is_autocast_enabled('cpu')`."""
    return is_autocast_enabled("cpu")


def get_autocast_cpu_dtype() -> _dtypes.dtype:
    """The same as `get_autocast_dtype('cpu')`."""
    return get_autocast_dtype("cpu")


def get_autocast_gpu_dtype() -> _dtypes.dtype:
    """The same as `get_autocast_dtype('cuda')`."""
    return get_autocast_dtype("cuda")


def is_autocast_cache_enabled() -> bool:
    """The latest `cache_enabled`. Rushlight converts weights at each use, whatever it is."""
    return _settings.caches


def set_autocast_cache_enabled(enabled: bool) -> None:
    """Sets what `is_autocast_cache_enabled` gives."""
    _settings.caches = enabled


def clear_autocast_cache() -> None:
    """Forgets the converted weights, of which Rushlight keeps none."""
