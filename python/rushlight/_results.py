"""The named tuples that operators with several results return."""

from __future__ import annotations

from functools import cache
from operator import itemgetter
from typing import Any


class _NamedResults(tuple):
    __slots__ = ()
    _fields: tuple[str, ...]

    @classmethod
    def _make(cls, values: Any) -> _NamedResults:
        return cls(values)

    def __repr__(self) -> str:
        rows = ",\n".join(f"{field}={value!r}" for field, value in zip(self._fields, self))
        return f"torch.return_types.{type(self).__name__}(\n{rows})"

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (type(self).__name__, self._fields, tuple(self))


@cache
def named_results(operator: str, fields: tuple[str, ...]) -> type[_NamedResults]:
    """The class of an operator's results. `collections.namedtuple` would slow the import down."""
    getters = {field: property(itemgetter(index)) for index, field in enumerate(fields)}
    attributes = {"__module__": "rushlight.return_types", "__slots__": (), "_fields": fields}
    return type(operator, (_NamedResults,), {**attributes, **getters})


def _rebuild(operator: str, fields: tuple[str, ...], values: tuple[Any, ...]) -> _NamedResults:
    return named_results(operator, fields)(values)
