"""Names for the sizes that may differ from call to call."""

from __future__ import annotations

import copy
import operator
from typing import Any, ClassVar

from .._missing import missing_name_hook
from .._tensor import Tensor

__all__ = ["Dim", "ShapesCollection", "dims"]
__getattr__ = missing_name_hook(__name__)

NO_LIMIT = 2**63 - 1


def _checked_range(name: str, low: Any, high: Any) -> tuple[int, int]:
    low = 0 if low is None else operator.index(low)
    high = NO_LIMIT if high is None else min(operator.index(high), NO_LIMIT)
    if not 0 <= low <= high:
        raise ValueError(f"{name}: the range must have 0 <= min <= max, but min={low} and max={high}")
    return low, high


class DimHint:
    """A size with no name, whose relations to others follow from the code. Calling it adds a range."""

    def __init__(self, kind: str, min: int | None = None, max: int | None = None) -> None:
        self.kind = kind
        self.min, self.max = _checked_range(f"Dim.{kind}", min, max)

    def __call__(self, min: int | None = None, max: int | None = None) -> DimHint:
        return DimHint(self.kind, min, max)

    def __repr__(self) -> str:
        return f"DimHint({self.kind})"


class Dim:
    """A named size from `min` to `max`. Dimensions that share it are equal; `2 * dim + 1` derives another.

    `Dim.AUTO` lets a size vary as far as the code allows. `Dim.DYNAMIC` also insists that it varies at all.
    """

    AUTO: ClassVar[DimHint] = DimHint("AUTO")
    DYNAMIC: ClassVar[DimHint] = DimHint("DYNAMIC")
    STATIC: ClassVar[DimHint] = DimHint("STATIC")

    def __init__(self, name: str, *, min: int | None = None, max: int | None = None) -> None:
        if not isinstance(name, str) or not name.isidentifier():
            raise ValueError(f"Dim: the name must be an identifier, such as 'batch', not {name!r}")
        self.__name__, self.root, self._scale, self._offset = name, self, 1, 0
        self.min, self.max = _checked_range(f"Dim({name!r})", min, max)

    def _derive(self, factor: Any, term: Any) -> Dim:
        if type(factor) is not int or type(term) is not int or factor < 1:
            raise NotImplementedError(
                f"Dim: {self.__name__} can only be multiplied by a positive int, or have an int added"
            )
        root, derived = self.root, copy.copy(self)
        scale, offset = derived._scale, derived._offset = self._scale * factor, self._offset * factor + term
        derived.__name__ = root.__name__ if scale == 1 else f"{scale}*{root.__name__}"
        derived.__name__ += f" {'-' if offset < 0 else '+'} {abs(offset)}" if offset else ""
        derived.min = scale * root.min + offset
        derived.max = NO_LIMIT if root.max == NO_LIMIT else min(scale * root.max + offset, NO_LIMIT)
        if derived.min < 0:
            raise ValueError(f"Dim: {derived.__name__} may be negative; give {root.__name__} a larger min")
        return derived

    def __add__(self, other: int) -> Dim:
        return self._derive(1, other)

    def __sub__(self, other: int) -> Dim:
        return self._derive(1, -other if type(other) is int else other)

    def __mul__(self, other: int) -> Dim:
        return self._derive(other, 0)

    __radd__, __rmul__ = __add__, __mul__

    def __repr__(self) -> str:
        if self.root is not self:
            return self.__name__
        return f"Dim({self.__name__!r}, min={self.min}{'' if self.max == NO_LIMIT else f', max={self.max}'})"


def dims(*names: str, min: int | None = None, max: int | None = None) -> tuple[Dim, ...]:
    """A `Dim` for each name, all with one range."""
    return tuple(Dim(name, min=min, max=max) for name in names)


class ShapesCollection:
    """Gives `dynamic_shapes` by the example tensors themselves: `shapes[x] = {0: batch}`."""

    def __init__(self) -> None:
        self._shapes: dict[int, tuple[Tensor, Any]] = {}

    def __setitem__(self, tensor: Tensor, shape: Any) -> None:
        if not isinstance(tensor, Tensor):
            raise TypeError(f"ShapesCollection: the key must be a tensor, not {type(tensor).__name__}")
        self._shapes[id(tensor)] = tensor, shape

    def __getitem__(self, tensor: Tensor) -> Any:
        return self._shapes.setdefault(id(tensor), (tensor, {}))[1]

    def __len__(self) -> int:
        return len(self._shapes)
