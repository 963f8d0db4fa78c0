"""Initialisers. Each fills a tensor in place without recording gradients, and draws as PyTorch's does."""

from __future__ import annotations

import math

from .._creation import empty_like, eye
from .._grad_mode import no_grad
from .._missing import missing_name_hook
from .._sampling import randperm
from .._tensor import Tensor
from ..random import Generator

__all__ = [
    "calculate_gain",
    "constant_",
    "dirac_",
    "eye_",
    "kaiming_normal_",
    "kaiming_uniform_",
    "normal_",
    "ones_",
    "orthogonal_",
    "sparse_",
    "trunc_normal_",
    "uniform_",
    "xavier_normal_",
    "xavier_uniform_",
    "zeros_",
]
__getattr__ = missing_name_hook(__name__)

_LINEAR = ("linear", "sigmoid", *(f"conv{kind}{rank}d" for kind in ("", "_transpose") for rank in (1, 2, 3)))
_GAINS = {**dict.fromkeys(_LINEAR, 1), "tanh": 5 / 3, "relu": math.sqrt(2), "selu": 0.75}


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor that makes up for the variance that a nonlinearity loses. `param` is leaky ReLU's slope."""
    if nonlinearity == "leaky_relu":
        return math.sqrt(2 / (1 + (0.01 if param is None else param) ** 2))
    if nonlinearity not in _GAINS:
        raise ValueError(f"calculate_gain: no gain is known for {nonlinearity!r}")
    return _GAINS[nonlinearity]


def _calculate_fan_in_and_fan_out(tensor: Tensor) -> tuple[int, int]:
    if tensor.ndim < 2:
        raise ValueError(f"fan-in and fan-out need at least 2 dimensions, not shape {list(tensor.shape)}")
    outputs, inputs, *window = tensor.shape
    return inputs * math.prod(window), outputs * math.prod(window)


@no_grad()
def uniform_(tensor: Tensor, a: float = 0.0, b: float = 1.0, generator: Generator | None = None) -> Tensor:
    """Draws uniformly from `a` up to `b`."""
    return tensor.uniform_(a, b, generator=generator)


