"""The Kullback-Leibler divergence between two distributions."""

from __future__ import annotations

import math
from typing import Any, Callable

from .. import linalg
from .._tensor import Tensor
from ._categories import Categorical, OneHotCategorical
from ._combinations import Independent, TransformedDistribution
from ._derived import HalfNormal, Pareto
from ._gamma import Beta, Dirichlet, Exponential, Gamma
from ._gaussians import Gaussian
from ._location import Cauchy, Gumbel, Laplace, Normal, Uniform
from ._trials import Bernoulli, Binomial, Geometric, Poisson
from .distribution import Distribution
from .utils import _LOG_TWO_PI, _softplus, _sum_rightmost

_Rule = Callable[[Any, Any], Tensor]
_KL_REGISTRY: dict[tuple[type, type], _Rule] = {}


def register_kl(type_p: type, type_q: type) -> Callable[[_Rule], _Rule]:
    """A decorator that gives `kl_divergence` its rule for these two classes and their subclasses."""
    if not all(isinstance(kind, type) and issubclass(kind, Distribution) for kind in (type_p, type_q)):
        raise TypeError(f"register_kl: expected two subclasses of Distribution, not {type_p} and {type_q}")

    def register(rule: _Rule) -> _Rule:
        _KL_REGISTRY[type_p, type_q] = rule
        return rule

    return register


def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """The mean of `p.log_prob(x) - q.log_prob(x)` for `x` drawn from `p`, by the most specific rule."""
    for first in type(p).__mro__:
        for second in type(q).__mro__:
            if (first, second) in _KL_REGISTRY:
                return _KL_REGISTRY[first, second](p, q)
    raise NotImplementedError(
        f"kl_divergence: no rule for {type(p).__name__} and {type(q).__name__}; add one with register_kl"
    )


def _weighted(p: Tensor, q: Tensor, log_ratio: Tensor) -> Tensor:
    """One outcome's term, with its limits where a probability is zero."""
    return (p * log_ratio.where((p != 0) & (q != 0), 0)).where((q != 0) | (p == 0), math.inf)


@register_kl(Bernoulli, Bernoulli)
def _bernoulli(p: Any, q: Any) -> Tensor:
    ones = _weighted(p.probs, q.probs, _softplus(-q.logits) - _softplus(-p.logits))
    return ones + _weighted(1 - p.probs, 1 - q.probs, _softplus(q.logits) - _softplus(p.logits))


@register_kl(Binomial, Binomial)
def _binomial(p: Binomial, q: Binomial) -> Tensor:
    if (p.total_count < q.total_count).any():
        raise NotImplementedError("kl_divergence: no rule for a Binomial against one of more trials")
    return (p.total_count * _bernoulli(p, q)).where(p.total_count == q.total_count, math.inf)


@register_kl(Geometric, Geometric)
def _geometric(p: Geometric, q: Geometric) -> Tensor:
    return _bernoulli(p, q) / p.probs


@register_kl(Categorical, Categorical)
@register_kl(OneHotCategorical, OneHotCategorical)
def _categorical(p: Categorical, q: Categorical) -> Tensor:
    return _weighted(p.probs, q.probs, p.logits - q.logits).sum(-1)


@register_kl(Poisson, Poisson)
def _poisson(p: Poisson, q: Poisson) -> Tensor:
    return p.rate * (p.rate.log() - q.rate.log()) - p.rate + q.rate


@register_kl(Dirichlet, Dirichlet)
def _dirichlet(p: Dirichlet, q: Dirichlet) -> Tensor:
    drift = ((p.concentration - q.concentration) * p._mean_logarithm()).sum(-1)
    return drift + q._log_total() - p._log_total()


@register_kl(Beta, Beta)
def _beta(p: Beta, q: Beta) -> Tensor:
    return _dirichlet(p._dirichlet, q._dirichlet)


def _gamma(p: Any, q: Any) -> Tensor:
    a, b = (x.concentration if isinstance(x, Gamma) else x.rate.new_ones(()) for x in (p, q))
    ratio = q.rate / p.rate
    return (a - b) * a.digamma() - a.lgamma() + b.lgamma() - b * ratio.log() + a * (ratio - 1)


