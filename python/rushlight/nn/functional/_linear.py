"""Linear maps, convolutions and distances."""

from __future__ import annotations

from ..._creation import ones
from ..._dtypes import bool_
from ..._tensor import Tensor
from ...amp.autocast_mode import _in_float32
from ._operators import _ops

__all__ = [
    "bilinear",
    "conv1d",
    "conv2d",
    "conv3d",
    "conv_tbc",
    "conv_transpose1d",
    "conv_transpose2d",
    "conv_transpose3d",
    "cosine_similarity",
    "linear",
    "pairwise_distance",
    "pdist",
]

conv1d = _ops["conv1d"]
conv2d = _ops["conv2d"]
conv3d = _ops["conv3d"]
conv_transpose1d = _ops["conv_transpose1d"]
conv_transpose2d = _ops["conv_transpose2d"]
conv_transpose3d = _ops["conv_transpose3d"]
cosine_similarity = _ops["cosine_similarity"]
linear = _ops["linear"]


@_in_float32
def bilinear(input1: Tensor, input2: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """input1 @ weight[k] @ input2 + bias[k], for each output feature k."""
    if (
        weight.ndim != 3
        or input1.shape[:-1] != input2.shape[:-1]
        or weight.shape[1:] != input1.shape[-1:] + input2.shape[-1:]
    ):
        raise RuntimeError(
            f"bilinear: the inputs {list(input1.shape)} and {list(input2.shape)} and weight "
            f"{list(weight.shape)} "
            "must be [..., I], [..., J] and [outputs, I, J]"
        )
    halfway = linear(input1, weight.transpose(1, 2).flatten(0, 1)).unflatten(-1, weight.shape[::2])
    output = (halfway @ input2.unsqueeze(-1)).squeeze(-1)
    return output if bias is None else output + bias


def conv_tbc(input: Tensor, weight: Tensor, bias: Tensor, pad: int = 0) -> Tensor:
    """conv1d of [time, batch, channels], with weight [size, channels, outputs]."""
    return conv1d(input.permute(1, 2, 0), weight.permute(2, 1, 0), bias, 1, pad).permute(2, 0, 1).contiguous()


def pairwise_distance(
    x1: Tensor, x2: Tensor, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False
) -> Tensor:
    """The p-norm of x1 - x2 + eps along the last dimension."""
    return (x1 - x2 + eps).norm(p, -1, keepdim)


def pdist(input: Tensor, p: float = 2) -> Tensor:
    """The p-norm distance between each pair of rows."""
    if input.ndim != 2 or p < 0:
        raise RuntimeError(f"pdist: needs a matrix and p >= 0, but got shape {list(input.shape)} and p={p}")
    rows = input.size(0)
    first, second = ones(rows, rows, dtype=bool_, device=input.device).triu(1).nonzero(as_tuple=True)
    differences = input[first] - input[second]
    return differences.norm(p, 1) if input.size(1) else differences.sum(1)
