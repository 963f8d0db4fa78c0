"""One stretch of recording: the extension's spans and the user's, nested by time."""

from __future__ import annotations

import contextlib
import json
import os
import threading
import time
import warnings
from dataclasses import dataclass, field
from typing import Any

from .. import _C
from .._diagnostics import source_files
from .._diagnostics.findings import SourceLine
from ._events import EventList, FunctionEvent, Interval
from ._flops import flops_of

# A category, a name, the start and end in nanoseconds, the thread, bytes, arguments, and the stack.
_Span = list[Any]
_PREFIXES = {"operator": "aten::", "compiled": "compiled: "}

_running: Session | None = None


@dataclass
class Session:
    record_shapes: bool = False
    profile_memory: bool = False
    with_stack: bool = False
    with_flops: bool = False
    labels: list[_Span] = field(default_factory=list)

    def start(self) -> None:
        global _running
        _C.start_profiling(self.record_shapes or self.with_flops, self.profile_memory, self.with_stack)
        self.labels = []
        _running = self

    def stop(self) -> list[FunctionEvent]:
        global _running
        for label in self.labels:
            self.close(label)
        _running = None
        found = json.loads(_C.stop_profiling().decode(errors="replace"))
        if found["dropped"]:
            message = (
                f"profile: {found['dropped']:,} events after the first million were dropped; use a schedule"
            )
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        return self._nested(self.labels + found["spans"])

    def events(self, found: list[FunctionEvent]) -> EventList:
        return EventList(found, profile_memory=self.profile_memory, with_flops=self.with_flops)

    def open(self, name: str) -> _Span:
        label = ["label", name, time.monotonic_ns(), None, threading.get_native_id(), -self._in_use(), [], []]
        self.labels.append(label)
        return label

    def close(self, label: _Span) -> None:
        if label[3] is None:
            label[3] = time.monotonic_ns()
            label[5] += self._in_use()

    def _in_use(self) -> int:
        return _C.memory_stats()["in_use"] if self.profile_memory else 0

    def _nested(self, spans: list[_Span]) -> list[FunctionEvent]:
        events: list[FunctionEvent] = []
        open_events: dict[int, list[FunctionEvent]] = {}
        frames: dict[tuple[int, int], str] = {}
        for category, name, start, end, thread, size, arguments, stack in sorted(
            spans, key=lambda s: (s[2], -s[3])
        ):
            tensors = [argument if isinstance(argument, dict) else {} for argument in arguments]
            for file, line in stack:
                if (file, line) not in frames:
                    frames[file, line] = (
                        f"{source_files[file]}({line}): {SourceLine(source_files[file], line).text}"
                    )
            event = FunctionEvent(
                id=len(events),
                name=_PREFIXES.get(category, "") + name,
                category=category,
                thread=thread,
                time_range=Interval(start / 1000, end / 1000),
                input_shapes=[tensor.get("shape", []) for tensor in tensors],
                input_dtypes=[tensor.get("dtype", "") for tensor in tensors],
                stack=[frames[file, line] for file, line in stack],
                cpu_memory_usage=size,
                flops=flops_of(name, arguments) if self.with_flops and category == "operator" else 0,
            )
            parents = open_events.setdefault(thread, [])
            while parents and parents[-1].time_range.end < event.time_range.end:
                parents.pop()
            if parents:
                event.cpu_parent = parents[-1]
                parents[-1].cpu_children.append(event)
            parents.append(event)
            events.append(event)
        return events


def _forget_in_child() -> None:
    """A forked worker would record for ever, and nothing would read it."""
    global _running
    if _running:
        _running = None
        _C.stop_profiling()


os.register_at_fork(after_in_child=_forget_in_child)


class record_function(contextlib.ContextDecorator):
    """Gives a name to a stretch of code, for a running profiler. It is a context manager or a decorator."""

    def __init__(self, name: str, args: str | None = None) -> None:
        if not isinstance(name, str):
            raise TypeError(f"record_function: name must be a str, not {type(name).__name__}")
        self.name, self.args = name, args
        self._open: list[tuple[Session, _Span] | None] = []

    def _recreate_cm(self) -> record_function:
        return record_function(self.name, self.args)  # A decorated function may run on several threads.

    def __enter__(self) -> record_function:
        self._open.append((_running, _running.open(self.name)) if _running else None)
        return self

    def __exit__(self, *exception: object) -> None:
        opened = self._open.pop()
        if opened:
            opened[0].close(opened[1])
