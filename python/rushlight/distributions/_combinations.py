"""Distributions that are made from other distributions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

from .._grad_mode import no_grad
from .._tensor import Tensor
from . import constraints
from ._categories import Categorical
from .distribution import Distribution
from .transforms import ComposeTransform, Transform
from .utils import _sum_rightmost


class Independent(Distribution):
    """Takes the last batch dimensions of a distribution for dimensions of its events."""

    arg_constraints: ClassVar = {}

    def __init__(
        self,
        base_distribution: Distribution,
        reinterpreted_batch_ndims: int,
        validate_args: bool | None = None,
    ) -> None:
        batch = base_distribution.batch_shape
        kept = len(batch) - reinterpreted_batch_ndims
        if kept < 0:
            raise ValueError(
                f"Independent: cannot take {reinterpreted_batch_ndims} dimensions of the batch {list(batch)}"
            )
        self.base_dist, self.reinterpreted_batch_ndims = base_distribution, reinterpreted_batch_ndims
        super().__init__(batch[:kept], batch[kept:] + base_distribution.event_shape, validate_args)

    has_rsample = property(lambda self: self.base_dist.has_rsample)
    has_enumerate_support = property(
        lambda self: self.reinterpreted_batch_ndims == 0 and self.base_dist.has_enumerate_support
    )
    mean = property(lambda self: self.base_dist.mean)
    mode = property(lambda self: self.base_dist.mode)
    variance = property(lambda self: self.base_dist.variance)

    @constraints.dependent_property
    def support(self) -> constraints.Constraint:
        return _joined(self.base_dist.support, self.reinterpreted_batch_ndims)

    def expand(self, batch_shape: Sequence[int], _instance: Any = None) -> Any:
        new = self._copy_for(batch_shape, _instance)
        new.base_dist = self.base_dist.expand(
            new.batch_shape + self.event_shape[: self.reinterpreted_batch_ndims]
        )
        return new

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.base_dist.sample(sample_shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.base_dist.rsample(sample_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        return _sum_rightmost(self.base_dist.log_prob(value), self.reinterpreted_batch_ndims)

    def entropy(self) -> Tensor:
        return _sum_rightmost(self.base_dist.entropy(), self.reinterpreted_batch_ndims)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        if self.reinterpreted_batch_ndims:
            raise self._lacks("enumerate_support over several dimensions")
        return self.base_dist.enumerate_support(expand)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.base_dist}, {self.reinterpreted_batch_ndims})"


def _joined(constraint: constraints.Constraint, count: int) -> constraints.Constraint:
    return constraints.independent(constraint, count) if count > 0 else constraint


class TransformedDistribution(Distribution):
    """The distribution of another's samples after each of the transforms in turn."""

    arg_constraints: ClassVar = {}

    def __init__(
        self,
        base_distribution: Distribution,
        transforms: Transform | list[Transform],
        validate_args: bool | None = None,
    ) -> None:
        self.transforms = [transforms] if isinstance(transforms, Transform) else transforms
        if not isinstance(self.transforms, list) or not all(
            isinstance(t, Transform) for t in self.transforms
        ):
            raise ValueError(f"transforms must be a Transform or a list of them, not {transforms!r}")
        whole, base = ComposeTransform(self.transforms), base_distribution
        shape, needed = base._extended_shape(), whole.domain.event_dim
        if len(shape) < needed:
            raise ValueError(
                f"the transforms need samples of {needed} dimensions, not of shape {list(shape)}"
            )
        result = whole.forward_shape(shape)
        widened = whole.inverse_shape(result)
        if tuple(widened) != tuple(shape):
            base = base.expand(widened[: len(widened) - len(base.event_shape)])
        if needed > len(base.event_shape):
            base = Independent(base, needed - len(base.event_shape))
        self.base_dist: Any = base
        batch_rank = len(result) - (len(base.event_shape) + whole.codomain.event_dim - needed)
        super().__init__(result[:batch_rank], result[batch_rank:], validate_args)

    has_rsample = property(lambda self: self.base_dist.has_rsample)

    @constraints.dependent_property(is_discrete=False)
    def support(self) -> constraints.Constraint:
        last = self.transforms[-1].codomain if self.transforms else self.base_dist.support
        return _joined(last, len(self.event_shape) - last.event_dim)

    def expand(self, batch_shape: Sequence[int], _instance: Any = None) -> Any:
        new = self._copy_for(batch_shape, _instance)
        shape = ComposeTransform(self.transforms).inverse_shape(new._extended_shape())
        new.base_dist = self.base_dist.expand(shape[: len(shape) - len(self.base_dist.event_shape)])
        for name in self.arg_constraints.keys() & vars(self).keys():
            value = getattr(self, name)
            setattr(new, name, value.expand((*batch_shape, *value.shape[len(self.batch_shape) :])))
        return new

    @no_grad()
    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self._forward(self.base_dist.sample(sample_shape))

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self._forward(self.base_dist.rsample(sample_shape))

    def _forward(self, x: Tensor) -> Tensor:
        for transform in self.transforms:
            x = transform(x)
        return x

    def log_prob(self, value: Tensor) -> Tensor:
        y, event_dim, total = self._checked(value), len(self.event_shape), 0.0
        for transform in reversed(self.transforms):
            x, outer = transform.inv(y), event_dim - transform.codomain.event_dim
            total = total - _sum_rightmost(transform.log_abs_det_jacobian(x, y), outer)
            y, event_dim = x, outer + transform.domain.event_dim
        return total + _sum_rightmost(self.base_dist.log_prob(y), event_dim - len(self.base_dist.event_shape))

    def _mirrored(self, p: Tensor) -> Tensor:
        """A falling transform swaps the two tails."""
        sign = ComposeTransform(self.transforms).sign
        return p if isinstance(sign, int) and sign == 1 else sign * (p - 0.5) + 0.5

    def cdf(self, value: Tensor) -> Tensor:
        return self._mirrored(self.base_dist.cdf(ComposeTransform(self.transforms).inv(self._checked(value))))

    def icdf(self, value: Tensor) -> Tensor:
        return self._forward(self.base_dist.icdf(self._mirrored(value)))


