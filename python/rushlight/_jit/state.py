"""The trace that is being made. There is one at a time."""

from __future__ import annotations

import os
import threading
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .trace import Trace

lock = threading.RLock()
current: Trace | None = None


def active() -> Trace:
    """For code that knows that its thread is tracing."""
    assert current is not None
    return current


def _forget_other_threads() -> None:
    global lock, current
    if current is not None and current.thread != threading.get_ident():
        current.live.restore()
        current = None
    if current is None:
        lock = threading.RLock()


os.register_at_fork(after_in_child=_forget_other_threads)
