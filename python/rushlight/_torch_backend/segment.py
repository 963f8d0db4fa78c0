"""One of our turns in an ATen graph, as a function of PyTorch's tensors."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Any

import torch
from torch.fx import Node

from .. import _C
from .._jit.function import jit
from .._shapes import inverse_order
from . import report
from .examples import example_of, memory_order, static_dims
from .lowering import SEEDED, WRITE, evaluate

_SEED_LIMIT = 2**62


def _as_result(value: Any, example: Any) -> Any:
    """A tensor with memory of its own, in PyTorch's layout. The plan writes it there, and copies nothing."""
    if not isinstance(example, torch.Tensor):
        return value
    order = memory_order(example)
    return _C.operators["_copy"](value.permute(order)).permute(inverse_order(order))


def inputs_of(nodes: Sequence[Node]) -> list[Node]:
    own = set(nodes)
    return [operand for node in nodes for operand in node.all_input_nodes if operand not in own]


class Segment:
    """Takes a value for each of `inputs`, and gives one for each result. `jit` traces and replays it."""

    def __init__(self, nodes: Sequence[Node], results: Sequence[Node]) -> None:
        self._nodes = [node for node in nodes if node.target is not WRITE]
        self._writes = [node.args[:2] for node in nodes if node.target is WRITE]
        self._results = results
        self._seed_count = sum(node.target in SEEDED for node in nodes)

        written = dict.fromkeys(destination for destination, _ in self._writes)
        self.inputs = list(dict.fromkeys([*written, *inputs_of(nodes)]))
        self._written_count = len(written)
        self._static_dims = (
            *(static_dims(example_of(node)) for node in self.inputs),
            *[0] * self._seed_count,
        )

        self._replay = jit(self._run_nodes, check=False)
        self._compile_seconds_before: float | None = None  # While a call is being traced.

    def _run_nodes(self, *arguments: Any) -> tuple[Any, ...]:
        self._compile_seconds_before = _C.stats()["compile_seconds"]
        values, seeds = dict(zip(self.inputs, arguments)), iter(arguments[len(self.inputs) :])
        for node in self._nodes:
            extra = {"seed": next(seeds)} if node.target in SEEDED else {}
            values[node] = evaluate(node, values.__getitem__, extra)
        results = tuple(_as_result(values[node], example_of(node)) for node in self._results)
        # A value may be a view of an input, so all are read before any is written.
        sources = [values[source]._clone() for _, source in self._writes]
        for (destination, _), source in zip(self._writes, sources):
            values[destination].copy_(source)
        return results

    def run(self, *arguments: Any) -> tuple[Any, ...]:
        began = time.perf_counter()
        if self._seed_count:
            arguments += tuple(torch.randint(_SEED_LIMIT, (self._seed_count,), device="cpu").tolist())
        results = _C.call_for_pytorch(self._replay, arguments, self._static_dims, self._written_count)
        if results is None:
            results = self._run_on_copies(arguments)
        if (before := self._compile_seconds_before) is not None:
            self._compile_seconds_before = None
            counted = _C.stats()["compile_seconds"] - before
            report.totals["compile_seconds"] += time.perf_counter() - began - counted
        return results

    def _run_on_copies(self, arguments: Sequence[Any]) -> tuple[Any, ...]:
        """For memory that is not aligned, or that is written through one tensor and seen through another."""
        copies = tuple(each.clone() if isinstance(each, torch.Tensor) else each for each in arguments)
        results = _C.call_for_pytorch(self._replay, copies, self._static_dims, self._written_count)
        assert results is not None
        for original, copy in zip(arguments, copies[: self._written_count]):
            original.detach().copy_(copy)
        return results
