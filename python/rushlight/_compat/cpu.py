"""The CPU, asked the questions that scripts ask of any device's module."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Any

__all__ = [
    "current_device",
    "device_count",
    "get_cpu_capability",
    "is_available",
    "set_device",
    "synchronize",
]


def is_available() -> bool:
    """True."""
    return True


def device_count() -> int:
    """1, however many cores there are."""
    return 1


def current_device() -> str:
    """The name of the only device."""
    return "cpu"


def synchronize(device: Any = None) -> None:
    """Does nothing, since a call on the CPU has finished when it returns."""


set_device = synchronize


@functools.cache
def get_cpu_capability() -> str:
    """The processor's widest vectors, as PyTorch names them. torchvision chooses how to round by this."""
    try:
        flags = Path("/proc/cpuinfo").read_text().split()
    except OSError:
        flags = []
    return "AVX512" if "avx512dq" in flags else "AVX2" if "avx2" in flags else "DEFAULT"
