"""What a transform is, and the ways to combine transforms."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from typing import Any

from .. import _C
from .._tensor import Tensor
from . import constraints
from .utils import _sum_rightmost


class Transform:
    """A function with an inverse. A subclass defines `_call`, `_inverse` and `log_abs_det_jacobian`.

    With `cache_size=1` it remembers its last argument and result, so that inverting that result is exact.
    """

    bijective: Any = False
    domain: Any
    codomain: Any

    def __init__(self, cache_size: int = 0) -> None:
        if cache_size not in (0, 1):
            raise ValueError(f"cache_size must be 0 or 1, not {cache_size}")
        self._cache_size = cache_size
        self._cached_x_y: tuple[Any, Any] = (None, None)
        super().__init__()

    @property
    def event_dim(self) -> int:
        """How many last dimensions it mixes."""
        if self.domain.event_dim != self.codomain.event_dim:
            raise ValueError("this transform changes event_dim; ask its domain or its codomain")
        return self.domain.event_dim

    @property
    def inv(self) -> Transform:
        """The inverse transform."""
        return _InverseTransform(self)

    @property
    def sign(self) -> Any:
        """1 where the function rises, and -1 where it falls."""
        raise NotImplementedError(f"{type(self).__name__} does not define sign")

    def with_cache(self, cache_size: int = 1) -> Transform:
        """This transform with another `cache_size`."""
        if cache_size == self._cache_size:
            return self
        twin = copy.copy(self)
        Transform.__init__(twin, cache_size)
        return twin

    def __call__(self, x: Tensor) -> Tensor:
        if not self._cache_size:
            return self._call(x)
        if x is not self._cached_x_y[0]:
            self._cached_x_y = (x, self._call(x))
        return self._cached_x_y[1]

    def _inv_call(self, y: Tensor) -> Tensor:
        if not self._cache_size:
            return self._inverse(y)
        if y is not self._cached_x_y[1]:
            self._cached_x_y = (self._inverse(y), y)
        return self._cached_x_y[0]

    def _call(self, x: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} does not define _call")

    def _inverse(self, y: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} does not define _inverse")

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        """The logarithm of the factor by which volume grows on the way from `x` to its result `y`."""
        raise NotImplementedError(f"{type(self).__name__} does not define log_abs_det_jacobian")

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        """The shape of the result for an argument of this shape."""
        return shape

    def inverse_shape(self, shape: Sequence[int]) -> Sequence[int]:
        """The same for the inverse."""
        return shape

    def _settings(self) -> Any:
        """What two equal transforms of this class share."""
        return id(self)

    def __eq__(self, other: Any) -> bool:
        return type(other) is type(self) and self._settings() == other._settings()

    def __hash__(self) -> int:
        return hash(type(self))

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class _InverseTransform(Transform):
    def __init__(self, transform: Transform) -> None:
        super().__init__(transform._cache_size)
        self._inv = transform

    domain = property(lambda self: self._inv.codomain)
    codomain = property(lambda self: self._inv.domain)
    bijective = property(lambda self: self._inv.bijective)
    sign = property(lambda self: self._inv.sign)
    inv = property(lambda self: self._inv)

    def with_cache(self, cache_size: int = 1) -> Transform:
        return self._inv.with_cache(cache_size).inv

    def __call__(self, x: Tensor) -> Tensor:
        return self._inv._inv_call(x)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return -self._inv.log_abs_det_jacobian(y, x)

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return self._inv.inverse_shape(shape)

    def inverse_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return self._inv.forward_shape(shape)

    def _settings(self) -> Any:
        return self._inv

    def __repr__(self) -> str:
        return f"_InverseTransform({self._inv})"


def _widened(constraint: constraints.Constraint, event_dim: int) -> constraints.Constraint:
    extra = event_dim - constraint.event_dim
    return constraints.independent(constraint, extra) if extra > 0 else constraint


class ComposeTransform(Transform):
    """Each of `parts` in turn."""

    def __init__(self, parts: Sequence[Transform], cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.parts = [part.with_cache(cache_size) for part in parts] if cache_size else list(parts)

    bijective = property(lambda self: all(part.bijective for part in self.parts))
    sign = property(lambda self: math.prod(part.sign for part in self.parts))
    inv = property(lambda self: ComposeTransform([part.inv for part in reversed(self.parts)]))
    domain = property(lambda self: self.inv.codomain)

    @property
    def codomain(self) -> constraints.Constraint:
        event_dim = 0
        for part in self.parts:
            event_dim = max(event_dim - part.domain.event_dim, 0) + part.codomain.event_dim
        return _widened(self.parts[-1].codomain, event_dim) if self.parts else constraints.real

    def with_cache(self, cache_size: int = 1) -> Transform:
        return self if cache_size == self._cache_size else ComposeTransform(self.parts, cache_size)

    def __call__(self, x: Tensor) -> Tensor:
        for part in self.parts:
            x = part(x)
        return x

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        total, event_dim = x.new_zeros(() if self.parts else x.shape), self.domain.event_dim
        for count, part in enumerate(self.parts, 1):
            result, outer = y if count == len(self.parts) else part(x), event_dim - part.domain.event_dim
            total = total + _sum_rightmost(part.log_abs_det_jacobian(x, result), outer)
            x, event_dim = result, outer + part.codomain.event_dim
        return total

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        for part in self.parts:
            shape = part.forward_shape(shape)
        return shape

    def inverse_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return self.inv.forward_shape(shape)

    def _settings(self) -> Any:
        return self.parts

    def __repr__(self) -> str:
        return "ComposeTransform(\n    " + ",\n    ".join(map(repr, self.parts)) + "\n)"


class IndependentTransform(ComposeTransform):
    """A transform that counts more of the last dimensions as one event."""

    def __init__(
        self, base_transform: Transform, reinterpreted_batch_ndims: int, cache_size: int = 0
    ) -> None:
        super().__init__([base_transform], cache_size)
        self.base_transform, self.reinterpreted_batch_ndims = self.parts[0], reinterpreted_batch_ndims

    inv = property(lambda self: IndependentTransform(self.base_transform.inv, self.reinterpreted_batch_ndims))

    @property
    def codomain(self) -> constraints.Constraint:
        return constraints.independent(self.base_transform.codomain, self.reinterpreted_batch_ndims)

    def with_cache(self, cache_size: int = 1) -> Transform:
        return IndependentTransform(self.base_transform, self.reinterpreted_batch_ndims, cache_size)

    def __repr__(self) -> str:
        return f"IndependentTransform({self.base_transform}, {self.reinterpreted_batch_ndims})"


class CatTransform(Transform):
    """A transform for each run of `lengths` slices along `dim`."""

    def __init__(
        self,
        tseq: Sequence[Transform],
        dim: int = 0,
        lengths: Sequence[int] | None = None,
        cache_size: int = 0,
    ) -> None:
        super().__init__(cache_size)
        self.transforms, self.dim, self.lengths = list(tseq), dim, list(lengths or [1] * len(tseq))
        self.bijective = all(part.bijective for part in tseq)
        self.domain = constraints.cat([part.domain for part in tseq], dim, self.lengths)
        self.codomain = constraints.cat([part.codomain for part in tseq], dim, self.lengths)

    def _pieces(self, x: Tensor) -> Sequence[Tensor]:
        return x.split(self.lengths, self.dim)

    def _joined(self, pieces: list[Tensor], dim: int) -> Tensor:
        return _C.operators["cat"](pieces, dim)

    def _call(self, x: Tensor) -> Tensor:
        return self._joined([part(piece) for part, piece in zip(self.transforms, self._pieces(x))], self.dim)

    def _inverse(self, y: Tensor) -> Tensor:
        return self._joined(
            [part.inv(piece) for part, piece in zip(self.transforms, self._pieces(y))], self.dim
        )

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        event_dim = max(part.event_dim for part in self.transforms)
        terms = [
            _sum_rightmost(part.log_abs_det_jacobian(before, after), event_dim - part.event_dim)
            for part, before, after in zip(self.transforms, self._pieces(x), self._pieces(y))
        ]
        dim = self.dim % x.ndim
        return self._joined(terms, dim) if dim < x.ndim - event_dim else sum(terms[1:], terms[0])


class StackTransform(CatTransform):
    """A transform for each slice along `dim`."""

    def __init__(self, tseq: Sequence[Transform], dim: int = 0, cache_size: int = 0) -> None:
        super().__init__(tseq, dim, None, cache_size)

    def _pieces(self, x: Tensor) -> Sequence[Tensor]:
        return [piece.squeeze(self.dim) for piece in super()._pieces(x)]

    def _joined(self, pieces: list[Tensor], dim: int) -> Tensor:
        return _C.operators["stack"](pieces, dim)
