"""The base classes of the distributions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

from .. import _C
from .._grad_mode import enable_grad, no_grad
from .._shapes import Size
from .._tensor import Tensor
from ..autograd import grad
from . import constraints
from .utils import broadcast_all, lazy_property

_check = _C.operators["check_distribution"]


def _holds(valid: Tensor) -> bool:
    """Under `compile`, a check on values that are still pending passes here, and raises when they exist."""
    try:
        _check(valid)
    except ValueError:
        if valid.all():  # The error came from an earlier check.
            raise
        return False
    return True


class Distribution:
    """A batch of independent distributions, of `batch_shape`, over events of `event_shape`."""

    has_rsample: Any = False
    has_enumerate_support: Any = False
    _validate_args = __debug__

    def __init__(
        self,
        batch_shape: Sequence[int] = (),
        event_shape: Sequence[int] = (),
        validate_args: bool | None = None,
    ) -> None:
        self._batch_shape, self._event_shape = Size(batch_shape), Size(event_shape)
        if validate_args is not None:
            self._validate_args = validate_args
        for name, constraint in self._optional("arg_constraints", {}).items() if self._validate_args else ():
            is_derived = name not in vars(self) and isinstance(getattr(type(self), name, None), lazy_property)
            if not (is_derived or constraints.is_dependent(constraint)):
                self._require(name, constraint)
        super().__init__()

    def _require(self, name: str, constraint: constraints.Constraint) -> None:
        value = getattr(self, name)
        if not _holds(constraint.check(broadcast_all(value)[0])):
            raise ValueError(
                f"{type(self).__name__}: the parameter {name} must satisfy the constraint {constraint}, "
                f"but has invalid values:\n{value}"
            )

    def _optional(self, name: str, fallback: Any) -> Any:
        try:
            return getattr(self, name)
        except NotImplementedError:
            return fallback

    def _lacks(self, name: str) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} does not define {name}")

    @staticmethod
    def set_default_validate_args(value: bool) -> None:
        """Sets whether distributions check their parameters and the values given to them."""
        if value not in (True, False):
            raise ValueError(f"set_default_validate_args: expected True or False, not {value!r}")
        Distribution._validate_args = value

    @property
    def batch_shape(self) -> Size:
        """The shape over which the parameters are batched."""
        return self._batch_shape

    @property
    def event_shape(self) -> Size:
        """The shape of one sample of one distribution."""
        return self._event_shape

    def _undefined(name: str, doc: str) -> Any:  # type: ignore[misc]
        def get(self: Distribution) -> Any:
            raise self._lacks(name)

        return property(get, doc=doc)

    arg_constraints: ClassVar[Any] = _undefined(
        "arg_constraints", "The constraint on each parameter, by its name."
    )
    support = _undefined("support", "The constraint that samples satisfy.")
    mean = _undefined("mean", "The mean.")
    mode = _undefined("mode", "The most likely value.")
    variance = _undefined("variance", "The variance of each element.")
    del _undefined

    @property
    def stddev(self) -> Tensor:
        """The standard deviation of each element."""
        return self.variance.sqrt()

    def expand(self, batch_shape: Sequence[int], _instance: Any = None) -> Any:
        """The same distribution, with its parameters broadcast to this batch."""
        raise self._lacks("expand")

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Draws a tensor of shape `sample_shape + batch_shape + event_shape`."""
        with no_grad():
            return self.rsample(sample_shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """As `sample`, but gradients flow from the result to the parameters."""
        raise self._lacks("rsample")

    def sample_n(self, n: int) -> Tensor:
        """`sample((n,))`."""
        return self.sample((n,))

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density or mass at `value`."""
        raise self._lacks("log_prob")

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of a sample up to `value`."""
        raise self._lacks("cdf")

    def icdf(self, value: Tensor) -> Tensor:
        """The inverse of `cdf`."""
        raise self._lacks("icdf")

    def enumerate_support(self, expand: bool = True) -> Tensor:
        """Every possible value, along a new first dimension; with `expand`, repeated over the batch."""
        raise self._lacks("enumerate_support")

    def entropy(self) -> Tensor:
        """The entropy of each distribution in the batch."""
        raise self._lacks("entropy")

    def perplexity(self) -> Tensor:
        """`exp(entropy())`."""
        return self.entropy().exp()

    def _extended_shape(self, sample_shape: Sequence[int] = ()) -> Size:
        return Size((*sample_shape, *self._batch_shape, *self._event_shape))

    def _validate_sample(self, value: Tensor) -> None:
        name, expected = type(self).__name__, self._extended_shape()
        if not isinstance(value, Tensor):
            raise ValueError(f"{name}: the value must be a tensor, not {type(value).__name__}")
        pairs = zip(reversed(value.shape), reversed(expected))
        ends_well = value.shape[value.ndim - len(self._event_shape) :] == self._event_shape
        if not ends_well or any(a != b and a != 1 and b != 1 for a, b in pairs):
            raise ValueError(
                f"{name}: a value of shape {list(value.shape)} does not fit the batch shape "
                f"{list(self._batch_shape)} and the event shape {list(self._event_shape)}"
            )
        support = self._optional("support", None)
        if support is not None and not _holds(support.check(value)):
            raise ValueError(f"{name}: the value must lie within the support {support}, but is:\n{value}")

    def _checked(self, value: Tensor) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        return value

    def _get_checked_instance(self, cls: type, _instance: Any = None) -> Any:
        return self.__new__(type(self)) if _instance is None else _instance

    def _copy_for(self, batch_shape: Sequence[int], instance: Any) -> Any:
        """A shallow copy that claims another batch shape, for `expand` to finish."""
        new = self._get_checked_instance(type(self), instance)
        # What a subclass has already put there is its own expanded state.
        vars(new).update({**vars(self), **vars(new), "_batch_shape": Size(batch_shape)})
        return new

    def __repr__(self) -> str:
        given = (
            (name, vars(self)[name]) for name in self._optional("arg_constraints", {}) if name in vars(self)
        )
        shown = (f"{name}: {value if value.numel() == 1 else value.shape}" for name, value in given)
        return f"{type(self).__name__}({', '.join(shown)})"


class ExponentialFamily(Distribution):
    """A base whose subclasses get `entropy` from `_natural_params` and `_log_normalizer(*parameters)`."""

    _natural_params: Any
    _log_normalizer: Any
    _mean_carrier_measure: Any

    def entropy(self) -> Tensor:
        if not hasattr(self, "_natural_params"):
            raise self._lacks("entropy")
        with enable_grad():
            natural = [each.clone().requires_grad_() for each in self._natural_params]
            normalizer = self._log_normalizer(*natural)
            means = grad(normalizer.sum(), natural, create_graph=True)
        terms = ((each * mean).reshape((*self.batch_shape, -1)).sum(-1) for each, mean in zip(natural, means))
        return normalizer - self._mean_carrier_measure - sum(terms)


class Parametric(Distribution):
    """A distribution whose state is the tensors that `arg_constraints` names."""

    def _set_parameters(self, validate_args: bool | None, **parameters: Any) -> None:
        """Broadcasts the parameters of a distribution over numbers, and checks them."""
        tensors = broadcast_all(*parameters.values())
        vars(self).update(zip(parameters, tensors))
        Distribution.__init__(self, tensors[0].shape, (), validate_args)

    def expand(self, batch_shape: Sequence[int], _instance: Any = None) -> Any:
        """The same distribution, with its parameters broadcast to this batch."""
        new = self._copy_for(batch_shape, _instance)
        for name in self.arg_constraints:
            value = vars(self).get(name)
            if value is not None:
                setattr(new, name, value.expand((*batch_shape, *value.shape[len(self._batch_shape) :])))
        return new