class MixtureSameFamily(Distribution):
    """A choice among the distributions along the last batch dimension of `component_distribution`."""

    arg_constraints: ClassVar = {}

    def __init__(
        self,
        mixture_distribution: Categorical,
        component_distribution: Distribution,
        validate_args: bool | None = None,
    ) -> None:
        if not (
            isinstance(mixture_distribution, Categorical) and isinstance(component_distribution, Distribution)
        ):
            raise ValueError("MixtureSameFamily: needs a Categorical, and then a distribution of components")
        weights, batch = mixture_distribution.param_shape, component_distribution.batch_shape
        sizes = zip(reversed(weights), reversed(batch))
        if weights[-1:] != batch[-1:] or any(a != b and a != 1 and b != 1 for a, b in sizes):
            raise ValueError(
                f"MixtureSameFamily: weights {list(weights)} do not fit components {list(batch)}"
            )
        self.mixture_distribution, self.component_distribution = mixture_distribution, component_distribution
        self._axis = -1 - len(component_distribution.event_shape)
        super().__init__(batch[:-1], component_distribution.event_shape, validate_args)

    @constraints.dependent_property
    def support(self) -> constraints.Constraint:
        return constraints.MixtureSameFamilyConstraint(self.component_distribution.support)

    def _over_events(self, x: Tensor) -> Tensor:
        return x[(..., *[None] * len(self.event_shape))]

    def _average(self, values: Tensor) -> Tensor:
        return (self._over_events(self.mixture_distribution.probs) * values).sum(self._axis)

    @property
    def mean(self) -> Tensor:
        return self._average(self.component_distribution.mean)

    @property
    def variance(self) -> Tensor:
        parts = self.component_distribution
        return self._average(parts.variance + (parts.mean - self.mean.unsqueeze(self._axis)).square())

    def expand(self, batch_shape: Sequence[int], _instance: Any = None) -> Any:
        new, parts = self._copy_for(batch_shape, _instance), self.component_distribution
        new.mixture_distribution = self.mixture_distribution.expand(batch_shape)
        new.component_distribution = parts.expand((*batch_shape, parts.batch_shape[-1]))
        return new

    @no_grad()
    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        choices = self.mixture_distribution.expand(self.batch_shape).sample(sample_shape)
        draws = self.component_distribution.sample(sample_shape)
        return draws.take_along_dim(self._over_events(choices.unsqueeze(-1)), self._axis).squeeze(self._axis)

    def log_prob(self, value: Tensor) -> Tensor:
        each = self.component_distribution.log_prob(self._checked(value).unsqueeze(self._axis))
        return (each + self.mixture_distribution.logits.log_softmax(-1)).logsumexp(-1)

    def cdf(self, x: Tensor) -> Tensor:
        return (
            self.component_distribution.cdf(x.unsqueeze(self._axis)) * self.mixture_distribution.probs
        ).sum(-1)

    def __repr__(self) -> str:
        return f"MixtureSameFamily(\n  {self.mixture_distribution},\n  {self.component_distribution})"
