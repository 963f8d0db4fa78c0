"""SymInt, SymFloat and SymBool: Python's numbers, each with the formula that gives it in any call.

An operation that has no formula, or that fails, fixes its operands at their values and leaves the rest to
Python. So each gives exactly what Python would, or raises what it would.
"""

from __future__ import annotations

import math
import numbers
import operator
import sys
from typing import Any, Callable

from .. import _C, _numpy
from . import places, state

ZERO, NONZERO, NON_NEGATIVE = range(3)
PROVES, DECIDES, TEXT = range(3)

_LARGEST_EXPANDED_POWER = 8
_LARGEST_EXACT_INT = 2**53


def plain(value: Any) -> Any:
    """A number of one of Python's own types or ours, from NumPy's too. NotImplemented for anything else."""
    if type(value) in _NUMBER_TYPES:
        return value
    if isinstance(value, _C.TensorBase):
        return NotImplemented
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real):
        return float(value)
    return (
        bool(value)
        if type(value).__module__ == "numpy" and type(value).__name__.startswith("bool")
        else NotImplemented
    )


def is_symbol(value: Any) -> bool:
    return type(value) in _SYMBOL_TYPES


def fixed(value: Any) -> Any:
    """The plain number, which later calls must have too."""
    return value._fix() if is_symbol(value) else value


def hint(value: Any) -> Any:
    return value._hint() if is_symbol(value) else value


def is_real(value: Any) -> bool:
    return type(value) in (float, SymFloat)


def as_real(value: Any) -> Any:
    if is_real(value):
        return value
    return _C.on_reals("float", value) if is_symbol(value) else float(value)


def _fits(value: Any) -> bool:
    return type(value) is not int or -(2**62) < value < 2**62


def on_integers(name: str, a: Any, b: Any, fallback: Callable[[Any, Any], Any]) -> Any:
    result = _C.on_integers(name, a, b) if _fits(a) and _fits(b) else None
    return fallback(fixed(a), fixed(b)) if result is None else result


def on_reals(name: str, fallback: Callable[..., Any], *operands: Any) -> Any:
    result = _C.on_reals(name, *map(as_real, operands))
    if result is not None:
        return result
    # What fails for this data must raise Python's error, not one about needing data.
    fallback(*map(hint, operands))
    return fallback(*map(fixed, operands))


def condition(difference: Any, relation: int) -> Any:
    """A bool if it is proved either way, and otherwise a SymBool."""
    if _C.ask(PROVES, difference, relation):
        return True
    opposite = (-1 - difference, NON_NEGATIVE) if relation == NON_NEGATIVE else (difference, 1 - relation)
    if _C.ask(PROVES, *opposite):
        return False
    if relation == NON_NEGATIVE:
        truth = _C.on_integers("min", _C.on_integers("max", difference + 1, 0), 1)
    else:
        truth = _C.on_integers("min", abs(difference), 1)
        truth = truth if relation == NONZERO else 1 - truth
    result = _C.retyped(truth, True)
    if type(result) is SymBool:
        result._question, result._opposite = (difference, relation), opposite
    return result


def _arithmetic(name: str) -> Callable[[Any, Any], Any]:
    python = getattr(operator, name)

    def apply(a: Any, b: Any) -> Any:
        if is_real(a) or is_real(b) or name == "truediv":
            return on_reals(name, python, a, b)
        if name in ("floordiv", "mod") and _is_zero(b):
            raise ZeroDivisionError("integer division or modulo by zero")
        return on_integers(name, a, b, python)

    return apply


def _is_zero(divisor: Any) -> bool:
    return bool(divisor == 0)  # Asked by the library, so data gets an assertion.


def _power(base: Any, exponent: Any) -> Any:
    if is_real(base) or is_real(exponent) or exponent < 0:
        return on_reals("pow", operator.pow, base, exponent)
    exponent = fixed(exponent)
    return math.prod([base] * exponent) if exponent <= _LARGEST_EXPANDED_POWER else fixed(base) ** exponent


def _comparison(name: str) -> Callable[[Any, Any], Any]:
    python = getattr(operator, name)

    def apply(a: Any, b: Any) -> Any:
        if name in ("gt", "ge"):
            return _COMPARISONS[name.replace("g", "l")](b, a)
        if is_real(a) or is_real(b):
            if any(type(value) is int and abs(value) > _LARGEST_EXACT_INT for value in (a, b)):
                return python(fixed(a), fixed(b))
            truth = _C.on_reals("eq" if name == "ne" else name, as_real(a), as_real(b))
            return condition(truth, ZERO if name == "ne" else NONZERO)
        if not (_fits(a) and _fits(b)):
            # Every ordinary value compares alike with one as large as sys.maxsize.
            value = (
                hint
                if _fits(hint(a if _fits(a) else b)) and -(2**61) < (a if _fits(a) else b) < 2**61
                else fixed
            )
            return python(value(a), value(b))
        if name in ("eq", "ne"):
            return condition(a - b, ZERO if name == "eq" else NONZERO)
        return condition(b - a - int(name == "lt"), NON_NEGATIVE)

    return apply


