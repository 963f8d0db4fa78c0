"""Adagrad."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from .._creation import full_like
from .._tensor import Tensor
from ._compiled import CompiledOptimizer, Entries, Group, descent_direction

__all__ = ["Adagrad"]


class Adagrad(CompiledOptimizer):
    """Divides the gradient by the root of the sum of all its squares so far."""

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        super().__init__(
            params,
            lr=lr,
            lr_decay=lr_decay,
            eps=eps,
            weight_decay=weight_decay,
            initial_accumulator_value=initial_accumulator_value,
            foreach=foreach,
            maximize=maximize,
            differentiable=differentiable,
            fused=fused,
        )
        for group in self.param_groups:  # The state exists from the start, so that processes can share it.
            for parameter in group["params"]:
                self._add_buffer(self.state[parameter], "sum", parameter, group)

    def share_memory(self) -> None:
        """Moves the sums to memory that other processes can share."""
        for state in self.state.values():
            state["sum"].share_memory_()

    def _buffer_names(self, group: Group) -> tuple[str, ...]:
        return ("sum",)

    def _new_buffer(self, name: str, parameter: Tensor, group: Group) -> Tensor:
        return full_like(parameter, group["initial_accumulator_value"])

    def _update(self, group: Group, entries: Entries) -> None:
        for parameter, gradient, state in entries:
            state["step"] += 1
            direction = descent_direction(parameter, gradient, group["maximize"], group["weight_decay"])
            rate = -group["lr"] / (1 + (state["step"] - 1) * group["lr_decay"])
            total = state["sum"].addcmul_(direction, direction)
            parameter.addcdiv_(direction, total.sqrt() + group["eps"], value=rate)
