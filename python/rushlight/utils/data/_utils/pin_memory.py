"""Moving a batch to memory that a GPU reads by itself."""

from __future__ import annotations

from typing import Any

from ...._device import opened
from ...._gpu.platforms import accelerator_type
from ..._pytree import tree_map


def pin_memory(data: Any, device: Any = None) -> Any:
    """The batch with each part that has a `pin_memory` method pinned. With no GPU, the batch itself."""
    if not (opened or accelerator_type()):
        return data
    is_pinnable = lambda part: hasattr(part, "pin_memory")  # noqa: E731
    return tree_map(lambda part: part.pin_memory() if is_pinnable(part) else part, data, is_leaf=is_pinnable)
