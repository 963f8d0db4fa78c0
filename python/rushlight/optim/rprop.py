"""Rprop."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from .._tensor import Tensor
from ._compiled import CompiledOptimizer, Entries, Group, descent_direction

__all__ = ["Rprop"]


class Rprop(CompiledOptimizer):
    """Each element's step grows while its gradient keeps its sign, and shrinks when that turns."""

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-2,
        etas: tuple[float, float] = (0.5, 1.2),
        step_sizes: tuple[float, float] = (1e-6, 50),
        *,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        if not 0 < etas[0] < 1 < etas[1]:
            raise ValueError(f"Rprop: etas must be one number between 0 and 1 and one above, not {etas}")
        super().__init__(
            params,
            lr=lr,
            etas=etas,
            step_sizes=step_sizes,
            foreach=foreach,
            maximize=maximize,
            differentiable=differentiable,
            capturable=capturable,
        )

    def _buffer_names(self, group: Group) -> tuple[str, ...]:
        return ("prev", "step_size")

    def _new_buffer(self, name: str, parameter: Tensor, group: Group) -> Tensor:
        return super()._new_buffer(name, parameter, group).fill_(group["lr"] if name == "step_size" else 0)

    def _update(self, group: Group, entries: Entries) -> None:
        shrink, grow = group["etas"]
        for parameter, gradient, state in entries:
            state["step"] += 1
            direction = descent_direction(parameter, gradient, group["maximize"], 0)
            agreement, size = direction * state["prev"], state["step_size"]
            changed = (size * grow).where(agreement > 0, (size * shrink).where(agreement < 0, size))
            size.copy_(changed.clamp(*group["step_sizes"]))
            direction = state["prev"].copy_(direction.masked_fill(agreement < 0, 0))
            parameter.addcmul_(direction.sign(), size, value=-1)
