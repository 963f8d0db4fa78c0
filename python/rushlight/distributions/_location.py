"""Distributions over the real numbers that have a location and a scale."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar

from .._counts import _standard_gamma
from .._dtypes import finfo, float64
from .._tensor import Tensor
from . import constraints
from .distribution import ExponentialFamily, Parametric
from .utils import _LOG_TWO_PI, _log_beta, euler_constant


class _LocationScale(Parametric):
    """`loc + scale * x`. A subclass describes the standard variable `x`."""

    arg_constraints: ClassVar = {"loc": constraints.real, "scale": constraints.positive}
    support = constraints.real
    has_rsample = True
    loc: Tensor
    scale: Tensor
    # The standard variable's.
    _mean = 0.0
    _variance: float
    _entropy: float

    def __init__(self, loc: Any, scale: Any, validate_args: bool | None = None) -> None:
        self._set_parameters(validate_args, loc=loc, scale=scale)

    def _draw(self, blank: Tensor) -> Tensor:
        raise NotImplementedError

    def _log_density(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    def _cdf(self, x: Tensor) -> Tensor:
        raise self._lacks("cdf")

    def _quantile(self, p: Tensor) -> Tensor:
        raise self._lacks("icdf")

    @property
    def mean(self) -> Tensor:
        return self.loc if self._mean == 0 else self.loc + self.scale * self._mean

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return self.scale.square() * self._variance

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.loc + self._draw(self.loc.new_empty(self._extended_shape(sample_shape))) * self.scale

    def log_prob(self, value: Tensor) -> Tensor:
        return self._log_density((self._checked(value) - self.loc) / self.scale) - self.scale.log()

    def cdf(self, value: Tensor) -> Tensor:
        return self._cdf((self._checked(value) - self.loc) / self.scale)

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc + self.scale * self._quantile(value)

    def entropy(self) -> Tensor:
        return self.scale.log() + self._entropy


class Normal(_LocationScale, ExponentialFamily):
    """The Gaussian distribution with mean `loc` and standard deviation `scale`."""

    _variance, _entropy = 1.0, 0.5 * (1 + _LOG_TWO_PI)

    @property
    def stddev(self) -> Tensor:
        return self.scale

    def _draw(self, blank: Tensor) -> Tensor:
        return blank.normal_()

    def _log_density(self, x: Tensor) -> Tensor:
        return -0.5 * (x.square() + _LOG_TWO_PI)

    def _cdf(self, x: Tensor) -> Tensor:
        return 0.5 * (x * -math.sqrt(0.5)).erfc()

    def _quantile(self, p: Tensor) -> Tensor:
        return (2 * p - 1).erfinv() * math.sqrt(2)


class Laplace(_LocationScale):
    """The distribution whose density falls exponentially on both sides of `loc`."""

    _variance, _entropy = 2.0, 1 + math.log(2)

    def _draw(self, blank: Tensor) -> Tensor:
        u = blank.uniform_(finfo(blank.dtype).eps - 1, 1)
        return -u.sign() * (-u.abs()).log1p()

    def _log_density(self, x: Tensor) -> Tensor:
        return -x.abs() - math.log(2)

    def _cdf(self, x: Tensor) -> Tensor:
        return 0.5 - 0.5 * x.sign() * (-x.abs()).expm1()

    def _quantile(self, p: Tensor) -> Tensor:
        return (0.5 - p).sign() * (-2 * (p - 0.5).abs()).log1p()


class Cauchy(_LocationScale):
    """The distribution of the ratio of two normal variables. It has no mean."""

    _mean, _variance, _entropy = math.nan, math.inf, math.log(4 * math.pi)

    def _draw(self, blank: Tensor) -> Tensor:
        return self._quantile(blank.to(float64).uniform_()).to(blank.dtype)

    def _log_density(self, x: Tensor) -> Tensor:
        return -x.square().log1p() - math.log(math.pi)

    def _cdf(self, x: Tensor) -> Tensor:
        return x.atan() / math.pi + 0.5

    def _quantile(self, p: Tensor) -> Tensor:
        return (math.pi * (p - 0.5)).tan()


class Gumbel(_LocationScale):
    """The distribution of the largest of many light-tailed variables."""

    _mean, _variance, _entropy = euler_constant, math.pi**2 / 6, 1 + euler_constant

    def _draw(self, blank: Tensor) -> Tensor:
        limits = finfo(blank.dtype)
        return self._quantile(limits.tiny + blank.uniform_() * (1 - limits.eps))

    def _log_density(self, x: Tensor) -> Tensor:
        return -x - (-x).exp()

    def _cdf(self, x: Tensor) -> Tensor:
        return (-(-x).exp()).exp()

    def _quantile(self, p: Tensor) -> Tensor:
        return -(-p.log()).log()


class StudentT(_LocationScale):
    """Student's t-distribution with `df` degrees of freedom."""

    arg_constraints: ClassVar = {"df": constraints.positive, **_LocationScale.arg_constraints}
    df: Tensor

    def __init__(self, df: Any, loc: Any = 0.0, scale: Any = 1.0, validate_args: bool | None = None) -> None:
        self._set_parameters(validate_args, df=df, loc=loc, scale=scale)

    @property
    def mean(self) -> Tensor:
        return self.loc.where(self.df > 1, math.nan)

    @property
    def variance(self) -> Tensor:
        finite = self.scale.square() * self.df / (self.df - 2).where(self.df > 2, 1)
        return finite.where(self.df > 2, math.inf).where(self.df > 1, math.nan)

    def _draw(self, blank: Tensor) -> Tensor:
        half = 0.5 * self.df
        return blank.normal_() * (_standard_gamma(half.expand(blank.shape)) / half).rsqrt()

    def _log_normalizer(self) -> Tensor:
        return 0.5 * self.df.log() + _log_beta(0.5 * self.df, self.df.new_full((), 0.5))

    def _log_density(self, x: Tensor) -> Tensor:
        return -0.5 * (self.df + 1) * (x.square() / self.df).log1p() - self._log_normalizer()

    def entropy(self) -> Tensor:
        power = 0.5 * (self.df + 1)
        return (
            self.scale.log() + self._log_normalizer() + power * (power.digamma() - (0.5 * self.df).digamma())
        )


