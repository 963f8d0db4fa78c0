"""Batch normalisation on the statistics of all ranks' batches, whose sizes may differ."""

from __future__ import annotations

import math
from typing import Any

from .. import _C
from .._dtypes import float32
from .._grad_mode import no_grad
from .._tensor import Tensor
from .nn.functional import _gather_stacked


def batch_norm_over_ranks(
    layer: Any, input: Tensor, running_mean: Any, running_var: Any, momentum: Any
) -> Tensor:
    if input.size(1) != layer.num_features:
        raise RuntimeError(
            f"SyncBatchNorm: expected {layer.num_features} channels, not shape {list(input.shape)}"
        )
    wide = input.to(_C.promote_types(input.dtype, float32))
    dims, shape = [0, *range(2, input.ndim)], [-1, *[1] * (input.ndim - 2)]
    count = wide.new_full((layer.num_features,), math.prod(input.size(dim) for dim in dims))
    own_mean = wide.sum(dims) / count.clamp(min=1)
    # Squares about each rank's own mean lose no digits.
    own = [count, own_mean, (wide - own_mean.view(shape)).square().sum(dims)]
    counts, means, squares = _gather_stacked(_C.operators["stack"](own), layer.process_group).unbind(1)
    total = counts.sum(0)
    mean = (counts * means).sum(0) / total
    spread = (squares + counts * (means - mean).square()).sum(0)
    if running_mean is not None:
        with no_grad():
            running_mean.copy_(running_mean + (mean - running_mean) * momentum)
            running_var.copy_(running_var + (spread / (total - 1).clamp(min=1) - running_var) * momentum)
    scale = (spread / total + layer.eps).rsqrt()
    result = (wide - mean.view(shape)) * (scale if layer.weight is None else scale * layer.weight).view(shape)
    return (result if layer.bias is None else result + layer.bias.view(shape)).to(input.dtype)
