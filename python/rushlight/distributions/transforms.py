"""Invertible functions of random variables."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from .. import _C, _missing, linalg
from .._creation import eye
from .._dtypes import finfo
from .._shapes import Size
from .._tensor import Tensor
from . import constraints
from ._transform_base import CatTransform, ComposeTransform, IndependentTransform, StackTransform, Transform
from .utils import _broadcast_shapes, _softplus, _sum_rightmost, broadcast_all

__all__ = [
    "AbsTransform",
    "AffineTransform",
    "CatTransform",
    "ComposeTransform",
    "CumulativeDistributionTransform",
    "ExpTransform",
    "IndependentTransform",
    "LowerCholeskyTransform",
    "PositiveDefiniteTransform",
    "PowerTransform",
    "ReshapeTransform",
    "SigmoidTransform",
    "SoftmaxTransform",
    "SoftplusTransform",
    "StackTransform",
    "StickBreakingTransform",
    "TanhTransform",
    "Transform",
    "identity_transform",
]
__getattr__ = _missing.missing_name_hook(__name__)

identity_transform = ComposeTransform([])


def _inside_unit_interval(p: Tensor) -> Tensor:
    limits = finfo(p.dtype)
    return p.clamp(limits.tiny, 1 - limits.eps)


class _Fixed(Transform):
    """It has no parameters."""

    domain: Any = constraints.real

    def _settings(self) -> Any:
        return None


class _Rising(_Fixed):
    bijective, sign = True, 1


class ExpTransform(_Rising):
    """`exp(x)`."""

    codomain = constraints.positive

    def _call(self, x: Tensor) -> Tensor:
        return x.exp()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return x


class SigmoidTransform(_Rising):
    """`sigmoid(x)`."""

    codomain = constraints.unit_interval

    def _call(self, x: Tensor) -> Tensor:
        return _inside_unit_interval(x.sigmoid())

    def _inverse(self, y: Tensor) -> Tensor:
        return _inside_unit_interval(y).logit()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return -_softplus(x) - _softplus(-x)


class SoftplusTransform(_Rising):
    """`log(1 + exp(x))`."""

    codomain = constraints.positive

    def _call(self, x: Tensor) -> Tensor:
        return _softplus(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return y + (-(-y).expm1()).log()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return -_softplus(-x)


class TanhTransform(_Rising):
    """`tanh(x)`. Use `cache_size=1`, as a result that rounds to 1 has no inverse."""

    codomain = constraints.interval(-1.0, 1.0)

    def _call(self, x: Tensor) -> Tensor:
        return x.tanh()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.atanh()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return math.log(4) - _softplus(2 * x) - _softplus(-2 * x)


class AbsTransform(_Fixed):
    """`abs(x)`."""

    codomain = constraints.positive

    def _call(self, x: Tensor) -> Tensor:
        return x.abs()

    def _inverse(self, y: Tensor) -> Tensor:
        return y


class _Elementwise(Transform):
    """Its parameters broadcast against the argument."""

    bijective = True

    def _parameters(self) -> Sequence[Any]:
        raise NotImplementedError

    def _settings(self) -> Any:
        return [value.tolist() if isinstance(value, Tensor) else value for value in self._parameters()]

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return _broadcast_shapes(shape, *(getattr(value, "shape", ()) for value in self._parameters()))

    inverse_shape = forward_shape


class PowerTransform(_Elementwise):
    """`x ** exponent`, for positive `x`."""

    domain = codomain = constraints.positive
    sign = property(lambda self: self.exponent.sign())

    def __init__(self, exponent: Any, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        (self.exponent,) = broadcast_all(exponent)

    def _parameters(self) -> Sequence[Any]:
        return [self.exponent]

    def _call(self, x: Tensor) -> Tensor:
        return x**self.exponent

    def _inverse(self, y: Tensor) -> Tensor:
        return y ** (1 / self.exponent)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return (self.exponent * y / x).abs().log()


class AffineTransform(_Elementwise):
    """`loc + scale * x`."""

    def __init__(self, loc: Any, scale: Any, event_dim: int = 0, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.loc, self.scale = loc, scale
        events = constraints.independent(constraints.real, event_dim) if event_dim else constraints.real
        self.domain = self.codomain = events

    @property
    def sign(self) -> Any:
        return (
            self.scale.sign() if isinstance(self.scale, Tensor) else int(self.scale > 0) - int(self.scale < 0)
        )

    def _parameters(self) -> Sequence[Any]:
        return [self.loc, self.scale, self.event_dim]

    def _call(self, x: Tensor) -> Tensor:
        return self.loc + self.scale * x

    def _inverse(self, y: Tensor) -> Tensor:
        return (y - self.loc) / self.scale

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return _sum_rightmost(broadcast_all(self.scale, x)[0].abs().log(), self.event_dim)


class SoftmaxTransform(_Fixed):
    """`softmax(x)` over the last dimension. It is not bijective."""

    domain, codomain = constraints.real_vector, constraints.simplex

    def _call(self, x: Tensor) -> Tensor:
        return x.softmax(-1)

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()


class StickBreakingTransform(_Fixed):
    """From vectors to probabilities with one more element. Each takes a share of what is left."""

    domain, codomain, bijective = constraints.real_vector, constraints.simplex, True

    @staticmethod
    def _centring(x: Tensor) -> Tensor:
        """Taking this away makes zeros give equal probabilities."""
        return x.new_ones(x.size(-1)).cumsum(0).flip(0).log()

    def _call(self, x: Tensor) -> Tensor:
        shares = _inside_unit_interval((x - self._centring(x)).sigmoid())
        one, cat = x.new_ones((*x.shape[:-1], 1)), _C.operators["cat"]
        return cat([shares, one], -1) * cat([one, (1 - shares).cumprod(-1)], -1)

    def _inverse(self, y: Tensor) -> Tensor:
        taken = y[..., :-1]
        left = (1 - taken.cumsum(-1)).clamp(min=finfo(y.dtype).tiny)
        return taken.log() - left.log() + self._centring(taken)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return (y[..., :-1].log() - _softplus(x - self._centring(x))).sum(-1)

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return Size((*shape[:-1], shape[-1] + 1))

    def inverse_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return Size((*shape[:-1], shape[-1] - 1))


def _with_diagonal(x: Tensor, diagonal: Tensor) -> Tensor:
    return x.tril(-1) + diagonal.unsqueeze(-1) * eye(x.size(-1), dtype=x.dtype, device=x.device)


class LowerCholeskyTransform(_Fixed):
    """From square matrices to lower triangles with a positive diagonal."""

    domain, codomain = constraints.independent(constraints.real, 2), constraints.lower_cholesky

    def _call(self, x: Tensor) -> Tensor:
        return _with_diagonal(x, x.diagonal(0, -2, -1).exp())

    def _inverse(self, y: Tensor) -> Tensor:
        return _with_diagonal(y, y.diagonal(0, -2, -1).log())


class PositiveDefiniteTransform(_Fixed):
    """From square matrices to positive-definite ones."""

    domain, codomain = LowerCholeskyTransform.domain, constraints.positive_definite

    def _call(self, x: Tensor) -> Tensor:
        lower = LowerCholeskyTransform()(x)
        return lower @ lower.mT

    def _inverse(self, y: Tensor) -> Tensor:
        return LowerCholeskyTransform().inv(linalg.cholesky(y))


class ReshapeTransform(Transform):
    """Reshapes the last dimensions."""

    bijective = True

    def __init__(self, in_shape: Sequence[int], out_shape: Sequence[int], cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.in_shape, self.out_shape = Size(in_shape), Size(out_shape)
        if self.in_shape.numel() != self.out_shape.numel():
            raise ValueError(f"ReshapeTransform: {list(in_shape)} and {list(out_shape)} differ in size")
        self.domain = constraints.independent(constraints.real, len(in_shape))
        self.codomain = constraints.independent(constraints.real, len(out_shape))

    @staticmethod
    def _replaced(shape: Sequence[int], old: Size, new: Sequence[int]) -> Size:
        kept = len(shape) - len(old)
        if kept < 0 or tuple(shape[kept:]) != old:
            raise ValueError(f"ReshapeTransform: the shape {list(shape)} does not end in {list(old)}")
        return Size((*shape[:kept], *new))

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return self._replaced(shape, self.in_shape, self.out_shape)

    def inverse_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return self._replaced(shape, self.out_shape, self.in_shape)

    def _call(self, x: Tensor) -> Tensor:
        return x.reshape(self.forward_shape(x.shape))

    def _inverse(self, y: Tensor) -> Tensor:
        return y.reshape(self.inverse_shape(y.shape))

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return x.new_zeros(self._replaced(x.shape, self.in_shape, ()))


class CumulativeDistributionTransform(Transform):
    """A distribution's `cdf`."""

    bijective, sign, codomain = True, 1, constraints.unit_interval
    domain = property(lambda self: self.distribution.support)

    def __init__(self, distribution: Any, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.distribution = distribution

    def _call(self, x: Tensor) -> Tensor:
        return self.distribution.cdf(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return self.distribution.icdf(y)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return self.distribution.log_prob(x)
