"""Zeroing parts of a parameter for good: `name` becomes `name_orig` times the buffer `name_mask`.

An `amount` is a count of the elements or channels that remain, or as a float their share.
"""

from __future__ import annotations

import numbers
from collections.abc import Iterable
from typing import Any

from ..._creation import ones_like
from ..._sampling import rand, rand_like
from ..._tensor import Tensor
from ._computed_weight import ComputedWeight
from .convert_parameters import parameters_to_vector


class BasePruningMethod(ComputedWeight):
    """Subclasses define `compute_mask`, and `PRUNING_TYPE`: "unstructured", "structured" or "global"."""

    PRUNING_TYPE = "unstructured"
    dim: int

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        """`default_mask`, with zeros where the scores `t` are to be pruned."""
        raise NotImplementedError(f"{type(self).__name__} does not define compute_mask")

    def compute_weight(self, module: Any) -> Tensor:
        original = getattr(module, self.name + "_orig")
        return getattr(module, self.name + "_mask").to(original.dtype) * original

    def _tightened(self, scores: Tensor, mask: Tensor) -> Tensor:
        """Prunes among what `mask` has left."""
        left: Any = ...
        if self.PRUNING_TYPE == "unstructured":
            left = mask == 1
        elif self.PRUNING_TYPE == "structured":
            left = (*[slice(None)] * (self.dim % mask.ndim), _channels(mask, self.dim).any(1))
        mask = mask.clone()
        mask[left] = self.compute_mask(scores[left], mask[left]).to(mask.dtype)
        return mask

    @classmethod
    def apply(
        cls, module: Any, name: str, *args: Any, importance_scores: Tensor | None = None, **kwargs: Any
    ) -> BasePruningMethod:
        """Prunes a parameter, perhaps further. The other arguments are the constructor's."""
        method, weight = cls(*args, **kwargs), getattr(module, name).detach()
        method.name, scores = name, weight if importance_scores is None else importance_scores
        if scores.shape != weight.shape:
            raise AssertionError(
                f"prune: the scores have shape {list(scores.shape)}, but {name!r} {list(weight.shape)}"
            )
        if BasePruningMethod._find(module, name):
            mask = method._tightened(scores, getattr(module, name + "_mask"))
        else:
            mask = method.compute_mask(scores, ones_like(weight))
            module.register_parameter(name + "_orig", method._take_weight(module))
        module.register_buffer(name + "_mask", mask)
        method(module, ())
        return method

    def prune(
        self, t: Tensor, default_mask: Tensor | None = None, importance_scores: Tensor | None = None
    ) -> Tensor:
        """A pruned copy of a tensor."""
        scores = t if importance_scores is None else importance_scores
        return t * self.compute_mask(scores, ones_like(t) if default_mask is None else default_mask)


def _channels(t: Tensor, dim: int) -> Tensor:
    if t.ndim < 2:
        raise ValueError(f"prune: structured pruning needs at least 2 dimensions, not shape {list(t.shape)}")
    return t.movedim(dim, 0).flatten(1)


def _survivors(scores: Tensor, amount: float) -> Tensor:
    """Ones, with zeros at the lowest scores."""
    total, counted = scores.numel(), isinstance(amount, numbers.Integral)
    if not 0 <= amount <= (total if counted else 1):
        raise ValueError(f"prune: amount must be an int up to {total} or a float up to 1, but is {amount}")
    lowest = scores.flatten().topk(round(amount if counted else amount * total), largest=False).indices
    return scores.new_ones(total).index_fill_(0, lowest, 0).view(scores.shape)


class CustomFromMask(BasePruningMethod):
    """Prunes where `mask` is zero."""

    PRUNING_TYPE = "global"

    def __init__(self, mask: Tensor) -> None:
        self.mask = mask

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        return default_mask * self.mask.to(default_mask.dtype)


