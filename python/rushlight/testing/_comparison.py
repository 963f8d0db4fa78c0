"""Asserting that tensors, numbers and containers of them are close."""

from __future__ import annotations

import cmath
import numbers
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Callable, NamedTuple

import rushlight as torch

from .. import _numpy
from .._tensor import Tensor

# Relative and absolute. Other dtypes must be equal.
_TOLERANCES = {
    "float16": (1e-3, 1e-5),
    "bfloat16": (1.6e-2, 1e-5),
    "float32": (1.3e-6, 1e-5),
    "float64": (1e-7, 1e-7),
    "complex64": (1.3e-6, 1e-5),
    "complex128": (1e-7, 1e-7),
}
_OLD_TOLERANCES = {"float16": (1e-3, 1e-3), "float32": (1e-4, 1e-5), "float64": (1e-5, 1e-8)}
_NUMBER_DTYPES = {int: "int64", float: "float64", complex: "complex128"}


class _Rules(NamedTuple):
    allow_subclasses: bool
    rtol: float | None
    atol: float | None
    equal_nan: bool
    check_device: bool
    check_dtype: bool
    check_stride: bool

    def tolerances(self, *dtype_names: str) -> tuple[float, float]:
        if self.rtol is None or self.atol is None:
            return _loosest(_TOLERANCES, dtype_names)
        return self.rtol, self.atol


def _loosest(table: dict[str, tuple[float, float]], dtype_names: Sequence[str]) -> tuple[float, float]:
    relative, absolute = zip(*(table.get(name, (0.0, 0.0)) for name in dtype_names))
    return max(relative), max(absolute)


def _is_sequence(value: Any) -> bool:
    return isinstance(value, Sequence) and not isinstance(value, str)


def _as_number(value: Any) -> Any:
    """A Python number of exactly a built-in type, or None."""
    if _numpy.is_array_or_scalar(value) and not _numpy.is_array(value):
        value = value.item()
    kinds = {bool: bool, numbers.Integral: int, numbers.Real: float, numbers.Complex: complex}
    return next((plain(value) for kind, plain in kinds.items() if isinstance(value, kind)), None)


def _compare_numbers(actual: Any, expected: Any, rules: _Rules) -> str | None:
    if type(actual) is bool:
        return None if actual is expected else f"Booleans differ: {actual} is not {expected}."
    if rules.check_dtype and type(actual) is not type(expected):
        return f"The types differ: {type(actual).__name__} != {type(expected).__name__}."
    rtol, atol = rules.tolerances(_NUMBER_DTYPES[type(actual)], _NUMBER_DTYPES[type(expected)])
    if actual == expected or (rules.equal_nan and cmath.isnan(actual) and cmath.isnan(expected)):
        return None
    difference = abs(actual - expected)
    if cmath.isfinite(difference) and difference <= atol + rtol * abs(expected):
        return None
    return (
        f"Scalars are not {'close' if rtol or atol else 'equal'}!\n\nExpected {expected} but got {actual}.\n"
        f"They differ by {difference}, with atol={atol} and rtol={rtol}."
    )


def _position(flat: int, shape: Sequence[int]) -> tuple[int, ...]:
    position: tuple[int, ...] = ()
    for size in reversed(shape):
        flat, index = divmod(flat, size)
        position = (index, *position)
    return position


def _compare_values(
    actual: Tensor, expected: Tensor, rtol: float, atol: float, equal_nan: bool
) -> str | None:
    shape = actual.shape
    actual, expected = actual.detach().reshape(-1), expected.detach().reshape(-1)
    wide = torch.complex128 if actual.is_complex() or expected.is_complex() else torch.float64
    matches = actual == expected  # Before widening, which would round large integers.
    actual, expected = actual.to(wide), expected.to(wide)
    difference, size = (actual - expected).abs(), expected.abs()
    if rtol or atol:
        matches = matches | (difference.isfinite() & (difference <= atol + rtol * size))
    if equal_nan:
        matches = matches | (actual.isnan() & expected.isnan())
    wrong = int((~matches).sum())
    if not wrong:
        return None
    lines = [
        f"{'Tensor-likes' if shape else 'Scalars'} are not {'close' if rtol or atol else 'equal'}!\n",
        f"Mismatched elements: {wrong} / {actual.numel()} ({wrong / actual.numel():.1%})",
    ]
    for kind, errors, limit in ("absolute", difference, atol), ("relative", difference / size, rtol):
        worst = int(errors.masked_fill(matches, -1).argmax())
        lines.append(
            f"Greatest {kind} difference: {errors[worst].item()} at index {_position(worst, shape)}, "
            f"between {actual[worst].item()} and {expected[worst].item()} (up to {limit} allowed)"
        )
    return "\n".join(lines)


