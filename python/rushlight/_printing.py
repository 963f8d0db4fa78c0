"""Tensors as text, laid out as PyTorch lays them out."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from . import _C
from ._batching import batch_of
from ._dtypes import bool_, int64

_PROFILES: dict[str, dict[str, Any]] = {
    "default": {"precision": 4, "threshold": 1000, "edgeitems": 3, "linewidth": 80},
    "short": {"precision": 2, "threshold": 1000, "edgeitems": 2, "linewidth": 80},
    "full": {"precision": 4, "threshold": math.inf, "edgeitems": 3, "linewidth": 80},
}
_options: dict[str, Any] = {**_PROFILES["default"], "sci_mode": None}


def set_printoptions(
    precision: int | None = None,
    threshold: float | None = None,
    edgeitems: int | None = None,
    linewidth: int | None = None,
    profile: str | None = None,
    sci_mode: bool | None = None,
) -> None:
    """Sets how tensors print. `profile` is "default", "short" or "full"; the other arguments override it."""
    if profile is not None:
        if profile not in _PROFILES:
            raise ValueError(f"set_printoptions: profile must be one of {list(_PROFILES)}, not {profile!r}")
        _options.update(_PROFILES[profile])
    given = {"precision": precision, "threshold": threshold, "edgeitems": edgeitems, "linewidth": linewidth}
    _options.update({name: value for name, value in given.items() if value is not None}, sci_mode=sci_mode)


def _summary(tensor: Any) -> Any:
    """Nested lists of the elements near the edges, with `...` for the rest."""
    if tensor.ndim == 0:
        return tensor.item()
    length, edge = len(tensor), _options["edgeitems"]
    shown = [*range(edge), ..., *range(length - edge, length)] if length > 2 * edge else range(length)
    return [... if index is ... else _summary(tensor[index]) for index in shown]


def _leaves(rows: Any) -> Iterator[Any]:
    if isinstance(rows, list):
        for row in rows:
            yield from _leaves(row)
    elif rows is not ...:
        yield rows


class _Column:
    """One notation and width for all the numbers of a tensor."""

    def __init__(self, values: list[Any], floating: bool) -> None:
        self.notation, self.point = "", ""
        if floating:
            values = [value for value in values if value and math.isfinite(value)]
            self._choose_notation([abs(value) for value in values])
        self.width = max((len(self._text(value)) for value in values), default=1)

    def _choose_notation(self, magnitudes: list[float]) -> None:
        low, high = min(magnitudes, default=1.0), max(magnitudes, default=1.0)
        scientific = _options["sci_mode"]
        if scientific is None or not magnitudes:
            scientific = high / low > 1000 or high > 1e8 or low < 1e-4
        if scientific:
            self.notation = f".{_options['precision']}e"
        elif all(value.is_integer() for value in magnitudes):
            self.notation, self.point = ".0f", "."
        else:
            self.notation = f".{_options['precision']}f"

    def _text(self, value: Any) -> str:
        return format(value, self.notation) + (self.point if math.isfinite(value) else "")

    def cell(self, value: Any) -> str:
        return " ..." if value is ... else self._text(value).rjust(self.width)


class _ComplexColumn(_Column):
    """Each part has its own notation."""

    def __init__(self, values: list[complex]) -> None:
        self.real = _Column([value.real for value in values], True)
        self.imaginary = _Column([value.imag for value in values], True)
        self.width = self.real.width + self.imaginary.width + 1

    def cell(self, value: Any) -> str:
        if value is ...:
            return " ..."
        imaginary = self.imaginary.cell(value.imag).lstrip()
        return f"{self.real.cell(value.real)}{'' if imaginary[0] == '-' else '+'}{imaginary}j"


def _render(rows: Any, rank: int, indent: int, column: _Column) -> str:
    if rank == 0:
        return column.cell(rows)
    if rank == 1:
        cells = [column.cell(value) for value in rows]
        per_line = max(1, (_options["linewidth"] - indent) // (column.width + 2))
        parts = [", ".join(cells[start : start + per_line]) for start in range(0, len(cells), per_line)]
    else:
        parts = ["..." if row is ... else _render(row, rank - 1, indent + 1, column) for row in rows]
    separator = "," + "\n" * max(1, rank - 1) + " " * (indent + 1)
    return f"[{separator.join(parts)}]"


def _notes(tensor: Any) -> Iterator[str]:
    """What the elements do not show."""
    empty = tensor.numel() == 0 or tensor.is_meta
    if not tensor.is_cpu:
        yield f"device='{tensor.device}'"
    if tensor.is_meta or (empty and tensor.ndim != 1):
        yield f"size={tuple(tensor.shape)}"
    plain = tensor.dtype if empty else tensor.dtype.to_real()
    if plain is not _C.get_default_dtype() and (empty or tensor.dtype not in (int64, bool_)):
        yield f"dtype={tensor.dtype}"
    if tensor.grad_fn is not None:
        yield f"grad_fn=<{tensor.grad_fn.name()}>"
    elif tensor.requires_grad:
        yield "requires_grad=True"


def tensor_text(tensor: Any) -> str:
    """The result of `repr(tensor)`."""
    if _C.level_of(tensor):
        return f"BatchedTensor(bdim=0, value={batch_of(tensor)!r})"
    if _C.is_tracing():
        return f"tensor(..., size={tuple(tensor.shape)}, dtype={tensor.dtype}, traced=True)"
    prefix = f"{type(tensor).__name__}(" if getattr(tensor, "_overrides_functions", False) else "tensor("
    indent, body = len(prefix), "..." if tensor.is_meta else "[]"
    if tensor.numel() and not tensor.is_meta:
        rows = _summary(tensor.detach()) if tensor.numel() > _options["threshold"] else tensor.tolist()
        values = list(_leaves(rows))
        column = (
            _ComplexColumn(values) if tensor.is_complex() else _Column(values, tensor.is_floating_point())
        )
        body = _render(rows, tensor.ndim, indent, column)
    text = prefix + body
    used = len(text) - text.rfind("\n") + 1
    for note in _notes(tensor):
        if used + len(note) + 2 > _options["linewidth"]:
            text += ",\n" + " " * indent + note
            used = indent + len(note)
        else:
            text += ", " + note
            used += len(note) + 2
    return text + ")"
