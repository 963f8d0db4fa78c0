"""Counts floating-point operations, for the operators that PyTorch's profiler counts."""

from __future__ import annotations

import itertools
import math
from typing import Any

_PRODUCTS = {"mm": 0, "bmm": 0, "matmul": 0, "addmm": 1, "baddbmm": 1}  # Where the left factor stands.


def _broadcast(*shapes: list[int]) -> int:
    columns = itertools.zip_longest(*map(reversed, shapes), fillvalue=1)
    return math.prod(0 if 0 in column else max(column) for column in columns)


def _product(left: list[int], right: list[int]) -> int:
    columns = right[-1] if len(right) > 1 else 1
    return 2 * _broadcast(left[:-2], right[:-2]) * math.prod(left[-2:]) * columns


def _convolution(image: list[int], weight: list[int], settings: list[Any]) -> int:
    """`settings` are the stride, the padding and the dilation, as far as they were given."""
    given = [
        default if value is None else value for value, default in zip([*settings, *[None] * 3], (1, 0, 1))
    ]
    pairs = [([value] if isinstance(value, int) else value) * 2 for value in given]
    sides = zip(image[-2:], weight[-2:], *pairs)
    points = math.prod(
        (size + 2 * pad - gap * (k - 1) - 1) // max(step, 1) + 1 for size, k, step, pad, gap in sides
    )
    return 2 * math.prod(image[:-3]) * math.prod(weight) * points


def flops_of(name: str, arguments: list[Any]) -> int:
    """Each argument is a tensor's description, an int, a list of ints, or None."""
    shapes = [argument["shape"] for argument in arguments if isinstance(argument, dict)]
    if name in ("add", "mul"):
        return _broadcast(*shapes)
    if name in _PRODUCTS and len(shapes) >= _PRODUCTS[name] + 2:
        return _product(*shapes[_PRODUCTS[name] :][:2])
    if name == "linear" and len(shapes) >= 2:
        return _product(shapes[0], shapes[1][::-1])
    if name == "conv2d" and len(shapes) >= 2 and not any(isinstance(value, dict) for value in arguments[3:6]):
        return _convolution(shapes[0], shapes[1], arguments[3:6])
    return 0
