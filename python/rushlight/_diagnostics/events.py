"""Turns what the compiler reports into events, and hands them to whoever listens."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Callable

Event = dict[str, Any]
listeners: list[Callable[[Event], None]] = []


def report_trace(
    function: str, reason: str | None, file: str, line: int, guards: Sequence[str], seconds: float
) -> None:
    """Notes that `jit` has just traced a function. `reason` is None for its first trace."""
    event = {"function": function, "reason": reason, "at": [file, line], "guards": guards, "seconds": seconds}
    for listener in listeners:
        listener({"event": "trace", **event})
