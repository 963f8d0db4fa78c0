"""Layers that take their sizes from their first input."""

from __future__ import annotations

from typing import Any

from ..._grad_mode import no_grad
from ..parameter import is_lazy

__all__ = ["LazyModuleMixin"]


class LazyModuleMixin:
    """Calls `initialize_parameters` with the first input. The layer then becomes a `cls_to_become`."""

    cls_to_become: type[Any] | None = None

    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._load_hook = self._register_load_state_dict_pre_hook(self._take_shapes)
        self._initialize_hook = self.register_forward_pre_hook(self._infer_parameters, with_kwargs=True)

    def initialize_parameters(self, *args: Any, **kwargs: Any) -> None:
        """Materializes the parameters and buffers, given the arguments of `forward`."""
        raise NotImplementedError(f"{type(self).__name__} does not define initialize_parameters")

    def _uninitialized(self: Any) -> dict[str, Any]:
        return {name: each for name, each in {**self._parameters, **self._buffers}.items() if is_lazy(each)}

    def has_uninitialized_params(self) -> bool:
        """Whether a parameter or buffer still has no shape."""
        return bool(self._uninitialized())

    def _take_shapes(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        for name, tensor in self._uninitialized().items():
            if (saved := state_dict.get(prefix + name)) is not None and not is_lazy(saved):
                tensor.materialize(saved.shape)

    def _materialize(self: Any, **shapes: tuple[int, ...]) -> None:
        """Gives shapes to the tensors that lack them, and then initial values."""
        if waiting := self._uninitialized():
            for name, tensor in waiting.items():
                tensor.materialize(shapes[name])
            self.reset_parameters()

    def _infer_parameters(self, module: Any, args: Any, kwargs: Any = None) -> None:
        with no_grad():
            module.initialize_parameters(*args, **(kwargs or {}))
        if module.has_uninitialized_params():
            raise RuntimeError(
                f"{type(module).__name__}: initialize_parameters left {list(module._uninitialized())} unset"
            )
        for name in ("_load_hook", "_initialize_hook"):
            vars(module).pop(name).remove()
        if module.cls_to_become is not None:
            module.__class__ = module.cls_to_become
