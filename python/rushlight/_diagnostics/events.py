"""Turns what the extension has queued into events, and hands them to whoever listens.

An event is a dict that JSON can hold; docs/diagnostics.md lists them.
"""

from __future__ import annotations

import json
import time
import warnings
from collections import deque
from collections.abc import Sequence
from typing import Any, Callable

from .. import _C
from . import RecompileWarning, Site, reasons, split_place
from .findings import Recompile
from .names import Call, Names, tensor_names
from .records import Record, describe_plan, place_of

Event = dict[str, Any]

WARN_AFTER = 5  # Calls that recompiled.
_NANOSECOND = 1e-9
_CLOCK_START = time.time() - time.monotonic()
_FORCED_RUN = (
    "the work so far had to run: it touches memory that NumPy or a pointer can reach, "
    "writes through overlapping views, or has 16,384 steps"
)

listeners: list[Callable[[list[Event]], None]] = []
recent_recompiles: deque[Recompile] = deque(maxlen=1000)
seconds_spent = 0.0  # In `deliver`, which `explain` leaves out of its times.


def deliver(call: Call | None = None, with_totals: bool = False) -> None:
    """Takes the queued events. `call` is the one that has just ended."""
    global seconds_spent
    start = time.perf_counter()
    queued = json.loads(_C.take_events(with_totals).decode(errors="replace"))
    try:
        names = tensor_names(call) if any("record" in raw for raw in queued) else {}
        converted = [_convert(raw, names) for raw in queued]
    except Exception as error:  # The user's call has succeeded, and must not fail for want of a description.
        warnings.warn(f"a compiled call could not be described: {error!r}", RuntimeWarning, stacklevel=1)
    else:
        publish(converted)
    seconds_spent += time.perf_counter() - start


def describe_guards(guards: Sequence[tuple[str, str]]) -> list[Event]:
    """Those of a trace."""
    return [
        {"text": text, "operator": None, "at": split_place(place) if place else None}
        for text, place in guards
    ]


def report_trace(
    site: Site, reason: str | None, place: str, guards: Sequence[tuple[str, str]], seconds: float
) -> None:
    deliver()
    common = {
        "time": time.time(),
        "function": site.name,
        "at": split_place(place),
        "seconds": seconds,
        "explained": True,
    }
    found = [{"event": "trace", **common, "guards": describe_guards(guards)}]
    if reason is not None:
        site.retraces += 1
        found.append(
            {"event": "recompile", **common, "kind": "trace", "reason": reason, "repeats": site.retraces}
        )
    publish(found)


def publish(events: list[Event]) -> None:
    recompiles = [event for event in events if event["event"] == "recompile"]
    recent_recompiles.extend(map(Recompile._of, recompiles))
    for listener in list(listeners):
        listener(events)
    # Last, because a filter may turn the warning into an exception.
    for last in [Recompile._of(event) for event in recompiles if event["repeats"] == WARN_AFTER]:
        message = (
            f"{last.function} has been {'traced' if last.kind == 'trace' else 'compiled'} again in "
            f"{WARN_AFTER} calls, last because {last.reason}. "
            "rushlight.compiler.recompiles() lists every reason."
        )
        warnings.warn_explicit(message, RecompileWarning, last.source.file or "<unknown>", last.source.line)


def _wall_clock(nanoseconds: int) -> float:
    return round(_CLOCK_START + nanoseconds * _NANOSECOND, 6)


def _seconds(nanoseconds: int) -> float:
    return round(nanoseconds * _NANOSECOND, 9)


def _convert(raw: Event, names: Names) -> Event:
    kind = raw["event"]
    event = {"event": kind, "time": _wall_clock(raw["time"])}
    event.update((key, raw[key]) for key in ("function", "plan", "count", "call", "repeats") if key in raw)
    if raw["explained"]:
        event["explained"] = True
    if kind in ("plan", "recompile"):
        event.update(_plan_members(raw, names) if kind == "plan" else _recompile_members(raw, names))
    elif kind == "calls":
        event.update(start=_wall_clock(raw["start"]), end=_wall_clock(raw["end"]))
        event.update(seconds=_seconds(raw["busy"]), compile_seconds=_seconds(raw["compiling"]))
    elif kind == "runs":
        event["seconds"] = [_seconds(time) for time in raw["launches"]]
    else:
        cause = f"{raw['cause']} needs a value that is not computed yet" if raw["cause"] else _FORCED_RUN
        event.update(cause=cause, at=place_of(raw["at"]))
    return event


def _plan_members(raw: Event, names: Names) -> Event:
    record = Record(raw["record"], raw["addresses"], names)
    members = describe_plan(record, raw["work"])
    if raw["function"] is None:
        is_backward = any(step["name"].endswith("(backward)") for step in record.steps)
        members["function"] = "(backward pass)" if is_backward else "(optimizer or other library step)"
    return {
        "seconds": _seconds(raw["building"]),
        "describing_seconds": _seconds(raw["describing"]),
        **members,
    }


def _recompile_members(raw: Event, names: Names) -> Event:
    record = Record(raw["record"], raw["addresses"], names)
    if raw["is_interrupted"]:
        reason = reasons.interrupted(record)
    elif raw["guard"]:
        reason = reasons.failed_guard(record, *raw["guard"])
    elif raw["before"]:
        reason = reasons.difference(Record(raw["before"], [], {}), record)
    else:
        reason = reasons.without_earlier(record, raw["is_new_part"])
    at = record.place(reason.step) or record.place(0)
    return {"kind": reason.kind, "reason": reason.text, "at": at, "seconds": _seconds(raw["building"])}
