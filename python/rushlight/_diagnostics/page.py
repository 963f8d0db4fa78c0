"""The report: one page with no script and nothing to fetch."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .events import Event
from .findings import counted, duration
from .markup import Markup, Sources, joined, left_out, source_line, table, tag
from .plan_page import SharedPlan, plan_section
from .reading import Process

_MOST_PLANS, _MOST_LANES, _MOST_MARKS = 200, 12, 1000
_HEAD = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width,initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Rushlight trace</title>
"""


def _all(processes: list[Process], kind: str) -> Iterator[tuple[Process, Event]]:
    return ((process, event) for process in processes for event in process.events[kind])


def _grouped(processes: list[Process], kind: str, *keys: str) -> list[tuple[Event, list[Event], str]]:
    """For each set of events that agree in `keys`: the first, all of them, and who had them."""
    groups: dict[str, list[tuple[Process, Event]]] = {}
    for process, event in _all(processes, kind):
        groups.setdefault(json.dumps([event[key] for key in keys]), []).append((process, event))
    return [
        (group[0][1], [event for _, event in group], _who([one for one, _ in group]))
        for group in groups.values()
    ]


def _who(processes: list[Process]) -> str:
    ranks = sorted({process.start["rank"] for process in processes} - {None})
    numbers = ranks or sorted({process.start["pid"] for process in processes})
    more = f" and {len(numbers) - 4} more" if len(numbers) > 4 else ""
    return f"{'rank' if ranks else 'pid'} {', '.join(map(str, numbers[:4]))}{more}"


def _total(events: list[Event], key: str) -> Any:
    return sum(event[key] for event in events)


def _shared_plans(processes: list[Process]) -> list[SharedPlan]:
    plans: dict[str, SharedPlan] = {}
    for process in processes:
        own = {}
        for event in process.events["plan"]:
            key = json.dumps([event[part] for part in ("function", "graph", "guards", "launches")])
            own[event["plan"]] = shared = plans.setdefault(key, SharedPlan(event))
            shared.processes.append(process.label)
        for event in process.events["runs"]:
            if event["plan"] in own:
                own[event["plan"]].runs += event["count"]
                own[event["plan"]].launch_seconds.update(dict(enumerate(event["seconds"])))
    return list(plans.values())


def _marks(process: Process) -> dict[str, list[tuple[str, float, float, str]]]:
    """For each function: a class, a start, an end and a tooltip."""
    lanes: dict[str, list[tuple[str, float, float, str]]] = {}
    for first, calls, _ in _grouped([process], "calls", "function"):
        stride = len(calls) // _MOST_MARKS + 1
        for merged in (calls[start : start + stride] for start in range(0, len(calls), stride)):
            count = _total(merged, "count")
            text = f"{counted(count, 'call')}, {duration(_total(merged, 'seconds') / (count or 1))} each"
            lanes.setdefault(first["function"], []).append(
                ("run", merged[0]["start"], merged[-1]["end"], text)
            )
    for kind, name in (("plan", "build"), ("trace", "build"), ("recompile", "again")):
        for event in process.events[kind][:_MOST_MARKS]:
            text = (
                event["reason"] if kind == "recompile" else f"a {kind}, made in {duration(event['seconds'])}"
            )
            start = event["time"] - (0 if kind == "recompile" else event["seconds"])
            lanes.setdefault(event["function"], []).append((name, start, event["time"], text))
    return lanes


def _timeline(processes: list[Process]) -> Markup:
    marks = [_marks(process) for process in processes]
    times = [time for lanes in marks for lane in lanes.values() for mark in lane for time in mark[1:3]]
    if not times:
        return tag("p.faint", "Nothing ran.")
    first, length = min(times), max(times) - min(times) or 1.0
    rows = []
    for process, lanes in zip(processes, marks):
        rows.append(
            tag("div.process", tag("b", process.label), " ", tag("span.faint", process.start["program"]))
        )
        for function, lane in list(lanes.items())[:_MOST_LANES]:
            bars = (
                tag(
                    f"i.{name}",
                    title=text,
                    style=f"left:{(a - first) / length:.3%};width:{(b - a) / length:.3%}",
                )
                for name, a, b, text in lane
            )
            rows.append(tag("div.lane", tag("code", function, title=function), tag("div.track", bars)))
        rows.append(left_out(len(lanes) - _MOST_LANES, "function") or Markup())
    ticks = (tag("span", duration(length * part / 4) if part else "0") for part in range(5))
    legend = (("run", "compiled calls"), ("build", "building a plan"), ("again", "recompile"))
    return tag(
        "div.card",
        rows,
        tag("div.lane", tag("span"), tag("div.axis", ticks)),
        tag("p.legend", (tag("span", tag(f"i.{name}"), text) for name, text in legend)),
    )


