"""What scripts ask of `xpu`, `mps` and `mtia` before they settle for the CPU."""

from __future__ import annotations

import contextlib
from typing import Any, NoReturn

from .. import OutOfMemoryError

__all__ = [
    "OutOfMemoryError",
    "current_accelerator",
    "current_device",
    "current_device_index",
    "current_stream",
    "device",
    "device_count",
    "device_index",
    "empty_cache",
    "get_device_capability",
    "get_device_name",
    "get_device_properties",
    "get_rng_state",
    "get_rng_state_all",
    "ipc_collect",
    "is_available",
    "is_bf16_supported",
    "is_current_stream_capturing",
    "is_initialized",
    "manual_seed",
    "manual_seed_all",
    "max_memory_allocated",
    "max_memory_reserved",
    "mem_get_info",
    "memory_allocated",
    "memory_reserved",
    "memory_stats",
    "reset_max_memory_allocated",
    "reset_peak_memory_stats",
    "seed",
    "seed_all",
    "set_device",
    "set_device_index",
    "set_rng_state",
    "set_rng_state_all",
    "stream",
    "synchronize",
]


def is_available() -> bool:
    """Whether tensors can live on such a device."""
    return False


is_initialized = is_current_stream_capturing = is_available


def is_bf16_supported(including_emulation: bool = True) -> bool:
    """Whether the current device computes in bfloat16. There is none."""
    return False


def device_count() -> int:
    """The number of such devices."""
    return 0


def current_accelerator(check_available: bool = False) -> None:
    """The accelerator's device, or None if there is none."""


def memory_allocated(device: Any = None) -> int:
    """The bytes held on a device."""
    return 0


max_memory_allocated = memory_reserved = max_memory_reserved = memory_allocated


def memory_stats(device: Any = None) -> dict[str, int]:
    """The counters of a device's allocator, of which there are none."""
    return {}


def manual_seed(seed: int) -> None:
    """Seeds the devices' generators, of which there are none."""


manual_seed_all = manual_seed


def get_rng_state_all() -> list[Any]:
    """The state of each device's generator."""
    return []


def set_rng_state_all(new_states: Any) -> None:
    """Restores each device's generator, of which there are none."""


def empty_cache(device: Any = None) -> None:
    """Does nothing, as there are no devices."""


ipc_collect = reset_max_memory_allocated = reset_peak_memory_stats = seed = seed_all = empty_cache


def synchronize(device: Any = None) -> NoReturn:
    """Raises an error, as there is no device to use."""
    raise RuntimeError("Rushlight has no back end for the devices 'xpu', 'mps' and 'mtia'; use 'cpu'")


current_device = current_device_index = current_stream = set_device = set_device_index = synchronize
get_device_capability = get_device_name = get_device_properties = mem_get_info = synchronize
get_rng_state = set_rng_state = synchronize


def device(device: Any) -> contextlib.AbstractContextManager[None]:
    """Selects a device or stream for a block. Only None and -1, which select none, are possible."""
    return contextlib.nullcontext() if device is None or device == -1 else synchronize(device)


device_index = stream = device