@no_grad()
def normal_(
    tensor: Tensor, mean: float = 0.0, std: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Draws from a normal distribution."""
    return tensor.normal_(mean, std, generator=generator)


@no_grad()
def trunc_normal_(
    tensor: Tensor,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    generator: Generator | None = None,
) -> Tensor:
    """Draws from the part of a normal distribution that lies between `a` and `b`."""
    if not (a < b and std > 0):
        raise ValueError(f"trunc_normal_: a={a} must be less than b={b}, and std={std} positive")
    if tensor.is_meta:
        return tensor
    low, high = (math.erf((bound - mean) / (std * math.sqrt(2))) for bound in (a, b))
    peak = (min(max(mean, a), b) - mean) / std

    # Rejection sampling. Each proposal gives values, and a mask of those that it rejects.
    def propose_normal() -> tuple[Tensor, Tensor]:
        values = empty_like(tensor).normal_(mean, std, generator=generator)
        return values, (values < a) | (values > b)

    def propose_uniform() -> tuple[Tensor, Tensor]:
        values = empty_like(tensor).uniform_(a, b, generator=generator)
        log_acceptance = (peak**2 - ((values - mean) / std).square()) / 2
        return values, empty_like(tensor).uniform_(generator=generator).log() > log_acceptance

    propose = propose_normal if (high - low) / 2 > 0.3 else propose_uniform
    result, missing = propose()
    while missing.any():
        values, rejected = propose()
        result, missing = values.where(missing, result), missing & rejected
    return tensor.copy_(result)


@no_grad()
def constant_(tensor: Tensor, val: float) -> Tensor:
    """Sets every element to `val`."""
    return tensor.fill_(val)


def ones_(tensor: Tensor) -> Tensor:
    """Sets every element to 1."""
    return constant_(tensor, 1.0)


def zeros_(tensor: Tensor) -> Tensor:
    """Sets every element to 0."""
    return constant_(tensor, 0.0)


@no_grad()
def eye_(tensor: Tensor) -> Tensor:
    """Makes a matrix the identity."""
    if tensor.ndim != 2:
        raise ValueError(f"eye_: expected a matrix, not shape {list(tensor.shape)}")
    return tensor.copy_(eye(*tensor.shape, device=tensor.device))


def _xavier_std(tensor: Tensor, gain: float) -> float:
    return gain * math.sqrt(2 / max(1, sum(_calculate_fan_in_and_fan_out(tensor))))


def xavier_uniform_(tensor: Tensor, gain: float = 1.0, generator: Generator | None = None) -> Tensor:
    """Draws uniformly, with variance `2 * gain**2 / (fan_in + fan_out)`."""
    bound = math.sqrt(3) * _xavier_std(tensor, gain)
    return uniform_(tensor, -bound, bound, generator)


def xavier_normal_(tensor: Tensor, gain: float = 1.0, generator: Generator | None = None) -> Tensor:
    """Draws normally, with variance `2 * gain**2 / (fan_in + fan_out)`."""
    return normal_(tensor, 0.0, _xavier_std(tensor, gain), generator)


def _calculate_correct_fan(tensor: Tensor, mode: str) -> int:
    fans = dict(zip(("fan_in", "fan_out"), _calculate_fan_in_and_fan_out(tensor)))
    if mode.lower() not in fans:
        raise ValueError(f"mode must be 'fan_in' or 'fan_out', not {mode!r}")
    return fans[mode.lower()]


def _kaiming_std(tensor: Tensor, slope: float, mode: str, nonlinearity: str) -> float:
    return calculate_gain(nonlinearity, slope) / math.sqrt(max(1, _calculate_correct_fan(tensor, mode)))


def kaiming_uniform_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Draws uniformly, with variance `gain**2 / fan`. `a` is leaky ReLU's slope."""
    bound = math.sqrt(3) * _kaiming_std(tensor, a, mode, nonlinearity)
    return uniform_(tensor, -bound, bound, generator)


def kaiming_normal_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Draws normally, with variance `gain**2 / fan`. `a` is leaky ReLU's slope."""
    return normal_(tensor, 0.0, _kaiming_std(tensor, a, mode, nonlinearity), generator)


@no_grad()
def orthogonal_(tensor: Tensor, gain: float = 1, generator: Generator | None = None) -> Tensor:
    """Draws a matrix whose rows or columns, whichever are fewer, are orthogonal and of length `gain`."""
    if tensor.ndim < 2:
        raise ValueError(f"orthogonal_: expected at least 2 dimensions, not shape {list(tensor.shape)}")
    if tensor.numel() == 0 or tensor.is_meta:
        return tensor
    matrix = tensor.new_empty(len(tensor), tensor.numel() // len(tensor)).normal_(generator=generator)
    wide = matrix.size(0) < matrix.size(1)
    basis = _orthonormal_columns(matrix.t() if wide else matrix)
    return tensor.copy_((basis.t() if wide else basis).reshape(tensor.shape) * gain)


def _orthonormal_columns(matrix: Tensor) -> Tensor:
    """The Q of the QR factorisation whose R has a positive diagonal."""
    from ..linalg import qr  # Few programs need it, so it is not loaded at the start.

    basis, triangle = qr(matrix.double())
    return (basis * triangle.diagonal(0, -2, -1).sign().unsqueeze(-2)).to(matrix.dtype)


@no_grad()
def dirac_(tensor: Tensor, groups: int = 1) -> Tensor:
    """Makes a convolution's weight pass its input through, as far as each group has channels."""
    if not 3 <= tensor.ndim <= 5 or tensor.size(0) % groups:
        raise ValueError(
            f"dirac_: shape {list(tensor.shape)} must have 3 to 5 dimensions, the first divisible by {groups}"
        )
    centres = tensor.zero_()[(..., *(size // 2 for size in tensor.shape[2:]))]
    centres.unflatten(0, (groups, -1)).diagonal(0, 1, 2).fill_(1)
    return tensor


@no_grad()
def sparse_(tensor: Tensor, sparsity: float, std: float = 0.01, generator: Generator | None = None) -> Tensor:
    """Draws a matrix normally, then zeroes the share `sparsity` of each column."""
    if tensor.ndim != 2:
        raise ValueError(f"sparse_: expected a matrix, not shape {list(tensor.shape)}")
    rows = tensor.size(0)
    for column in tensor.normal_(0, std, generator=generator).unbind(1):
        column[randperm(rows, device=tensor.device)[: math.ceil(sparsity * rows)]] = 0
    return tensor


# Older programs use these names, and libraries the private ones.
uniform, normal, constant, dirac, orthogonal, sparse = (
    uniform_,
    normal_,
    constant_,
    dirac_,
    orthogonal_,
    sparse_,
)
xavier_uniform, xavier_normal = xavier_uniform_, xavier_normal_
kaiming_uniform, kaiming_normal = kaiming_uniform_, kaiming_normal_
_no_grad_uniform_, _no_grad_normal_, _no_grad_trunc_normal_ = uniform_, normal_, trunc_normal_
