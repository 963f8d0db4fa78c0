"""Special functions. Each is computed in float64 and rounded once."""

from __future__ import annotations

from typing import Any, Callable

from . import _C, _missing
from ._delivery import deliver
from ._polynomials import polynomial as _polynomial
from ._tensor import Tensor

_ops = _C.operators
__getattr__ = _missing.missing_name_hook(__name__)

digamma = psi = _ops["digamma"]
erf = _ops["erf"]
erfc = _ops["erfc"]
erfinv = _ops["erfinv"]
exp2 = _ops["exp2"]
expit = _ops["sigmoid"]
expm1 = _ops["expm1"]
gammainc = _ops["igamma"]
gammaincc = _ops["igammac"]
gammaln = _ops["lgamma"]
i0 = _ops["i0"]
log1p = _ops["log1p"]
log_softmax = _ops["log_softmax"]
logit = _ops["logit"]
logsumexp = _ops["logsumexp"]
multigammaln = _ops["mvlgamma"]
round = _ops["round"]
sinc = _ops["sinc"]
softmax = _ops["softmax"]
xlogy = _ops["xlogy"]


def _of_one_tensor(name: str, doc: str) -> Callable[..., Tensor]:
    operator = _ops[f"special_{name}"]

    def function(input: Tensor, *, out: Tensor | None = None) -> Tensor:
        return deliver(operator(input), out)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    return function


entr = _of_one_tensor("entr", "`-input * log(input)`, which is 0 at zero and -inf below.")
erfcx = _of_one_tensor("erfcx", "`exp(input ** 2) * erfc(input)`, without overflow.")
i0e = _of_one_tensor("i0e", "`exp(-abs(input)) * i0(input)`, without overflow.")
i1 = _of_one_tensor("i1", "The modified Bessel function of the first kind and order 1.")
i1e = _of_one_tensor("i1e", "`exp(-abs(input)) * i1(input)`, without overflow.")
log_ndtr = _of_one_tensor("log_ndtr", "The logarithm of `ndtr`, accurate in both tails.")
ndtr = _of_one_tensor("ndtr", "The standard normal distribution function.")
ndtri = _of_one_tensor("ndtri", "The inverse of `ndtr`.")
modified_bessel_i0, modified_bessel_i1 = i0, i1

chebyshev_polynomial_t = _polynomial("chebyshev_polynomial_t")
chebyshev_polynomial_u = _polynomial("chebyshev_polynomial_u")
chebyshev_polynomial_v = _polynomial("chebyshev_polynomial_v")
chebyshev_polynomial_w = _polynomial("chebyshev_polynomial_w")
shifted_chebyshev_polynomial_t = _polynomial("shifted_chebyshev_polynomial_t")
shifted_chebyshev_polynomial_u = _polynomial("shifted_chebyshev_polynomial_u")
shifted_chebyshev_polynomial_v = _polynomial("shifted_chebyshev_polynomial_v")
shifted_chebyshev_polynomial_w = _polynomial("shifted_chebyshev_polynomial_w")
hermite_polynomial_h = _polynomial("hermite_polynomial_h")
hermite_polynomial_he = _polynomial("hermite_polynomial_he")
laguerre_polynomial_l = _polynomial("laguerre_polynomial_l")
legendre_polynomial_p = _polynomial("legendre_polynomial_p")


def polygamma(n: int, input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The derivative of order `n` of `digamma`."""
    return deliver(_ops["polygamma"](input, n), out)


def _of_two(name: str, input: Any, other: Any, out: Tensor | None) -> Tensor:
    if not (isinstance(input, Tensor) or isinstance(other, Tensor)):
        raise TypeError(f"{name}: one of the two arguments must be a tensor")
    return deliver(_ops[f"special_{name}"](input, other), out)


def xlog1py(input: Any, other: Any, *, out: Tensor | None = None) -> Tensor:
    """`input * log1p(other)`, and 0 where `input` is 0."""
    return _of_two("xlog1py", input, other, out)


def zeta(input: Any, other: Any, *, out: Tensor | None = None) -> Tensor:
    """The Hurwitz zeta function: the sum of `(k + other) ** -input` over k = 0, 1, 2 and so on."""
    return _of_two("zeta", input, other, out)
