"""What the backend has compiled, and what it has left to PyTorch."""

from __future__ import annotations

import warnings
from typing import Any

from .. import _C

totals: dict[str, Any] = {"graphs": 0, "segments": 0, "operators": 0, "compile_seconds": 0.0}
_fallbacks: dict[str, str] = {}


def note_fallbacks(reasons: dict[str, str]) -> None:
    """Warns of each operator once."""
    new = [f"{name} ({reason})" for name, reason in reasons.items() if name not in _fallbacks]
    if new:
        warnings.warn(f"the rushlight backend leaves these to PyTorch: {'; '.join(new)}", stacklevel=2)
    _fallbacks.update(reasons)


def stats() -> dict[str, Any]:
    seconds = totals["compile_seconds"] + _C.stats()["compile_seconds"]
    return {**totals, "compile_seconds": seconds, "fallbacks": dict(_fallbacks)}
