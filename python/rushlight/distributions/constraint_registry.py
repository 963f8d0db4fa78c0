"""For each constraint, a transform from the real numbers into its set."""

from __future__ import annotations

from typing import Any, Callable

from . import constraints, transforms
from .transforms import AffineTransform, ComposeTransform, Transform


class ConstraintRegistry:
    """Calling it with a constraint gives the transform that was registered for the constraint's class."""

    def __init__(self) -> None:
        self._registry: dict[type, Callable[[Any], Transform]] = {}

    def register(self, constraint: Any, factory: Callable[[Any], Transform] | None = None) -> Any:
        """Registers a function from a constraint to a transform. Without `factory`, it is a decorator."""
        kind = constraint if isinstance(constraint, type) else type(constraint)
        if not issubclass(kind, constraints.Constraint):
            raise TypeError(f"register: expected a Constraint or a class of them, not {constraint!r}")
        if factory is None:
            return lambda factory: self.register(kind, factory)
        self._registry[kind] = factory
        return factory

    def __call__(self, constraint: constraints.Constraint) -> Transform:
        if type(constraint) not in self._registry:
            raise NotImplementedError(f"no transform is registered for the constraint {constraint}")
        return self._registry[type(constraint)](constraint)


def _above(constraint: Any) -> Transform:
    return ComposeTransform([transforms.ExpTransform(), AffineTransform(constraint.lower_bound, 1)])


def _below(constraint: Any) -> Transform:
    return ComposeTransform([transforms.ExpTransform(), AffineTransform(constraint.upper_bound, -1)])


def _between(constraint: Any) -> Transform:
    low, high = constraint.lower_bound, constraint.upper_bound
    return ComposeTransform([transforms.SigmoidTransform(), AffineTransform(low, high - low)])


def _registry(simplex: type[Transform]) -> ConstraintRegistry:
    find = ConstraintRegistry()
    factories: dict[Any, Callable[[Any], Transform]] = {
        constraints.real: lambda _: transforms.identity_transform,
        constraints.greater_than: _above,
        constraints.greater_than_eq: _above,
        constraints.less_than: _below,
        constraints.interval: _between,
        constraints.half_open_interval: _between,
        constraints.simplex: lambda _: simplex(),
        constraints.independent: lambda given: transforms.IndependentTransform(
            find(given.base_constraint), given.reinterpreted_batch_ndims
        ),
        constraints.cat: lambda given: transforms.CatTransform(
            [*map(find, given.cseq)], given.dim, given.lengths
        ),
        constraints.stack: lambda given: transforms.StackTransform([*map(find, given.cseq)], given.dim),
    }
    for constraint, factory in factories.items():
        find.register(constraint, factory)
    return find


# The first gives bijections. The second gives what is better to optimize through.
biject_to = _registry(transforms.StickBreakingTransform)
transform_to = _registry(transforms.SoftmaxTransform)
transform_to.register(constraints.lower_cholesky, lambda _: transforms.LowerCholeskyTransform())
transform_to.register(constraints.positive_definite, lambda _: transforms.PositiveDefiniteTransform())
transform_to.register(constraints.positive_semidefinite, lambda _: transforms.PositiveDefiniteTransform())
