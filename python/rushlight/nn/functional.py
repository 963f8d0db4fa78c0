"""The layers and losses of neural networks, as functions.

Where an operator's schema is already PyTorch's signature, the name here is that operator itself.
"""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any, Callable

from .. import _C, _dtypes
from .._missing import missing_name_hook
from .._tensor import Tensor
from ..random import default_generator

__getattr__ = missing_name_hook(__name__)

_ops: dict[str, Callable[..., Tensor]] = _C.operators

avg_pool1d = _ops["avg_pool1d"]
avg_pool2d = _ops["avg_pool2d"]
adaptive_avg_pool1d = _ops["adaptive_avg_pool1d"]
binary_cross_entropy = _ops["binary_cross_entropy"]
binary_cross_entropy_with_logits = _ops["binary_cross_entropy_with_logits"]
conv1d = _ops["conv1d"]
conv2d = _ops["conv2d"]
conv_transpose1d = _ops["conv_transpose1d"]
conv_transpose2d = _ops["conv_transpose2d"]
cosine_similarity = _ops["cosine_similarity"]
cross_entropy = _ops["cross_entropy"]
embedding = _ops["embedding"]
gelu = _ops["gelu"]
glu = _ops["glu"]
group_norm = _ops["group_norm"]
kl_div = _ops["kl_div"]
layer_norm = _ops["layer_norm"]
linear = _ops["linear"]
logsigmoid = _ops["logsigmoid"]
max_pool1d_with_indices = _ops["max_pool1d_with_indices"]
max_pool2d_with_indices = _ops["max_pool2d_with_indices"]
nll_loss = _ops["nll_loss"]
normalize = _ops["normalize"]
prelu = _ops["prelu"]
rms_norm = _ops["rms_norm"]
sigmoid = _ops["sigmoid"]
softplus = _ops["softplus"]
softsign = _ops["softsign"]
tanh = _ops["tanh"]


# Activations.


def _activate(name: str, inplace: bool, input: Tensor, *arguments: Any) -> Tensor:
    if not inplace:
        return _ops[name](input, *arguments)
    # The gradient needs the values that are about to be overwritten.
    original = input.clone() if input.requires_grad else input
    return input.copy_(_ops[name](original, *arguments))


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """max(input, 0)."""
    return input.relu_() if inplace else _ops["relu"](input)


def relu_(input: Tensor) -> Tensor:
    """relu in place."""
    return input.relu_()


def relu6(input: Tensor, inplace: bool = False) -> Tensor:
    """Limits each element to [0, 6]."""
    return _activate("hardtanh", inplace, input, 0, 6)


def hardtanh(input: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> Tensor:
    """Limits each element to [min_val, max_val]."""
    if min_val > max_val:
        raise ValueError(f"hardtanh: min_val {min_val} is greater than max_val {max_val}")
    return _activate("hardtanh", inplace, input, min_val, max_val)


def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """input where it is positive, and input * negative_slope elsewhere."""
    return _activate("leaky_relu", inplace, input, negative_slope)


def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """input where it is positive, and alpha * (exp(input) - 1) elsewhere."""
    return _activate("elu", inplace, input, alpha)


def selu(input: Tensor, inplace: bool = False) -> Tensor:
    """elu, scaled to keep unit variance."""
    return _activate("selu", inplace, input)


def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """input * sigmoid(input)."""
    return _activate("silu", inplace, input)


def mish(input: Tensor, inplace: bool = False) -> Tensor:
    """input * tanh(softplus(input))."""
    return _activate("mish", inplace, input)


def hardsigmoid(input: Tensor, inplace: bool = False) -> Tensor:
    """input / 6 + 1 / 2, limited to [0, 1]."""
    return _activate("hardsigmoid", inplace, input)


def hardswish(input: Tensor, inplace: bool = False) -> Tensor:
    """input * hardsigmoid(input)."""
    return _activate("hardswish", inplace, input)


def _along_classes(
    name: str, input: Tensor, dim: int | None, stacklevel: int, dtype: _dtypes.dtype | None
) -> Tensor:
    if dim is None:
        dim = 0 if input.ndim in (0, 1, 3) else 1
        warnings.warn(f"{name}: no dim was given, so it uses dim={dim}; pass one", stacklevel=stacklevel)
    return _ops[name](input, dim, dtype)


def softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: _dtypes.dtype | None = None
) -> Tensor:
    """exp(input), scaled to sum to 1 along dim."""
    return _along_classes("softmax", input, dim, _stacklevel, dtype)


def softmin(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: _dtypes.dtype | None = None
) -> Tensor:
    """softmax(-input)."""
    return _along_classes("softmax", input.neg(), dim, _stacklevel, dtype)


