"""In PyTorch these split a batch among GPUs. Here the whole batch runs on the module's own device."""

from __future__ import annotations

from typing import Any

from ..._tensor import Tensor
from ..modules.module import Module


def _call_on_own_device(module: Module, inputs: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    first = next(module.parameters(), None)
    if first is not None and first._place > 0:
        from ...utils._pytree import tree_map_only  # It is slow to import.

        inputs, kwargs = tree_map_only(Tensor, lambda tensor: tensor.to(first.device), (inputs, kwargs))
    return module(*inputs, **kwargs)


class DataParallel(Module):
    """Calls `module`, whose keys get the prefix `module.`."""

    def __init__(
        self, module: Module, device_ids: Any = None, output_device: Any = None, dim: int = 0
    ) -> None:
        super().__init__()
        self.module = module
        self.device_ids: list[int] = []

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        return _call_on_own_device(self.module, inputs, kwargs)


def data_parallel(
    module: Module,
    inputs: Any,
    device_ids: Any = None,
    output_device: Any = None,
    dim: int = 0,
    module_kwargs: dict[str, Any] | None = None,
) -> Any:
    """Calls `module` on one input or a tuple of them."""
    arguments = inputs if isinstance(inputs, tuple) else () if inputs is None else (inputs,)
    return _call_on_own_device(module, arguments, module_kwargs or {})
