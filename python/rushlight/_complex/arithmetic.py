"""Arithmetic, elementary functions, comparisons, and the reductions that are not linear."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Callable

from .. import _C
from .._dtypes import complex64
from .._tensor import Tensor
from .functions import complex_result_type, is_complex_value, joined
from .parts import FORMS, form_of, split_all
from .tensor import ComplexTensor, pairs_of, wrap

_ops = _C.operators
_LARGEST_REPEATED_POWER = 64


def _scaled(value: Any, factor: Any) -> Any:
    return value if isinstance(factor, int) and factor == 1 else value * factor


@form_of("add")
def _add(input: Any, other: Any, *, alpha: Any = 1) -> Tensor:
    a, b, c, d = split_all(input, _scaled(other, alpha))
    return joined(a + c, b + d)


@form_of("sub")
def _sub(input: Any, other: Any, *, alpha: Any = 1) -> Tensor:
    a, b, c, d = split_all(input, _scaled(other, alpha))
    return joined(a - c, b - d)


def _by_real(operation: Callable[[Any, Any], Tensor], z: Tensor, x: Any) -> Tensor:
    precision = complex_result_type(z, x).to_real()
    operand = x._to_dtype(precision).unsqueeze(-1) if isinstance(x, Tensor) else x
    return wrap(operation(pairs_of(z)._to_dtype(precision), operand))


@form_of("mul")
def _mul(input: Any, other: Any) -> Tensor:
    for z, x in ((input, other), (other, input)):
        if isinstance(z, ComplexTensor) and not is_complex_value(x):
            return _by_real(_ops["mul"], z, x)
    if isinstance(input, ComplexTensor) and isinstance(other, ComplexTensor) and input.dtype is other.dtype:
        return wrap(_ops["complex_product"](pairs_of(input), pairs_of(other)))
    a, b, c, d = split_all(input, other)
    return joined(a * c - b * d, a * d + b * c)


def _unit_of(x: Tensor, y: Tensor) -> Tensor:
    """A constant near the larger part. Dividing by it keeps squares from overflowing."""
    larger = x.detach().abs().maximum(y.detach().abs())
    return larger.where((larger > 0) & (larger < math.inf), 1)


@form_of("div", "true_divide")
def _div(input: Any, other: Any, *, rounding_mode: str | None = None) -> Tensor:
    if rounding_mode is not None:
        raise NotImplementedError(f"div: rounding_mode={rounding_mode!r} has no meaning for complex values")
    if not is_complex_value(other) and isinstance(input, Tensor):
        return _by_real(_ops["div"], input, other)
    a, b, c, d = split_all(input, other)
    unit = _unit_of(c, d)
    # Dividing by zero divides each part by zero.
    x, y = (c / unit).masked_fill((c == 0) & (d == 0), 1), d / unit
    scale = c * x + d * y
    return joined((a * x + b * y) / scale, (b * x - a * y) / scale)


@form_of("abs")
def _abs(input: Tensor) -> Tensor:
    if input.dtype is complex64:
        return _ops["norm"](pairs_of(input).double(), 2, -1).float()
    unit = _unit_of(input.real, input.imag)
    return _ops["norm"](pairs_of(input) / unit.unsqueeze(-1), 2, -1) * unit


@form_of("exp")
def _exp(input: Tensor) -> Tensor:
    size, turn = input.real.exp(), input.imag
    return joined(size * turn.cos(), size.masked_fill((turn == 0) & size.isinf(), 1) * turn.sin())


@form_of("expm1")
def _expm1(input: Tensor) -> Tensor:
    x, y = split_all(input)
    return joined(x.expm1() * y.cos() - 2 * (y / 2).sin().square(), x.exp() * y.sin())


@form_of("log1p")
def _log1p(input: Tensor) -> Tensor:
    is_small = input.abs() < 0.5
    x, y = split_all(input.where(is_small, 0))
    size = (0.5 * (x * (2 + x) + y * y).log1p()).where(is_small, (1 + input).abs().log())
    return joined(size, (1 + input).angle())


@form_of("sqrt")
def _sqrt(input: Tensor) -> Tensor:
    x, y = split_all(input)
    is_right, is_below = x >= 0, (y < 0) | (1 / y.detach() < 0)
    larger = (0.5 * input.abs() + 0.5 * x.where(is_right, -x)).sqrt()
    smaller = y / (2 * larger).masked_fill(larger == 0, 1)
    return joined(
        larger.where(is_right, (-smaller).where(is_below, smaller)),
        smaller.where(is_right, (-larger).where(is_below, larger)),
    )


@form_of("tanh")
def _tanh(input: Tensor) -> Tensor:
    x, y = split_all(input)
    # Beyond this bound the cosine's share is zero in any case, and its derivative would be NaN.
    bound = 40 if input.dtype is complex64 else 350
    slope, flat = x.tanh(), x.clamp(-bound, bound).cosh().reciprocal().square()
    scale = slope * slope + flat * y.cos().square()
    return joined(slope / scale, flat * y.sin() * y.cos() / scale)


@form_of("pow")
def _pow(input: Any, exponent: Any) -> Tensor:
    if isinstance(exponent, (int, float)) and abs(exponent) <= _LARGEST_REPEATED_POWER and exponent % 1 == 0:
        result = input if exponent else input * 0 + 1
        for digit in bin(abs(int(exponent)))[3:]:
            result = result * result * input if digit == "1" else result * result
        return 1 / result if exponent < 0 else result.clone() if exponent == 1 else result
    a, b, c, d = split_all(input, exponent)
    base, power = joined(a, b), joined(c, d)
    is_zero = base == 0
    result = (base.masked_fill(is_zero, 1).log() * power).exp()
    return result.masked_fill(is_zero & (c > 0), 0).masked_fill(is_zero & (c <= 0) & (power != 0), math.nan)


def _turned(z: Tensor) -> Tensor:
    """`z * 1j`, with the signs of zeros kept, as they choose the side of a branch cut."""
    return joined(-z.imag, z.real)


def _from_one(z: Tensor, sign: int) -> Tensor:
    """`1 + sign * z`, likewise."""
    return joined(1 + sign * z.real, sign * z.imag)


def _inverse_sines(z: Tensor) -> tuple[Tensor, Tensor]:
    """The inverse sine and cosine, by Kahan's formulas."""
    (a, b), (c, d) = split_all(_from_one(z, -1).sqrt()), split_all(_from_one(z, 1).sqrt())
    height = (a * d - b * c).asinh()
    return joined(z.real.atan2(a * c - b * d), height), joined(2 * a.atan2(c), -height)


