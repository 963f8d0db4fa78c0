"""The profiler's table, with the columns of PyTorch's."""

from __future__ import annotations

from typing import Any, Callable

from .._diagnostics.findings import byte_count

_UNITS = {"s": 1e6, "ms": 1e3, "us": 1.0}
_NUMBER_WIDTH = 12


def microseconds(time: float, unit: str | None = None) -> str:
    unit = unit or next((name for name, scale in _UNITS.items() if time >= scale), "us")
    return f"{time / _UNITS[unit]:.3f}{unit}"


def _clipped(text: str, width: int | None, keeps_end: bool) -> str:
    if width is None or len(text) <= max(width, 4):
        return text
    kept = max(width, 4) - 3
    return "..." + text[-kept:] if keeps_end else text[:kept] + "..."


def table_of(
    rows: list[Any],
    total: float,
    widths: dict[str, int | None],
    header: str | None,
    unit: str | None,
    profile_memory: bool,
    with_flops: bool,
) -> str:
    if unit is not None and unit not in _UNITS:
        raise ValueError(f"table: time_unit must be one of {list(_UNITS)}, not {unit!r}")
    columns: dict[str, Callable[[Any], str]] = {
        "Name": lambda row: row.key,
        "Self CPU %": lambda row: f"{row.self_cpu_time_total / (total or 1):.2%}",
        "Self CPU": lambda row: microseconds(row.self_cpu_time_total, unit),
        "CPU total %": lambda row: f"{row.cpu_time_total / (total or 1):.2%}",
        "CPU total": lambda row: microseconds(row.cpu_time_total, unit),
        "CPU time avg": lambda row: microseconds(row.cpu_time, unit),
    }
    if profile_memory:
        columns["CPU Mem"] = lambda row: byte_count(row.cpu_memory_usage)
        columns["Self CPU Mem"] = lambda row: byte_count(row.self_cpu_memory_usage)
    columns["# of Calls"] = lambda row: str(row.count)
    if any(row.input_shapes for row in rows):
        columns["Input Shapes"] = lambda row: str(row.input_shapes)
    if with_flops:
        columns["Total FLOPs"] = lambda row: str(row.flops or "--")
    if any(row.stack for row in rows):
        columns["Source Location"] = lambda row: "".join(row.stack[:1])

    cells = [
        [
            _clipped(cell(row), widths.get(title), title == "Source Location")
            for title, cell in columns.items()
        ]
        for row in rows
    ]
    sizes = [max(_NUMBER_WIDTH, *map(len, column)) for column in zip(columns, *cells)]
    rule, titles, *body = (
        "  ".join(text.rjust(size) for text, size in zip(line, sizes))
        for line in (["-" * size for size in sizes], columns, *cells)
    )
    heading = [] if header is None else ["=" * len(rule), header]
    return "\n".join(
        [*heading, rule, titles, rule, *body, rule, f"Self CPU time total: {microseconds(total, unit)}", ""]
    )
