"""The classical orthogonal polynomials, for `special`. They read their degrees, and have no gradient."""

from __future__ import annotations

from typing import Any, Callable

from ._complex.functions import result_type
from ._creation import as_tensor
from ._delivery import deliver
from ._dtypes import float64, get_default_dtype
from ._functions.reshaping import broadcast_tensors
from ._tensor import Tensor

_HIGHEST_DEGREE = 10_000

# From x, the degree k, and the polynomials of degrees k and k - 1, gives that of degree k + 1.
_Step = Callable[[Tensor, int, Tensor, Tensor], Tensor]


def _chebyshev(first: Callable[[Tensor], Tensor]) -> _Step:
    return lambda x, k, now, before: 2 * x * now - before if k else first(x)


_STEPS: dict[str, _Step] = {
    "chebyshev_polynomial_t": _chebyshev(lambda x: x),
    "chebyshev_polynomial_u": _chebyshev(lambda x: 2 * x),
    "chebyshev_polynomial_v": _chebyshev(lambda x: 2 * x - 1),
    "chebyshev_polynomial_w": _chebyshev(lambda x: 2 * x + 1),
    "hermite_polynomial_h": lambda x, k, now, before: 2 * (x * now - k * before),
    "hermite_polynomial_he": lambda x, k, now, before: x * now - k * before,
    "laguerre_polynomial_l": lambda x, k, now, before: ((2 * k + 1 - x) * now - k * before) / (k + 1),
    "legendre_polynomial_p": lambda x, k, now, before: ((2 * k + 1) * x * now - k * before) / (k + 1),
}


def polynomial(name: str) -> Callable[..., Tensor]:
    """The function of this name. A shifted polynomial has [0, 1] where the plain one has [-1, 1]."""
    step = _STEPS[name.removeprefix("shifted_")]

    def function(x: Any, n: Any, *, out: Tensor | None = None) -> Tensor:
        if not (isinstance(x, Tensor) or isinstance(n, Tensor)):
            raise TypeError(f"{name}: one of the two arguments must be a tensor")
        kind = result_type(x, n)
        if kind.is_complex:
            raise NotImplementedError(f"{name}: Rushlight does not support this for complex values")
        device = (x if isinstance(x, Tensor) else n).device
        points, degrees = broadcast_tensors(*(as_tensor(each, float64, device).detach() for each in (x, n)))
        points, degrees = 2 * points - 1 if name.startswith("shifted") else points, degrees.trunc()
        highest = degrees.nan_to_num().max().item() if degrees.numel() else 0
        if highest > _HIGHEST_DEGREE:
            raise RuntimeError(f"{name}: the degree must be at most {_HIGHEST_DEGREE}, not {highest:g}")
        result = before = points.new_zeros(points.shape)
        now = before + 1
        for degree in range(int(highest) + 1):
            result = now.where(degrees == degree, result)
            now, before = step(points, degree, now, before), now
        return deliver(result.to(kind if kind.is_floating_point else get_default_dtype()), out)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = "The polynomial of degree `n` at `x`, or 0 for a negative degree."
    return function
