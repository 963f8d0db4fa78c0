"""The profiler's events, their averages, and the files that they export to. Times are in microseconds."""

from __future__ import annotations

import enum
import gzip
import json
import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ._table import microseconds, table_of

_CHROME_CATEGORIES = {
    "operator": "cpu_op",
    "backward": "cpu_op",
    "label": "user_annotation",
    "launch": "kernel",
}


class DeviceType(enum.Enum):
    """Where an event ran."""

    CPU = 0
    CUDA = 1


class Interval(NamedTuple):
    start: float
    end: float

    def elapsed_us(self) -> float:
        return self.end - self.start


class _Totals:
    """What events and their averages share. All work is on the CPU, so a device's share is nothing."""

    count: int
    cpu_time_total: float
    self_cpu_time_total: float

    device_type = DeviceType.CPU
    device_time = device_time_total = self_device_time_total = 0
    cuda_time = cuda_time_total = self_cuda_time_total = 0
    device_memory_usage = self_device_memory_usage = cuda_memory_usage = self_cuda_memory_usage = 0
    is_async = is_remote = is_legacy = False
    node_id = -1

    @property
    def cpu_time(self) -> float:
        return self.cpu_time_total / self.count if self.count else 0.0

    @property
    def cpu_time_str(self) -> str:
        return microseconds(self.cpu_time)

    @property
    def cpu_time_total_str(self) -> str:
        return microseconds(self.cpu_time_total)

    @property
    def self_cpu_time_total_str(self) -> str:
        return microseconds(self.self_cpu_time_total)


@dataclass(eq=False)
class FunctionEvent(_Totals):
    """One span. Its `category` is operator, backward, launch, compile, compiled or label."""

    id: int
    name: str
    category: str
    thread: int
    time_range: Interval
    input_shapes: list[list[int]]
    input_dtypes: list[str]
    stack: list[str]
    cpu_memory_usage: int
    flops: int
    cpu_parent: FunctionEvent | None = field(default=None, repr=False)
    cpu_children: list[FunctionEvent] = field(default_factory=list, repr=False)
    count = 1

    @property
    def key(self) -> str:
        return "ProfilerStep*" if self.name.startswith("ProfilerStep#") else self.name

    @property
    def is_user_annotation(self) -> bool:
        return self.category == "label"

    @property
    def cpu_time_total(self) -> float:  # type: ignore[override]
        return self.time_range.elapsed_us()

    @property
    def self_cpu_time_total(self) -> float:  # type: ignore[override]
        return max(self.cpu_time_total - sum(child.cpu_time_total for child in self.cpu_children), 0.0)

    @property
    def self_cpu_memory_usage(self) -> int:
        return self.cpu_memory_usage - sum(child.cpu_memory_usage for child in self.cpu_children)


_SUMMED = (
    "count",
    "cpu_time_total",
    "self_cpu_time_total",
    "cpu_memory_usage",
    "self_cpu_memory_usage",
    "flops",
)


@dataclass(eq=False)
class FunctionEventAvg(_Totals):
    """The totals of the events that share a key."""

    key: str = ""
    count: int = 0
    cpu_time_total: float = 0.0
    self_cpu_time_total: float = 0.0
    cpu_memory_usage: int = 0
    self_cpu_memory_usage: int = 0
    flops: int = 0
    input_shapes: Any = ""
    stack: list[str] = field(default_factory=list)
    is_user_annotation: bool = False
    cpu_parent: FunctionEvent | None = field(default=None, repr=False)

    def add(self, other: FunctionEvent | FunctionEventAvg) -> FunctionEventAvg:
        if not self.count:
            self.key, self.is_user_annotation = other.key, other.is_user_annotation
            self.cpu_parent = other.cpu_parent
        for name in _SUMMED:
            setattr(self, name, getattr(self, name) + getattr(other, name))
        return self


