"""Distributions over counts, most of which come from trials that succeed or fail."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar

from .._counts import _standard_gamma, binomial, poisson
from .._creation import arange
from .._dtypes import finfo, float32, float64
from .._grad_mode import no_grad
from .._shapes import Size
from .._tensor import Tensor
from . import constraints
from .distribution import Distribution, ExponentialFamily, Parametric
from .utils import _softplus, lazy_property, logits_to_probs, probs_to_logits


def one_of(name: str, probs: Any, logits: Any) -> dict[str, Any]:
    """The parameter that was given, by its name."""
    if (probs is None) == (logits is None):
        raise ValueError(f"{name}: give either probs or logits, but not both")
    return {"logits": logits} if probs is None else {"probs": probs}


def listed_support(distribution: Distribution, values: Tensor, expand: bool) -> Tensor:
    """`enumerate_support`, from the values along the first dimension."""
    batch = distribution.batch_shape
    listed = values.view((-1, *[1] * len(batch), *distribution.event_shape))
    return listed.expand((-1, *batch, *distribution.event_shape)) if expand else listed


class Trials(Parametric):
    """Has a chance of success, given as a probability or as log-odds."""

    arg_constraints: ClassVar = {"probs": constraints.unit_interval, "logits": constraints.real}

    def __init__(self, probs: Any = None, logits: Any = None, validate_args: bool | None = None) -> None:
        self._set_parameters(validate_args, **one_of(type(self).__name__, probs, logits))

    @lazy_property
    def probs(self) -> Tensor:
        """The probability of success."""
        return logits_to_probs(self.logits, is_binary=True)

    @lazy_property
    def logits(self) -> Tensor:
        """The log-odds of success."""
        return probs_to_logits(self.probs, is_binary=True)

    @property
    def param_shape(self) -> Size:
        """The shape of `probs` and `logits`."""
        return self.batch_shape

    def _log_chance(self, successes: Any, failures: Any) -> Tensor:
        """Of one sequence of trials."""
        return -successes * _softplus(-self.logits) - failures * _softplus(self.logits)


class Bernoulli(Trials, ExponentialFamily):
    """1 with probability `probs`, and otherwise 0."""

    support = constraints.boolean
    has_enumerate_support = True

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def mode(self) -> Tensor:
        return (self.probs > 0.5).to(self.probs.dtype).where(self.probs != 0.5, math.nan)

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        precision = float64 if self.probs.dtype is float64 else float32
        draws = self.probs.new_empty(self._extended_shape(sample_shape), dtype=precision).uniform_()
        return (draws < self.probs).to(self.probs.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        return self._log_chance(self._checked(value), 1 - value)

    def entropy(self) -> Tensor:
        return -self._log_chance(self.probs, 1 - self.probs)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return listed_support(self, arange(2, dtype=self.probs.dtype, device=self.probs.device), expand)


class Geometric(Trials):
    """The number of failures before the first success."""

    support = constraints.nonnegative_integer

    def __init__(self, probs: Any = None, logits: Any = None, validate_args: bool | None = None) -> None:
        super().__init__(probs, logits, validate_args)
        if self._validate_args and probs is not None:
            self._require("probs", constraints.positive)

    @property
    def mean(self) -> Tensor:
        return 1 / self.probs - 1

    @property
    def mode(self) -> Tensor:
        return self.probs.new_zeros(self.batch_shape)

    @property
    def variance(self) -> Tensor:
        return self.mean / self.probs

    @no_grad()
    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        u = self.probs.new_empty(self._extended_shape(sample_shape)).uniform_(finfo(self.probs.dtype).tiny, 1)
        return (u.log() / (-self.probs).log1p()).floor()

    def log_prob(self, value: Tensor) -> Tensor:
        chance = self.probs.where((self._checked(value) != 0) | (self.probs != 1), 0)
        return value * (-chance).log1p() + self.probs.log()

    def entropy(self) -> Tensor:
        return -self._log_chance(self.probs, 1 - self.probs) / self.probs


class _Counted(Trials):
    total_count: Tensor

    def __init__(
        self, total_count: Any, probs: Any = None, logits: Any = None, validate_args: bool | None = None
    ) -> None:
        given = one_of(type(self).__name__, probs, logits)
        like = next(iter(given.values()))
        if isinstance(total_count, Tensor):
            total_count = total_count.to(like.dtype) if isinstance(like, Tensor) else total_count * 1.0
        self._set_parameters(validate_args, total_count=total_count, **given)


class Binomial(_Counted):
    """The number of successes in `total_count` trials."""

    arg_constraints: ClassVar = {"total_count": constraints.nonnegative_integer, **Trials.arg_constraints}
    has_enumerate_support = True

    def __init__(
        self, total_count: Any = 1, probs: Any = None, logits: Any = None, validate_args: bool | None = None
    ) -> None:
        super().__init__(total_count, probs, logits, validate_args)

    @constraints.dependent_property(is_discrete=True, event_dim=0)
    def support(self) -> constraints.Constraint:
        return constraints.integer_interval(0, self.total_count)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.probs

    @property
    def mode(self) -> Tensor:
        return ((self.total_count + 1) * self.probs).floor().minimum(self.total_count)

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.probs)

    @no_grad()
    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return binomial(self.total_count.expand(self._extended_shape(sample_shape)), self.probs)

    def log_prob(self, value: Tensor) -> Tensor:
        failures = self.total_count - self._checked(value)
        orders = (self.total_count + 1).lgamma() - (value + 1).lgamma() - (failures + 1).lgamma()
        return orders + self._log_chance(value, failures)

    def entropy(self) -> Tensor:
        log_mass = self.log_prob(self.enumerate_support(expand=False))
        return -(log_mass.exp() * log_mass).sum(0)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        counts = self.total_count
        if counts.min() != counts.max():
            raise NotImplementedError("Binomial: this needs one total_count for the whole batch")
        values = arange(int(counts.max()) + 1, dtype=counts.dtype, device=counts.device)
        return listed_support(self, values, expand)


class NegativeBinomial(_Counted):
    """The number of successes before `total_count` failures."""

    arg_constraints: ClassVar = {
        "total_count": constraints.greater_than_eq(0),
        "probs": constraints.half_open_interval(0.0, 1.0),
        "logits": constraints.real,
    }
    support = constraints.nonnegative_integer

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.logits.exp()

    @property
    def mode(self) -> Tensor:
        return ((self.total_count - 1) * self.logits.exp()).floor().clamp(min=0)

    @property
    def variance(self) -> Tensor:
        return self.mean / (-self.logits).sigmoid()

    @no_grad()
    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        draws = _standard_gamma(self.total_count.expand(self._extended_shape(sample_shape)))
        return poisson(draws * self.logits.exp())

    def log_prob(self, value: Tensor) -> Tensor:
        trials = self.total_count + self._checked(value)
        orders = trials.lgamma() - (value + 1.0).lgamma() - self.total_count.lgamma()
        return orders.where(trials != 0, 0) + self._log_chance(value, self.total_count)


class Poisson(Parametric, ExponentialFamily):
    """The number of events that come independently, with this mean."""

    arg_constraints: ClassVar = {"rate": constraints.nonnegative}
    support = constraints.nonnegative_integer
    rate: Tensor

    def __init__(self, rate: Any, validate_args: bool | None = None) -> None:
        self._set_parameters(validate_args, rate=rate)

    @property
    def mean(self) -> Tensor:
        return self.rate

    variance = mean

    @property
    def mode(self) -> Tensor:
        return self.rate.floor()

    @no_grad()
    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return poisson(self.rate.expand(self._extended_shape(sample_shape)))

    def log_prob(self, value: Tensor) -> Tensor:
        return self._checked(value).xlogy(self.rate) - self.rate - (value + 1).lgamma()
