"""Lowerings of layers and of their backward passes, which PyTorch would otherwise break into small pieces."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Callable

import rushlight

from .. import _C
from .._tensor import Tensor
from ..nn import functional
from .table import lowers, overloads_of

_ops = _C.operators
_REDUCTIONS = "none", "mean", "sum"


def _wide(x: Any) -> Any:
    """In the dtype that arithmetic on it uses."""
    return x.float() if x is not None and x.dtype in (rushlight.float16, rushlight.bfloat16) else x


def _gradients(
    forward: Callable[..., Tensor], inputs: Sequence[Tensor], gradient: Tensor, wanted: Sequence[bool]
) -> list[Any]:
    """By our own derivative. What that does not read of the forward pass is never computed."""
    with rushlight.enable_grad():
        leaves = [x.detach().requires_grad_() if is_wanted else x for x, is_wanted in zip(inputs, wanted)]
        sought = [leaf for leaf in leaves if leaf.requires_grad]
        found = iter(rushlight.autograd.grad(forward(*leaves), sought, gradient) if sought else ())
    return [next(found) if leaf.requires_grad else None for leaf in leaves]


def _backward_of(forward: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """For a backward operator that takes the gradient, and then the forward operator's arguments."""

    def backward(gradient: Tensor, x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        return _gradients(lambda leaf: forward(leaf, *args, **kwargs), [x], gradient, [True])[0]

    return backward


# Activations.

lowers("gelu_backward")(_backward_of(_ops["gelu"]))
lowers("silu_backward")(_backward_of(functional.silu))
lowers("threshold_backward")(lambda gradient, x, threshold: _ops["where"](x <= threshold, 0, gradient))
lowers("_softmax")(lambda x, dim, to_float: _ops["softmax"](_wide(x), dim))
lowers("_log_softmax")(lambda x, dim, to_float: _ops["log_softmax"](_wide(x), dim))


@lowers("elu")
def _elu(x: Tensor, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Tensor:
    x = _wide(x)
    return _ops["where"](x > 0, x * scale, (x * input_scale).expm1() * (alpha * scale))


# Each of these also gets a `seed`.
SEEDED = set(overloads_of("native_dropout"))


@lowers("native_dropout")
def _dropout(x: Tensor, p: float, train: bool | None, *, seed: int) -> tuple[Tensor, Tensor]:
    if train is False:
        return x, _ops["_full"](x.shape, True, rushlight.bool)
    factors = _ops["_dropout"](_ops["_full"](x.shape, 1, _wide(x).dtype), p, seed)
    return x * factors, factors != 0


# Norms.


def _per_channel(values: Any, x: Tensor) -> Any:
    return None if values is None else values[(slice(None), *[None] * (x.ndim - 2))]


def _other_than_channels(x: Tensor) -> list[int]:
    return [0, *range(2, x.ndim)]


def _count(x: Tensor, dims: Sequence[int]) -> Any:
    return math.prod(x.size(dim) for dim in dims)


def _scaled(x: Tensor, weight: Tensor | None) -> Tensor:
    return x if weight is None else x * weight


def _without_moments(gradient: Tensor, unit: Tensor, dims: Sequence[int]) -> Tensor:
    """The part of `gradient` that moves neither the mean nor the variance of the standardised `unit`."""
    return gradient - gradient.mean(dims, True) - unit * (gradient * unit).mean(dims, True)


def _summed(x: Tensor, dims: Sequence[int]) -> Tensor:
    return x.sum(dims) if dims else x


@lowers("native_layer_norm")
def _layer_norm(x: Tensor, shape: Sequence[int], weight: Any, bias: Any, eps: float) -> Any:
    return _ops["_standardize"](x, list(range(x.ndim - len(shape), x.ndim)), weight, bias, eps)[:3]


@lowers("native_layer_norm_backward")
def _layer_norm_backward(
    gradient: Tensor, x: Tensor, shape: Any, mean: Tensor, rstd: Tensor, weight: Any, bias: Any, wanted: Any
) -> Any:
    first = x.ndim - len(shape)
    gradient, unit = _wide(gradient), (_wide(x) - mean) * rstd
    rows, columns = list(range(first)), list(range(first, x.ndim))
    of_input = rstd * _without_moments(_scaled(gradient, weight), unit, columns)
    return of_input, _summed(gradient * unit, rows), _summed(gradient, rows)


@lowers("native_group_norm")
def _group_norm(
    x: Tensor, weight: Any, bias: Any, batch: int, channels: int, pixels: int, groups: int, eps: float
) -> Any:
    grouped = x.unflatten(1, (groups, -1))
    weight, bias = (
        None if each is None else _per_channel(each, x).unflatten(0, (groups, -1)) for each in (weight, bias)
    )
    y, mean, rstd, _ = _ops["_standardize"](grouped, list(range(2, grouped.ndim)), weight, bias, eps)
    return y.flatten(1, 2), mean.flatten(1), rstd.flatten(1)


@lowers("_native_batch_norm_legit.no_stats")
def _batch_norm_alone(x: Tensor, weight: Any, bias: Any, training: bool, momentum: float, eps: float) -> Any:
    if not training:
        raise NotImplementedError("training is off")
    y, *statistics = _ops["_standardize"](
        x, _other_than_channels(x), _per_channel(weight, x), _per_channel(bias, x), eps
    )
    return y, *(each.flatten() for each in statistics)


@lowers("_native_batch_norm_legit_functional")
def _batch_norm_training(
    x: Tensor,
    weight: Any,
    bias: Any,
    means: Tensor,
    variances: Tensor,
    training: bool,
    momentum: Any,
    eps: Any,
) -> Any:
    y, mean, rstd, variance = _batch_norm_alone(x, weight, bias, training, momentum, eps)
    count = _count(x, _other_than_channels(x))
    batch = mean, variance * count / (count - 1)
    moved = [momentum * new + (1 - momentum) * _wide(old) for new, old in zip(batch, (means, variances))]
    return y, mean, rstd, *moved


@lowers("_native_batch_norm_legit_no_training")
def _batch_norm_inference(
    x: Tensor, weight: Any, bias: Any, means: Tensor, variances: Tensor, momentum: float, eps: float
) -> Any:
    nothing = _ops["_full"]((0,), 0, _wide(x).dtype)
    return _ops["_batch_norm_inference"](x, means, variances, weight, bias, eps), nothing, nothing


@lowers("native_batch_norm_backward")
def _batch_norm_backward(
    gradient: Tensor,
    x: Tensor,
    weight: Any,
    means: Any,
    variances: Any,
    mean: Any,
    rstd: Any,
    training: bool,
    eps: float,
    wanted: Any,
) -> Any:
    if not training:
        mean, rstd = means, (_wide(variances) + eps).rsqrt()
    gradient, unit = _wide(gradient), (_wide(x) - _per_channel(mean, x)) * _per_channel(rstd, x)
    dims = _other_than_channels(x)
    of_weight, of_bias = (gradient * unit).sum(dims, True), gradient.sum(dims, True)
    if training:
        count = _count(x, dims)
        gradient = gradient - of_bias / count - unit * (of_weight / count)
    return gradient * _per_channel(_scaled(_wide(rstd), weight), x), of_weight.flatten(), of_bias.flatten()


# Convolution and pooling.


@lowers("convolution")
def _convolution(
    x: Tensor,
    weight: Tensor,
    bias: Any,
    stride: Any,
    padding: Any,
    dilation: Any,
    transposed: bool,
    output_padding: Any,
    groups: int,
) -> Tensor:
    if transposed:
        spread = _ops[f"conv_transpose{weight.ndim - 2}d"]
        return spread(x, weight, bias, stride, padding, output_padding, groups, dilation)
    return _ops[f"conv{weight.ndim - 2}d"](x, weight, bias, stride, padding, dilation, groups)


@lowers("convolution_backward")
def _convolution_backward(gradient: Tensor, x: Tensor, weight: Tensor, bias_size: Any, *rest: Any) -> Any:
    *geometry, wanted = rest
    found = _gradients(
        lambda x, weight: _convolution(x, weight, None, *geometry), [x, weight], gradient, wanted
    )
    return *found, gradient.sum(_other_than_channels(gradient))


def _max_pool_backward(count: int) -> Callable[..., Tensor]:
    def backward(gradient: Tensor, x: Tensor, *rest: Any) -> Tensor:
        zeros = _ops["_full"](x.shape, 0, _wide(x).dtype).flatten(-count)
        summed = zeros.scatter_add(-1, rest[-1].flatten(-count), _wide(gradient).flatten(-count))
        return summed.unflatten(-1, x.shape[-count:])

    return backward


for _rank in (2, 3):
    lowers(f"max_pool{_rank}d_with_indices")(_ops[f"max_pool{_rank}d_with_indices"])
    lowers(f"max_pool{_rank}d_with_indices_backward")(_max_pool_backward(_rank))
    lowers(f"avg_pool{_rank}d")(_ops[f"avg_pool{_rank}d"])
    lowers(f"avg_pool{_rank}d_backward")(_backward_of(_ops[f"avg_pool{_rank}d"]))
    lowers(f"_adaptive_avg_pool{_rank}d")(_ops[f"adaptive_avg_pool{_rank}d"])


@lowers("_adaptive_avg_pool2d_backward")
def _adaptive_avg_pool_backward(gradient: Tensor, x: Tensor) -> Tensor:
    return _backward_of(_ops["adaptive_avg_pool2d"])(gradient, x, gradient.shape[-2:])


# Attention.


def _for_each_head(shared: Tensor, query: Tensor) -> Tensor:
    """Repeats each head of a key or value for the query heads that share it."""
    if shared.size(1) == query.size(1):
        return shared
    return shared.unsqueeze(2).expand(-1, -1, query.size(1) // shared.size(1), -1, -1).flatten(1, 2)


def _attention_operands(query: Tensor, key: Tensor, value: Tensor, dropout_p: float) -> list[Tensor]:
    if dropout_p != 0:
        raise NotImplementedError("dropout_p is not 0")
    return [query, _for_each_head(key, query), _for_each_head(value, query)]


@lowers("_scaled_dot_product_flash_attention_for_cpu")
def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    attn_mask: Any = None,
    scale: Any = None,
) -> Any:
    operands = _attention_operands(query, key, value, dropout_p)
    return _ops["_attention_forward"](*operands, attn_mask, is_causal, scale)


@lowers("_scaled_dot_product_flash_attention_for_cpu_backward")
def _attention_backward(
    gradient: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    output: Tensor,
    log_sum: Tensor,
    dropout_p: float,
    is_causal: bool,
    *,
    attn_mask: Any = None,
    scale: Any = None,
) -> Any:
    operands = _attention_operands(query, key, value, dropout_p)
    found = _ops["_attention_backward"](gradient, output, log_sum, *operands, attn_mask, is_causal, scale)
    return [
        each if each.size(1) == like.size(1) else each.unflatten(1, (like.size(1), -1)).sum(2)
        for each, like in zip(found, (query, key, value))
    ]


# Tokens and classes.

lowers("embedding")(lambda weight, ids, *_: _ops["embedding"](ids, weight))


@lowers("embedding_dense_backward")
def _embedding_backward(gradient: Tensor, ids: Tensor, rows: int, padding: int, by_frequency: bool) -> Tensor:
    if by_frequency:
        raise NotImplementedError("scale_grad_by_freq is on")
    zeros = _ops["_full"]((rows, gradient.size(-1)), 0, _wide(gradient).dtype)
    kept = _ops["where"]((ids == padding).unsqueeze(-1), 0, _wide(gradient))
    return zeros.index_add(0, ids.flatten(), kept.unsqueeze(0).flatten(0, -2))


def _target_weights(x: Tensor, target: Tensor, weight: Tensor | None, ignored: int) -> Tensor:
    counted = target != ignored
    if weight is None:
        return counted._to_dtype(_wide(x).dtype)
    return _ops["where"](counted, _ops["_index"](_wide(weight), [target.long() * counted], [0]), 0)


@lowers("nll_loss_forward nll_loss2d_forward")
def _nll_loss(x: Tensor, target: Tensor, weight: Tensor | None, reduction: int, ignored: int) -> Any:
    loss = _ops["nll_loss"](x, target, weight, ignore_index=ignored, reduction=_REDUCTIONS[reduction])
    if _REDUCTIONS[reduction] == "none" and x.ndim > 1:
        return loss, _ops["_full"]((), 0, x.dtype)
    return loss, _target_weights(x, target, weight, ignored).sum()


@lowers("nll_loss_backward nll_loss2d_backward")
def _nll_loss_backward(
    gradient: Tensor, x: Tensor, target: Tensor, weight: Any, reduction: int, ignored: int, total: Tensor
) -> Tensor:
    share = _wide(gradient) / total if _REDUCTIONS[reduction] == "mean" else _wide(gradient)
    slopes = _ops["where"](target != ignored, -share * _target_weights(x, target, weight, ignored), 0)
    dim = min(x.ndim - 1, 1)
    classes = _per_channel(rushlight.arange(x.size(dim)), x)
    # A comparison fuses with the softmax's backward pass, where a scatter would not.
    return _ops["where"](classes == target.unsqueeze(dim), slopes.unsqueeze(dim), 0)
