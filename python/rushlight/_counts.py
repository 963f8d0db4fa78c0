"""Random counts and gamma variables. These samplers read their parameters, which ends a compiled record."""

from __future__ import annotations

from . import _C
from ._dtypes import finfo
from ._functions.reshaping import broadcast_tensors
from ._sampling import _floating, _stream
from ._tensor import Tensor
from .random import Generator

__all__ = ["_standard_gamma", "binomial", "poisson"]


def poisson(input: Tensor, generator: Generator | None = None) -> Tensor:
    """A draw from the Poisson distribution for each rate in `input`."""
    kind = _floating("poisson", input.dtype)
    return (
        input.new_empty(input.shape) if input.is_meta else _stream(generator, input)._poisson(input).to(kind)
    )


def binomial(count: Tensor, prob: Tensor, generator: Generator | None = None) -> Tensor:
    """The number of successes in `count` trials, each of probability `prob`."""
    kind = _floating("binomial", count.dtype)
    _floating("binomial", prob.dtype)
    count, prob = broadcast_tensors(count, prob)
    return (
        count.new_empty(count.shape)
        if count.is_meta
        else _stream(generator, count)._binomial(count, prob).to(kind)
    )


def _standard_gamma(input: Tensor, generator: Generator | None = None) -> Tensor:
    """A draw from the gamma distribution of rate 1 for each concentration, through which gradients flow."""
    kind = _floating("gamma", input.dtype)
    draws = (
        input.new_empty(input.shape) if input.is_meta else _stream(generator, input)._gamma(input).to(kind)
    )
    return _C.operators["_gamma_draw"](input, draws.clamp(min=finfo(kind).tiny))
