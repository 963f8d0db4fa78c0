"""Reductions and normalizations that pass over the elements where a mask is false."""

from __future__ import annotations

import math as _math
from typing import Any

from . import _C, _missing
from ._dtypes import bool_, iinfo, int64
from ._tensor import Tensor

__all__ = [
    "amax",
    "amin",
    "argmax",
    "argmin",
    "cumprod",
    "cumsum",
    "log_softmax",
    "logaddexp",
    "logsumexp",
    "mean",
    "median",
    "norm",
    "normalize",
    "prod",
    "softmax",
    "softmin",
    "std",
    "sum",
    "var",
]
__getattr__ = _missing.missing_name_hook(__name__)


def _filled(input: Tensor, mask: Tensor | None, value: Any, dtype: Any = None) -> Tensor:
    """`input` in `dtype`, with `value` where the mask is false. An infinity stands for an integer's limit."""
    x = input if dtype is None else input.to(dtype)
    if mask is None:
        return x
    if value in (-_math.inf, _math.inf) and not x.is_floating_point():
        least, most = (False, True) if x.dtype is bool_ else (iinfo(x.dtype).min, iinfo(x.dtype).max)
        value = least if value < 0 else most
    return x.masked_fill(~mask.bool().expand(x.shape), value)


def _count(input: Tensor, mask: Tensor | None, dim: Any, keepdim: bool) -> Tensor:
    return _filled(input.new_ones(input.shape, dtype=int64), mask, 0).sum(dim, keepdim)


def sum(
    input: Tensor, dim: Any = None, *, keepdim: bool = False, dtype: Any = None, mask: Tensor | None = None
) -> Tensor:
    """The sum of the chosen elements."""
    return _filled(input, mask, 0).sum(dim, keepdim, dtype=dtype)


def prod(
    input: Tensor, dim: Any = None, *, keepdim: bool = False, dtype: Any = None, mask: Tensor | None = None
) -> Tensor:
    """The product of the chosen elements."""
    return _filled(input, mask, 1).prod(dim, keepdim, dtype=dtype)


def cumsum(input: Tensor, dim: int, *, dtype: Any = None, mask: Tensor | None = None) -> Tensor:
    """The running sum of the chosen elements."""
    return _filled(input, mask, 0).cumsum(dim, dtype=dtype or input.dtype)


def cumprod(input: Tensor, dim: int, *, dtype: Any = None, mask: Tensor | None = None) -> Tensor:
    """The running product of the chosen elements."""
    return _filled(input, mask, 1).cumprod(dim, dtype=dtype or input.dtype)


def amax(
    input: Tensor, dim: Any = None, *, keepdim: bool = False, dtype: Any = None, mask: Tensor | None = None
) -> Tensor:
    """The greatest chosen element."""
    return _filled(input, mask, -_math.inf).amax(dim, keepdim).to(dtype)


def amin(
    input: Tensor, dim: Any = None, *, keepdim: bool = False, dtype: Any = None, mask: Tensor | None = None
) -> Tensor:
    """The least chosen element."""
    return _filled(input, mask, _math.inf).amin(dim, keepdim).to(dtype)


def argmax(
    input: Tensor,
    dim: int | None = None,
    *,
    keepdim: bool = False,
    dtype: Any = None,
    mask: Tensor | None = None,
) -> Tensor:
    """The position of the greatest chosen element, in the input's dtype unless another is named."""
    return _filled(input, mask, -_math.inf).argmax(dim, keepdim).to(dtype or input.dtype)


def argmin(
    input: Tensor,
    dim: int | None = None,
    *,
    keepdim: bool = False,
    dtype: Any = None,
    mask: Tensor | None = None,
) -> Tensor:
    """The position of the least chosen element, in the input's dtype unless another is named."""
    return _filled(input, mask, _math.inf).argmin(dim, keepdim).to(dtype or input.dtype)


def mean(
    input: Tensor, dim: Any = None, *, keepdim: bool = False, dtype: Any = None, mask: Tensor | None = None
) -> Tensor:
    """The mean of the chosen elements; NaN where there are none."""
    if not ((dtype or input.dtype).is_floating_point or (dtype or input.dtype).is_complex):
        raise ValueError(f"masked.mean: needs a floating dtype, not {dtype or input.dtype}")
    return sum(input, dim, keepdim=keepdim, dtype=dtype, mask=mask) / _count(input, mask, dim, keepdim)