@register_kl(Normal, Normal)
def _normal(p: Normal, q: Normal) -> Tensor:
    ratio = (p.scale / q.scale).square()
    return 0.5 * (ratio + ((p.loc - q.loc) / q.scale).square() - 1 - ratio.log())


def _against_normal(p: Distribution, q: Normal) -> Tensor:
    """The mean of a normal log-density needs only two moments."""
    spread = (p.variance + (p.mean - q.loc).square()) / q.variance
    return 0.5 * (spread + _LOG_TWO_PI) + q.scale.log() - p.entropy()


@register_kl(Laplace, Laplace)
def _laplace(p: Laplace, q: Laplace) -> Tensor:
    gap, ratio = (p.loc - q.loc).abs(), p.scale / q.scale
    return gap / q.scale + ratio * (-gap / p.scale).exp() - ratio.log() - 1


@register_kl(Normal, Laplace)
def _normal_laplace(p: Normal, q: Laplace) -> Tensor:
    gap = (p.loc - q.loc) / (p.scale * math.sqrt(2))
    distance = p.scale * math.sqrt(2) * ((-gap.square()).exp() / math.sqrt(math.pi) + gap * gap.erf())
    return distance / q.scale + (2 * q.scale).log() - p.entropy()


@register_kl(Cauchy, Cauchy)
def _cauchy(p: Cauchy, q: Cauchy) -> Tensor:
    return (((p.scale + q.scale).square() + (p.loc - q.loc).square()) / (4 * p.scale * q.scale)).log()


@register_kl(Gumbel, Gumbel)
def _gumbel(p: Gumbel, q: Gumbel) -> Tensor:
    tail = ((q.loc - p.loc) / q.scale + (1 + p.scale / q.scale).lgamma()).exp()
    return q.scale.log() + (p.mean - q.loc) / q.scale + tail - p.entropy()


@register_kl(Uniform, Uniform)
def _uniform(p: Uniform, q: Uniform) -> Tensor:
    return (q.entropy() - p.entropy()).where((q.low <= p.low) & (p.high <= q.high), math.inf)


@register_kl(Beta, Uniform)
def _beta_uniform(p: Beta, q: Uniform) -> Tensor:
    return (q.entropy() - p.entropy()).where((q.low <= 0) & (q.high >= 1), math.inf)


@register_kl(Pareto, Pareto)
def _pareto(p: Pareto, q: Pareto) -> Tensor:
    result = q.alpha * (p.scale / q.scale).log() + _gamma(p.base_dist, q.base_dist)
    return result.where(p.scale >= q.scale, math.inf)


@register_kl(Gaussian, Gaussian)
def _gaussian(p: Gaussian, q: Gaussian) -> Tensor:
    if p.event_shape != q.event_shape:
        raise ValueError(f"kl_divergence: the event shapes {p.event_shape} and {q.event_shape} differ")
    trace = linalg.solve_triangular(q._lower, p._lower, upper=False).square().sum((-2, -1))
    distance = q._squared_distance(p.loc - q.loc)
    return 0.5 * (trace + distance - p.event_shape[0]) + q._log_volume() - p._log_volume()


@register_kl(Independent, Independent)
def _independent(p: Independent, q: Independent) -> Tensor:
    if p.reinterpreted_batch_ndims != q.reinterpreted_batch_ndims:
        raise NotImplementedError("kl_divergence: the two must reinterpret equally many dimensions")
    return _sum_rightmost(kl_divergence(p.base_dist, q.base_dist), p.reinterpreted_batch_ndims)


@register_kl(HalfNormal, HalfNormal)
def _half_normal(p: HalfNormal, q: HalfNormal) -> Tensor:
    return _normal(p.base_dist, q.base_dist)


@register_kl(TransformedDistribution, TransformedDistribution)
def _transformed(p: TransformedDistribution, q: TransformedDistribution) -> Tensor:
    if p.transforms != q.transforms or p.event_shape != q.event_shape:
        raise NotImplementedError("kl_divergence: the two must have equal transforms and event shapes")
    return kl_divergence(p.base_dist, q.base_dist)


_KL_REGISTRY.update({(p, q): _gamma for p in (Gamma, Exponential) for q in (Gamma, Exponential)})
_KL_REGISTRY.update(
    {(p, Normal): _against_normal for p in (Beta, Exponential, Gamma, Gumbel, Laplace, Uniform)}
)
