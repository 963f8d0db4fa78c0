"""The version that libraries see when Rushlight stands in for PyTorch."""

from __future__ import annotations

import operator
import re
from typing import Any, Callable

__all__ = ["TorchVersion"]


def _release(version: Any) -> tuple[int, ...]:
    text = ".".join(map(str, version)) if isinstance(version, (tuple, list)) else str(version)
    match = re.match(r"\d+(\.\d+)*", text)
    numbers = tuple(map(int, match[0].split("."))) if match else ()
    return numbers + (0,) * (3 - len(numbers))


def _by_release(compare: Callable[[Any, Any], bool]) -> Callable[[Any, Any], bool]:
    return lambda self, other: compare(_release(self), _release(other))


class TorchVersion(str):
    """A version, which compares by its numbers with text such as "2.1" and with tuples such as (2, 1)."""

    __slots__ = ()
    __lt__, __le__ = _by_release(operator.lt), _by_release(operator.le)
    __gt__, __ge__ = _by_release(operator.gt), _by_release(operator.ge)
    __eq__, __ne__ = _by_release(operator.eq), _by_release(operator.ne)
    __hash__ = str.__hash__
