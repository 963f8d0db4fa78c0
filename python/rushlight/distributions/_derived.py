"""Distributions that are a transform of a simpler one."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar

from .._tensor import Tensor
from . import constraints
from ._categories import Choice
from ._combinations import TransformedDistribution
from ._gamma import Beta, Exponential, Gamma
from ._location import Cauchy, Normal, Uniform
from ._trials import Trials
from .transforms import (
    AbsTransform,
    AffineTransform,
    ExpTransform,
    PowerTransform,
    SigmoidTransform,
    StickBreakingTransform,
)
from .utils import _log_beta, _softplus, broadcast_all, clamp_probs, euler_constant


def _of_base(name: str) -> Any:
    return property(lambda self: getattr(self.base_dist, name), doc=f"The base distribution's `{name}`.")


class LogNormal(TransformedDistribution):
    """The distribution whose logarithm is `Normal(loc, scale)`."""

    arg_constraints: ClassVar = Normal.arg_constraints
    support = constraints.positive
    has_rsample = True
    loc, scale = _of_base("loc"), _of_base("scale")

    def __init__(self, loc: Any, scale: Any, validate_args: bool | None = None) -> None:
        super().__init__(Normal(loc, scale, validate_args), ExpTransform(), validate_args)

    @property
    def mean(self) -> Tensor:
        return (self.loc + self.scale.square() / 2).exp()

    @property
    def mode(self) -> Tensor:
        return (self.loc - self.scale.square()).exp()

    @property
    def variance(self) -> Tensor:
        return self.scale.square().expm1() * self.mean.square()

    def entropy(self) -> Tensor:
        return self.base_dist.entropy() + self.loc


class _Folded(TransformedDistribution):
    """The magnitude of a variable that is symmetric about zero."""

    arg_constraints: ClassVar = {"scale": constraints.positive}
    support = constraints.nonnegative
    has_rsample = True
    scale, mode = _of_base("scale"), _of_base("mode")
    _family: Any
    _mean: float
    _variance: float

    def __init__(self, scale: Any, validate_args: bool | None = None) -> None:
        super().__init__(self._family(0, scale, validate_args=False), AbsTransform(), validate_args)

    @property
    def mean(self) -> Tensor:
        return self.scale * self._mean

    @property
    def variance(self) -> Tensor:
        return self.scale.square() * self._variance

    def log_prob(self, value: Tensor) -> Tensor:
        return (self.base_dist.log_prob(self._checked(value)) + math.log(2)).where(value >= 0, -math.inf)

    def cdf(self, value: Tensor) -> Tensor:
        return 2 * self.base_dist.cdf(self._checked(value)) - 1

    def icdf(self, prob: Tensor) -> Tensor:
        return self.base_dist.icdf((prob + 1) / 2)

    def entropy(self) -> Tensor:
        return self.base_dist.entropy() - math.log(2)


class HalfNormal(_Folded):
    """The magnitude of `Normal(0, scale)`."""

    _family, _mean, _variance = Normal, math.sqrt(2 / math.pi), 1 - 2 / math.pi


class HalfCauchy(_Folded):
    """The magnitude of `Cauchy(0, scale)`."""

    _family, _mean, _variance = Cauchy, math.inf, math.inf


class InverseGamma(TransformedDistribution):
    """The reciprocal of `Gamma(concentration, rate)`."""

    arg_constraints: ClassVar = Gamma.arg_constraints
    support = constraints.positive
    has_rsample = True
    concentration, rate = _of_base("concentration"), _of_base("rate")

    def __init__(self, concentration: Any, rate: Any, validate_args: bool | None = None) -> None:
        base = Gamma(concentration, rate, validate_args)
        super().__init__(base, PowerTransform(base.rate.new_full((), -1)), validate_args)

    @property
    def mean(self) -> Tensor:
        return (self.rate / (self.concentration - 1)).where(self.concentration > 1, math.inf)

    @property
    def mode(self) -> Tensor:
        return self.rate / (self.concentration + 1)

    @property
    def variance(self) -> Tensor:
        return (self.mean.square() / (self.concentration - 2)).where(self.concentration > 2, math.inf)

    def entropy(self) -> Tensor:
        return self.base_dist.entropy() + 2 * (self.rate.log() - self.concentration.digamma())


class Pareto(TransformedDistribution):
    """The power law from `scale` on, whose tail falls with the exponent `alpha`."""

    arg_constraints: ClassVar = {"alpha": constraints.positive, "scale": constraints.positive}

    def __init__(self, scale: Any, alpha: Any, validate_args: bool | None = None) -> None:
        self.scale, self.alpha = broadcast_all(scale, alpha)
        steps = [ExpTransform(), AffineTransform(0, self.scale)]
        super().__init__(Exponential(self.alpha, validate_args), steps, validate_args)

    @constraints.dependent_property(is_discrete=False, event_dim=0)
    def support(self) -> constraints.Constraint:
        return constraints.greater_than_eq(self.scale)

    @property
    def mean(self) -> Tensor:
        return self.alpha * self.scale / (self.alpha - 1).clamp(min=0)

    @property
    def mode(self) -> Tensor:
        return self.scale

    @property
    def variance(self) -> Tensor:
        return self.mean.square() / (self.alpha * (self.alpha - 2).clamp(min=0))

    def entropy(self) -> Tensor:
        return (self.scale / self.alpha).log() + 1 + self.alpha.reciprocal()


class Weibull(TransformedDistribution):
    """`scale` times an exponential variable to the power of `1 / concentration`."""

    arg_constraints: ClassVar = {"scale": constraints.positive, "concentration": constraints.positive}
    support = constraints.positive

    def __init__(self, scale: Any, concentration: Any, validate_args: bool | None = None) -> None:
        self.scale, self.concentration = broadcast_all(scale, concentration)
        steps: list[Any] = [PowerTransform(self.concentration.reciprocal()), AffineTransform(0, self.scale)]
        super().__init__(Exponential(self.scale.new_ones(self.scale.shape), False), steps, validate_args)

    def _moment(self, order: int) -> Tensor:
        return self.scale**order * (1 + order / self.concentration).lgamma().exp()

    @property
    def mean(self) -> Tensor:
        return self._moment(1)

    @property
    def mode(self) -> Tensor:
        return self.scale * (1 - 1 / self.concentration) ** (1 / self.concentration)

    @property
    def variance(self) -> Tensor:
        return self._moment(2) - self.mean.square()

    def entropy(self) -> Tensor:
        return euler_constant * (1 - 1 / self.concentration) + (self.scale / self.concentration).log() + 1


class Kumaraswamy(TransformedDistribution):
    """A distribution much like `Beta`, whose `cdf` is `1 - (1 - x ** concentration1) ** concentration0`."""

    arg_constraints: ClassVar = Beta.arg_constraints
    support = constraints.unit_interval
    has_rsample = True

    def __init__(self, concentration1: Any, concentration0: Any, validate_args: bool | None = None) -> None:
        self.concentration1, self.concentration0 = a, b = broadcast_all(concentration1, concentration0)
        steps: list[Any] = [PowerTransform(1 / b), AffineTransform(1.0, -1.0), PowerTransform(1 / a)]
        super().__init__(Uniform(a.new_zeros(a.shape), 1, validate_args), steps, validate_args)

    def _moment(self, order: int) -> Tensor:
        return self.concentration0 * _log_beta(1 + order / self.concentration1, self.concentration0).exp()

    @property
    def mean(self) -> Tensor:
        return self._moment(1)

    @property
    def mode(self) -> Tensor:
        a, b = self.concentration1, self.concentration0
        return (((a - 1) / (a * b - 1)) ** (1 / a)).where((a >= 1) & (b >= 1), math.nan)

    @property
    def variance(self) -> Tensor:
        return self._moment(2) - self.mean.square()

    def entropy(self) -> Tensor:
        a, b = self.concentration1, self.concentration0
        return 1 - 1 / b + (1 - 1 / a) * ((b + 1).digamma() + euler_constant) - (a * b).log()


class LogisticNormal(TransformedDistribution):
    """Probabilities that `StickBreakingTransform` makes of a normal vector."""

    arg_constraints: ClassVar = Normal.arg_constraints
    support = constraints.simplex
    has_rsample = True
    loc = property(lambda self: self.base_dist.base_dist.loc)
    scale = property(lambda self: self.base_dist.base_dist.scale)

    def __init__(self, loc: Any, scale: Any, validate_args: bool | None = None) -> None:
        base = Normal(loc, scale, validate_args)
        super().__init__(base.expand(base.batch_shape or (1,)), StickBreakingTransform(), validate_args)


class LogitRelaxedBernoulli(Trials):
    """The log-odds of a `RelaxedBernoulli`."""

    support = constraints.real
    has_rsample = True

    def __init__(
        self, temperature: Any, probs: Any = None, logits: Any = None, validate_args: bool | None = None
    ) -> None:
        self.temperature = temperature
        super().__init__(probs, logits, validate_args)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = clamp_probs(self.probs.new_empty(self._extended_shape(sample_shape)).uniform_())
        return (noise.logit() + clamp_probs(self.probs).logit()) / self.temperature

    def log_prob(self, value: Tensor) -> Tensor:
        gap = self.logits - self._checked(value) * self.temperature
        return broadcast_all(self.temperature, gap)[0].log() + gap - 2 * _softplus(gap)


class ExpRelaxedCategorical(Choice):
    """The logarithm of a `RelaxedOneHotCategorical`."""

    support = constraints.real_vector
    has_rsample = True

    def __init__(
        self, temperature: Any, probs: Any = None, logits: Any = None, validate_args: bool | None = None
    ) -> None:
        self.temperature = temperature
        super().__init__(probs, logits, validate_args)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = clamp_probs(self.logits.new_empty(self._extended_shape(sample_shape)).uniform_())
        return ((self.logits - (-noise.log()).log()) / self.temperature).log_softmax(-1)

    def log_prob(self, value: Tensor) -> Tensor:
        scores = (self.logits - self._checked(value) * self.temperature).log_softmax(-1).sum(-1)
        temperature, count = broadcast_all(self.temperature, self._num_events, scores)[:2]
        return scores + (count - 1) * temperature.log() + count.lgamma()


class _Relaxed(TransformedDistribution):
    has_rsample = True
    temperature, probs, logits = _of_base("temperature"), _of_base("probs"), _of_base("logits")
    _family: Any
    _transform: Any

    def __init__(
        self, temperature: Any, probs: Any = None, logits: Any = None, validate_args: bool | None = None
    ) -> None:
        base = self._family(temperature, probs, logits, validate_args)
        super().__init__(base, self._transform(), validate_args)


class RelaxedBernoulli(_Relaxed):
    """A smooth stand-in for `Bernoulli`, which it approaches as the temperature falls."""

    arg_constraints: ClassVar = Trials.arg_constraints
    support = constraints.unit_interval
    _family, _transform = LogitRelaxedBernoulli, SigmoidTransform


class RelaxedOneHotCategorical(_Relaxed):
    """A smooth stand-in for `OneHotCategorical`, which it approaches as the temperature falls."""

    arg_constraints: ClassVar = Choice.arg_constraints
    support = constraints.simplex
    _family, _transform = ExpRelaxedCategorical, ExpTransform
