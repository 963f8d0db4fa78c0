"""Frees dead tensors in good time on PyPy, whose collector cannot see their memory."""

from __future__ import annotations

import functools
import gc
import sys
import time
from typing import Any, Callable, TypeVar, cast

from . import _C

_Function = TypeVar("_Function", bound=Callable[..., Any])
_IS_PYPY = sys.implementation.name == "pypy"
_LOOK_EVERY_SECONDS = 1e-3  # Asking the extension costs as much as an operator.
_STEP_EVERY_BYTES = 64 << 20
_LARGE_RECORD_BYTES = 16 << 20


class _Pacer:
    """Takes one step of the collector for so many bytes allocated, and a full one when use has doubled."""

    def __init__(self) -> None:
        self._next_look = 0.0
        self._next_step = _STEP_EVERY_BYTES
        self._next_full = 4 * _STEP_EVERY_BYTES

    def pace(self) -> None:
        now = time.monotonic()
        if now < self._next_look:
            return
        self._next_look = now + _LOOK_EVERY_SECONDS
        memory = _C.memory_stats()
        if memory["total_allocated"] < self._next_step:
            return
        self._next_step = memory["total_allocated"] + _STEP_EVERY_BYTES
        if memory["in_use"] < self._next_full:
            _collect_young()
        else:
            gc.collect()
            self._next_full = 2 * _C.memory_stats()["in_use"] + 2 * _STEP_EVERY_BYTES


def _collect_young() -> None:
    cast(Any, gc).collect_step()  # Each step of a major collection starts with a minor one.


def _before_run(pending_bytes: int) -> None:
    # A small record is cheaper to store whole than to search for dead results.
    if pending_bytes >= _LARGE_RECORD_BYTES:
        _collect_young()


_pacer = _Pacer()
before_run = _before_run if _IS_PYPY else None


def paced(function: _Function) -> _Function:
    """On PyPy, lets the collector catch up before each call. Elsewhere, returns `function` itself."""
    if not _IS_PYPY:
        return function

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        _pacer.pace()
        return function(*args, **kwargs)

    return cast(_Function, call)
