"""A weight as a length `_g` times the direction of `_v`."""

from __future__ import annotations

from typing import Any

from ..._tensor import Tensor
from ..parameter import Parameter
from ._computed_weight import ComputedWeight


def norm_except_dim(v: Tensor, pow: float = 2, dim: int = 0) -> Tensor:
    """The norm of each slice along `dim`, in a shape that broadcasts to `v`. -1 takes the whole."""
    if dim == -1:
        return v.norm(pow)
    others = [each for each in range(v.ndim) if each != dim % v.ndim]
    return v.norm(pow, others, True) if others else v.abs()


def _weight_norm(v: Tensor, g: Tensor, dim: int = 0) -> Tensor:
    return v * (g / norm_except_dim(v, 2, dim))


class WeightNorm(ComputedWeight):
    """The hook that `weight_norm` adds."""

    def __init__(self, name: str, dim: int | None) -> None:
        self.name, self.dim = name, -1 if dim is None else dim

    def compute_weight(self, module: Any) -> Tensor:
        return _weight_norm(getattr(module, self.name + "_v"), getattr(module, self.name + "_g"), self.dim)


def weight_norm(module: Any, name: str = "weight", dim: int | None = 0) -> Any:
    """Replaces a parameter by its length along `dim` and its direction."""
    hook = WeightNorm(name, dim)
    weight = hook._take_weight(module).detach()
    module.register_parameter(name + "_g", Parameter(norm_except_dim(weight, 2, hook.dim)))
    module.register_parameter(name + "_v", Parameter(weight))
    hook(module, ())
    return module


def remove_weight_norm(module: Any, name: str = "weight") -> Any:
    """Makes the weight an ordinary parameter again, with its present value."""
    hook = WeightNorm._take_hook(module, name)
    hook._freeze(module, hook.compute_weight(module), "_g", "_v")
    return module