class EventList(list[Any]):
    """Events or their averages."""

    def __init__(
        self, events: Iterable[Any] = (), *, profile_memory: bool = False, with_flops: bool = False
    ) -> None:
        super().__init__(events)
        self._columns = {"profile_memory": profile_memory, "with_flops": with_flops}

    def __str__(self) -> str:
        return self.table()

    @property
    def self_cpu_time_total(self) -> float:
        return sum(event.self_cpu_time_total for event in self)

    def key_averages(
        self,
        group_by_input_shapes: bool = False,
        group_by_stack_n: int = 0,
        group_by_overload_name: bool = False,
    ) -> EventList:
        """One entry for each name and, if asked, for each set of shapes and innermost frames."""
        groups: dict[Any, FunctionEventAvg] = {}
        for event in self:
            shapes, stack = (
                event.input_shapes if group_by_input_shapes else "",
                event.stack[:group_by_stack_n],
            )
            key = (event.key, str(shapes), *stack)
            if key not in groups:
                groups[key] = FunctionEventAvg(input_shapes=shapes, stack=stack)
            groups[key].add(event)
        return EventList(groups.values(), **self._columns)

    def total_average(self) -> FunctionEventAvg:
        """The sum of all entries."""
        total = FunctionEventAvg()
        for event in self:
            total.add(event)
        total.key = "Total"
        return total

    def table(
        self,
        sort_by: str | None = None,
        row_limit: int = 100,
        max_src_column_width: int | None = 75,
        max_name_column_width: int | None = 55,
        max_shapes_column_width: int | None = 80,
        header: str | None = None,
        top_level_events_only: bool = False,
        time_unit: str | None = None,
    ) -> str:
        """The entries as text, with the largest of `sort_by` first. A negative `row_limit` is no limit."""
        rows = [event for event in self if not (top_level_events_only and event.cpu_parent)]
        if sort_by is not None:
            if not isinstance(getattr(FunctionEventAvg(), sort_by, None), (int, float)):
                raise AttributeError(f"table: cannot sort by {sort_by!r}; use one of {', '.join(_SUMMED)}")
            rows.sort(key=lambda event: getattr(event, sort_by), reverse=True)
        widths = {"Name": max_name_column_width, "Input Shapes": max_shapes_column_width}
        widths["Source Location"] = max_src_column_width
        shown = rows[:row_limit] if row_limit >= 0 else rows
        return (
            table_of(shown, self.self_cpu_time_total, widths, header, time_unit, **self._columns)
            if self
            else ""
        )

    def export_chrome_trace(
        self, path: str | os.PathLike[str], metadata: dict[str, Any] | None = None
    ) -> None:
        """Writes JSON for Perfetto or chrome://tracing; compressed if `path` ends in `.gz`."""
        spans = [_chrome_event(event) for event in self]
        text = json.dumps(
            {**(metadata or {}), "schemaVersion": 1, "displayTimeUnit": "ms", "traceEvents": spans}
        )
        with (gzip.open if os.fspath(path).endswith(".gz") else open)(path, "wt") as file:
            file.write(text)

    def export_stacks(self, path: str | os.PathLike[str], metric: str = "self_cpu_time_total") -> None:
        """Writes the input of a flame graph: a line for each stack, with its microseconds."""
        if metric not in ("self_cpu_time_total", "self_cuda_time_total", "self_device_time_total"):
            raise ValueError(f"export_stacks: metric must be 'self_cpu_time_total', not {metric!r}")
        totals: Counter[str] = Counter()
        for event in self:
            holder = event if event.stack else event.cpu_parent  # A launch has its operator's stack.
            if holder and holder.stack:
                frames = [
                    "_".join(frame.replace(";", ",").split()) for frame in [*holder.stack[::-1], event.key]
                ]
                totals[";".join(frames)] += getattr(event, metric)
        with open(path, "w", encoding="utf-8", errors="backslashreplace") as file:
            file.writelines(f"{stack} {round(total)}\n" for stack, total in totals.items() if round(total))


def _chrome_event(event: FunctionEvent) -> dict[str, Any]:
    details = {"Input Dims": event.input_shapes, "Input type": event.input_dtypes, "Call stack": event.stack}
    return {
        "ph": "X",
        "cat": _CHROME_CATEGORIES.get(event.category, event.category),
        "name": event.name,
        "pid": os.getpid(),
        "tid": event.thread,
        "ts": round(event.time_range.start, 3),
        "dur": round(event.cpu_time_total, 3),
        "args": {
            name: value for name, value in {**details, "Bytes": event.cpu_memory_usage}.items() if value
        },
    }
