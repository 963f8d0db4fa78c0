"""Reads trace logs. Nothing in a file is trusted: a line that does not fit its form is left out."""

from __future__ import annotations

import json
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .events import Event
from .log import FORMAT, VERSION

_LONGEST_HEADER, _LONGEST_LINE = 1 << 16, 1 << 27

# A form is a type, None, a dict of forms, a list of one form, a tuple of forms, or an `_Optional`.


@dataclass
class _Optional:
    form: Any


_AT = _Optional((str, int))
_GUARDS = [{"text": str, "operator": _Optional(str), "at": _AT}]
_START = {"time": float, "pid": int, "rank": _Optional(int), "program": str}
_FORMS = {
    "source": {"at": (str, int), "text": str},
    "calls": {
        "function": str,
        "count": int,
        "start": float,
        "end": float,
        "seconds": float,
        "compile_seconds": float,
    },
    "breaks": {"function": _Optional(str), "count": int, "cause": str, "at": _AT},
    "recompile": {"time": float, "function": str, "kind": str, "reason": str, "at": _AT, "seconds": float},
    "trace": {"time": float, "function": str, "at": _AT, "seconds": float, "guards": _GUARDS},
    "runs": {"plan": int, "count": int, "seconds": [float]},
    "plan": {
        "time": float,
        "plan": int,
        "function": str,
        "seconds": float,
        "graph": [{"kind": str, "name": str, "text": str, "reads": [int], "at": _AT}],
        "guards": _GUARDS,
        "launches": [{"kind": str, "routine": str, "steps": [int], "code": _Optional(int)}],
        "code": [str],
        "memory": {"inputs": int, "outputs": int, "temporaries": [int]},
    },
    "waits": {
        "rank": int,
        "group": str,
        "calls": int,
        "seconds": float,
        "delays": [(int, float, float)],
        "failure": _Optional(str),
    },
    "full": {},
}


def _fits(value: Any, form: Any) -> bool:
    if isinstance(form, _Optional):
        return value is None or _fits(value, form.form)
    if isinstance(form, dict):
        return isinstance(value, dict) and all(
            key in value and _fits(value[key], part) for key, part in form.items()
        )
    if isinstance(form, list):
        return isinstance(value, list) and all(_fits(item, form[0]) for item in value)
    if isinstance(form, tuple):
        return isinstance(value, list) and len(value) == len(form) and all(map(_fits, value, form))
    if form is str:
        return isinstance(value, str)
    return type(value) in (int, form) and 0 <= value < 2**70


def _is_consistent(plan: Event) -> bool:
    return all(read < index for index, step in enumerate(plan["graph"]) for read in step["reads"]) and all(
        all(step < len(plan["graph"]) for step in launch["steps"])
        and (launch["code"] is None or launch["code"] < len(plan["code"]))
        for launch in plan["launches"]
    )


@dataclass
class Process:
    """One log."""

    path: Path
    start: Event
    events: dict[str, list[Event]] = field(default_factory=lambda: defaultdict(list))

    @property
    def label(self) -> str:
        rank = self.start["rank"]
        return f"{'' if rank is None else f'rank {rank}, '}pid {self.start['pid']}"


def _parsed(line: bytes) -> Event:
    try:
        found = json.loads(line)
    except (ValueError, RecursionError):
        return {}
    return found if isinstance(found, dict) and isinstance(found.get("event"), str) else {}


def _read_log(path: Path, problems: list[str]) -> Process | None:
    with path.open("rb") as file:
        start = _parsed(file.readline(_LONGEST_HEADER))
        if start.get("format") == FORMAT and start.get("version") != VERSION:
            problems.append(
                f"{path.name} is in another version of the format; this Rushlight reads {VERSION}"
            )
            return None
        if start.get("format") != FORMAT or not _fits(start, _START):
            problems.append(f"{path.name} is not a trace log, and was left out")
            return None
        process, damaged = Process(path, start), 0
        while line := file.readline(_LONGEST_LINE):
            event = _parsed(line)
            kind = event.get("event")
            if kind in _FORMS and _fits(event, _FORMS[kind]) and (kind != "plan" or _is_consistent(event)):
                process.events[kind].append(event)
            elif not line.endswith(b"\n"):
                problems.append(f"{path.name} was cut short; what came before the cut is shown")
            elif kind is None or kind in _FORMS:  # Other kinds may come from a later release.
                damaged += 1
    if damaged:
        problems.append(f"{path.name} has damaged lines, which were left out: {damaged:,}")
    if process.events["full"]:
        problems.append(f"{path.name} reached its size limit, and has only totals from there on")
    return process


def read_logs(paths: list[Path]) -> tuple[list[Process], list[str]]:
    """The logs among `paths`, by rank and start, and a sentence for each thing that was left out."""
    processes, problems = [], list[str]()
    for path in filter(Path.is_file, paths):
        try:
            process = _read_log(path, problems)
        except OSError as error:
            problems.append(f"{path.name} could not be read: {error.strerror}")
        else:
            processes += [process] if process else []
    return sorted(processes, key=lambda one: (one.start["rank"] or 0, one.start["time"])), problems
