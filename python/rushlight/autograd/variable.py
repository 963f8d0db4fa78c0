"""The wrapper that tensors needed, long ago, to have gradients."""

from __future__ import annotations

import warnings
from types import SimpleNamespace
from typing import Any

from .. import _C
from .._creation import empty

__all__ = ["Variable"]


class _VariableType(type):
    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, _C.TensorBase)


class Variable(metaclass=_VariableType):
    """Gives a new leaf that shares `data`'s memory. Every tensor counts as an instance."""

    # Libraries use this to run code when a backward pass ends.
    _execution_engine = SimpleNamespace(queue_callback=_C.queue_callback)

    def __new__(cls, data: Any = None, requires_grad: bool = False, volatile: bool = False) -> Any:
        if data is not None and not isinstance(data, _C.TensorBase):
            raise TypeError(f"Variable: data must be a tensor, not {type(data).__name__}")
        if volatile:
            warnings.warn("volatile has no effect; use `with torch.no_grad():`", stacklevel=2)
        return (empty(0) if data is None else data.detach()).requires_grad_(requires_grad)
