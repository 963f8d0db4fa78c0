"""What `explain` gives, and how it reads."""

from __future__ import annotations

import itertools
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Callable

from .. import _C
from ..compiler import compile
from . import Site, events, name_of
from .events import Event
from .findings import Recompile, SourceLine, byte_count, counted, duration

_MOST_ROWS = 30  # Of one list in the text. The fields hold everything.


@dataclass
class Operator:
    """One recorded call. `text` shows its operands and the types of its results."""

    name: str
    text: str
    source: SourceLine


@dataclass
class Launch:
    """A generated `kernel`, a tuned `routine`, a `check` on data or the `read` of a size from it."""

    kind: str
    operators: list[Operator]
    seconds: float
    code: str = field(repr=False)  # A kernel's loops, or a routine's name.


@dataclass
class Guard:
    """A condition on sizes. A call that fails it needs another plan."""

    text: str
    operator: str | None
    source: SourceLine


@dataclass
class Plan:
    """The work between two breaks. Times are totals over its `runs` in the call."""

    operators: list[Operator]
    launches: list[Launch]
    guards: list[Guard]
    runs: int
    was_cached: bool
    temporary_bytes: int


@dataclass
class Break:
    """A place where the call had to run what it had recorded so far."""

    reason: str
    source: SourceLine
    count: int


@dataclass(repr=False)
class Explanation:
    """What one compiled call did. `result` is what it returned; `guards` also has those of a `jit` trace."""

    function: str
    result: Any
    plans: list[Plan]
    breaks: list[Break]
    guards: list[Guard]
    recompiles: list[Recompile]
    python_seconds: float
    compile_seconds: float
    launch_seconds: float

    @property
    def seconds(self) -> float:
        return self.python_seconds + self.compile_seconds + self.launch_seconds

    # PyTorch's names for the same.

    @property
    def graph_count(self) -> int:
        return sum(plan.runs for plan in self.plans)

    @property
    def graph_break_count(self) -> int:
        return sum(found.count for found in self.breaks)

    @property
    def break_reasons(self) -> list[Break]:
        return self.breaks

    @property
    def op_count(self) -> int:
        return sum(len(plan.operators) * plan.runs for plan in self.plans)

    @property
    def ops_per_graph(self) -> list[list[Operator]]:
        return [plan.operators for plan in self.plans]

    def __repr__(self) -> str:
        return "\n".join(_paragraphs(self))


