"""Attention."""

from __future__ import annotations

from math import inf
from typing import Any

from ..._dtypes import bool_
from ..._tensor import Tensor
from ...random import default_generator_of
from ._dropout import dropout
from ._operators import _ops

__all__ = [
    "_canonical_mask",
    "_none_or_dtype",
    "multi_head_attention_forward",
    "scaled_dot_product_attention",
]


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """softmax(query @ key.mT * scale + attn_mask) @ value. A bool mask is True where a query may look."""
    if dropout_p == 0:
        return _ops["scaled_dot_product_attention"](
            query, key, value, attn_mask, is_causal, scale, enable_gqa
        )
    if not 0 <= dropout_p <= 1:
        raise RuntimeError(
            f"scaled_dot_product_attention: dropout_p must lie between 0 and 1, but is {dropout_p}"
        )
    return _ops["_attention_with_dropout"](
        query,
        key,
        value,
        attn_mask,
        is_causal,
        scale,
        enable_gqa,
        dropout_p,
        default_generator_of(query.device)._key(),
    )


def _require(condition: bool, problem: str, error: type[Exception] = AssertionError) -> None:
    if not condition:
        raise error(f"multi_head_attention_forward: {problem}")


def _additive(mask: Tensor, name: str, like: Tensor) -> Tensor:
    """A bool mask here is True where a query may not look."""
    if mask.dtype is bool_:
        return like.new_zeros(()).where(~mask, -inf)
    _require(mask.is_floating_point(), f"{name} must be bool or floating, but is {mask.dtype}")
    return mask


def _none_or_dtype(input: Tensor | None) -> Any:
    return None if input is None else input.dtype


def _canonical_mask(
    mask: Tensor | None,
    mask_name: str,
    other_type: Any,
    other_name: str,
    target_type: Any,
    check_other: bool = True,
) -> Tensor | None:
    """Programs that carry their own copy of PyTorch's transformer call this and `_none_or_dtype`."""
    return None if mask is None else _additive(mask, mask_name, mask.new_empty((), dtype=target_type))


def _joint_mask(
    attn_mask: Tensor | None, padding: Tensor | None, query: Tensor, key: Tensor
) -> Tensor | None:
    """Both masks as one term that broadcasts to [batch, heads, queries, keys]."""
    batch, heads, queries, _ = query.shape
    keys, mask = key.size(2), None
    if attn_mask is not None:
        _require(attn_mask.ndim in (2, 3), f"attn_mask must be 2-d or 3-d, not {attn_mask.ndim}-d")
        expected = (queries, keys) if attn_mask.ndim == 2 else (batch * heads, queries, keys)
        if attn_mask.shape != expected:
            _require(
                False, f"attn_mask has shape {list(attn_mask.shape)}, not {list(expected)}", RuntimeError
            )
        mask = _additive(attn_mask, "attn_mask", query)
        mask = mask if mask.ndim == 2 else mask.unflatten(0, (batch, heads))
    if padding is not None:
        if padding.shape != (batch, keys):
            _require(False, f"key_padding_mask has shape {list(padding.shape)}, not {[batch, keys]}")
        padding = _additive(padding, "key_padding_mask", query)[:, None, None]
        mask = padding if mask is None else mask + padding
    return mask


def _project(inputs: tuple[Tensor, ...], weight: Tensor, bias: Tensor | None) -> tuple[Tensor, ...]:
    """Each input by its share of the rows. Equal inputs share one product."""
    if all(each is inputs[0] for each in inputs):
        return _ops["linear"](inputs[0], weight, bias).chunk(len(inputs), -1)
    rows = weight.size(1)
    first, rest = (None, None) if bias is None else (bias[:rows], bias[rows:])
    return (_ops["linear"](inputs[0], weight[:rows], first), *_project(inputs[1:], weight[rows:], rest))


