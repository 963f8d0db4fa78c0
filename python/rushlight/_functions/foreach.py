"""The `_foreach_*` functions, which apply an operator to each tensor of a list. Optimizers written for
PyTorch call them. Under `compile` the calls fuse like any others.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Callable

from .._tensor import Tensor

_UNARY = """
    abs acos asin atan ceil cos cosh erf erfc exp expm1 floor frac lgamma log log10 log1p log2 neg
    reciprocal round rsqrt sigmoid sign sin sinh sqrt tan tanh trunc
"""
_WITH_OPERANDS = "add addcdiv addcmul clamp_max clamp_min div lerp maximum minimum mul pow sub"
# Unlike the methods of these names, the functions also take numbers.
_METHODS = {"maximum": "clamp_min", "minimum": "clamp_max"}


def _rows(name: str, arguments: Sequence[Any]) -> list[tuple[Any, ...]]:
    """The arguments of each call. One that is not a list serves them all."""
    lengths = {len(argument) for argument in arguments if isinstance(argument, (tuple, list))}
    if not lengths:
        raise TypeError(f"{name}: expected a list of tensors")
    if len(lengths) > 1 or 0 in lengths:
        raise RuntimeError(f"{name}: the lists must have one length above 0, not {sorted(lengths)}")
    count = lengths.pop()
    return list(zip(*(x if isinstance(x, (tuple, list)) else [x] * count for x in arguments)))


def _for_each(operator: str, suffix: str = "") -> Callable[..., Any]:
    name, method = f"_foreach_{operator}{suffix}", _METHODS.get(operator, operator) + suffix
    combines = operator in ("addcdiv", "addcmul")

    def apply(self: Any, *operands: Any, **options: Any) -> Any:
        for keyword in ("other", "scalar", "scalars", "exponent", "tensors1", "weight", "weights"):
            operands += (options.pop(keyword),) if keyword in options else ()
        if combines and len(operands) == 3 and isinstance(operands[2], Tensor) and operands[2].ndim == 1:
            operands = (*operands[:2], operands[2].unbind())
        results = []
        for first, *others in _rows(name, (self, *operands)):
            if operator == "pow" and not isinstance(first, Tensor):
                results.append(first ** others[0])
            elif combines and len(others) == 3:
                results.append(getattr(first, method)(*others[:2], value=others[2]))
            else:
                results.append(getattr(first, method)(*others, **options))
        return self if suffix else tuple(results)

    apply.__name__ = apply.__qualname__ = name
    apply.__doc__ = f"`{operator}{suffix}` for each tensor of a list. Another argument may be a list too."
    return apply


def _foreach_norm(self: Sequence[Tensor], ord: float = 2, dtype: Any = None) -> tuple[Tensor, ...]:
    """The norm of each tensor of a list."""
    return tuple(tensor.norm(ord, dtype=dtype) for (tensor,) in _rows("_foreach_norm", [self]))


FUNCTIONS = {
    function.__name__: function
    for function in (
        *(_for_each(name, end) for name in f"{_UNARY} {_WITH_OPERANDS}".split() for end in ("", "_")),
        *(_for_each(name) for name in ("clone", "max", "mm")),
        *(_for_each(name, "_") for name in ("copy", "zero")),
        _foreach_norm,
    )
}
