"""The helpers that custom losses import from PyTorch's module of this name."""

from __future__ import annotations

from .functional._reduction import reduction_named

_NAMES = ("none", "mean", "sum")


def get_enum(reduction: str) -> int:
    """0, 1 or 2 for 'none', 'mean' or 'sum'."""
    if reduction not in _NAMES:
        raise ValueError(f"reduction must be 'mean', 'sum' or 'none', not {reduction!r}")
    return _NAMES.index(reduction)


def legacy_get_string(size_average: bool | None, reduce: bool | None, emit_warning: bool = True) -> str:
    """The reduction that the old flags stand for."""
    return reduction_named("mean", size_average, reduce)
