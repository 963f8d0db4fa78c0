"""What scripts ask about CUDA before they choose a device. Rushlight has no CUDA back end."""

from __future__ import annotations

from typing import Any

from ._device import require_cpu
from ._missing import missing_name_hook

__getattr__ = missing_name_hook(__name__)


def is_available() -> bool:
    """Whether tensors can live on a CUDA device."""
    return False


is_initialized = is_bf16_supported = is_available


def device_count() -> int:
    """The number of CUDA devices in use."""
    return 0


def memory_allocated(device: Any = None) -> int:
    """The bytes held on a CUDA device."""
    return 0


max_memory_allocated = memory_reserved = max_memory_reserved = memory_allocated


def manual_seed(seed: int) -> None:
    """Seeds the generators of CUDA devices, of which there are none."""


manual_seed_all = manual_seed


def empty_cache() -> None:
    """Releases the cached memory of CUDA devices, of which there are none."""


def synchronize(device: Any = None) -> None:
    """Raises an error, as there is no CUDA device to wait for."""
    require_cpu("cuda")


def set_device(device: Any) -> None:
    """Raises an error, as there is no CUDA device to choose."""
    require_cpu("cuda")
