"""The sets that parameters and samples must lie in."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Callable

from .. import _C, _missing, linalg
from .._tensor import Tensor

__getattr__ = _missing.missing_name_hook(__name__)


class Constraint:
    """A set of values, each of which takes up the last `event_dim` dimensions."""

    is_discrete = False
    event_dim = 0

    def check(self, value: Any) -> Tensor:
        """Whether each event lies in the set."""
        raise NotImplementedError(f"{type(self).__name__} does not define check")

    def __repr__(self) -> str:
        bounds = (f"{name}={value}" for name, value in vars(self).items() if name.endswith("_bound"))
        return f"{type(self).__name__.lstrip('_')}({', '.join(bounds)})"


class _Dependent(Constraint):
    """Stands for a set that depends on the parameters."""

    def __init__(self, *, is_discrete: Any = NotImplemented, event_dim: Any = NotImplemented) -> None:
        self.is_discrete, self.event_dim = is_discrete, event_dim

    def __call__(self, **known: Any) -> _Dependent:
        return _Dependent(**{"is_discrete": self.is_discrete, "event_dim": self.event_dim, **known})

    def check(self, value: Any) -> Tensor:
        raise ValueError("a dependent constraint cannot be checked; ask the distribution for its own")


class _DependentProperty(property, _Dependent):
    """A property that gives a constraint, and on the class stands for a dependent one."""

    def __init__(self, fn: Callable[[Any], Any] | None = None, **known: Any) -> None:
        property.__init__(self, fn)
        _Dependent.__init__(self, **known)

    def __call__(self, fn: Callable[[Any], Any]) -> Any:  # type: ignore[override]
        return _DependentProperty(fn, is_discrete=self.is_discrete, event_dim=self.event_dim)


def is_dependent(constraint: Any) -> bool:
    """Whether this only stands for a set that depends on the parameters."""
    return isinstance(constraint, _Dependent)


def _all_of_last(holds: Tensor, count: int) -> Tensor:
    if holds.ndim < count:
        raise ValueError(f"expected a value of at least {count} dimensions, not {holds.ndim}")
    return holds.all(tuple(range(-count, 0))) if count else holds


class _IndependentConstraint(Constraint):
    """Joins the last batch dimensions of another constraint to its events."""

    def __init__(self, base_constraint: Constraint, reinterpreted_batch_ndims: int) -> None:
        self.base_constraint, self.reinterpreted_batch_ndims = base_constraint, reinterpreted_batch_ndims
        self.is_discrete = base_constraint.is_discrete
        self.event_dim = base_constraint.event_dim + reinterpreted_batch_ndims

    def check(self, value: Any) -> Tensor:
        return _all_of_last(self.base_constraint.check(value), self.reinterpreted_batch_ndims)

    def __repr__(self) -> str:
        return f"IndependentConstraint({self.base_constraint}, {self.reinterpreted_batch_ndims})"


class MixtureSameFamilyConstraint(Constraint):
    """The values that lie in every component's set."""

    def __init__(self, base_constraint: Constraint) -> None:
        self.base_constraint = base_constraint
        self.is_discrete, self.event_dim = base_constraint.is_discrete, base_constraint.event_dim

    def check(self, value: Any) -> Tensor:
        return self.base_constraint.check(value.unsqueeze(-1 - self.event_dim)).all(-1)


class _Real(Constraint):
    def check(self, value: Any) -> Tensor:
        return value == value


class _Boolean(Constraint):
    is_discrete = True

    def check(self, value: Any) -> Tensor:
        return (value == 0) | (value == 1)


class _FromBelow(Constraint):
    def __init__(self, lower_bound: Any) -> None:
        self.lower_bound = lower_bound


class _GreaterThan(_FromBelow):
    """The numbers above a bound."""

    def check(self, value: Any) -> Tensor:
        return value > self.lower_bound


class _GreaterThanEq(_FromBelow):
    """The numbers from a bound on."""

    def check(self, value: Any) -> Tensor:
        return value >= self.lower_bound


class _IntegerGreaterThan(_FromBelow):
    is_discrete = True

    def check(self, value: Any) -> Tensor:
        return (value % 1 == 0) & (value >= self.lower_bound)


class _LessThan(Constraint):
    """The numbers below a bound."""

    def __init__(self, upper_bound: Any) -> None:
        self.upper_bound = upper_bound

    def check(self, value: Any) -> Tensor:
        return value < self.upper_bound


class _Between(Constraint):
    def __init__(self, lower_bound: Any, upper_bound: Any) -> None:
        self.lower_bound, self.upper_bound = lower_bound, upper_bound

    def check(self, value: Any) -> Tensor:
        return (value >= self.lower_bound) & (value <= self.upper_bound)


class _Interval(_Between):
    """Both bounds belong to it."""


