"""Turns the graphs that PyTorch traces into functions that call our segments, and PyTorch for the rest."""

from __future__ import annotations

import functools
import operator
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, Callable

import torch
from torch._decomp import core_aten_decompositions
from torch._dynamo.backends.common import aot_autograd
from torch.fx import Graph, GraphModule, Node

from . import report
from .placement import Placement, Side
from .segment import Segment, inputs_of
from .table import LOWERINGS


@functools.cache
def _decompositions() -> dict[Any, Any]:
    """PyTorch's own definitions of what we have no lowering for, where it can put that in simpler terms."""
    return {target: rule for target, rule in core_aten_decompositions().items() if target not in LOWERINGS}


def compile_captured(module: GraphModule, example_inputs: Sequence[Any], fallback_random: bool) -> Any:
    compiler = functools.partial(compile_aten, fallback_random=fallback_random)
    has_backward = False

    def compile_forward(forward: GraphModule, inputs: Sequence[Any]) -> Any:
        nonlocal has_backward
        has_backward = True
        return compiler(forward, inputs)

    compiled = aot_autograd(
        fw_compiler=compile_forward,
        bw_compiler=compiler,
        inference_compiler=compiler,
        decompositions=_decompositions(),
        keep_inference_input_mutations=True,
    )(module, example_inputs)
    return _differentiable_once(compiled) if has_backward else compiled


def _differentiable_once(compiled: Callable[..., Any]) -> Callable[..., Any]:
    """PyTorch notices only some second derivatives of a compiled graph, and gives wrong ones for the rest."""

    def refuse_to_record(gradients: Any) -> None:
        if torch.is_grad_enabled():
            raise NotImplementedError(
                "torch.compile has no second derivatives, so the rushlight backend refuses "
                "create_graph=True; leave this part uncompiled"
            )

    def run(*arguments: Any) -> Any:
        results = compiled(*arguments)
        tensors = (each for each in results if isinstance(each, torch.Tensor) and each.requires_grad)
        for step in {(each if each._base is None else each._base).grad_fn for each in tensors}:
            if step is not None and step.name() == "CompiledFunctionBackward":
                step.register_prehook(refuse_to_record)
        return results

    return run


def _by_turn(nodes: Iterable[Node], placement: Placement) -> dict[int, list[Node]]:
    groups = defaultdict(list)
    for node in nodes:
        groups[placement.turns[node]].append(node)
    return groups


def _graph_of(placement: Placement) -> Graph:
    """PyTorch's nodes, with a call for each of our turns."""
    theirs = placement.with_shared(placement.on(Side.PYTORCH))
    ours = _by_turn(placement.on(Side.OURS), placement)
    groups = {turn: placement.with_shared(nodes) for turn, nodes in ours.items()}
    passed_on = {operand for group in (theirs, *groups.values()) for operand in inputs_of(group)}
    report.totals["segments"] += len(groups)

    graph, theirs_by_turn = Graph(), _by_turn(theirs, placement)
    copies: dict[Node, Node] = {}
    for turn in sorted({*groups, *theirs_by_turn}):
        if turn in groups:
            results = [node for node in ours[turn] if node in passed_on]
            segment = Segment(groups[turn], results)
            call = graph.call_function(segment.run, tuple(copies[node] for node in segment.inputs))
            for place, node in enumerate(results):
                copies[node] = graph.call_function(operator.getitem, (call, place))
        for node in theirs_by_turn[turn]:
            copies[node] = graph.node_copy(node, copies.__getitem__)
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
