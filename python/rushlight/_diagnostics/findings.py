"""What diagnostics tell the user, and how times and lines are written."""

from __future__ import annotations

import linecache
import os
from dataclasses import dataclass
from typing import Any


def duration(seconds: float) -> str:
    for unit, scale in (("h", 3600), ("min", 60), ("s", 1), ("ms", 1e-3)):
        if seconds >= scale:
            return f"{seconds / scale:.1f} {unit}"
    return f"{seconds * 1e6:.1f} us"


def byte_count(count: float) -> str:
    for unit, scale in (("GB", 1 << 30), ("MB", 1 << 20), ("KB", 1 << 10)):
        if abs(count) >= scale:
            return f"{count / scale:.2f} {unit}"
    return f"{count:.0f} B"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('ch') else 's'}"


@dataclass(frozen=True)
class SourceLine:
    """A line of the user's program. `file` is empty where none is known."""

    file: str
    line: int

    @classmethod
    def _of(cls, at: Any) -> SourceLine:
        return cls(*at) if at else cls("", 0)

    @property
    def text(self) -> str:
        return linecache.getline(self.file, self.line).strip()

    def __str__(self) -> str:
        if not self.file:
            return "an unknown line"
        return f"{os.path.basename(self.file)}:{self.line}"

    def _quoted(self) -> str:
        return f"{self}: {self.text}" if self.text else str(self)


@dataclass(frozen=True)
class Recompile:
    """One more plan or trace for a function that had run before.

    `kind` is one word for what differed, such as guard, operator, dtype or layout.
    """

    function: str
    kind: str
    reason: str
    source: SourceLine
    seconds: float

    @classmethod
    def _of(cls, event: dict[str, Any]) -> Recompile:
        return cls(
            event["function"], event["kind"], event["reason"], SourceLine._of(event["at"]), event["seconds"]
        )

    def __str__(self) -> str:
        return f"{self.function}: {self.reason}\n    at {self.source._quoted()}"
