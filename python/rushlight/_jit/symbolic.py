"""Functions on numbers that may be symbolic. On plain numbers, NumPy's too, they do as Python does."""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Iterable
from typing import Any, Callable

from .. import _C
from . import numbers, places, state
from .numbers import SymBool, as_real, is_real, is_symbol, known_answer

__all__ = [
    "_assert_scalar",
    "_check",
    "_check_index",
    "_check_is_size",
    "_check_not_implemented",
    "_check_type",
    "_check_value",
    "_constrain_as_size",
    "_sym_sqrt",
    "constrain_range",
    "expect_true",
    "guard_bool",
    "guard_float",
    "guard_int",
    "guard_or_false",
    "guard_or_true",
    "guard_scalar",
    "guard_size_oblivious",
    "has_free_symbols",
    "has_free_unbacked_symbols",
    "has_static_value",
    "is_concrete_bool",
    "is_concrete_float",
    "is_concrete_int",
    "statically_known_false",
    "statically_known_true",
    "sym_and",
    "sym_constrain_range",
    "sym_constrain_range_for_size",
    "sym_cos",
    "sym_eq",
    "sym_exp",
    "sym_float",
    "sym_int",
    "sym_ite",
    "sym_log",
    "sym_log2",
    "sym_max",
    "sym_min",
    "sym_not",
    "sym_or",
    "sym_sin",
    "sym_sqrt",
    "sym_sum",
    "sym_tan",
    "sym_tanh",
]


def _number(function: str, value: Any) -> Any:
    number = numbers.plain(value.item() if isinstance(value, _C.TensorBase) else value)
    if number is NotImplemented:
        raise TypeError(f"{function}: expected a number, not {type(value).__name__}")
    return number


