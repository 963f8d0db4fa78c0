"""The trace that is being made. There is one at a time."""

from __future__ import annotations

import os
import threading
from typing import TYPE_CHECKING

from .. import _C

if TYPE_CHECKING:
    from .trace import Trace

lock = threading.RLock()
current: Trace | None = None
is_writing_message = False  # While `_check` asks for its message, which must make no guard.


def active() -> Trace:
    """For code that knows that its thread is tracing."""
    assert current is not None
    return current


def can_give_up() -> bool:
    """Not in `cond` or `while_loop`, where tensors may have no values."""
    return _C.is_tracing() and not active().core.is_in_block()


def give_up(reason: str) -> None:
    """Has this call run to its end, but never be replayed. For code that knows that its thread is tracing."""
    active().lasting_state = reason


def _forget_other_threads() -> None:
    global lock, current
    if current is not None and current.thread != threading.get_ident():
        current.live.restore()
        current = None
    if current is None:
        lock = threading.RLock()


os.register_at_fork(after_in_child=_forget_other_threads)
