"""Losses that ask for a margin between scores or distances."""

from __future__ import annotations

from typing import Callable

from ..._creation import arange
from ..._tensor import Tensor
from ...amp.autocast_mode import _in_float32
from ._linear import pairwise_distance
from ._operators import _ops
from ._reduction import reducer, reduction_named

__all__ = [
    "cosine_embedding_loss",
    "hinge_embedding_loss",
    "margin_ranking_loss",
    "multi_margin_loss",
    "multilabel_margin_loss",
    "multilabel_soft_margin_loss",
    "soft_margin_loss",
    "triplet_margin_loss",
    "triplet_margin_with_distance_loss",
]


def _require_same_rank(name: str, *tensors: Tensor) -> None:
    if any(each.ndim != tensors[0].ndim for each in tensors):
        shapes = ", ".join(str(list(each.shape)) for each in tensors)
        raise RuntimeError(
            f"{name}: the arguments must have equally many dimensions, but have shapes {shapes}"
        )


@_in_float32
def margin_ranking_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """How far input1 falls short of leading input2 by margin; or of trailing it, where target is -1."""
    combined = reducer("margin_ranking_loss", reduction, size_average, reduce)
    _require_same_rank("margin_ranking_loss", input1, input2, target)
    losses = (margin - target * (input1 - input2)).clamp(min=0)
    return combined(losses)


@_in_float32
def hinge_embedding_loss(
    input: Tensor,
    target: Tensor,
    margin: float = 1.0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The distance where target is 1, and how far it falls short of margin where target is -1."""
    combined = reducer("hinge_embedding_loss", reduction, size_average, reduce)
    losses = (margin - input).clamp(min=0).where(target != 1, 0) + input.where(target != -1, 0)
    return combined(losses)


@_in_float32
def cosine_embedding_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """1 - cosine where target is 1, and the cosine's excess over margin where target is -1."""
    combined = reducer("cosine_embedding_loss", reduction, size_average, reduce)
    if target.ndim > 1 or not input1.ndim == input2.ndim == target.ndim + 1:
        raise RuntimeError(
            f"cosine_embedding_loss: the inputs {list(input1.shape)} and {list(input2.shape)} must "
            "be vectors "
            f"or matrices, with a target for each row; target has shape {list(target.shape)}"
        )
    first, second = ((each * each).sum(-1) + 1e-12 for each in (input1, input2))
    cosine = (input1 * input2).sum(-1) / (first * second).sqrt()
    losses = (1 - cosine).where(target == 1, 0) + (cosine - margin).clamp(min=0).where(target == -1, 0)
    return combined(losses)


@_in_float32
def soft_margin_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """log(1 + exp(-target * input))."""
    combined = reducer("soft_margin_loss", reduction, size_average, reduce)
    losses = -_ops["logsigmoid"](input * target.to(input.dtype).expand(input.shape))
    return combined(losses)


def multilabel_soft_margin_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The binary cross entropy of logits, averaged over the classes in the last dimension."""
    combined = reducer("multilabel_soft_margin_loss", reduction, size_average, reduce)
    losses = -(target * _ops["logsigmoid"](input) + (1 - target) * _ops["logsigmoid"](-input))
    losses = (losses if weight is None else losses * weight).mean(-1)
    return combined(losses)


def _score_rows(name: str, input: Tensor) -> Tensor:
    if input.ndim > 2 or input.shape[-1:] == (0,):
        raise RuntimeError(
            f"{name}: input must be [classes] or [batch, classes], but has shape {list(input.shape)}"
        )
    return input if input.ndim == 2 else input.reshape(1, -1)


@_in_float32
def multi_margin_loss(
    input: Tensor,
    target: Tensor,
    p: int = 1,
    margin: float = 1.0,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """How far the target class's score falls short of leading each other by margin, to the power p."""
    combined = reducer("multi_margin_loss", reduction, size_average, reduce)
    if p not in (1, 2) or (weight is not None and weight.ndim != 1):
        raise ValueError("multi_margin_loss: p must be 1 or 2, and weight 1-d")
    scores = _score_rows("multi_margin_loss", input)
    if (
        target.ndim > 1
        or target.numel() != scores.size(0)
        or (weight is not None and weight.size(0) != scores.size(1))
    ):
        raise RuntimeError(
            f"multi_margin_loss: input {list(input.shape)} needs a target for each row and a "
            "weight for each class"
        )
    chosen = target.reshape(-1, 1)
    shortfalls = (margin - scores.gather(1, chosen) + scores).relu().pow(p)
    losses = shortfalls.where(arange(scores.size(1), device=input.device) != chosen, 0).mean(1)
    losses = (losses if weight is None else losses * weight[chosen[:, 0]]).reshape(target.shape)
    return combined(losses)


@_in_float32
def multilabel_margin_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """multi_margin_loss for several classes, which each row of target lists up to its first -1."""
    combined = reducer("multilabel_margin_loss", reduction, size_average, reduce)
    scores = _score_rows("multilabel_margin_loss", input)
    if target.shape != input.shape and not (
        input.ndim < 2 and target.ndim < 2 and target.numel() == input.numel()
    ):
        raise RuntimeError(
            f"multilabel_margin_loss: target {list(target.shape)} must have the shape of input "
            f"{list(input.shape)}"
        )
    labels = target.reshape(scores.shape)
    listed = (labels == -1).cumsum(1) == 0
    labels = labels.where(listed, 0)
    others = labels.new_zeros(labels.shape).scatter_add(1, labels, listed.long()) == 0
    shortfalls = (1 - scores.gather(1, labels)[:, :, None] + scores[:, None]).relu()
    losses = shortfalls.where(listed[:, :, None] & others[:, None], 0).sum((1, 2)) / scores.size(1)
    return combined(losses.reshape(input.shape[:-1]))


def triplet_margin_with_distance_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    *,
    distance_function: Callable[[Tensor, Tensor], Tensor] | None = None,
    margin: float = 1.0,
    swap: bool = False,
    reduction: str = "mean",
) -> Tensor:
    """How far negative falls short of lying further from anchor than positive, by margin."""
    combined = reducer("triplet_margin_loss", reduction)
    if margin <= 0:
        raise ValueError(f"triplet_margin_loss: margin must be positive, but is {margin}")
    _require_same_rank("triplet_margin_loss", anchor, positive, negative)
    distance = distance_function or pairwise_distance
    near, far = distance(anchor, positive), distance(anchor, negative)
    if swap:
        far = far.minimum(distance(positive, negative))
    return combined((margin + near - far).clamp(min=0))


@_in_float32
def triplet_margin_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float = 1.0,
    p: float = 2,
    eps: float = 1e-6,
    swap: bool = False,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """triplet_margin_with_distance_loss for the p-norm."""
    return triplet_margin_with_distance_loss(
        anchor,
        positive,
        negative,
        distance_function=lambda first, second: pairwise_distance(first, second, p, eps),
        margin=margin,
        swap=swap,
        reduction=reduction_named(reduction, size_average, reduce),
    )