def median(
    input: Tensor, dim: int = -1, *, keepdim: bool = False, dtype: Any = None, mask: Tensor | None = None
) -> Tensor:
    """The median of the chosen elements."""
    found = _filled(input, mask, _math.nan, None if input.is_floating_point() else float).nanmedian(
        dim, keepdim
    )[0]
    if not input.is_floating_point() and found.isnan().any():
        raise ValueError("masked.median: the mask leaves a row of integers with no elements")
    return found.to(dtype or input.dtype)


def logsumexp(
    input: Tensor, dim: Any = None, *, keepdim: bool = False, dtype: Any = None, mask: Tensor | None = None
) -> Tensor:
    """log(sum(exp(input))) over the chosen elements."""
    dims = list(range(input.ndim)) or [0] if dim in (None, ()) else dim
    return _filled(input, mask, -_math.inf).logsumexp(dims, keepdim).to(dtype or input.dtype)


def logaddexp(
    input: Tensor,
    other: Tensor,
    *,
    dtype: Any = None,
    input_mask: Tensor | None = None,
    other_mask: Tensor | None = None,
) -> Tensor:
    """log(exp(input) + exp(other)), where an element that is not chosen adds nothing."""
    return (
        _filled(input, input_mask, -_math.inf)
        .logaddexp(_filled(other, other_mask, -_math.inf))
        .to(dtype or input.dtype)
    )


def norm(
    input: Tensor,
    ord: float = 2.0,
    dim: Any = None,
    *,
    keepdim: bool = False,
    dtype: Any = None,
    mask: Tensor | None = None,
) -> Tensor:
    """The vector norm of the chosen elements."""
    return _filled(input, mask, _math.inf if ord < 0 else 0, dtype).norm(ord, dim, keepdim)


def var(
    input: Tensor,
    dim: Any = None,
    unbiased: bool | None = None,
    *,
    correction: float | None = None,
    keepdim: bool = False,
    dtype: Any = None,
    mask: Tensor | None = None,
) -> Tensor:
    """The variance of the chosen elements, dividing by their count less `correction`, by default 1."""
    if unbiased is not None and correction is not None:
        raise TypeError("masked.var: give unbiased or correction, not both")
    lost = correction if correction is not None else unbiased is not False
    kind = dtype or input.dtype
    kind = kind if kind.is_floating_point else _C.get_default_dtype()
    x = input.to(_C.promote_types(kind, _C.get_default_dtype()))
    squares = sum((x - mean(x, dim, keepdim=True, mask=mask)).square(), dim, keepdim=keepdim, mask=mask)
    return (squares / (_count(x, mask, dim, keepdim) - float(lost)).clamp(min=0)).to(kind)


def std(
    input: Tensor,
    dim: Any = None,
    unbiased: bool | None = None,
    *,
    correction: float | None = None,
    keepdim: bool = False,
    dtype: Any = None,
    mask: Tensor | None = None,
) -> Tensor:
    """The square root of `var`."""
    return var(input, dim, unbiased, correction=correction, keepdim=keepdim, dtype=dtype, mask=mask).sqrt()


def softmax(input: Tensor, dim: int, *, dtype: Any = None, mask: Tensor | None = None) -> Tensor:
    """The softmax of the chosen elements; the others get 0."""
    return _filled(input, mask, -_math.inf, dtype).softmax(dim)


def log_softmax(input: Tensor, dim: int, *, dtype: Any = None, mask: Tensor | None = None) -> Tensor:
    """The logarithm of `softmax`."""
    return _filled(input, mask, -_math.inf, dtype).log_softmax(dim)


def softmin(input: Tensor, dim: int, *, dtype: Any = None, mask: Tensor | None = None) -> Tensor:
    """`softmax` of the negated input."""
    return softmax(-input, dim, dtype=dtype, mask=mask)


def normalize(
    input: Tensor, ord: float, dim: int, *, eps: float = 1e-12, dtype: Any = None, mask: Tensor | None = None
) -> Tensor:
    """The chosen elements divided by their norm, or by `eps` if that is greater; the others get 0."""
    return _filled(input, mask, 0, dtype) / norm(input, ord, dim, keepdim=True, dtype=dtype, mask=mask).clamp(
        min=eps
    )
