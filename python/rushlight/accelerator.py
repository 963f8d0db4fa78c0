"""Whichever type of GPU this machine has, with the same functions as `cuda`."""

from __future__ import annotations

from . import _device
from ._gpu.functions import names_for
from ._gpu.platforms import accelerator_type
from ._missing import missing_name_hook

globals().update(names_for(None))
__getattr__ = missing_name_hook(__name__)


def current_accelerator(check_available: bool = False) -> _device.device | None:
    """`cuda` if there is such a device, else `opencl` if it has a GPU, else None."""
    kind = accelerator_type()
    return None if kind is None else _device.device(kind)