def log_softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: _dtypes.dtype | None = None
) -> Tensor:
    """log(softmax(input)), without underflow."""
    return _along_classes("log_softmax", input, dim, _stacklevel, dtype)


# Dropout and attention.


def _drop(input: Tensor, p: float, training: bool, inplace: bool, shared_dims: int) -> Tensor:
    if not 0 <= p <= 1:
        raise ValueError(f"dropout: p must lie between 0 and 1, but is {p}")
    if not training or p == 0:
        return input
    dropped = _ops["_dropout"](input, p, default_generator._key(), shared_dims)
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
        query, key, value, attn_mask, is_causal, scale, enable_gqa, dropout_p, default_generator._key()
    )


# Padding, pooling and resizing.

pad = _ops["pad"]


def max_pool1d(
    input: Tensor,
    kernel_size: int | Sequence[int],
    stride: int | Sequence[int] | None = None,
    padding: int | Sequence[int] = 0,
    dilation: int | Sequence[int] = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The maximum of each window, and optionally its position."""
    pool = max_pool1d_with_indices if return_indices else _ops["max_pool1d"]
    return pool(input, kernel_size, stride, padding, dilation, ceil_mode)


def max_pool2d(
    input: Tensor,
    kernel_size: int | Sequence[int],
    stride: int | Sequence[int] | None = None,
    padding: int | Sequence[int] = 0,
    dilation: int | Sequence[int] = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The maximum of each window, and optionally its position in the flattened plane."""
    pool = max_pool2d_with_indices if return_indices else _ops["max_pool2d"]
    return pool(input, kernel_size, stride, padding, dilation, ceil_mode)


def adaptive_avg_pool2d(input: Tensor, output_size: int | Sequence[int | None]) -> Tensor:
    """The means of output_size windows that cover each plane. None keeps a dimension's size."""
    if isinstance(output_size, (tuple, list)) and None in output_size:
        output_size = [
            input.size(dim) if size is None else size
            for dim, size in enumerate(output_size, -len(output_size))
        ]
    return _ops["adaptive_avg_pool2d"](input, output_size)


def _for_each_spatial_dim(input: Tensor, name: str, given: Any) -> list[Any]:
    count = input.ndim - 2
    if not isinstance(given, (tuple, list)):
        return [given] * count
    if len(given) != count:
        raise ValueError(
            f"interpolate: input {list(input.shape)} needs {count} values of {name}, but got {given}"
        )
    return list(given)


def interpolate(
    input: Tensor,
    size: int | Sequence[int] | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resizes the dimensions after batch and channels, by 'nearest', 'nearest-exact' or linear sampling."""
    if (size is None) == (scale_factor is None):
        raise ValueError("interpolate: give either size or scale_factor")
    if align_corners is not None and mode.startswith("nearest"):
        raise ValueError(f"interpolate: align_corners has no meaning for mode {mode!r}")
    if antialias:
        raise NotImplementedError("interpolate: antialias=True is not supported")
    if size is not None:
        return _ops["_resize"](input, _for_each_spatial_dim(input, "size", size), mode, bool(align_corners))
    factors = _for_each_spatial_dim(input, "scale_factor", scale_factor)
    sizes = [int(length * factor) for length, factor in zip(input.shape[2:], factors)]
    return _ops["_resize"](
        input, sizes, mode, bool(align_corners), *([] if recompute_scale_factor else factors[:3])
    )


# Normalisation.


def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Standardises each channel, then scales and shifts it.

    Training uses the batch's statistics, and moves the running ones toward them by `momentum`.
    """
    if not training:
        if running_mean is None or running_var is None:
            raise RuntimeError("batch_norm: running_mean and running_var are needed unless training=True")
        return _ops["_batch_norm_inference"](input, running_mean, running_var, weight, bias, eps)
    if (running_mean is None) != (running_var is None):
        raise ValueError("batch_norm: give both running_mean and running_var, or neither")
    output, mean, variance = _ops["_batch_norm_training"](input, running_mean, running_var, weight, bias, eps)
    if running_mean is not None and running_var is not None and input.numel() > 0:
        # Through `data`, because a call in eval mode may have saved them for its backward pass.
        running_mean.data.lerp_(mean, momentum)
        running_var.data.lerp_(variance, momentum)
    return output


# Classes and losses.


def one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    """A new last dimension that holds 1 at each class. By default it ends at the greatest class."""
    return _ops["one_hot"](tensor, int(tensor.max()) + 1 if num_classes == -1 else num_classes)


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


def huber_loss(input: Tensor, target: Tensor, reduction: str = "mean", delta: float = 1.0) -> Tensor:
    """Half the squared error up to delta, and linear beyond."""
    return _regression("huber_loss", input, target, reduction, delta)
