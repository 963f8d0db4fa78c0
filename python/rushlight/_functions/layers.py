"""The functions of `nn.functional` that PyTorch also has at the top level, some with other arguments."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .._tensor import Tensor
from ..nn import functional as F
from ..nn._recurrence import Cell, State
from ..nn.functional import (
    bilinear,
    celu,
    celu_,
    conv_tbc,
    native_channel_shuffle,
    pairwise_distance,
    pdist,
    relu_,
    rrelu,
    rrelu_,
    selu_,
    threshold_,
)
from ..nn.utils.weight_norm import _weight_norm, norm_except_dim

__all__ = [
    "_weight_norm",
    "alpha_dropout",
    "batch_norm",
    "bilinear",
    "celu",
    "celu_",
    "constant_pad_nd",
    "conv_tbc",
    "convolution",
    "dropout",
    "dropout_",
    "embedding",
    "feature_alpha_dropout",
    "feature_dropout",
    "grid_sampler",
    "grid_sampler_2d",
    "grid_sampler_3d",
    "gru_cell",
    "instance_norm",
    "lstm_cell",
    "native_batch_norm",
    "native_channel_shuffle",
    "native_group_norm",
    "native_layer_norm",
    "norm_except_dim",
    "pairwise_distance",
    "pdist",
    "relu_",
    "rnn_relu_cell",
    "rnn_tanh_cell",
    "rrelu",
    "rrelu_",
    "selu_",
    "threshold_",
]


def dropout(input: Tensor, p: float, train: bool) -> Tensor:
    """`nn.functional.dropout`."""
    return F.dropout(input, p, train)


def dropout_(input: Tensor, p: float, train: bool) -> Tensor:
    """`nn.functional.dropout` in place."""
    return F.dropout(input, p, train, True)


def feature_dropout(input: Tensor, p: float, train: bool) -> Tensor:
    """`nn.functional.dropout2d`."""
    return F.dropout2d(input, p, train)


def alpha_dropout(input: Tensor, p: float, train: bool) -> Tensor:
    """`nn.functional.alpha_dropout`."""
    return F.alpha_dropout(input, p, train)


def feature_alpha_dropout(input: Tensor, p: float, train: bool) -> Tensor:
    """`nn.functional.feature_alpha_dropout`."""
    return F.feature_alpha_dropout(input, p, train)


def constant_pad_nd(input: Tensor, pad: Sequence[int], value: float = 0) -> Tensor:
    """`nn.functional.pad` with a constant."""
    return F.pad(input, pad, "constant", value)


def embedding(
    weight: Tensor,
    indices: Tensor,
    padding_idx: int = -1,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """`nn.functional.embedding`, where a negative `padding_idx` means none."""
    return F.embedding(
        indices, weight, None if padding_idx < 0 else padding_idx, None, 2.0, scale_grad_by_freq, sparse
    )


def convolution(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Any,
    padding: Any,
    dilation: Any,
    transposed: bool,
    output_padding: Any,
    groups: int,
) -> Tensor:
    """The convolution, or its transpose, of as many dimensions as the weight has."""
    if not 3 <= weight.ndim <= 5:
        raise RuntimeError(
            f"convolution: weight must have 3 to 5 dimensions, but has shape {list(weight.shape)}"
        )
    if transposed:
        return getattr(F, f"conv_transpose{weight.ndim - 2}d")(
            input, weight, bias, stride, padding, output_padding, groups, dilation
        )
    return getattr(F, f"conv{weight.ndim - 2}d")(input, weight, bias, stride, padding, dilation, groups)


def grid_sampler(
    input: Tensor, grid: Tensor, interpolation_mode: int, padding_mode: int, align_corners: bool
) -> Tensor:
    """`nn.functional.grid_sample`, with its modes given by number."""
    mode, padding = (
        ("bilinear", "nearest", "bicubic")[interpolation_mode],
        ("zeros", "border", "reflection")[padding_mode],
    )
    return F.grid_sample(input, grid, mode, padding, align_corners)


grid_sampler_2d = grid_sampler_3d = grid_sampler


def batch_norm(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
    cudnn_enabled: bool,
) -> Tensor:
    """`nn.functional.batch_norm`, with the weights before the statistics."""
    return F.batch_norm(input, running_mean, running_var, weight, bias, training, momentum, eps)


def instance_norm(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    use_input_stats: bool,
    momentum: float,
    eps: float,
    cudnn_enabled: bool,
) -> Tensor:
    """`nn.functional.instance_norm`, with the weights before the statistics."""
    return F.instance_norm(input, running_mean, running_var, weight, bias, use_input_stats, momentum, eps)


def _statistics(values: Tensor, dims: Any, eps: float, keepdim: bool = False) -> tuple[Tensor, Tensor]:
    wide = values.float() if values.dtype.itemsize < 4 else values
    mean, variance = wide.mean(dims, keepdim), wide.var(dims, correction=0, keepdim=keepdim)
    return mean.to(values.dtype), (variance + eps).rsqrt().to(values.dtype)


def native_batch_norm(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
) -> tuple[Tensor, Tensor, Tensor]:
    """`batch_norm`, and in training the batch's mean and 1 / its standard deviation."""
    output = F.batch_norm(input, running_mean, running_var, weight, bias, training, momentum, eps)
    if not training:
        return output, input.new_empty(0), input.new_empty(0)
    return output, *_statistics(input.detach(), (0, *range(2, input.ndim)), eps)


def native_layer_norm(
    input: Tensor, normalized_shape: Sequence[int], weight: Tensor | None, bias: Tensor | None, eps: float
) -> tuple[Tensor, Tensor, Tensor]:
    """`layer_norm`, the mean, and 1 / the standard deviation."""
    output = F.layer_norm(input, normalized_shape, weight, bias, eps)
    return output, *_statistics(input.detach(), tuple(range(-len(normalized_shape), 0)), eps, True)


def native_group_norm(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    N: int,
    C: int,
    HxW: int,
    group: int,
    eps: float,
) -> tuple[Tensor, Tensor, Tensor]:
    """`group_norm`, the mean, and 1 / the standard deviation."""
    output = F.group_norm(input, group, weight, bias, eps)
    return output, *_statistics(input.reshape(N, group, C // group * HxW), 2, eps)


def _step(cell: Cell, input: Tensor, state: State) -> State:
    return cell.steps(cell.project(input).unsqueeze(0), state)[1]


def lstm_cell(
    input: Tensor,
    hx: Sequence[Tensor],
    w_ih: Tensor,
    w_hh: Tensor,
    b_ih: Tensor | None = None,
    b_hh: Tensor | None = None,
) -> State:
    """What `nn.LSTMCell` computes."""
    return _step(Cell("LSTM", w_ih, w_hh, b_ih, b_hh), input, tuple(hx))


def _cell_function(mode: str) -> Any:
    def step(
        input: Tensor,
        hx: Tensor,
        w_ih: Tensor,
        w_hh: Tensor,
        b_ih: Tensor | None = None,
        b_hh: Tensor | None = None,
    ) -> Tensor:
        """What the cell of this name in `nn` computes."""
        return _step(Cell(mode, w_ih, w_hh, b_ih, b_hh), input, (hx,))[0]

    step.__name__ = step.__qualname__ = f"{mode.lower()}_cell"
    return step


gru_cell, rnn_relu_cell, rnn_tanh_cell = map(_cell_function, ("GRU", "RNN_RELU", "RNN_TANH"))