def _functions(processes: list[Process]) -> Markup:
    groups = sorted(_grouped(processes, "calls", "function"), key=lambda group: -_total(group[1], "seconds"))
    rows = (
        [
            tag("code", first["function"]),
            who,
            f"{_total(events, 'count'):,}",
            duration(_total(events, "seconds")),
            duration(_total(events, "compile_seconds")),
            duration(_total(events, "seconds") / (_total(events, "count") or 1)),
        ]
        for first, events, who in groups
    )
    return table(["Function", "Where", "#Calls", "#Time", "#Of it compiling", "#For each call"], rows)


def _recompiles(processes: list[Process], sources: Sources) -> Markup:
    rows = (
        [
            tag("code", first["function"]),
            tag("span.kind", first["kind"]),
            [tag("div", first["reason"]), source_line(first["at"], sources)],
            who,
            f"{len(events):,}",
            duration(_total(events, "seconds")),
        ]
        for first, events, who in _grouped(processes, "recompile", "function", "reason", "at")
    )
    return table(["Function", "Kind", "Reason", "Where", "#Times", "#Cost"], rows)


def _breaks(processes: list[Process], sources: Sources) -> Markup:
    rows = (
        [
            tag("code", first["function"] or "(library step)"),
            [tag("div", first["cause"]), source_line(first["at"], sources)],
            who,
            f"{_total(events, 'count'):,}",
        ]
        for first, events, who in _grouped(processes, "breaks", "function", "cause", "at")
    )
    return table(["Function", "Cause", "Where", "#Times"], rows)


def _traces(processes: list[Process], sources: Sources) -> Markup:
    rows = (
        [
            tag("code", first["function"]),
            [
                tag("div", tag("code", guard["text"]), " at ", source_line(guard["at"], sources))
                for guard in first["guards"]
            ]
            or "none",
            who,
        ]
        for first, _, who in _grouped(processes, "trace", "function", "guards")
    )
    return table(["Function", "Guards", "Where"], rows)


def _waits(processes: list[Process]) -> Markup:
    rows = []
    for first, events, _ in _grouped(processes, "waits", "rank", "group"):
        delays: dict[int, tuple[float, float]] = {}
        for rank, seconds, compiling in (delay for event in events for delay in event["delays"]):
            waited, compiled = delays.get(rank, (0, 0))
            delays[rank] = waited + seconds, compiled + compiling
        lines = [
            f"{duration(seconds)} for rank {rank}"
            + (f", which was compiling for {duration(compiling)}" if compiling > seconds / 100 else "")
            for rank, (seconds, compiling) in sorted(delays.items(), key=lambda entry: -entry[1][0])
        ]
        lines += {f"Failed: {event['failure']}" for event in events if event["failure"]}
        totals = f"{_total(events, 'calls'):,}", duration(_total(events, "seconds"))
        rows.append([f"rank {first['rank']}", first["group"], [tag("div", line) for line in lines], *totals])
    return table(["Who", "In", "Waited", "#Collectives", "#Blocked"], rows)


def _plans(plans: list[SharedPlan], sources: Sources) -> Markup:
    """The one that took longest comes first, and is open."""
    ranked = sorted(enumerate(plans, 1), key=lambda entry: -entry[1].seconds)[:_MOST_PLANS]
    sections = [plan_section(plan, number, sources, plan is ranked[0][1]) for number, plan in ranked]
    return joined([sections or tag("p.faint", "None."), left_out(len(plans) - _MOST_PLANS, "plan")])


def page_of(processes: list[Process], problems: list[str]) -> str:
    """The report on these processes, as one HTML page."""
    sources = {(event["at"][0], event["at"][1]): event["text"] for _, event in _all(processes, "source")}
    plans = _shared_plans(processes)
    calls, breaks = ([event for _, event in _all(processes, kind)] for kind in ("calls", "breaks"))
    totals = {
        "processes": f"{len(processes):,}",
        "compiled calls": f"{_total(calls, 'count'):,}",
        "plans": f"{len(plans):,}",
        "recompiles": f"{sum(1 for _ in _all(processes, 'recompile')):,}",
        "breaks": f"{_total(breaks, 'count'):,}",
        "compiling": duration(_total(calls, "compile_seconds")),
    }
    sections = {
        "Timeline": _timeline(processes),
        "Functions": _functions(processes),
        **({"Waits": _waits(processes)} if any(_all(processes, "waits")) else {}),
        "Recompiles": _recompiles(processes, sources),
        "Breaks": _breaks(processes, sources),
        **({"Traces": _traces(processes, sources)} if any(_all(processes, "trace")) else {}),
        "Plans": _plans(plans, sources),
    }
    links = tag("nav", (tag("a", title, href=f"#{title.lower()}") for title in sections))
    body = tag(
        "body",
        tag("header", tag("h1", "Rushlight trace"), links),
        tag("ul.problems", (tag("li", problem) for problem in problems[:20])) if problems else None,
        left_out(len(problems) - 20, "problem"),
        tag("div.totals", (tag("div.card", tag("b", value), name) for name, value in totals.items())),
        (tag("section", tag("h2", title), content, id=title.lower()) for title, content in sections.items()),
    )
    style = Path(__file__).with_name("page.css").read_text(encoding="utf-8")
    return f"{_HEAD}<style>\n{style}</style>\n{body}</html>\n"
