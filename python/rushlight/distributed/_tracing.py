"""What the wrappers tell `jit` of their Python state. Outside a trace, each does nothing."""

from __future__ import annotations

from typing import Any

from .. import _C


def _trace() -> Any:
    from .._jit import state  # It is loaded already, if a trace is being made.

    return state.active()


def keep_up_with(owner: Any, *names: str) -> None:
    """Guards these attributes, and replays changes to them."""
    if _C.is_tracing():
        _trace().live.keep_up_with(owner, names)


def never_replay(reason: str) -> None:
    if _C.is_tracing():
        _trace().lasting_state = reason


def is_traced_dry() -> bool:
    """Whether this code is traced but not run, as the backward pass of a jitted call is."""
    return _C.is_tracing() and _trace().core.is_dry()
