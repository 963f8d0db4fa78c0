"""Functions that choose among PyTorch's kernels, or mark time for NVIDIA's tools. They change nothing."""

from __future__ import annotations

import contextlib
import enum
from collections.abc import Iterator
from typing import Any, Callable

_enabled: dict[str, bool] = {}


class SDPBackend(enum.Enum):
    """PyTorch's attention kernels."""

    ERROR = -1
    MATH = 0
    FLASH_ATTENTION = 1
    EFFICIENT_ATTENTION = 2
    CUDNN_ATTENTION = 3
    OVERRIDEABLE = 4


def is_available() -> bool:
    """Whether Rushlight uses this library."""
    return False


is_built = is_flash_attention_available = is_available


def version() -> None:
    """None, as the library is not used."""


@contextlib.contextmanager
def flags(*args: Any, **settings: Any) -> Iterator[None]:
    """A context, or decorator, that changes nothing."""
    yield


sdp_kernel = sdpa_kernel = range = flags


def range_push(msg: str = "") -> None:
    """Does nothing."""


range_pop = range_push


def _switch(name: str) -> tuple[Callable[[bool], None], Callable[[], bool]]:
    return lambda enabled: _enabled.update({name: enabled}), lambda: _enabled.get(name, True)


enable_cudnn_sdp, cudnn_sdp_enabled = _switch("cudnn")
enable_flash_sdp, flash_sdp_enabled = _switch("flash")
enable_math_sdp, math_sdp_enabled = _switch("math")
enable_mem_efficient_sdp, mem_efficient_sdp_enabled = _switch("memory")
set_fastpath_enabled, get_fastpath_enabled = _switch("fast path")