class _HalfOpenInterval(_Between):
    """The upper bound does not belong to it."""

    def check(self, value: Any) -> Tensor:
        return (value >= self.lower_bound) & (value < self.upper_bound)


class _IntegerInterval(_Between):
    """The integers between two bounds, both included."""

    is_discrete = True

    def check(self, value: Any) -> Tensor:
        return (value % 1 == 0) & super().check(value)


class _Simplex(Constraint):
    event_dim = 1

    def check(self, value: Any) -> Tensor:
        return (value >= 0).all(-1) & ((value.sum(-1) - 1).abs() < 1e-6)


class _OneHot(Constraint):
    is_discrete, event_dim = True, 1

    def check(self, value: Any) -> Tensor:
        return boolean.check(value).all(-1) & (value.sum(-1) == 1)


class _Multinomial(Constraint):
    """The vectors of counts whose sum is at most a bound."""

    is_discrete, event_dim = True, 1

    def __init__(self, upper_bound: Any) -> None:
        self.upper_bound = upper_bound

    def check(self, value: Any) -> Tensor:
        return (value >= 0).all(-1) & (value.sum(-1) <= self.upper_bound)


class _Square(Constraint):
    event_dim = 2

    def check(self, value: Any) -> Tensor:
        is_square = value.shape[-2] == value.shape[-1]
        return self._check_square(value) if is_square else value.new_zeros(value.shape[:-2], dtype=bool)

    def _check_square(self, value: Tensor) -> Tensor:
        return value.new_ones(value.shape[:-2], dtype=bool)


class _Symmetric(_Square):
    def _check_square(self, value: Tensor) -> Tensor:
        return _all_of_last(value.isclose(value.mT, atol=1e-6), 2)


class _PositiveDefinite(_Symmetric):
    def _check_square(self, value: Tensor) -> Tensor:
        return super()._check_square(value) & (linalg.cholesky_ex(value.detach()).info == 0)


class _PositiveSemidefinite(_Symmetric):
    def _check_square(self, value: Tensor) -> Tensor:
        return super()._check_square(value) & (linalg.eigvalsh(value.detach().nan_to_num()) >= 0).all(-1)


class _LowerTriangular(Constraint):
    event_dim = 2

    def check(self, value: Any) -> Tensor:
        return _all_of_last(value.tril() == value, 2)


class _LowerCholesky(_LowerTriangular):
    def check(self, value: Any) -> Tensor:
        return super().check(value) & (value.diagonal(0, -2, -1) > 0).all(-1)


class _Stack(Constraint):
    """A constraint for each slice along `dim`."""

    def __init__(self, cseq: Sequence[Constraint], dim: int = 0) -> None:
        self.cseq, self.dim = list(cseq), dim
        self.is_discrete = any(part.is_discrete for part in cseq)
        inner = max(part.event_dim for part in cseq)
        self.event_dim = inner + (dim + inner < 0)

    def check(self, value: Any) -> Tensor:
        checks = [part.check(piece) for part, piece in zip(self.cseq, value.unbind(self.dim))]
        return _C.operators["stack"](checks, self.dim)


class _Cat(Constraint):
    """A constraint for each run of `lengths` slices along `dim`."""

    def __init__(
        self, cseq: Sequence[Constraint], dim: int = 0, lengths: Sequence[int] | None = None
    ) -> None:
        self.cseq, self.dim, self.lengths = list(cseq), dim, list(lengths or [1] * len(cseq))
        self.is_discrete = any(part.is_discrete for part in cseq)
        self.event_dim = max(part.event_dim for part in cseq)

    def check(self, value: Any) -> Tensor:
        checks = [part.check(piece) for part, piece in zip(self.cseq, value.split(self.lengths, self.dim))]
        return _C.operators["cat"](checks, self.dim)


dependent = _Dependent()
dependent_property: Any = _DependentProperty
independent = _IndependentConstraint
greater_than, greater_than_eq, less_than = _GreaterThan, _GreaterThanEq, _LessThan
interval, half_open_interval, integer_interval = _Interval, _HalfOpenInterval, _IntegerInterval
multinomial, cat, stack = _Multinomial, _Cat, _Stack
real, boolean, simplex, one_hot = _Real(), _Boolean(), _Simplex(), _OneHot()
real_vector = independent(real, 1)
positive, nonnegative, unit_interval = greater_than(0.0), greater_than_eq(0.0), interval(0.0, 1.0)
nonnegative_integer, positive_integer = _IntegerGreaterThan(0), _IntegerGreaterThan(1)
square, symmetric = _Square(), _Symmetric()
positive_definite, positive_semidefinite = _PositiveDefinite(), _PositiveSemidefinite()
lower_triangular, lower_cholesky = _LowerTriangular(), _LowerCholesky()
