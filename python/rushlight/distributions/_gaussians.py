"""Normal distributions over vectors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

from .. import linalg
from .._creation import eye
from .._tensor import Tensor
from . import constraints
from .distribution import Distribution, Parametric
from .utils import _LOG_TWO_PI, _broadcast_shapes, lazy_property


def _times(matrices: Tensor, vectors: Tensor) -> Tensor:
    return vectors @ matrices.mT if matrices.ndim == 2 else (matrices @ vectors.unsqueeze(-1)).squeeze(-1)


def _whitened_squares(lower: Tensor, vectors: Tensor) -> Tensor:
    """The squared length of each vector after dividing it by its triangle."""
    shared = vectors.ndim - 1 - (lower.ndim - 2)
    if shared <= 0 or vectors.numel() == 0:
        return linalg.solve_triangular(lower, vectors.unsqueeze(-1), upper=False).square().sum((-2, -1))
    # The vectors that share a triangle become the columns of one system.
    columns = vectors.flatten(0, shared - 1).movedim(0, -1)
    squares = linalg.solve_triangular(lower, columns, upper=False).square().sum(-2)
    return squares.movedim(-1, 0).unflatten(0, vectors.shape[:shared])


def _half_log_determinant(lower: Tensor) -> Tensor:
    return lower.diagonal(0, -2, -1).log().sum(-1)


def _identity_like(x: Tensor) -> Tensor:
    return eye(x.size(-1), dtype=x.dtype, device=x.device)


class Gaussian(Parametric):
    """What the normal distributions over vectors share. `_lower` is the covariance's Cholesky factor."""

    support = constraints.real_vector
    has_rsample = True
    loc: Tensor
    _lower: Any

    def _as_batch(self, matrices: Tensor) -> Tensor:
        return matrices.expand((*self.batch_shape, -1, -1))

    def _squared_distance(self, offsets: Tensor) -> Tensor:
        return _whitened_squares(self._lower, offsets)

    def _log_volume(self) -> Tensor:
        return _half_log_determinant(self._lower)

    @property
    def mean(self) -> Tensor:
        return self.loc

    mode = mean

    @lazy_property
    def scale_tril(self) -> Tensor:
        """The covariance's lower triangular Cholesky factor."""
        return self._as_batch(self._lower)

    @lazy_property
    def covariance_matrix(self) -> Tensor:
        """The covariance."""
        return self._as_batch(self._lower @ self._lower.mT)

    @lazy_property
    def precision_matrix(self) -> Tensor:
        """The inverse of the covariance."""
        return self._as_batch(self._lower.cholesky_inverse())

    def expand(self, batch_shape: Sequence[int], _instance: Any = None) -> Any:
        new = super().expand(batch_shape, _instance)
        for name in vars(self).keys() & {"scale_tril", "covariance_matrix", "precision_matrix"}:
            setattr(new, name, new._as_batch(getattr(self, name)))
        return new

    def log_prob(self, value: Tensor) -> Tensor:
        distance = self._squared_distance(self._checked(value) - self.loc)
        return -0.5 * (self.event_shape[0] * _LOG_TWO_PI + distance) - self._log_volume()

    def entropy(self) -> Tensor:
        return (0.5 * self.event_shape[0] * (1 + _LOG_TWO_PI) + self._log_volume()).expand(self.batch_shape)


