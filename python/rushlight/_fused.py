"""How the library compiles its own updates."""

from __future__ import annotations

from typing import Any, Callable

from . import _C


def run_fused(function: Callable[..., Any], *args: Any) -> Any:
    """Calls `function` under `compile` and `no_grad`."""
    was_enabled = _C.is_grad_enabled()
    try:
        _C.set_grad_enabled(False)
        return _C.call_compiled(function, args, {}, False, True)
    finally:
        _C.set_grad_enabled(was_enabled)
