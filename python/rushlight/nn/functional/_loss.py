"""Losses of classification and regression."""

from __future__ import annotations

import math
import warnings
from typing import Any

from ..._tensor import Tensor
from ...amp.autocast_mode import _in_float32
from ._operators import _ops
from ._reduction import reducer

__all__ = [
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "cross_entropy",
    "gaussian_nll_loss",
    "huber_loss",
    "kl_div",
    "l1_loss",
    "linear_cross_entropy",
    "mse_loss",
    "nll_loss",
    "poisson_nll_loss",
    "smooth_l1_loss",
]

binary_cross_entropy = _ops["binary_cross_entropy"]
binary_cross_entropy_with_logits = _ops["binary_cross_entropy_with_logits"]
cross_entropy = _ops["cross_entropy"]
kl_div = _ops["kl_div"]
nll_loss = _ops["nll_loss"]


def _regression(name: str, input: Tensor, target: Tensor, *options: Any) -> Tensor:
    loss = _ops[name](input, target, *options)
    if input.shape != target.shape:
        warnings.warn(
            f"{name}: input {list(input.shape)} and target {list(target.shape)} differ in shape, so they "
            "broadcast, which is rarely meant; squeeze or reshape one of them",
            stacklevel=3,
        )
    return loss


def mse_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """The squared error."""
    return _regression("mse_loss", input, target, size_average, reduce, reduction, weight)


def l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """The absolute error."""
    return _regression("l1_loss", input, target, size_average, reduce, reduction, weight)


def smooth_l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    beta: float = 1.0,
) -> Tensor:
    """The absolute error, rounded to a parabola within beta of zero."""
    return _regression("smooth_l1_loss", input, target, size_average, reduce, reduction, beta)


def huber_loss(
    input: Tensor, target: Tensor, reduction: str = "mean", delta: float = 1.0, weight: Tensor | None = None
) -> Tensor:
    """Half the squared error up to delta, and linear beyond."""
    return _regression("huber_loss", input, target, reduction, delta, weight)


@_in_float32
def poisson_nll_loss(
    input: Tensor,
    target: Tensor,
    log_input: bool = True,
    full: bool = False,
    size_average: bool | None = None,
    eps: float = 1e-8,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The negated log-likelihood of counts. `full` adds Stirling's approximation of log(target!)."""
    combined = reducer("poisson_nll_loss", reduction, size_average, reduce)
    losses = input.exp() - target * input if log_input else input - target * (input + eps).log()
    if full:
        counts = target.where(target > 1, 1)
        losses = losses + (counts * counts.log() - counts + 0.5 * (2 * math.pi * counts).log()).where(
            target > 1, 0
        )
    return combined(losses)


def gaussian_nll_loss(
    input: Tensor,
    target: Tensor,
    var: Tensor | float,
    full: bool = False,
    eps: float = 1e-6,
    reduction: str = "mean",
) -> Tensor:
    """The negated log-likelihood of target under normal distributions of mean input and variance var."""
    combined = reducer("gaussian_nll_loss", reduction)
    variance = var if isinstance(var, Tensor) else input.new_full((), var).expand(input.shape)
    if variance.shape == input.shape[:-1]:
        variance = variance.unsqueeze(-1)
    if variance.shape != input.shape and (
        variance.ndim != input.ndim or [a for a, b in zip(variance.shape, input.shape) if a != b] != [1]
    ):
        raise ValueError(
            f"gaussian_nll_loss: var {list(variance.shape)} must have the shape of input "
            f"{list(input.shape)}, "
            "except for one dimension of size 1"
        )
    variance = _ops["_floored_variance"](variance, eps)
    losses = 0.5 * (variance.log() + (input - target).square() / variance)
    return combined(losses + 0.5 * math.log(2 * math.pi) if full else losses)


def linear_cross_entropy(
    input: Tensor,
    linear_weight: Tensor,
    target: Tensor,
    *,
    linear_bias: Tensor | None = None,
    weight: Tensor | None = None,
    reduction: str = "mean",
    ignore_index: int | None = None,
    label_smoothing: float = 0.0,
    options: Any = None,
) -> Tensor:
    """cross_entropy of linear(input, linear_weight, linear_bias)."""
    if options is not None:
        raise NotImplementedError("linear_cross_entropy: Rushlight does not support options")
    bias = None if linear_bias is None else linear_bias.flatten()
    logits = _ops["linear"](input, linear_weight.flatten(0, -2), bias).unflatten(-1, linear_weight.shape[:-1])
    ignored = -100 if ignore_index is None else ignore_index
    return cross_entropy(logits, target, weight, None, ignored, None, reduction, label_smoothing)
