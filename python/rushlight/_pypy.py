"""Frees dead tensors in good time on PyPy, whose collector cannot see their memory."""

from __future__ import annotations

import gc
import sys
import time
import weakref
from typing import Any, Callable, cast

from . import _C

IS_PYPY = sys.implementation.name == "pypy"

_LEAST_STEP_BYTES = 8 << 20
_LEAST_ALLOWANCE_BYTES = 128 << 20
_STEP_PER_SURVIVING_BYTE = 8
_REST_PER_COLLECTING_SECOND = 50
_LEAST_REST_SECONDS = 2.0
_FILLER_WORDS = 16_000  # A longer list would be allocated outside the nursery.
# A dead tuple or list that the extension has seen keeps its items through one or two more collections.
_COLLECTIONS_TO_BE_SURE = 3


class _Canary:
    pass


def _heap() -> Any:
    return cast(Any, gc).get_stats()._s


class Collector:
    """The extension calls `pace` as memory is allocated, and the others to learn which results are alive."""

    def __init__(self) -> None:
        self._new_list = __import__("__pypy__").newlist_hint
        self._filler_words = _FILLER_WORDS  # Were it a constant, the JIT could leave the lists out.
        self._most_fillers = _heap().nursery_size // (8 * _FILLER_WORDS) + 2
        self._held = 0
        self._rises = 0  # Full collections in a row that left much more than the one before.
        self._allowance = self._limit = _LEAST_ALLOWANCE_BYTES
        self._next_full = time.monotonic() + _LEAST_REST_SECONDS

    def collect_young(self) -> None:
        """Fills the nursery. `gc.collect_step` would also mark old objects, and is sometimes all it does."""
        canary = weakref.ref(_Canary())
        for _ in range(self._most_fillers):
            if canary() is None:
                break
            self._new_list(self._filler_words).append(0)

    def collect_all(self) -> None:
        began = time.monotonic()
        gc.collect()
        for _ in range(2):  # Compiled Python destroys the extension's objects only where a loop turns.
            now = time.monotonic()
        self._next_full = now + max(_REST_PER_COLLECTING_SECOND * (now - began), _LEAST_REST_SECONDS)

    def pace(self) -> int:
        """Collects, and gives the number of bytes after which to call again.

        What is alive during a young collection can later be freed only by a full one, which takes as long
        as the heap is large. So young ones are frequent while little survives them, and rare otherwise.
        """
        self.collect_young()
        before, self._held = self._held, _C.bytes_held()
        step = _STEP_PER_SURVIVING_BYTE * (self._held - before)
        # The clock is for what no byte count shows, such as the tape behind each old loss.
        if self._limit - self._held < self._allowance // 8 or time.monotonic() > self._next_full:
            self._renew_allowance()
        return max(min(step, self._limit - self._held), _LEAST_STEP_BYTES)

    def _renew_allowance(self) -> None:
        # Growth that goes on may be garbage in nested tuples, which must not raise the limit for ever.
        for _ in range(1 if self._rises < 2 else 1 + _COLLECTIONS_TO_BE_SURE):
            self.collect_all()
        self._held = _C.bytes_held()
        self._rises = self._rises + 1 if self._held > self._limit - self._allowance // 2 else 0
        self._allowance = max(_LEAST_ALLOWANCE_BYTES, (self._held + _heap().total_gc_memory) // 2)
        self._limit = self._held + self._allowance


def collect_until(is_done: Callable[[], bool]) -> None:
    """Collects ever more thoroughly, until `is_done` or no garbage is left."""
    if _collector is None:
        steps: list[Callable[[], object]] = [gc.collect]
    else:
        steps = [_collector.collect_young, *[_collector.collect_all] * _COLLECTIONS_TO_BE_SURE]
    for step in steps:
        if is_done():
            return
        step()


def finalize_dropped_objects() -> None:
    """Does now what reference counts would have done already, such as closing a socket."""
    if IS_PYPY:
        collect_until(lambda: False)


_collector = Collector() if IS_PYPY else None
if _collector is not None:
    _C.set_collector(_collector)