def _require_operands(query: Tensor, key: Tensor, value: Tensor, features: int, heads: int) -> None:
    shaped = query.ndim in (2, 3) and query.ndim == key.ndim == value.ndim
    if not shaped or key.shape[:-1] != value.shape[:-1] or query.size(-1) != features:
        _require(
            False,
            f"query {list(query.shape)}, key {list(key.shape)} and value {list(value.shape)} must all be 2-d "
            f"or 3-d, with {features} features in query and a value for each key",
        )
    if query.shape[1:-1] != key.shape[1:-1]:
        problem = f"query has a batch of {query.size(1)} and key of {key.size(1)}; check batch_first"
        _require(False, problem, RuntimeError)
    _require(features % heads == 0, "the features do not divide evenly among the heads")


def multi_head_attention_forward(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    embed_dim_to_check: int,
    num_heads: int,
    in_proj_weight: Tensor | None,
    in_proj_bias: Tensor | None,
    bias_k: Tensor | None,
    bias_v: Tensor | None,
    add_zero_attn: bool,
    dropout_p: float,
    out_proj_weight: Tensor,
    out_proj_bias: Tensor | None,
    training: bool = True,
    key_padding_mask: Tensor | None = None,
    need_weights: bool = True,
    attn_mask: Tensor | None = None,
    use_separate_proj_weight: bool = False,
    q_proj_weight: Tensor | None = None,
    k_proj_weight: Tensor | None = None,
    v_proj_weight: Tensor | None = None,
    static_k: Tensor | None = None,
    static_v: Tensor | None = None,
    average_attn_weights: bool = True,
    is_causal: bool = False,
) -> tuple[Tensor, Tensor | None]:
    """What `MultiheadAttention` computes, on [length, batch, features] or [length, features]."""
    _require_operands(query, key, value, embed_dim_to_check, num_heads)
    _require(
        attn_mask is not None or not is_causal,
        "is_causal only describes attn_mask; pass Transformer.generate_square_subsequent_mask(length) too",
        RuntimeError,
    )
    _require((bias_k is None) == (bias_v is None), "give both bias_k and bias_v, or neither")
    batched = query.ndim == 3
    inputs: tuple[Tensor, ...] = query, key, value
    if use_separate_proj_weight or in_proj_weight is None:
        biases = (None,) * 3 if in_proj_bias is None else in_proj_bias.chunk(3)
        inputs = tuple(map(_ops["linear"], inputs, (q_proj_weight, k_proj_weight, v_proj_weight), biases))
    else:
        inputs = _project(inputs, in_proj_weight, in_proj_bias)
    if not batched:
        inputs = tuple(each.unsqueeze(1) for each in inputs)
        key_padding_mask = None if key_padding_mask is None else key_padding_mask.unsqueeze(0)

    def by_head(features: Tensor) -> Tensor:
        return features.unflatten(2, (num_heads, embed_dim_to_check // num_heads)).permute(1, 2, 0, 3)

    query, key, value = map(by_head, inputs)
    key = key if static_k is None else static_k.unflatten(0, query.shape[:2])
    value = value if static_v is None else static_v.unflatten(0, query.shape[:2])
    is_causal = is_causal and key_padding_mask is None and not need_weights
    mask = None if is_causal else _joint_mask(attn_mask, key_padding_mask, query, key)
    extras = (
        []
        if bias_k is None or bias_v is None
        else [[by_head(each.view(1, 1, -1)) for each in (bias_k, bias_v)]]
    )
    for extra in extras + ([[query.new_zeros(())] * 2] if add_zero_attn else []):
        size = (*query.shape[:2], 1, query.size(3))
        key, value = (_ops["cat"]([old, new.expand(size)], 2) for old, new in zip((key, value), extra))
        mask = None if mask is None else _ops["pad"](mask, (0, 1))
    rate, weights = dropout_p if training else 0.0, None
    if need_weights:
        scores = (query * query.size(3) ** -0.5) @ key.mT
        weights = dropout((scores if mask is None else scores + mask.to(scores.dtype)).softmax(-1), rate)
        mixed = weights @ value
        weights = weights.mean(1) if average_attn_weights else weights
    else:
        mixed = scaled_dot_product_attention(query, key, value, mask, rate, is_causal)
    output = _ops["linear"](mixed.permute(2, 0, 1, 3).flatten(2), out_proj_weight, out_proj_bias)
    if batched:
        return output, weights
    return output.squeeze(1), None if weights is None else weights.squeeze(0)
