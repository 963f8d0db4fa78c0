"""The older spellings, in which the module names the device."""

from __future__ import annotations

import functools
from typing import Any

from .. import _dtypes
from . import autocast_mode, grad_scaler


def names_for(device_type: str, default_dtype: _dtypes.dtype) -> dict[str, Any]:
    """The contents of `cpu.amp` or `cuda.amp`."""
    module = f"rushlight.{device_type}.amp"

    class autocast(autocast_mode.autocast):
        """`amp.autocast` for this module's type of device."""

        __module__, __qualname__ = module, "autocast"

        def __init__(
            self, enabled: bool = True, dtype: _dtypes.dtype = default_dtype, cache_enabled: bool = True
        ) -> None:
            super().__init__(device_type, dtype, enabled, cache_enabled)

    class GradScaler(grad_scaler.GradScaler):
        """`amp.GradScaler` for this module's type of device."""

        __module__, __qualname__ = module, "GradScaler"

        def __init__(
            self,
            init_scale: float = 65536.0,
            growth_factor: float = 2.0,
            backoff_factor: float = 0.5,
            growth_interval: int = 2000,
            enabled: bool = True,
        ) -> None:
            super().__init__(device_type, init_scale, growth_factor, backoff_factor, growth_interval, enabled)

    return {
        "autocast": autocast,
        "GradScaler": GradScaler,
        "custom_fwd": functools.partial(autocast_mode.custom_fwd, device_type=device_type),
        "custom_bwd": functools.partial(autocast_mode.custom_bwd, device_type=device_type),
    }
