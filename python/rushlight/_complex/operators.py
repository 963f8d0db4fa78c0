"""Finds the complex form of an operator, and derives the in-place, reflected and `out=` forms from it."""

from __future__ import annotations

from typing import Any, Callable

from .. import _C
from .._delivery import deliver
from .._numpy import is_array, is_array_or_scalar
from .._tensor import Tensor
from . import arithmetic, conversions, linear, matrices, views  # noqa: F401
from .parts import FORMS

_BINARY = {"add": "add", "sub": "sub", "mul": "mul", "truediv": "div", "pow": "pow", "matmul": "matmul"}
_SPECIAL = {
    **{f"__{spelling}__": name for spelling, name in _BINARY.items()},
    **{f"__i{spelling}__": f"{name}_" for spelling, name in _BINARY.items()},
    **{f"__{name}__": name for name in ("neg", "abs", "eq", "ne")},
}
_REFLECTED = {f"__r{spelling}__": name for spelling, name in _BINARY.items()}
_KEYWORDS = {"axis": "dim", "keepdims": "keepdim", "split_size": "split_size_or_sections"}


def _plain(value: Any) -> Any:
    """NumPy's numbers become Python's."""
    return value.item() if is_array_or_scalar(value) and not is_array(value) else value


def _in_place(name: str, target: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    # The derivative may need the old values.
    keeps_history = _C.is_grad_enabled() and any(
        getattr(value, "requires_grad", False) for value in (target, *args, *kwargs.values())
    )
    source = target.clone() if keeps_history else target
    result = FORMS[name](source, *(source if value is target else value for value in args), **kwargs)
    if not target.is_complex() or result.shape != target.shape:
        raise RuntimeError(
            f"{name}_: a result of {result.dtype} and shape {list(result.shape)} cannot be stored in a "
            f"tensor of {target.dtype} and shape {list(target.shape)}"
        )
    return target.copy_(result)


def call(func: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Calls the complex form of the operator or special method `func`."""
    name, args = func.__name__, tuple(map(_plain, args))
    if name in _SPECIAL or name in _REFLECTED:
        if not (isinstance(args[-1], complex) or hasattr(args[-1], "__float__")) or is_array(args[-1]):
            return NotImplemented
        name, args = (_SPECIAL[name], args) if name in _SPECIAL else (_REFLECTED[name], args[::-1])
    elif name == "where" and func is not _C.operators[name] and len(args) > 1:
        args = (args[1], args[0], *args[2:])
    elif name == "where" and func is not _C.operators[name]:
        kwargs, args = dict(zip(["input"], args), **kwargs), ()
    kwargs = {_KEYWORDS.get(key, key): _plain(value) for key, value in kwargs.items()}
    out = kwargs.pop("out", None)
    if name in FORMS:
        return deliver(FORMS[name](*args, **kwargs), out)
    if name.endswith("_") and name[:-1] in FORMS:
        return _in_place(name[:-1], *args, **kwargs)
    raise NotImplementedError(
        f"{name.strip('_')}: Rushlight does not support this for complex values; "
        "apply it to .real and .imag, or to abs()"
    )
