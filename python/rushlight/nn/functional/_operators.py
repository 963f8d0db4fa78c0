"""The operators by name."""

from __future__ import annotations

from typing import Any, Callable

from ... import _C

_ops: dict[str, Callable[..., Any]] = _C.operators
