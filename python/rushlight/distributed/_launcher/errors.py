"""What scripts import from the launcher."""

from __future__ import annotations

from typing import Any, Callable

__all__ = ["record"]


def record(fn: Callable[..., Any], error_handler: Any = None) -> Callable[..., Any]:
    """The function itself: a rank's traceback reaches the console without help."""
    return fn