class L1Unstructured(BasePruningMethod):
    """Prunes the elements of least magnitude."""

    def __init__(self, amount: float) -> None:
        self.amount = amount

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        return default_mask * _survivors(t.abs(), self.amount)


class RandomUnstructured(L1Unstructured):
    """Prunes elements at random."""

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        return default_mask * _survivors(-rand_like(t), self.amount)


class LnStructured(BasePruningMethod):
    """Prunes the channels along `dim` of least n-norm."""

    PRUNING_TYPE = "structured"

    def __init__(self, amount: float, n: float, dim: int = -1) -> None:
        self.amount, self.n, self.dim = amount, n, dim

    def _scores(self, channels: Tensor) -> Tensor:
        return channels.norm(self.n, 1)

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        kept = _survivors(self._scores(_channels(t, self.dim)), self.amount)
        return default_mask * kept.view(-1, *[1] * (t.ndim - 1 - self.dim % t.ndim))


class RandomStructured(LnStructured):
    """Prunes channels along `dim` at random."""

    def __init__(self, amount: float, dim: int = -1) -> None:
        self.amount, self.dim = amount, dim

    def _scores(self, channels: Tensor) -> Tensor:
        return rand(channels.size(0), device=channels.device)


def custom_from_mask(module: Any, name: str, mask: Tensor) -> Any:
    """Applies `CustomFromMask`."""
    CustomFromMask.apply(module, name, mask)
    return module


def identity(module: Any, name: str) -> Any:
    """Adds a mask that prunes nothing."""
    return custom_from_mask(module, name, ones_like(getattr(module, name)))


def l1_unstructured(module: Any, name: str, amount: float, importance_scores: Tensor | None = None) -> Any:
    """Applies `L1Unstructured`."""
    L1Unstructured.apply(module, name, amount, importance_scores=importance_scores)
    return module


def random_unstructured(module: Any, name: str, amount: float) -> Any:
    """Applies `RandomUnstructured`."""
    RandomUnstructured.apply(module, name, amount)
    return module


def ln_structured(
    module: Any, name: str, amount: float, n: float, dim: int, importance_scores: Tensor | None = None
) -> Any:
    """Applies `LnStructured`."""
    LnStructured.apply(module, name, amount, n, dim, importance_scores=importance_scores)
    return module


def random_structured(module: Any, name: str, amount: float, dim: int) -> Any:
    """Applies `RandomStructured`."""
    RandomStructured.apply(module, name, amount, dim)
    return module


def global_unstructured(
    parameters: Iterable[tuple[Any, str]],
    pruning_method: Any,
    importance_scores: dict[Any, Tensor] | None = None,
    **kwargs: Any,
) -> None:
    """Prunes several parameters, each given as (module, name), as if they were one."""
    method, places = pruning_method(**kwargs), list(parameters)
    if method.PRUNING_TYPE != "unstructured":
        raise TypeError(f"global_unstructured: {pruning_method.__name__} is not an unstructured method")
    weights = [getattr(*place).detach() for place in places]
    scores = [(importance_scores or {}).get(*each) for each in zip(places, weights)]
    masks = [
        getattr(module, name + "_mask", ones_like(weight)) for (module, name), weight in zip(places, weights)
    ]
    joint = method._tightened(parameters_to_vector(scores), parameters_to_vector(masks))
    for place, weight, mask in zip(places, weights, joint.split([each.numel() for each in weights])):
        custom_from_mask(*place, mask.view(weight.shape))


def remove(module: Any, name: str) -> Any:
    """Makes the pruned tensor an ordinary parameter, zeros included."""
    method = BasePruningMethod._take_hook(module, name)
    original = getattr(module, name + "_orig")
    original.data = method.compute_weight(module).detach()
    method._freeze(module, original, "_orig", "_mask")
    return module


def is_pruned(module: Any) -> bool:
    """Whether the module, or one in it, has a pruned parameter."""
    return any(
        isinstance(hook, BasePruningMethod)
        for each in module.modules()
        for hook in each._forward_pre_hooks.values()
    )
