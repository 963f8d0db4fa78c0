"""A weight that a hook computes from other tensors before each call."""

from __future__ import annotations

from typing import Any, TypeVar

from ..._tensor import Tensor
from ..parameter import Parameter, is_lazy

_Hook = TypeVar("_Hook", bound="ComputedWeight")


class ComputedWeight:
    """The hook. It keeps the module's attribute `name` up to date."""

    name: str

    def compute_weight(self, module: Any) -> Tensor:
        """The weight's present value."""
        raise NotImplementedError

    def __call__(self, module: Any, inputs: Any) -> None:
        setattr(module, self.name, self.compute_weight(module))

    @classmethod
    def _find(cls: type[_Hook], module: Any, name: str) -> tuple[int, _Hook] | None:
        hooks = module._forward_pre_hooks.items()
        return next(((key, hook) for key, hook in hooks if isinstance(hook, cls) and hook.name == name), None)

    def _take_weight(self, module: Any) -> Parameter:
        """Registers this hook, and takes away the parameter that it replaces."""
        weight = module._parameters.get(self.name)
        if weight is None or is_lazy(weight):
            error = RuntimeError if self._find(module, self.name) else ValueError
            raise error(
                f"{type(self).__name__}: {self.name!r} must be an initialised parameter, and not "
                "already computed"
            )
        module.register_forward_pre_hook(self)
        return module._parameters.pop(self.name)

    @classmethod
    def _take_hook(cls: type[_Hook], module: Any, name: str) -> _Hook:
        found = cls._find(module, name)
        if found is None:
            raise ValueError(f"{name!r} of {type(module).__name__} has no {cls.__name__}")
        return module._forward_pre_hooks.pop(found[0])

    def _freeze(self, module: Any, weight: Tensor, *suffixes: str) -> None:
        """Makes `weight` an ordinary parameter again, and drops what it was computed from."""
        for suffix in ("", *suffixes):
            delattr(module, self.name + suffix)
        module.register_parameter(
            self.name, weight if isinstance(weight, Parameter) else Parameter(weight.detach())
        )
