"""One plan's part of the report: its graph, launches, guards and memory."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from .events import Event
from .findings import byte_count, counted, duration
from .markup import MOST_ROWS, Markup, Sources, joined, left_out, source_line, table, tag

_ROW_HEIGHT, _GUTTER = 22, 64  # Pixels; the style sheet has them too.
_COLOURS = 6


@dataclass
class SharedPlan:
    """A plan, with totals over all the processes that built the same."""

    event: Event
    processes: list[str] = field(default_factory=list)
    runs: int = 0
    launch_seconds: Counter[int] = field(default_factory=Counter)

    @property
    def seconds(self) -> float:
        return sum(self.launch_seconds.values())


def _chip(launch: int) -> Markup:
    return tag(f"span.chip.c{launch % _COLOURS}", str(launch + 1), title=f"launch {launch + 1}")


def _arcs(steps: list[Event]) -> Markup:
    """From each step to those that read it."""
    shapes = []
    for index, step in enumerate(steps):
        y = (index + 0.5) * _ROW_HEIGHT
        for read in set(step["reads"]):
            edge, bend = _GUTTER - 8, _GUTTER - 8 - min(10 + 6 * (index - read), 70)
            top = (read + 0.5) * _ROW_HEIGHT
            shapes.append(tag("path", d=f"M{edge} {top}C{bend} {top} {bend} {y} {edge} {y}"))
    dots = (
        tag(
            "circle.hollow" if step["kind"] != "operator" else "circle",
            cx=_GUTTER - 8,
            cy=(index + 0.5) * _ROW_HEIGHT,
            r=3,
        )
        for index, step in enumerate(steps)
    )
    return tag("svg", shapes, dots, width=_GUTTER, height=len(steps) * _ROW_HEIGHT, aria_hidden="true")


def _graph(plan: Event, sources: Sources) -> Markup:
    holders: dict[int, list[int]] = {}
    for index, launch in enumerate(plan["launches"]):
        for step in launch["steps"]:
            holders.setdefault(step, []).append(index)
    steps, rows, last_at = plan["graph"][:MOST_ROWS], [], None
    for index, step in enumerate(steps):
        is_input = step["kind"] == "input"
        line = source_line(step["at"], sources) if not is_input and step["at"] != last_at else None
        last_at = last_at if is_input else step["at"]
        text = tag("code.faint" if is_input else "code", step["text"], title=step["text"])
        rows.append(
            tag("div.step", text, tag("span", map(_chip, holders.get(index, [])[:4])), tag("span", line))
        )
    listing = tag("div.graph", _arcs(steps), tag("div.steps", rows))
    return joined([listing, left_out(len(plan["graph"]) - MOST_ROWS, "step")])


def _launch_row(shared: SharedPlan, index: int, sources: Sources) -> list[Any]:
    plan, launch = shared.event, shared.event["launches"][index]
    steps = [plan["graph"][step] for step in launch["steps"]]
    names = Counter(step["name"] for step in steps)
    work: Any = ", ".join(name + f" x{count}" * (count > 1) for name, count in names.items()) or "copy"
    if launch["code"] is not None:
        work = tag("details.code", tag("summary", work), tag("pre", plan["code"][launch["code"]]))
    places = dict.fromkeys(tuple(step["at"]) for step in steps if step["at"])
    seconds = shared.launch_seconds[index]
    share = tag("span.meter", tag("span", style=f"width:{seconds / (shared.seconds or 1):.1%}"))
    return [
        tag("span.whole", _chip(index), " ", launch["routine"] or launch["kind"]),
        work,
        [tag("div", source_line(at, sources)) for at in places],
        [duration(seconds / shared.runs), " ", share] if shared.runs else "",
    ]


def _memory(memory: Event) -> Markup:
    slots = memory["temporaries"]
    parts = [
        ("inputs", memory["inputs"], ""),
        ("results", memory["outputs"], ""),
        ("temporaries", sum(slots), f" in {counted(len(slots), 'slot')}"),
    ]
    total = sum(size for _, size, _ in parts) or 1
    bar = (
        tag(f"span.c{index}", style=f"width:{size / total:.2%}") for index, (_, size, _) in enumerate(parts)
    )
    legend = (
        tag("span", tag(f"i.c{index}"), f"{name}: {byte_count(size)}{more}")
        for index, (name, size, more) in enumerate(parts)
    )
    return joined([tag("div.stack", bar), tag("p.legend", legend)])


def plan_section(shared: SharedPlan, number: int, sources: Sources, is_open: bool) -> Markup:
    plan = shared.event
    operators = sum(step["kind"] == "operator" for step in plan["graph"])
    facts = f"{counted(operators, 'operator')} in {counted(len(plan['launches']), 'launch')}"
    if shared.runs:
        facts += f" · {counted(shared.runs, 'run')} · {duration(shared.seconds)} in launches"
    launches = (_launch_row(shared, index, sources) for index in range(len(plan["launches"])))
    guards = (
        [tag("code", guard["text"]), guard["operator"] or "", source_line(guard["at"], sources)]
        for guard in plan["guards"]
    )
    return tag(
        "details.plan",
        tag(
            "summary",
            tag("b", f"Plan {number}"),
            " ",
            tag("code", plan["function"]),
            tag("span.faint", facts),
        ),
        tag("p.faint", f"Built in {duration(plan['seconds'])} by {'; '.join(shared.processes)}."),
        tag("h3", "Graph"),
        _graph(plan, sources),
        tag("h3", "Kernels"),
        table(["Launch", "Operators", "Lines", "#Time for each run"], launches),
        tag("h3", "Memory"),
        _memory(plan["memory"]),
        tag("h3", "Guards"),
        table(["Condition", "Operator", "Line"], guards, "None: it serves all sizes."),
        id=f"plan-{number}",
        **({"open": ""} if is_open else {}),
    )
