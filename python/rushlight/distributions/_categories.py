"""Distributions over a choice among categories, which lie along the last dimension of the parameter."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar

from .. import _C
from .._creation import arange, eye
from .._dtypes import finfo
from .._grad_mode import no_grad
from .._shapes import Size
from .._tensor import Tensor
from . import constraints
from ._trials import Binomial, listed_support, one_of
from .distribution import Distribution, Parametric, _holds
from .utils import broadcast_all, lazy_property, logits_to_probs, probs_to_logits


class Choice(Parametric):
    """Has a probability for each category. Neither `probs` nor `logits` need be normalized."""

    arg_constraints: ClassVar = {"probs": constraints.simplex, "logits": constraints.real_vector}
    _events_are_vectors = True

    def __init__(self, probs: Any = None, logits: Any = None, validate_args: bool | None = None) -> None:
        ((name, given),) = one_of(type(self).__name__, probs, logits).items()
        if given.ndim < 1:
            raise ValueError(f"{type(self).__name__}: {name} must have at least one dimension")
        total = given.sum(-1, keepdim=True) if logits is None else given.logsumexp(-1, keepdim=True)
        setattr(self, name, given / total if logits is None else given - total)
        self._num_events = given.size(-1)
        event_shape = given.shape[-1:] if self._events_are_vectors else ()
        Distribution.__init__(self, given.shape[:-1], event_shape, validate_args)

    @lazy_property
    def probs(self) -> Tensor:
        """Each category's probability."""
        return logits_to_probs(self.logits)

    @lazy_property
    def logits(self) -> Tensor:
        """The logarithm of each category's probability."""
        return probs_to_logits(self.probs)

    @property
    def param_shape(self) -> Size:
        """The shape of `probs` and `logits`."""
        return Size((*self.batch_shape, self._num_events))

    @no_grad()
    def _draw_indices(self, sample_shape: Sequence[int]) -> Tensor:
        count, rows = math.prod(sample_shape), self.probs.reshape(-1, self._num_events)
        if count != 1:
            return rows.multinomial(count, True).T.reshape((*sample_shape, *self.batch_shape))
        # This is what `multinomial` draws, but its checks would split a compiled call.
        if not _holds((rows >= 0) & (rows < math.inf)):
            raise RuntimeError("sample: the probabilities include inf, nan or a negative number")
        winners = (rows / rows.new_empty(rows.shape).exponential_()).argmax(-1)
        return winners.view((*sample_shape, *self.batch_shape))

    def _log_chance_of(self, indices: Tensor) -> Tensor:
        places, logits = broadcast_all(indices.long().unsqueeze(-1), self.logits)
        return logits.gather(-1, places[..., :1]).squeeze(-1)

    def _one_hot(self, indices: Tensor) -> Tensor:
        return _C.operators["one_hot"](indices, self._num_events).to(self.probs.dtype)

    def _entropy_of_one(self) -> Tensor:
        return -(self.logits.clamp(min=finfo(self.logits.dtype).min) * self.probs).sum(-1)


class Categorical(Choice):
    """The index of one category."""

    has_enumerate_support = True
    _events_are_vectors = False

    @constraints.dependent_property(is_discrete=True, event_dim=0)
    def support(self) -> constraints.Constraint:
        return constraints.integer_interval(0, self._num_events - 1)

    @property
    def mean(self) -> Tensor:
        return self.probs.new_full(self.batch_shape, math.nan)

    variance = mean

    @property
    def mode(self) -> Tensor:
        return self.probs.argmax(-1)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self._draw_indices(sample_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        return self._log_chance_of(self._checked(value))

    def entropy(self) -> Tensor:
        return self._entropy_of_one()

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return listed_support(self, arange(self._num_events, device=self.probs.device), expand)


class OneHotCategorical(Choice):
    """One category, as a vector of zeros with a single one."""

    support = constraints.one_hot
    has_enumerate_support = True

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def mode(self) -> Tensor:
        return self._one_hot(self.probs.argmax(-1))

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self._one_hot(self._draw_indices(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        return self._log_chance_of(self._checked(value).argmax(-1))

    def entropy(self) -> Tensor:
        return self._entropy_of_one()

    def enumerate_support(self, expand: bool = True) -> Tensor:
        vectors = eye(self._num_events, dtype=self.probs.dtype, device=self.probs.device)
        return listed_support(self, vectors, expand)


class OneHotCategoricalStraightThrough(OneHotCategorical):
    """A `OneHotCategorical` whose samples pass their gradient straight to `probs`."""

    has_rsample = True

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.sample(sample_shape) + (self.probs - self.probs.detach())


class Multinomial(Choice):
    """How often each category comes up in `total_count` choices."""

    def __init__(
        self, total_count: int = 1, probs: Any = None, logits: Any = None, validate_args: bool | None = None
    ) -> None:
        if isinstance(total_count, (Tensor, float)):
            raise NotImplementedError("Multinomial: total_count must be one int for the whole batch")
        self.total_count = total_count
        super().__init__(probs, logits, validate_args)

    @constraints.dependent_property(is_discrete=True, event_dim=1)
    def support(self) -> constraints.Constraint:
        return constraints.multinomial(self.total_count)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.probs

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.probs)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        choices = self._draw_indices((self.total_count, *sample_shape)).movedim(0, -1)
        counts = self.probs.new_zeros(self._extended_shape(sample_shape))
        return counts.scatter_add(-1, choices, counts.new_ones(choices.shape))

    def log_prob(self, value: Tensor) -> Tensor:
        logits = self.logits.where((self._checked(value) != 0) | (self.logits > -math.inf), 0)
        return (value.sum(-1) + 1).lgamma() + (logits * value - (value + 1).lgamma()).sum(-1)

    def entropy(self) -> Tensor:
        each = Binomial(self.total_count, self.probs, validate_args=False)
        counts = each.enumerate_support(expand=False)
        orders = (each.log_prob(counts).exp() * (counts + 1).lgamma()).sum((0, -1))
        return self.total_count * self._entropy_of_one() + orders - math.lgamma(self.total_count + 1)
