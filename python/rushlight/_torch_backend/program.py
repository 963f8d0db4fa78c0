"""Turns the graphs that PyTorch traces into functions that call our segments, and PyTorch for the rest."""

from __future__ import annotations

import functools
import operator
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, Callable

from torch._decomp import core_aten_decompositions
from torch._dynamo.backends.common import aot_autograd
from torch.fx import Graph, GraphModule, Node

from . import report
from .placement import Placement, Side
from .segment import Segment
from .table import LOWERINGS


@functools.cache
def _decompositions() -> dict[Any, Any]:
    """PyTorch's own definitions of what we have no lowering for, where it can put that in simpler terms."""
    return {target: rule for target, rule in core_aten_decompositions().items() if target not in LOWERINGS}


def compile_captured(module: GraphModule, example_inputs: Sequence[Any], fallback_random: bool) -> Any:
    compiler = functools.partial(compile_aten, fallback_random=fallback_random)
    trace = aot_autograd(
        fw_compiler=compiler, decompositions=_decompositions(), keep_inference_input_mutations=True
    )
    return trace(module, example_inputs)


def _graph_of(placement: Placement) -> Graph:
    """PyTorch's nodes, with a call for each of our turns."""
    theirs = placement.with_shared(placement.on(Side.PYTORCH))
    ours_by_turn = defaultdict(list)
    for node in placement.on(Side.OURS):
        ours_by_turn[placement.turns[node]].append(node)
    groups = {turn: placement.with_shared(nodes) for turn, nodes in ours_by_turn.items()}
    passed_on = {
        operand
        for group in (theirs, *groups.values())
        for node in group
        for operand in node.all_input_nodes
        if operand not in group
    }

    graph = Graph()
    copies: dict[Node, Node] = {}
    for turn in range(max(placement.turns.values()) + 1):
        if turn in groups:
            results = [node for node in ours_by_turn[turn] if node in passed_on]
            segment = Segment([node for node in placement.nodes if node in groups[turn]], results)
            call = graph.call_function(segment.run, tuple(copies[node] for node in segment.inputs))
            for place, node in enumerate(results):
                copies[node] = graph.call_function(operator.getitem, (call, place))
        for node in placement.nodes:
            if node in theirs and placement.turns[node] == turn:
                copies[node] = graph.node_copy(node, copies.__getitem__)
    report.totals["segments"] += len(groups)
    return graph


def compile_aten(
    module: GraphModule, example_inputs: Sequence[Any], fallback_random: bool = False
) -> Callable[[list[Any]], Any]:
    """For a forward or backward graph whose only writes are to its inputs. The result takes one list."""
    began = time.perf_counter()
    placement = Placement(module.graph, fallback_random)
    forward = GraphModule(module, _graph_of(placement)).forward

    def run(arguments: list[Any]) -> Any:
        return forward(*arguments)

    run._boxed_call = True  # type: ignore[attr-defined]
    report.totals["graphs"] += 1
    report.totals["operators"] += sum(node.target is not operator.getitem for node in placement.on(Side.OURS))
    report.totals["compile_seconds"] += time.perf_counter() - began
    report.note_fallbacks(placement.fallbacks)
    return run