def _extreme(name: str, python: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    a, b = _number(f"sym_{name}", a), _number(f"sym_{name}", b)
    if is_real(a) or is_real(b):
        return numbers.on_reals(name, python, a, b)
    return numbers.on_integers(name, a, b, python) if is_symbol(a) or is_symbol(b) else python(a, b)


def sym_min(a: Any, b: Any) -> Any:
    """The lesser, with no guard. It is a float if either is."""
    return _extreme("min", min, a, b)


def sym_max(a: Any, b: Any) -> Any:
    """The greater, with no guard. It is a float if either is."""
    return _extreme("max", max, a, b)


def sym_int(a: Any) -> Any:
    """`int(a)`, which stays symbolic."""
    a = _number("sym_int", a)
    return math.trunc(a) if is_symbol(a) else int(a)


def sym_float(a: Any) -> Any:
    """`float(a)`, which stays symbolic."""
    return as_real(_number("sym_float", a))


def sym_not(a: Any) -> Any:
    """`not a`, which stays symbolic."""
    a = _number("sym_not", a)
    if type(a) is SymBool and a._opposite:
        return numbers.condition(*a._opposite)
    return a == 0


def sym_ite(b: Any, t: Any, f: Any) -> Any:
    """`t if b else f`, with no guard."""
    b = _number("sym_ite", b)
    if not is_symbol(b):
        return t if b else f
    t, f = _number("sym_ite", t), _number("sym_ite", f)
    if is_real(t) != is_real(f):
        raise TypeError(f"sym_ite: {t!r} and {f!r} must both be floats, or neither")
    chosen = b != 0
    if is_real(t):
        # Anything to the power of 0 is 1, even an infinity or NaN, which 0 times it would not hide.
        return t**chosen * f ** (1 - chosen)
    value = chosen * t + (1 - chosen) * f
    return value != 0 if isinstance(t, bool) and isinstance(f, bool) else value


def sym_sum(*args: Any) -> Any:
    """The sum of some numbers, or of one list of them."""
    items: Iterable[Any] = args[0] if len(args) == 1 and isinstance(args[0], Iterable) else args
    return sum(_number("sym_sum", item) for item in items)


def _elementary(name: str) -> Callable[[Any], Any]:
    def function(a: Any) -> Any:
        return numbers.on_reals(name, getattr(math, name), _number(f"sym_{name}", a))

    function.__name__ = function.__qualname__ = f"sym_{name}"
    function.__doc__ = f"`math.{name}(a)`, which stays symbolic."
    return function


sym_sqrt, sym_exp, sym_log, sym_log2 = map(_elementary, ("sqrt", "exp", "log", "log2"))
sym_sin, sym_cos, sym_tan, sym_tanh = map(_elementary, ("sin", "cos", "tan", "tanh"))


def _truth(value: Any) -> Any:
    return value if type(value) is SymBool else _number("a condition", value) != 0


def sym_and(x: Any, *others: Any) -> Any:
    """`and`, with no guard."""
    return functools.reduce(lambda a, b: a & _truth(b), others, _truth(x))


def sym_or(x: Any, *others: Any) -> Any:
    """`or`, with no guard."""
    return functools.reduce(lambda a, b: a | _truth(b), others, _truth(x))


def sym_eq(x: Any, y: Any) -> Any:
    """`==` of numbers, or of sequences of them, with no guard."""
    if isinstance(x, (tuple, list)) and isinstance(y, (tuple, list)):
        return len(x) == len(y) and sym_and(True, *map(sym_eq, x, y))
    return x == y


def statically_known_true(x: Any) -> bool:
    """Whether the condition is proved. It makes no guard."""
    return known_answer(x) is True


def statically_known_false(x: Any) -> bool:
    """Whether the condition is disproved. It makes no guard."""
    return known_answer(x) is False


def _guard_or(truth: Any, default: bool) -> bool:
    answer = known_answer(truth)
    if answer is None:
        return default if truth._is_unbacked() else bool(truth)
    return answer


def guard_or_false(a: Any) -> bool:
    """The condition's answer, guarded; False if only data could give it."""
    return _guard_or(a, False)


def guard_or_true(a: Any) -> bool:
    """The condition's answer, guarded; True if only data could give it."""
    return _guard_or(a, True)


def guard_bool(a: Any) -> bool:
    """The condition's answer, which later calls must give too."""
    return numbers.decide(a, sys._getframe(1))


def guard_scalar(a: Any) -> Any:
    """The plain number, which later calls must have too."""
    return numbers.fixed(a)


guard_size_oblivious = guard_bool
guard_int = guard_float = guard_scalar


def _symbols_in(value: Any) -> list[Any]:
    if isinstance(value, _C.TensorBase):
        value = value.shape
    if isinstance(value, (tuple, list)):
        return [symbol for item in value for symbol in _symbols_in(item)]
    return [value] if is_symbol(value) and value._formula() is not None else []


def has_free_symbols(val: Any) -> bool:
    """Whether a number, a list of them, or a tensor's shape is symbolic."""
    return bool(_symbols_in(val))


def has_free_unbacked_symbols(x: Any) -> bool:
    """Whether a number, a list of them, or a tensor's shape depends on data."""
    return any(symbol._is_unbacked() for symbol in _symbols_in(x))


def has_static_value(a: Any) -> bool:
    """Whether the number is proved to be the same in every call."""
    return statically_known_true(a == numbers.hint(a))


is_concrete_int = has_static_value

_ERRORS = (RuntimeError, IndexError, ValueError, TypeError, NotImplementedError)


def _text_of(message: Any) -> str:
    is_tracing = _C.is_tracing()
    state.is_writing_message |= is_tracing
    try:
        return str(message() if callable(message) else message)
    finally:
        state.is_writing_message &= not is_tracing


def require(truth: Any, error: type[Exception], message: Any) -> None:
    """Raises `error` unless `truth` holds, in this call and in every replay of it."""
    if type(truth) is SymBool and truth._joined and truth._joined[0] == "and":
        for part in truth._joined[1:]:
            require(part, error, message)
        return
    if known_answer(truth):
        return
    text = f"the check{f' {truth!r}' if is_symbol(truth) else ''} at {places.place()} failed"
    if message is not None:
        text = _text_of(message)
    if not is_symbol(truth):
        raise error(text)
    # A replay runs no Python, and so raises RuntimeError in place of a class that the extension lacks.
    _C.require(*numbers.question_of(truth), _ERRORS.index(error) if error in _ERRORS else 0, text)


def _checker(name: str, error: type[Exception]) -> Callable[..., None]:
    def check(cond: Any, message: Any = None) -> None:
        truth = numbers.plain(cond)
        if not isinstance(truth, bool):
            raise TypeError(f"{name}: the condition must be a bool, not {type(cond).__name__}; use item()")
        require(truth, error, message)

    check.__name__ = check.__qualname__ = name
    check.__doc__ = (
        f"Raises {error.__name__} unless `cond` holds. `jit` checks it in each call, and relies on it.\n\n"
        "`message` is text, or a function that gives it."
    )
    return check


_check, _check_index, _check_value, _check_type, _check_not_implemented = map(
    _checker, ("_check", "_check_index", "_check_value", "_check_type", "_check_not_implemented"), _ERRORS
)


def _check_is_size(i: Any, message: Any = None, *, max: int | None = None) -> None:
    """Checks that `i` is not negative, and at most `max`."""
    _check(i >= 0, message)
    if max is not None:
        _check(i <= max, message)


def constrain_range(a: Any, *, min: int | None = None, max: int | None = None) -> None:
    """Checks that `a` lies from `min` to `max`, and lets later code rely on it."""
    if min is not None:
        _check(a >= min)
    if max is not None:
        _check(a <= max)


def _constrain_as_size(symbol: Any, min: int | None = None, max: int | None = None) -> None:
    """`constrain_range` for a size, which also is not negative."""
    _check_is_size(symbol)
    constrain_range(symbol, min=min, max=max)


def expect_true(a: Any) -> bool:
    """The condition's answer. If only data could give it, it is checked in each call."""
    if has_free_unbacked_symbols(a):
        _check(a)
    return bool(a)


def _assert_scalar(self: Any, assert_msg: str) -> None:
    """Raises RuntimeError if the number is zero."""
    require(_truth(self), RuntimeError, assert_msg)


sym_constrain_range, sym_constrain_range_for_size = constrain_range, _constrain_as_size
is_concrete_bool = is_concrete_float = has_static_value
_sym_sqrt = sym_sqrt
