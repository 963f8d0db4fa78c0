"""Helpers for writing distributions."""

from __future__ import annotations

import math
from typing import Any, Callable

from .. import _C
from .._creation import full, zeros
from .._dtypes import finfo, get_default_dtype
from .._functions.reshaping import broadcast_tensors
from .._grad_mode import enable_grad
from .._sampling import randn
from .._tensor import Tensor

euler_constant = 0.5772156649015329
_LOG_TWO_PI = math.log(2 * math.pi)


def broadcast_all(*values: Any) -> tuple[Tensor, ...]:
    """Tensors of one shape. A number takes the dtype and device of the first tensor."""
    if not all(isinstance(value, Tensor) or hasattr(value, "__float__") for value in values):
        given = ", ".join(type(value).__name__ for value in values)
        raise ValueError(f"a distribution's parameters must be tensors or numbers, not {given}")
    like = next((value for value in values if isinstance(value, Tensor)), None)
    options = {"dtype": get_default_dtype()} if like is None else {"dtype": like.dtype, "device": like.device}
    tensors = [value if isinstance(value, Tensor) else full((), value, **options) for value in values]
    if all(tensor.shape == tensors[0].shape for tensor in tensors):
        return tuple(tensors)
    return broadcast_tensors(*tensors)


def _broadcast_shapes(*shapes: Any) -> Any:
    return broadcast_tensors(*(zeros(()).expand(shape) for shape in shapes))[0].shape


def _standard_normal(shape: Any, dtype: Any, device: Any) -> Tensor:
    return randn(shape, dtype=dtype, device=device)


def _sum_rightmost(value: Any, dim: int) -> Any:
    return value.sum(tuple(range(-dim, 0))) if dim else value


def _softplus(x: Tensor) -> Tensor:
    """`log(1 + exp(x))`, with no threshold."""
    return -_C.operators["logsigmoid"](-x)


def _log_beta(a: Tensor, b: Tensor) -> Tensor:
    return a.lgamma() + b.lgamma() - (a + b).lgamma()


def clamp_probs(probs: Tensor) -> Tensor:
    """Keeps probabilities one rounding error away from 0 and 1."""
    margin = finfo(probs.dtype).eps
    return probs.clamp(margin, 1 - margin)


def logits_to_probs(logits: Tensor, is_binary: bool = False) -> Tensor:
    """Probabilities from log-odds, or from logarithms along the last dimension."""
    return logits.sigmoid() if is_binary else logits.softmax(-1)


def probs_to_logits(probs: Tensor, is_binary: bool = False) -> Tensor:
    """The reverse of `logits_to_probs`."""
    inside = clamp_probs(probs)
    return inside.log() - (-inside).log1p() if is_binary else inside.log()


class lazy_property:
    """A property that is computed at first use, with gradients recorded, and then kept."""

    def __init__(self, wrapped: Callable[[Any], Any]) -> None:
        self.wrapped = wrapped
        self.__doc__ = wrapped.__doc__

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        if instance is None:
            return self
        with enable_grad():
            value = vars(instance)[self.wrapped.__name__] = self.wrapped(instance)
        return value