def _compare_tensors(actual: Tensor, expected: Tensor, rules: _Rules) -> str | None:
    for name, is_checked, ours, theirs in (
        ("shape", True, actual.shape, expected.shape),
        ("stride()", rules.check_stride, actual.stride(), expected.stride()),
        ("device", rules.check_device, actual.device, expected.device),
        ("dtype", rules.check_dtype, actual.dtype, expected.dtype),
    ):
        if is_checked and ours != theirs:
            return f"The values for attribute '{name}' do not match: {ours} != {theirs}."
    if actual.is_meta or expected.is_meta:
        return None
    if actual.device != expected.device:
        actual, expected = actual.cpu(), expected.cpu()
    return _compare_values(
        actual, expected, *rules.tolerances(actual.dtype._name, expected.dtype._name), rules.equal_nan
    )


def _compare_leaves(actual: Any, expected: Any, rules: _Rules, path: str) -> str | None:
    if actual is None or expected is None:
        return None if actual is expected else f"Only one is None: {type(actual)} and {type(expected)}."
    first, second = _as_number(actual), _as_number(expected)
    if first is not None and second is not None and (type(first) is bool) == (type(second) is bool):
        return _compare_numbers(first, second, rules)
    is_related = isinstance(actual, type(expected)) or isinstance(expected, type(actual))
    if type(actual) is type(expected) or (rules.allow_subclasses and is_related):
        if isinstance(actual, Tensor):
            return _compare_tensors(actual, expected, rules)
        if _numpy.is_array(actual):
            return _compare_tensors(
                torch.tensor(actual, device="cpu"), torch.tensor(expected, device="cpu"), rules
            )
    place = f" at {path}" if path else ""
    raise TypeError(
        f"assert_close cannot compare {type(actual)} with {type(expected)}{place}; "
        "give two tensors, two arrays or two numbers"
    )


def _mismatches(actual: Any, expected: Any, rules: _Rules, path: str) -> Iterator[tuple[str | None, str]]:
    if _is_sequence(actual) and _is_sequence(expected):
        if len(actual) != len(expected):
            yield f"The lengths of the sequences differ: {len(actual)} != {len(expected)}.", path
        for index, pair in enumerate(zip(actual, expected)):
            yield from _mismatches(*pair, rules, f"{path}[{index}]")
    elif isinstance(actual, Mapping) and isinstance(expected, Mapping):
        missing, extra = (
            [key for key in expected if key not in actual],
            [key for key in actual if key not in expected],
        )
        if missing or extra:
            yield f"The keys of the mappings differ: {missing} are missing, and {extra} are extra.", path
        for key in actual:
            yield from _mismatches(actual[key], expected[key], rules, f"{path}[{key!r}]")
    else:
        yield _compare_leaves(actual, expected, rules, path), path


def assert_close(
    actual: Any,
    expected: Any,
    *,
    allow_subclasses: bool = True,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    check_device: bool = True,
    check_dtype: bool = True,
    check_layout: bool = True,
    check_stride: bool = False,
    msg: str | Callable[[str], str] | None = None,
) -> None:
    """Asserts `|actual - expected| <= atol + rtol * |expected|`, by default with the dtype's tolerances.

    It takes tensors, arrays, numbers, and sequences and mappings of them. `msg` replaces the message, or is a
    function of it.
    """
    __tracebackhide__ = True
    if (rtol is None) != (atol is None):
        raise ValueError("assert_close: give both rtol and atol, or neither")
    rules = _Rules(allow_subclasses, rtol, atol, equal_nan, check_device, check_dtype, check_stride)
    for problem, path in _mismatches(actual, expected, rules, ""):
        if problem is not None:
            problem += f"\n\nThis is item {path}." if path else ""
            raise AssertionError(problem if msg is None else msg(problem) if callable(msg) else msg)


def assert_allclose(
    actual: Any,
    expected: Any,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = True,
    msg: str = "",
) -> None:
    """The older `assert_close`: it converts its arguments to tensors, and has looser tolerances."""
    __tracebackhide__ = True
    actual = actual if isinstance(actual, Tensor) else torch.tensor(actual)
    expected = expected if isinstance(expected, Tensor) else torch.tensor(expected, dtype=actual.dtype)
    if rtol is None and atol is None:
        rtol, atol = _loosest(_OLD_TOLERANCES, [actual.dtype._name, expected.dtype._name])
    assert_close(
        actual, expected, rtol=rtol, atol=atol, equal_nan=equal_nan, check_dtype=False, msg=msg or None
    )