def _logic(name: str) -> Callable[[Any, Any], Any]:
    python = getattr(operator, f"{name}_" if name != "xor" else name)

    def apply(a: Any, b: Any) -> Any:
        if not all(type(value) in (bool, SymBool) for value in (a, b)):
            return python(fixed(a), fixed(b))
        if name == "xor":
            return a != b
        deciding = name == "or"
        if type(a) is bool or type(b) is bool:
            known, other = (a, b) if type(a) is bool else (b, a)
            return known if known == deciding else other
        result = _C.retyped(_C.on_integers("max" if deciding else "min", a, b), True)
        if type(result) is SymBool:
            result._joined = name, a, b
        return result

    return apply


def _shift(sign: int) -> Callable[[Any, Any], Any]:
    def apply(a: Any, count: Any) -> Any:
        factor = 1 << fixed(count)
        return a * factor if sign > 0 else a // factor

    return apply


_COMPARISONS = {name: _comparison(name) for name in ("lt", "le", "gt", "ge", "eq", "ne")}
_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    **{name: _arithmetic(name) for name in ("add", "sub", "mul", "truediv", "floordiv", "mod")},
    **{name: _logic(name) for name in ("and", "or", "xor")},
    "pow": _power,
    "divmod": lambda a, b: (a // b, a % b),
    "lshift": _shift(1),
    "rshift": _shift(-1),
}
_UFUNCS = {
    "add": _OPERATORS["add"],
    "subtract": _OPERATORS["sub"],
    "multiply": _OPERATORS["mul"],
    "divide": _OPERATORS["truediv"],
    "true_divide": _OPERATORS["truediv"],
    "floor_divide": _OPERATORS["floordiv"],
    "remainder": _OPERATORS["mod"],
    "power": _power,
    "bitwise_and": _OPERATORS["and"],
    "bitwise_or": _OPERATORS["or"],
    "less": _COMPARISONS["lt"],
    "less_equal": _COMPARISONS["le"],
    "greater": _COMPARISONS["gt"],
    "greater_equal": _COMPARISONS["ge"],
    "equal": _COMPARISONS["eq"],
    "not_equal": _COMPARISONS["ne"],
}


def _method(apply: Callable[[Any, Any], Any], is_reflected: bool = False) -> Callable[[Any, Any], Any]:
    def method(self: Any, other: Any) -> Any:
        other = plain(other)
        if other is NotImplemented:
            return other
        return apply(other, self) if is_reflected else apply(self, other)

    return method


class _Number(_C.Symbol):
    imag = 0

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:
        """Arithmetic with NumPy's scalars stays symbolic. The rest of NumPy gets plain numbers."""
        apply = _UFUNCS.get(ufunc.__name__) if method == "__call__" and not options else None
        given = [plain(each[()] if _numpy.is_array(each) else each) for each in operands]
        if apply is not None and not any(each is NotImplemented for each in given):
            return apply(*given)
        return getattr(ufunc, method)(*map(fixed, operands), **options)

    @property
    def real(self) -> Any:
        return self

    def __pos__(self) -> Any:
        return self

    def __int__(self) -> int:
        return int(self._value_for(sys._getframe(1)))

    def __float__(self) -> float:
        return float(self._value_for(sys._getframe(1)))

    def __hash__(self) -> int:
        return hash(self._value_for(sys._getframe(1)))

    def _value_for(self, asker: Any) -> Any:
        """The plain number. A user cannot mend the library's need for data, so that ends only the replays."""
        if places.is_users(asker) or not self._is_unbacked() or not state.can_give_up():
            return self._fix()
        state.give_up(f"{asker.f_code.co_name} needs a tensor's data in Python; call it outside jit")
        return self._hint()

    def __bool__(self) -> bool:
        return decide(self != 0, sys._getframe(1))

    def __repr__(self) -> str:
        return self._formula() or repr(self._hint())

    def __str__(self) -> str:
        return self._text_for(sys._getframe(1))

    def __format__(self, spec: str) -> str:
        return format(self._fix(), spec) if spec else self._text_for(sys._getframe(1))

    def _text_for(self, asker: Any) -> str:
        """A program may use the text as a key, as in `blocks[str(n)]`. Messages get the formula."""
        is_message = not places.is_users(asker) or state.is_writing_message
        return repr(self) if is_message or self._is_unbacked() else str(self._fix())

    def __copy__(self) -> Any:
        return self

    def __deepcopy__(self, memo: Any) -> Any:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        value = self._fix()
        return type(value), (value,)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self._hint(), name):
            raise AttributeError(f"'{type(self).__name__}' object has no attribute {name!r}")
        return getattr(self._fix(), name)


