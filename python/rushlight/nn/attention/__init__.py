"""Choosing among PyTorch's kernels for attention. Rushlight has one, so the choice changes nothing."""

from __future__ import annotations

import contextlib
import enum
from collections.abc import Iterator

from ..._missing import missing_name_hook

__all__ = ["SDPBackend", "sdpa_kernel"]
__getattr__ = missing_name_hook(__name__)


class SDPBackend(enum.Enum):
    """The names of the kernels."""

    ERROR = -1
    MATH = 0
    FLASH_ATTENTION = 1
    EFFICIENT_ATTENTION = 2
    CUDNN_ATTENTION = 3
    OVERRIDEABLE = 4


@contextlib.contextmanager
def sdpa_kernel(backends: SDPBackend | list[SDPBackend], set_priority: bool = False) -> Iterator[None]:
    """A block in which `scaled_dot_product_attention` works as it does anywhere."""
    if not isinstance(backends, (SDPBackend, list)):
        raise AssertionError(f"sdpa_kernel: expected an SDPBackend or a list of them, not {backends!r}")
    yield
