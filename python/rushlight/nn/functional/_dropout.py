"""Zeroing parts of a tensor at random."""

from __future__ import annotations

from ..._tensor import Tensor
from ...random import default_generator_of
from ._operators import _ops

__all__ = ["alpha_dropout", "dropout", "dropout1d", "dropout2d", "dropout3d", "feature_alpha_dropout"]

_SELU_FLOOR = -1.7580993408473766  # What selu tends to, far below zero.


def _drop(input: Tensor, p: float, training: bool, inplace: bool, shared_dims: int) -> Tensor:
    if not 0 <= p <= 1:
        raise ValueError(f"dropout: p must lie between 0 and 1, but is {p}")
    if not training or p == 0:
        return input
    dropped = _ops["_dropout"](input, p, default_generator_of(input.device)._key(), shared_dims)
    return input.copy_(dropped) if inplace else dropped


def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Zeroes each element with probability p, and scales the others by 1 / (1 - p)."""
    return _drop(input, p, training, inplace, 0)


def dropout1d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """dropout of whole channels of [batch, channels, length] or [channels, length]."""
    if input.ndim not in (2, 3):
        raise RuntimeError(f"dropout1d: input must be 2-d or 3-d, but has shape {list(input.shape)}")
    return _drop(input, p, training, inplace, 1)


def dropout2d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """dropout of whole channels of [batch, channels, ...]."""
    if input.ndim < 2:
        raise RuntimeError(
            f"dropout2d: input must be [batch, channels, ...], but has shape {list(input.shape)}"
        )
    return _drop(input, p, training, inplace, input.ndim - 2)


def dropout3d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """dropout of whole channels of [batch, channels, depth, height, width] or [channels, ...]."""
    return _drop(input, p, training, inplace, max(input.ndim - (2 if input.ndim == 5 else 1), 0))


def _drop_to_floor(input: Tensor, p: float, training: bool, inplace: bool, shared_dims: int) -> Tensor:
    if not training or not 0 < p < 1:
        return _drop(input, p, training, inplace, shared_dims)
    kept = _drop(input.new_ones(()).expand(input.shape), p, True, False, shared_dims) != 0
    scale = ((1 - p) * (1 + p * _SELU_FLOOR**2)) ** -0.5
    result = (input.where(kept, _SELU_FLOOR) - p * _SELU_FLOOR) * scale
    return input.copy_(result) if inplace else result


def alpha_dropout(input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False) -> Tensor:
    """dropout for selu networks, which keeps mean 0 and variance 1."""
    return _drop_to_floor(input, p, training, inplace, 0)


def feature_alpha_dropout(
    input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False
) -> Tensor:
    """alpha_dropout of whole channels of [batch, channels, ...]."""
    if training and input.ndim < 2:
        raise RuntimeError(
            f"feature_alpha_dropout: input must be [batch, channels, ...], but has shape {list(input.shape)}"
        )
    return _drop_to_floor(input, p, training, inplace, input.ndim - 2)