for _name, _apply in _OPERATORS.items():
    setattr(_Number, f"__{_name}__", _method(_apply))
    setattr(_Number, f"__r{_name}__", _method(_apply, is_reflected=True))
for _name, _apply in _COMPARISONS.items():
    setattr(_Number, f"__{_name}__", _method(_apply))


class _Integer(_Number):
    def __index__(self) -> int:
        return int(self._value_for(sys._getframe(1)))

    def __neg__(self) -> Any:
        return 0 - self

    def __abs__(self) -> Any:
        return on_integers("max", self, -self, max)

    def __invert__(self) -> Any:
        return -1 - self

    def __trunc__(self) -> Any:
        return self + 0

    __floor__ = __ceil__ = __trunc__

    def __round__(self, digits: int | None = None) -> Any:
        return self + 0 if digits is None or digits >= 0 else round(self._fix(), digits)


class SymInt(_Integer):
    """An int that may differ from call to call. `isinstance(n, int)` holds, as it does in eager mode."""

    __class__ = property(lambda self: int)


class SymBool(_Integer):
    """A truth value that may differ from call to call. Branching on it makes a guard."""

    __class__ = property(lambda self: bool)
    _joined: tuple[str, Any, Any] | None = None
    _question: tuple[Any, int] | None = None
    _opposite: tuple[Any, int] | None = None

    def __bool__(self) -> bool:
        return decide(self, sys._getframe(1))

    def __repr__(self) -> str:
        if self._formula() is None:
            return repr(self._hint())
        if self._joined:
            return "({1!r}) {0} ({2!r})".format(*self._joined)
        return _C.ask(TEXT, *question_of(self))


class SymFloat(_Number):
    """A float that may differ from call to call. Its arithmetic is Python's, bit for bit."""

    __class__ = property(lambda self: float)

    def __neg__(self) -> Any:
        return on_reals("neg", operator.neg, self)

    def __abs__(self) -> Any:
        return on_reals("abs", abs, self)

    def __int__(self) -> int:
        whole: Any = math.trunc(self)  # A guard on the integer serves more calls than one on the float.
        return int(whole._value_for(sys._getframe(1))) if is_symbol(whole) else whole

    def __trunc__(self) -> Any:
        return on_reals("trunc", math.trunc, self)

    def __floor__(self) -> Any:
        return on_reals("floor", math.floor, self)

    def __ceil__(self) -> Any:
        return on_reals("ceil", math.ceil, self)

    def __round__(self, digits: int | None = None) -> Any:
        return on_reals("round", round, self) if digits is None else round(self._fix(), digits)

    def is_integer(self) -> Any:
        return self % 1.0 == 0.0


def question_of(truth: SymBool) -> tuple[Any, int]:
    return truth._question or (_C.retyped(truth, False), NONZERO)


def known_answer(truth: Any) -> bool | None:
    """What is proved by now, which may be more than when it was asked."""
    if type(truth) is not SymBool:
        return bool(truth)
    if truth._joined:
        name, *parts = truth._joined
        answers, deciding = [known_answer(part) for part in parts], name == "or"
        if deciding in answers or None not in answers:
            return deciding in answers if deciding else all(answers)
    if _C.ask(PROVES, *question_of(truth)):
        return True
    return False if _C.ask(PROVES, *(truth._opposite or (_C.retyped(truth, False), ZERO))) else None


def decide(truth: Any, asker: Any) -> bool:
    """Guards the answer. If it depends on data, the user's code is refused, and the library's asserts it."""
    answer = known_answer(truth)
    if answer is not None:
        return answer
    if truth._is_unbacked() and places.is_users(asker):
        raise places.needs_data(repr(truth), state.active().core.data_sources(), is_branch=True)
    if truth._joined and (truth._joined[0] == "and") == truth._hint():
        # Each part must then have this answer, and guarding them apart teaches more.
        decide(truth._joined[1], asker)
        return decide(truth._joined[2], asker)
    return _C.ask(DECIDES, *question_of(truth))


_SYMBOL_TYPES = (SymBool, SymInt, SymFloat)
_NUMBER_TYPES = frozenset((bool, int, float, *_SYMBOL_TYPES))
_C.register_symbols(_SYMBOL_TYPES)
for _kind in _SYMBOL_TYPES:
    _kind.__module__ = "rushlight"
