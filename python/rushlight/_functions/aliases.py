"""Second names for operators, and the functions that stand for in-place methods."""

from __future__ import annotations

from typing import Any

from .._tensor import Tensor
from .support import method, method_and_in_place, ops

# Each covers the function, the method and the in-place method, where those exist.
_SECOND_NAMES = {
    "absolute": "abs",
    "arccosh": "acosh",
    "arcsinh": "asinh",
    "arctan2": "atan2",
    "arctanh": "atanh",
    "divide": "div",
    "fix": "trunc",
    "ger": "outer",
    "greater": "gt",
    "greater_equal": "ge",
    "less": "lt",
    "less_equal": "le",
    "moveaxis": "movedim",
    "multiply": "mul",
    "negative": "neg",
    "not_equal": "ne",
    "row_stack": "vstack",
    "subtract": "sub",
    "swapdims": "transpose",
    "trapz": "trapezoid",
}
_IN_PLACE_FUNCTIONS = """
    abs acos acosh addmv arccos arccosh arcsin arcsinh arctan arctanh asin asinh atan atanh ceil clamp
    clamp_max clamp_min clip cos cosh deg2rad detach erf exp exp2 expm1 fix floor frac gcd lcm ldexp log
    log10 log1p log2 nan_to_num neg negative rad2deg reciprocal relu round rsqrt sigmoid sin sinh sqrt
    square tan tanh trunc xlogy erfc i0 logit sinc
"""


@method
def swapaxes(input: Tensor, axis0: int, axis1: int) -> Tensor:
    """Another name for transpose."""
    return ops["transpose"](input, axis0, axis1)


@method
def swapaxes_(input: Tensor, axis0: int, axis1: int) -> Tensor:
    """Another name for transpose_."""
    return input.transpose_(axis0, axis1)


@method_and_in_place
def sgn(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The sign; for a complex number, the one of size 1 in its direction."""
    if isinstance(input, Tensor) and input.is_complex():
        size = input.abs()
        return ops["div"](input, size.where(size != 0, 1), out=out)
    return ops["sign"](input, out=out)


@method
def float_power_(input: Tensor, exponent: Any) -> Tensor:
    """`pow_` for a float64 tensor."""
    if input.itemsize < 8 or not (input.is_floating_point() or input.is_complex()):
        raise RuntimeError(f"float_power_: the result is float64, which does not fit {input.dtype}")
    return input.pow_(exponent)


def add_to(namespace: dict[str, Any]) -> None:
    """Adds the names to the package, once it has those that they stand for, and to Tensor."""
    for second, first in _SECOND_NAMES.items():
        namespace[second] = namespace[first]
        for end in ("", "_"):
            if hasattr(Tensor, first + end):
                setattr(Tensor, second + end, getattr(Tensor, first + end))
    namespace.update({f"{name}_": getattr(Tensor, f"{name}_") for name in _IN_PLACE_FUNCTIONS.split()})
    namespace.update(sgn=sgn, swapaxes=swapaxes)
    for old, new in {"div": "truediv", "idiv": "itruediv", "rdiv": "rtruediv", "nonzero": "bool"}.items():
        setattr(Tensor, f"__{old}__", getattr(Tensor, f"__{new}__"))