def _acosh(z: Tensor) -> Tensor:
    (a, b), (c, d) = split_all(joined(z.real - 1, z.imag).sqrt()), split_all(_from_one(z, 1).sqrt())
    return joined((a * c + b * d).asinh(), 2 * b.atan2(c))


def _of_input(formula: Callable[[Any], Tensor]) -> Callable[..., Tensor]:
    return lambda input: formula(input)


_FORMULAS: dict[str, Callable[[Any], Tensor]] = {
    "neg": lambda z: wrap(-pairs_of(z)),
    "square": lambda z: z * z,
    "reciprocal": lambda z: 1 / z,
    "rsqrt": lambda z: 1 / z.sqrt(),
    "sigmoid": lambda z: 1 / (1 + (-z).exp()),
    "exp2": lambda z: (z * math.log(2)).exp(),
    "log": lambda z: joined(z.abs().log(), z.angle()),
    "log2": lambda z: z.log() / math.log(2),
    "log10": lambda z: z.log() / math.log(10),
    "sin": lambda z: joined(z.real.sin() * z.imag.cosh(), z.real.cos() * z.imag.sinh()),
    "cos": lambda z: joined(z.real.cos() * z.imag.cosh(), -z.real.sin() * z.imag.sinh()),
    "tan": lambda z: -_turned(_turned(z).tanh()),
    "sinh": lambda z: joined(z.real.sinh() * z.imag.cos(), z.real.cosh() * z.imag.sin()),
    "cosh": lambda z: joined(z.real.cosh() * z.imag.cos(), z.real.sinh() * z.imag.sin()),
    "asin": lambda z: _inverse_sines(z)[0],
    "acos": lambda z: _inverse_sines(z)[1],
    "atan": lambda z: -_turned(_turned(z).atanh()),
    "asinh": lambda z: -_turned(_turned(z).asin()),
    "acosh": _acosh,
    "atanh": lambda z: (z.log1p() - (-z).log1p()) / 2,
    "isnan": lambda z: pairs_of(z).isnan().any(-1),
    "isinf": lambda z: pairs_of(z).isinf().any(-1),
    "isfinite": lambda z: pairs_of(z).isfinite().all(-1),
}
FORMS.update({name: _of_input(formula) for name, formula in _FORMULAS.items()})
FORMS.update({f"arc{name}": FORMS[f"a{name}"] for name in ("sin", "cos", "tan")})