class Uniform(Parametric):
    """The uniform distribution from `low` up to but excluding `high`."""

    has_rsample = True
    low: Tensor
    high: Tensor

    def __init__(self, low: Any, high: Any, validate_args: bool | None = None) -> None:
        self._set_parameters(validate_args, low=low, high=high)

    @property
    def arg_constraints(self) -> dict[str, constraints.Constraint]:
        return {"low": constraints.less_than(self.high), "high": constraints.greater_than(self.low)}

    @constraints.dependent_property(is_discrete=False, event_dim=0)
    def support(self) -> constraints.Constraint:
        return constraints.interval(self.low, self.high)

    @property
    def mean(self) -> Tensor:
        return (self.low + self.high) / 2

    @property
    def mode(self) -> Tensor:
        return self.high * math.nan

    @property
    def variance(self) -> Tensor:
        return (self.high - self.low).square() / 12

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.icdf(self.low.new_empty(self._extended_shape(sample_shape)).uniform_())

    def log_prob(self, value: Tensor) -> Tensor:
        return (-self.entropy()).where((self._checked(value) >= self.low) & (value < self.high), -math.inf)

    def cdf(self, value: Tensor) -> Tensor:
        return ((self._checked(value) - self.low) / (self.high - self.low)).clamp(0, 1)

    def icdf(self, value: Tensor) -> Tensor:
        return self.low + value * (self.high - self.low)

    def entropy(self) -> Tensor:
        return (self.high - self.low).log()
