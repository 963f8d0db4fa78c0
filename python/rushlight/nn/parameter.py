"""Tensors that a module registers when they are assigned to its attributes."""

from __future__ import annotations

from typing import Any

from .. import _C
from .._creation import empty
from .._tensor import Tensor

__all__ = ["Parameter"]


class Parameter(Tensor):
    """A tensor that is trained. It shares `data`'s memory, and its sizes are constants in compiled plans."""

    __torch_function__ = _C._disabled_torch_function_impl

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True) -> Any:
        if data is not None and not isinstance(data, Tensor):
            raise TypeError(f"Parameter: data must be a tensor, not {type(data).__name__}")
        parameter = _C.TensorBase.__new__(cls, empty(0) if data is None else data)
        parameter.requires_grad = requires_grad
        parameter._mark_static()
        return parameter

    def _restored(self) -> None:
        self._mark_static()

    def __repr__(self) -> str:
        return "Parameter containing:\n" + super().__repr__()
