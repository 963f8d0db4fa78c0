"""Normalisation."""

from __future__ import annotations

from ..._tensor import Tensor
from ._operators import _ops

__all__ = [
    "batch_norm",
    "group_norm",
    "instance_norm",
    "layer_norm",
    "local_response_norm",
    "normalize",
    "rms_norm",
]

group_norm = _ops["group_norm"]
layer_norm = _ops["layer_norm"]
rms_norm = _ops["rms_norm"]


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
    if input.ndim == 1 and input.numel() == 0:
        return input.clone()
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


def instance_norm(
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Standardises each channel of each sample, then scales and shifts it."""
    if not use_input_stats:
        return batch_norm(input, running_mean, running_var, weight, bias, False, momentum, eps)
    if input.ndim < 3 or input.flatten(2).size(2) == 1:
        raise ValueError(
            "instance_norm: each channel needs more than one element, but input has shape "
            f"{list(input.shape)}"
        )
    output = group_norm(input, input.size(1), weight, bias, eps)
    if running_mean is not None or running_var is not None:
        statistics = _ops["var_mean"](input.detach().flatten(2), 2)
        for running, latest in zip((running_var, running_mean), statistics):
            if running is not None:
                running.data.lerp_(latest.mean(0).to(running.dtype), momentum)
    return output


def local_response_norm(
    input: Tensor, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0
) -> Tensor:
    """Divides by (k + alpha * the mean square of `size` neighbouring channels) ** beta."""
    if input.ndim < 3:
        raise ValueError(
            f"local_response_norm: input must have 3 or more dimensions, not shape {list(input.shape)}"
        )
    if input.numel() == 0:
        return input
    squares = _ops["pad"](input.square().flatten(2), (0, 0, size // 2, (size - 1) // 2))
    mean = _ops["avg_pool2d"](squares, (size, 1), 1).view(input.shape)
    return input / (mean * alpha + k).pow(beta)


def normalize(
    input: Tensor, p: float = 2.0, dim: int = 1, eps: float = 1e-12, out: Tensor | None = None
) -> Tensor:
    """Divides by the p-norm along dim, or by eps if that is greater."""
    return _ops["normalize"](input, p, dim, eps, out=out)
