"""Puts a record, as the extension describes it, into the author's terms."""

from __future__ import annotations

import bisect
import math
import re
from typing import Any, Optional

from .. import _dtypes
from . import source_files
from .names import Names

At = Optional[tuple[str, int]]
Step = dict[str, Any]

_VIEW_INTEGERS = {"slice": ("start", "length"), "select": ("index",)}
_CONSTANT_FIRST = re.compile(r"^(\d+) ([=!]=) (.*)")
_SYMBOL = re.compile(r"\bs(\d+)\b")


def place_of(at: list[int]) -> At:
    return (source_files[at[0]], at[1]) if at[0] >= 0 else None


class Record:
    """The steps of a record. Each has a `kind`: input, operator, view or write."""

    def __init__(self, raw: dict[str, Any], addresses: list[int], names: Names) -> None:
        self.steps: list[Step] = raw["steps"]
        self.tensors: list[Any] = raw["tensors"]  # A dtype and sizes each, or None.
        self.integers: list[int] = raw["integers"]
        self.is_dynamic: bool = raw["dynamic"]
        # For each storage that matters afterwards: whether it is live, whether it is written, and its order.
        self.roots: dict[int, list[Any]] = {root[0]: root[1:] for root in raw["roots"]}
        # How many tensors, integers and guards there are after each step.
        self._ends = [[step["ends"][which] for step in self.steps] for which in range(3)]
        self.inputs = [step["ends"][0] - 1 for step in self.steps if step["kind"] == "input"]
        found = (
            (number, names.get((at, *self.tensors[number][1]))) for number, at in zip(self.inputs, addresses)
        )
        self.names = {number: name for number, name in found if name}

    def _first(self, which: int, step: int) -> int:
        return self._ends[which][step - 1] if step else 0

    def results_of(self, step: int) -> range:
        return range(self._first(0, step), self._ends[0][step])

    def step_of_tensor(self, tensor: int) -> int:
        return bisect.bisect_right(self._ends[0], tensor)

    def step_of_integer(self, integer: int) -> int:
        return bisect.bisect_right(self._ends[1], integer)

    def step_of_guard(self, guard: int) -> int | None:
        """None if a pass made it."""
        step = bisect.bisect_right(self._ends[2], guard)
        return step if step < len(self.steps) else None

    def next_call(self, step: int) -> int | None:
        """The first step from here on that is no input. An input comes just before its first user."""
        return next((at for at in range(step, len(self.steps)) if self.steps[at]["kind"] != "input"), None)

    def place(self, step: int | None) -> At:
        return None if step is None else place_of(self.steps[step]["at"])

    def type_of(self, tensor: int) -> str:
        dtype, sizes = self.tensors[tensor]
        return f"{dtype}{sizes}"

    def bytes_of(self, tensor: int) -> int:
        dtype, sizes = self.tensors[tensor]
        return math.prod(sizes) * getattr(getattr(_dtypes, dtype, None), "itemsize", 1)

    def label(self, tensor: int) -> str:
        """Its name in a listing."""
        return self.names.get(tensor, f"t{tensor}")

    def phrase(self, tensor: int) -> str:
        """Its name in a sentence."""
        if tensor in self.names:
            return self.names[tensor]
        step = self.steps[self.next_call(self.step_of_tensor(tensor)) or 0]
        if tensor in step["operands"]:
            return f"<input {step['operands'].index(tensor)} of {step['name']}>"
        return f"<result of {step['name']}>"

    def call_of(self, step: int) -> str:
        """Such as `sum(x, dim=1)`."""
        found = self.steps[step]
        parts = [*map(self.label, found["operands"]), found["settings"]]
        if found["kind"] == "view":
            parts.append(str(self.integers[self._first(1, step) : self._ends[1][step]] or ""))
        return f"{found['name']}({', '.join(filter(None, parts))})"

    def line_of(self, step: int) -> str:
        """Such as `t2 = sum(x, dim=1): float32[4]`."""
        results = [number for number in self.results_of(step) if self.tensors[number]]
        labels, types = ", ".join(map(self.label, results)), ", ".join(map(self.type_of, results))
        if self.steps[step]["kind"] == "input":
            return f"{labels}: {types}"
        return f"{labels} = {self.call_of(step)}: {types}" if results else self.call_of(step)

    def integer_name(self, integer: int) -> str:
        step = self.step_of_integer(integer)
        if step == len(self.steps):
            return "<a size that depends on data>"
        found, index = self.steps[step], integer - self._first(1, step)
        if found["kind"] == "input":
            tensor = self._first(0, step)
            dims = [dim for dim in range(len(self.tensors[tensor][1])) if not found["static"] >> dim & 1]
            member = f"size({dims[index]})" if index < len(dims) else f"stride({index - len(dims)})"
            return f"{self.phrase(tensor)}.{member}"
        roles = _VIEW_INTEGERS.get(found["name"], ()) if found["kind"] == "view" else ()
        return f"<{roles[index] if index < len(roles) else f'size argument {index}'} of {found['name']}>"

    def guard_text(self, guard: str) -> str:
        """`s0 == 1` becomes `x.size(0) == 1`."""
        guard = _CONSTANT_FIRST.sub(r"\3 \2 \1", guard)
        return _SYMBOL.sub(lambda symbol: self.integer_name(int(symbol[1])), guard)

    def guard_values(self, guard: str) -> str:
        """Such as `x.size(0) is 5`."""
        symbols = dict.fromkeys(int(number) for number in _SYMBOL.findall(guard))
        known = (symbol for symbol in symbols if symbol < len(self.integers))
        return ", ".join(f"{self.integer_name(symbol)} is {self.integers[symbol]}" for symbol in known)


def describe_plan(record: Record, work: dict[str, Any]) -> dict[str, Any]:
    """The members of a `plan` event: its graph, guards, launches and memory."""
    graph = [
        {
            "kind": step["kind"],
            "name": step["name"],
            "text": record.line_of(index),
            "reads": [record.step_of_tensor(tensor) for tensor in step["operands"]],
            "at": record.place(index),
        }
        for index, step in enumerate(record.steps)
    ]
    guards = []
    for index, guard in enumerate(work["guards"]):
        step = record.step_of_guard(index)
        operator = None if step is None else record.steps[step]["name"]
        guards.append({"text": record.guard_text(guard), "operator": operator, "at": record.place(step)})
    codes: dict[str, int] = {}  # Repeated layers share their loops.
    launches = []
    for launch in work["launches"]:
        steps = [step for step in launch["origins"] if graph[step]["kind"] == "operator"]
        steps = steps or [step for step in launch["origins"] if graph[step]["kind"] != "input"]
        code = codes.setdefault(launch["code"], len(codes)) if launch["code"] else None
        launches.append({"kind": launch["kind"], "routine": launch["routine"], "steps": steps, "code": code})
    inputs = set(record.inputs)
    outputs = [tensor for tensor, (is_live, *_) in record.roots.items() if is_live and tensor not in inputs]
    memory = {
        "inputs": sum(map(record.bytes_of, inputs)),
        "outputs": sum(map(record.bytes_of, outputs)),
        "temporaries": work["arena"],
    }
    return {
        "dynamic": record.is_dynamic,
        "graph": graph,
        "guards": guards,
        "launches": launches,
        "code": list(codes),
        "memory": memory,
    }
