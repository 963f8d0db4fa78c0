"""Decides which library runs each node of an ATen graph, and when.

The two take turns: PyTorch has the even ones, and we have the odd ones. Each node gets the earliest turn
that it can, which makes the fewest. Views and arithmetic on numbers cost nothing, so they have no turn of
their own: whoever needs one computes it.
"""

from __future__ import annotations

import enum
import operator
from collections import defaultdict
from collections.abc import Iterable

import torch
from torch.fx import Graph, Node

from .examples import NUMBERS, example_of, fills_storage
from .lowering import SEEDED, SIZE_QUERIES, VIEWS, WHOLE_VIEWS, WRITE, obstacle_to


class Side(enum.Enum):
    PYTORCH = 0
    OURS = 1
    EITHER = 2


def _name_of(node: Node) -> str:
    is_operator = isinstance(node.target, torch._ops.OpOverload)
    return str(node.target if is_operator else getattr(node.target, "__name__", node.target))


def _writes(node: Node) -> bool:
    schema = getattr(node.target, "_schema", None)
    return schema is not None and bool(schema.is_mutable)


def _is_check_of_numbers(node: Node) -> bool:
    return example_of(node) is None and all(
        isinstance(example_of(operand), NUMBERS) for operand in node.all_input_nodes
    )


class Placement:
    def __init__(self, graph: Graph, fallback_random: bool) -> None:
        self.nodes: list[Node] = list(graph.nodes)
        self.sides: dict[Node, Side] = {}
        self.turns: dict[Node, int] = {}
        self.fallbacks: dict[str, str] = {}  # Why each operator runs in PyTorch.
        self._fallback_random = fallback_random
        for node in self.nodes:
            if node.target is WRITE:
                node.replace_all_uses_with(node.args[0])  # That is the tensor which it gives.
            self.sides[node] = self._side_for(node)
        self._leave_gapped_results()
        self._deal_turns()
        self._give_views_alone()

    def with_shared(self, nodes: Iterable[Node]) -> list[Node]:
        """These nodes, and those with no side of their own that they need, in the graph's order."""
        found = set(nodes)
        waiting = list(found)
        while waiting:
            for operand in waiting.pop().all_input_nodes:
                if self.sides[operand] is Side.EITHER and operand not in found:
                    found.add(operand)
                    waiting.append(operand)
        return sorted(found)

    def on(self, side: Side) -> list[Node]:
        return [node for node in self.nodes if self.sides[node] is side]

    def _views_leading_to(self, node: Node) -> list[Node]:
        """From the node itself back to the one that has the memory."""
        chain = [node]
        while self.sides[chain[-1]] is Side.EITHER and not isinstance(example_of(chain[-1]), NUMBERS):
            chain.append(chain[-1].args[0])
        return chain

    def _side_for(self, node: Node) -> Side:
        if node.op != "call_function":
            return Side.PYTORCH
        if node.target is operator.getitem:
            return self.sides[node.args[0]]
        is_number = isinstance(example_of(node), NUMBERS)
        is_random = self._fallback_random and node.target in SEEDED
        obstacle = "fallback_random is on" if is_random else obstacle_to(node)
        if obstacle is not None:
            if not is_number and not _is_check_of_numbers(node):
                self.fallbacks[_name_of(node)] = obstacle
            return Side.PYTORCH
        if node.target in SIZE_QUERIES:
            is_ours = self.sides[self._views_leading_to(node.args[0])[-1]] is Side.OURS
            return Side.OURS if is_ours else Side.EITHER
        return Side.EITHER if is_number or node.target in VIEWS else Side.OURS

    def _leave_gapped_results(self) -> None:
        """Our results fill their memory, but PyTorch may count on one that keeps the gaps of its input."""
        seen: set[Node] = set()
        for node in reversed(self.nodes):
            example = example_of(node)
            is_single = isinstance(example, torch.Tensor) and node.target is not operator.getitem
            if self.sides[node] is Side.OURS and node in seen and is_single and not fills_storage(example):
                self.sides[node] = Side.PYTORCH
                self.fallbacks[_name_of(node)] = "its result must have gaps in memory"
            if self.sides[node] is Side.PYTORCH or (self.sides[node] is Side.EITHER and node in seen):
                seen.update(node.all_input_nodes)

    def _deal_turns(self) -> None:
        """PyTorch's nodes keep their order, since they may have effects. Nothing passes a write."""
        latest = pytorchs_latest = after_writes = 0
        for node in self.nodes:
            side = self.sides[node]
            turn = max((self.turns[operand] for operand in node.all_input_nodes), default=0)
            if side is not Side.EITHER and node.op not in ("placeholder", "get_attr"):
                if node.target is WRITE and self._views_leading_to(node.args[1])[-1].op == "placeholder":
                    turn = max(latest, after_writes)
                elif _writes(node) or node.op == "output":
                    turn = latest
                elif node.target is not operator.getitem:
                    turn = max(turn, after_writes, pytorchs_latest if side is Side.PYTORCH else 0)
                turn += (turn + side.value) % 2
                latest = max(latest, turn)
                if side is Side.PYTORCH:
                    pytorchs_latest = max(pytorchs_latest, turn)
                if _writes(node):
                    # Our writes end their turn, and do not see each other.
                    after_writes = turn + (node.target is WRITE and side is Side.OURS)
            self.turns[node] = turn

    def _give_views_alone(self) -> None:
        """Where PyTorch sees a result of ours through just one view of all of it, we give it that instead."""
        seen = {operand for node in self.on(Side.PYTORCH) for operand in node.all_input_nodes}
        chains = defaultdict(list)
        for node in seen:
            chain = self._views_leading_to(node)
            chains[chain[-1]].append(chain[:-1])
        for base, (views, *others) in chains.items():
            is_whole = all(view.target in WHOLE_VIEWS for view in views)
            is_alone = views and not others and self.turns[views[0]] == self.turns[base]
            if self.sides[base] is Side.OURS and is_whole and is_alone:
                self.sides[views[0]] = Side.OURS
