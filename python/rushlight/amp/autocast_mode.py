"""Regions in which some operators run in a lower precision."""

from __future__ import annotations

import functools
import warnings
from typing import Any, Callable, TypeVar, cast

from .. import _C, _dtypes
from .._gpu.platforms import platform_of
from . import _state

__all__ = ["autocast", "custom_bwd", "custom_fwd", "is_autocast_available"]

_Function = TypeVar("_Function", bound=Callable[..., Any])


def is_autocast_available(device_type: str) -> bool:
    """Whether `autocast` accepts this type of device."""
    return device_type in _state.DEVICE_TYPES


class autocast:
    """Runs matrix products and convolutions in `dtype`, and losses in float32. It also decorates functions.

    `dtype` is by default bfloat16 on the CPU and float16 on a GPU. Operators that write in place or to
    `out=` are left alone.
    """

    def __init__(
        self,
        device_type: str,
        dtype: _dtypes.dtype | None = None,
        enabled: bool = True,
        cache_enabled: bool | None = None,
    ) -> None:
        if not isinstance(device_type, str):
            raise ValueError(f"autocast: device_type must be a str such as 'cpu', not {device_type!r}")
        current = _state.get_autocast_dtype(device_type)
        self.device, self.fast_dtype = device_type, current if dtype is None else dtype
        if enabled and device_type.startswith("cuda") and not platform_of("cuda").devices:
            warnings.warn("autocast: CUDA is not available. Disabling autocast.", stacklevel=2)
            enabled = False
        if enabled and self.fast_dtype not in (_dtypes.bfloat16, _dtypes.float16):
            warnings.warn(
                f"autocast: dtype must be bfloat16 or float16, not {dtype}. Disabling autocast.", stacklevel=2
            )
            enabled = False
        self._enabled = enabled
        self._cache_enabled = _state.is_autocast_cache_enabled() if cache_enabled is None else cache_enabled
        self._outer: list[tuple[bool, _dtypes.dtype, bool]] = []

    def __enter__(self) -> autocast:
        self._outer.append((*_state.state_of(self.device), _state.is_autocast_cache_enabled()))
        _state.set_state(self.device, self._enabled, self.fast_dtype)
        _state.set_autocast_cache_enabled(self._cache_enabled)
        return self

    def __exit__(self, *exception: object) -> None:
        enabled, dtype, caches = self._outer.pop()
        _state.set_state(self.device, enabled, dtype)
        _state.set_autocast_cache_enabled(caches)

    def __call__(self, func: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(func)
        def call(*args: Any, **kwargs: Any) -> Any:
            # Each call has a context of its own, since several threads may be making one.
            with autocast(self.device, self.fast_dtype, self._enabled, self._cache_enabled):
                return func(*args, **kwargs)

        return call


def _cast_all(values: Any, dtype: _dtypes.dtype, device_type: str) -> Any:
    from ..utils._pytree import tree_map_only

    def convert(tensor: Any) -> Any:
        is_narrow = tensor.is_floating_point() and tensor.dtype is not _dtypes.float64
        return tensor.to(dtype) if is_narrow and tensor.device.type == device_type else tensor

    return tree_map_only(_C.TensorBase, convert, values)


def _in_float32(function: _Function) -> _Function:
    """Has autocast give float32 arguments to a function that is written in Python."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        first: Any = args[0] if args else next(iter(kwargs.values()), None)
        kind = first.device.type if getattr(first, "_place", 0) > 0 else "cpu"
        if not _state.state_of(kind)[0] or kwargs.get("out") is not None:
            return function(*args, **kwargs)
        args, kwargs = _cast_all((args, kwargs), _dtypes.float32, kind)
        with autocast(kind, enabled=False):
            return function(*args, **kwargs)

    return cast(_Function, call)


def custom_fwd(
    fwd: Callable[..., Any] | None = None, *, device_type: str, cast_inputs: _dtypes.dtype | None = None
) -> Any:
    """Decorates a Function's `forward`. With `cast_inputs`, it gets that dtype and runs without autocast."""
    if fwd is None:
        return functools.partial(custom_fwd, device_type=device_type, cast_inputs=cast_inputs)

    @functools.wraps(fwd)
    def forward(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        enabled, ctx._dtype = _state.state_of(device_type)
        ctx._fwd_used_autocast = enabled and cast_inputs is None
        if not enabled or cast_inputs is None:
            return fwd(ctx, *args, **kwargs)
        args, kwargs = _cast_all((args, kwargs), cast_inputs, device_type)
        with autocast(device_type, enabled=False):
            return fwd(ctx, *args, **kwargs)

    return forward


def custom_bwd(bwd: Callable[..., Any] | None = None, *, device_type: str) -> Any:
    """Decorates a Function's `backward`, so that it runs under the same autocast as its `custom_fwd`."""
    if bwd is None:
        return functools.partial(custom_bwd, device_type=device_type)

    @functools.wraps(bwd)
    def backward(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        with autocast(device_type, ctx._dtype, ctx._fwd_used_autocast):
            return bwd(ctx, *args, **kwargs)

    return backward
