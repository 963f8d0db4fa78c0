"""Rushlight as a backend for real PyTorch's `torch.compile`, which finds `backend` through an entry point.

In this package `torch` is real PyTorch. This file does not import it, so that `report` needs none.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any


def backend(
    module: Any, example_inputs: Sequence[Any], *, mode: str | None = None, options: Any = None
) -> Any:
    """Compiles a graph that Dynamo has captured. `mode` only tunes Inductor, and is ignored."""
    settings = dict(options or {})
    fallback_random = bool(settings.pop("fallback_random", False))
    if settings:
        raise ValueError(f"the rushlight backend has one option, 'fallback_random', and not {list(settings)}")
    from .program import compile_captured

    return compile_captured(module, example_inputs, fallback_random)