class MultivariateNormal(Gaussian):
    """The normal distribution with mean `loc` and one of a covariance, its inverse or its Cholesky factor."""

    arg_constraints: ClassVar = {
        "loc": constraints.real_vector,
        "covariance_matrix": constraints.positive_definite,
        "precision_matrix": constraints.positive_definite,
        "scale_tril": constraints.lower_cholesky,
    }

    def __init__(
        self,
        loc: Tensor,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        names = ("covariance_matrix", "precision_matrix", "scale_tril")
        pairs = zip(names, (covariance_matrix, precision_matrix, scale_tril))
        given = [(name, matrix) for name, matrix in pairs if matrix is not None]
        if len(given) != 1:
            raise ValueError(f"MultivariateNormal: give exactly one of {', '.join(names)}")
        name, matrix = given[0]
        if loc.ndim < 1 or matrix.ndim < 2:
            raise ValueError(f"MultivariateNormal: loc needs at least one dimension, and {name} two")
        batch_shape = _broadcast_shapes(loc.shape[:-1], matrix.shape[:-2])
        self.loc = loc.expand((*batch_shape, -1))
        setattr(self, name, matrix.expand((*batch_shape, -1, -1)))
        Distribution.__init__(self, batch_shape, loc.shape[-1:], validate_args)
        if precision_matrix is not None:
            # With rows and columns reversed, the factor is that of the inverse, inverted.
            inverse = linalg.cholesky(matrix.flip(-2, -1)).flip(-2, -1).mT
            self._lower = linalg.solve_triangular(inverse, _identity_like(matrix), upper=False)
        else:
            self._lower = matrix if covariance_matrix is None else linalg.cholesky(matrix)

    @property
    def variance(self) -> Tensor:
        return self._lower.square().sum(-1).expand(self._extended_shape())

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.loc + _times(
            self._lower, self.loc.new_empty(self._extended_shape(sample_shape)).normal_()
        )


class LowRankMultivariateNormal(Gaussian):
    """The normal distribution whose covariance is `cov_factor @ cov_factor.mT` plus a diagonal."""

    arg_constraints: ClassVar = {
        "loc": constraints.real_vector,
        "cov_factor": constraints.independent(constraints.real, 2),
        "cov_diag": constraints.independent(constraints.positive, 1),
    }

    def __init__(
        self, loc: Tensor, cov_factor: Tensor, cov_diag: Tensor, validate_args: bool | None = None
    ) -> None:
        event_shape = loc.shape[-1:]
        if not event_shape or cov_factor.shape[-2:-1] != event_shape or cov_diag.shape[-1:] != event_shape:
            shapes = ", ".join(str(list(x.shape)) for x in (loc, cov_factor, cov_diag))
            raise ValueError(
                f"LowRankMultivariateNormal: needs [*, n], [*, n, rank] and [*, n], not {shapes}"
            )
        batch_shape = _broadcast_shapes(loc.shape[:-1], cov_factor.shape[:-2], cov_diag.shape[:-1])
        self.loc, self.cov_diag = loc.expand((*batch_shape, -1)), cov_diag.expand((*batch_shape, -1))
        self.cov_factor = cov_factor.expand((*batch_shape, -1, -1))
        Distribution.__init__(self, batch_shape, event_shape, validate_args)
        # By Woodbury's identity, only a matrix of the rank's size need be factored.
        self._factor, self._diagonal = cov_factor, cov_diag
        self._projection = cov_factor.mT / cov_diag.unsqueeze(-2)
        self._inner = linalg.cholesky(self._projection @ cov_factor + _identity_like(cov_factor))

    @lazy_property
    def _lower(self) -> Tensor:
        diagonal = self._diagonal.unsqueeze(-1) * _identity_like(self._diagonal)
        return linalg.cholesky(self._factor @ self._factor.mT + diagonal)

    def _squared_distance(self, offsets: Tensor) -> Tensor:
        explained = _whitened_squares(self._inner, _times(self._projection, offsets))
        return (offsets.square() / self._diagonal).sum(-1) - explained

    def _log_volume(self) -> Tensor:
        return _half_log_determinant(self._inner) + 0.5 * self._diagonal.log().sum(-1)

    @property
    def variance(self) -> Tensor:
        return self.cov_factor.square().sum(-1) + self.cov_diag

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        shape = self._extended_shape(sample_shape)
        shared = _times(self._factor, self.loc.new_empty((*shape[:-1], self._factor.size(-1))).normal_())
        return self.loc + shared + self._diagonal.sqrt() * self.loc.new_empty(shape).normal_()