def explain_call(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Explanation:
    if _C.is_recording():
        raise RuntimeError("explain: a compiled call is running; call explain from outside it")
    site = getattr(function, "_compile_site", None)
    compiled = function if isinstance(site, Site) else compile(function)
    found: list[Event] = []
    for entry in site.entries if isinstance(site, Site) else ():
        if not found and entry.misfit(args, kwargs) is None:
            found.append(
                {"event": "trace", "explained": True, "guards": events.describe_guards(entry.guards())}
            )
    events.deliver(with_totals=True)
    events.listeners.append(found.extend)
    was_explaining = _C.set_explaining(True)
    try:
        compiling, delivering = _C.stats()["compile_seconds"], events.seconds_spent
        start = time.perf_counter()
        result = compiled(*args, **kwargs)
        seconds = time.perf_counter() - start - (events.seconds_spent - delivering)
        compiling = _C.stats()["compile_seconds"] - compiling
    finally:
        try:
            events.deliver((function, args, kwargs), with_totals=True)
        finally:
            _C.set_explaining(was_explaining)
            events.listeners.remove(found.extend)
    name = site.name if isinstance(site, Site) else name_of(function)
    return _gather(name, result, found, seconds, compiling)


def _gather(name: str, result: Any, found: list[Event], seconds: float, compiling: float) -> Explanation:
    def of_kind(kind: str) -> list[Event]:
        return [event for event in found if event["event"] == kind and event.get("explained")]

    runs: dict[int, list[Event]] = {}
    for event in found:
        if event["event"] == "runs":
            runs.setdefault(event["plan"], []).append(event)
    # Parts of a call that have one structure share a plan, and so its totals.
    sharers = Counter(event["plan"] for event in of_kind("plan"))
    plans = [_plan(event, runs.get(event["plan"], []), sharers[event["plan"]]) for event in of_kind("plan")]
    breaks = Counter((event["cause"], SourceLine._of(event["at"])) for event in of_kind("break"))
    traced = [_guard(guard) for event in of_kind("trace") for guard in event["guards"]]
    launching = sum(launch.seconds for plan in plans for launch in plan.launches)
    describing = sum(event["describing_seconds"] for event in of_kind("plan"))
    return Explanation(
        function=name,
        result=result,
        plans=plans,
        breaks=[Break(cause, source, count) for (cause, source), count in breaks.items()],
        guards=traced + [guard for plan in plans for guard in plan.guards],
        recompiles=[Recompile._of(event) for event in of_kind("recompile")],
        python_seconds=max(seconds - compiling - launching - describing, 0.0),
        compile_seconds=compiling,
        launch_seconds=launching,
    )


def _guard(guard: Event) -> Guard:
    return Guard(guard["text"], guard["operator"], SourceLine._of(guard["at"]))


def _plan(event: Event, runs: list[Event], sharers: int) -> Plan:
    steps = [Operator(step["name"], step["text"], SourceLine._of(step["at"])) for step in event["graph"]]
    launches = [
        Launch(
            launch["kind"],
            [steps[step] for step in launch["steps"]],
            sum(run["seconds"][index] for run in runs) / sharers,
            launch["routine"] if launch["code"] is None else event["code"][launch["code"]],
        )
        for index, launch in enumerate(event["launches"])
    ]
    return Plan(
        operators=[step for step, raw in zip(steps, event["graph"]) if raw["kind"] == "operator"],
        launches=launches,
        guards=[_guard(guard) for guard in event["guards"]],
        runs=max(sum(run["count"] for run in runs) // sharers, 1),
        was_cached=event["seconds"] == 0,
        temporary_bytes=sum(event["memory"]["temporaries"]),
    )


def _paragraphs(found: Explanation) -> Iterator[str]:
    launch_count = sum(len(plan.launches) * plan.runs for plan in found.plans)
    yield (
        f"{found.function}: {counted(len(found.plans), 'plan')}, "
        f"{counted(found.graph_break_count, 'break')}; "
        f"{counted(found.op_count, 'operator')} ran as {counted(launch_count, 'launch')}"
    )
    yield f"\nTime: {duration(found.seconds)}"
    for name, seconds in (
        ("Python and recording", found.python_seconds),
        ("compiling", found.compile_seconds),
        ("launches", found.launch_seconds),
    ):
        yield f"  {duration(seconds):>9} {seconds / (found.seconds or 1):4.0%}  {name}"
    if found.breaks:
        yield "\nBreaks"
        yield from _limited(
            f"  {one.reason}" + f" ({one.count} times)" * (one.count > 1) + f"\n    at {one.source._quoted()}"
            for one in found.breaks
        )
    if found.recompiles:
        yield "\nRecompiles"
        yield from _limited(f"  {recompile}" for recompile in found.recompiles)
    traced = found.guards[: len(found.guards) - sum(len(plan.guards) for plan in found.plans)]
    if traced:
        yield "\nGuards of the trace"
        yield from _limited(f"  {guard.text}  (at {guard.source._quoted()})" for guard in traced)
    yield from _limited("\n".join(_plan_lines(plan, number)) for number, plan in enumerate(found.plans, 1))


def _limited(rows: Iterable[str], indent: str = "  ") -> Iterator[str]:
    rows = iter(rows)
    yield from itertools.islice(rows, _MOST_ROWS)
    rest = sum(1 for _ in rows)
    if rest:
        yield f"{indent}... and {rest:,} more"


def _plan_lines(plan: Plan, number: int) -> Iterator[str]:
    state = ("cached" if plan.was_cached else "built in this call") + f", run {plan.runs} times" * (
        plan.runs > 1
    )
    yield (
        f"\nPlan {number} ({state}): {counted(len(plan.operators), 'operator')} in "
        f"{counted(len(plan.launches), 'launch')}, {byte_count(plan.temporary_bytes)} of temporaries"
    )
    launches = plan.launches
    if len(launches) > _MOST_ROWS:
        yield "  Launches, slowest first"
        launches = sorted(launches, key=lambda launch: -launch.seconds)
    elif launches:
        yield "  Launches"
    yield from _limited(map(_launch_text, launches), "    ")
    yield "  Guards" if plan.guards else "  No guards"
    # A backward pass has many, which the forward pass's imply.
    backward = {operator.source for operator in plan.operators if operator.name.endswith("(backward)")}
    shown = [guard for guard in plan.guards if guard.source not in backward]
    yield from _limited(map(_guard_text, shown), "    ")
    if len(shown) < len(plan.guards):
        yield f"    {len(plan.guards) - len(shown):,} of the backward pass"


def _guard_text(guard: Guard) -> str:
    return f"    {guard.text}" + (f"  ({guard.operator} at {guard.source})" if guard.operator else "")


def _launch_text(launch: Launch) -> str:
    names: dict[SourceLine, Counter[str]] = {}
    for operator in launch.operators:
        names.setdefault(operator.source, Counter())[operator.name] += 1
    title = f"routine {launch.code}" if launch.kind == "routine" else launch.kind
    if launch.kind == "kernel" and len(launch.operators) > 1:
        title = f"kernel that fuses {len(launch.operators)} operators"
    lines = [f"    {duration(launch.seconds):>9}  {title}"]
    for source, counts in names.items():
        listed = ", ".join(name + f" x{count}" * (count > 1) for name, count in counts.items())
        lines.append(f"{'':17}{listed}  at {source._quoted()}")
    return "\n".join(lines)