@form_of("addcmul")
def _addcmul(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: Any = 1) -> Tensor:
    return input + _scaled(tensor1 * tensor2, value)


@form_of("addcdiv")
def _addcdiv(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: Any = 1) -> Tensor:
    return input + _scaled(tensor1 / tensor2, value)


@form_of("lerp")
def _lerp(input: Tensor, end: Tensor, weight: Any) -> Tensor:
    return input + weight * (end - input)


@form_of("nan_to_num")
def _nan_to_num(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    return wrap(pairs_of(input).nan_to_num(*args, **kwargs))


@form_of("eq")
def _eq(input: Any, other: Any) -> Tensor:
    a, b, c, d = split_all(input, other)
    return (a == c) & (b == d)


@form_of("ne")
def _ne(input: Any, other: Any) -> Tensor:
    return ~_eq(input, other)


@form_of("isclose")
def _isclose(
    input: Tensor, other: Tensor, rtol: float = 1e-05, atol: float = 1e-08, equal_nan: bool = False
) -> Tensor:
    if input.dtype is not other.dtype:
        raise RuntimeError(
            f"isclose: the operands are {input.dtype} and {other.dtype}; convert one with .to()"
        )
    gap = (input - other).abs()
    close = (input == other) | (gap.isfinite() & (gap <= atol + rtol * other.abs()))
    return close | (input.isnan() & other.isnan()) if equal_nan else close


def _on_truth(name: str) -> Callable[..., Tensor]:
    def truth(value: Any) -> Any:
        return value != 0 if isinstance(value, ComplexTensor) else value

    def form(*args: Any, **kwargs: Any) -> Tensor:
        return _ops[name](*map(truth, args), **{key: truth(value) for key, value in kwargs.items()})

    return form


_LOGICAL = ("any", "all", "count_nonzero", "logical_and", "logical_or", "logical_xor", "logical_not")
FORMS.update({name: _on_truth(name) for name in _LOGICAL})


@form_of("norm")
def _norm(input: Tensor, p: Any = 2, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Tensor:
    if p == "nuc":
        from ..linalg import matrix_norm

        return matrix_norm(input, p, (-2, -1) if dim is None else dim, keepdim, dtype=dtype)
    return _ops["norm"]((input if dtype is None else input.to(dtype)).abs(), p, dim, keepdim)


@form_of("var")
def _var(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    return input.real.var(*args, **kwargs) + input.imag.var(*args, **kwargs)


@form_of("std")
def _std(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    return _var(input, *args, **kwargs).sqrt()


@form_of("cumprod")
def _cumprod(input: Tensor, dim: int, *, dtype: Any = None) -> Tensor:
    result = (input if dtype is None else input.to(dtype)).clone()
    length, reach = result.size(dim) if result.ndim else 1, 1
    while reach < length:
        later = result.narrow(dim, reach, length - reach) * result.narrow(dim, 0, length - reach)
        result, reach = _ops["cat"]([result.narrow(dim, 0, reach), later], dim), 2 * reach
    return result


@form_of("prod")
def _prod(input: Tensor, dim: int | None = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    z = input if dtype is None else input.to(dtype)
    if dim is None or z.ndim == 0:
        z, dim, keepdim = z.flatten(), 0, False
    shape: Sequence[int] = [1 if place == dim % z.ndim else size for place, size in enumerate(z.shape)]
    while z.size(dim) != 1:
        half = z.size(dim) // 2
        rest = z.narrow(dim, 2 * half, 1) if z.size(dim) % 2 else None if half else z.new_ones(shape)
        z = z.narrow(dim, 0, half) * z.narrow(dim, half, half)
        z = z if rest is None else _ops["cat"]([z, rest], dim)
    return (z if keepdim else z.squeeze(dim)).clone()
