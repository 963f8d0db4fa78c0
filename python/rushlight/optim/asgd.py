"""ASGD."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from .._creation import scalar_tensor
from .._tensor import Tensor
from ._compiled import CompiledOptimizer, Entries, Group, descent_direction

__all__ = ["ASGD"]


class ASGD(CompiledOptimizer):
    """Gradient descent with a falling rate, which also keeps the average `ax` of the steps after `t0`."""

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-2,
        lambd: float = 1e-4,
        alpha: float = 0.75,
        t0: float = 1e6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
    ) -> None:
        super().__init__(
            params,
            lr=lr,
            lambd=lambd,
            alpha=alpha,
            t0=t0,
            weight_decay=weight_decay,
            foreach=foreach,
            maximize=maximize,
            differentiable=differentiable,
            capturable=capturable,
        )

    def _buffer_names(self, group: Group) -> tuple[str, ...]:
        return ("eta", "mu", "ax")

    def _new_buffer(self, name: str, parameter: Tensor, group: Group) -> Tensor:
        if name == "ax":
            return super()._new_buffer(name, parameter, group)
        return scalar_tensor(0.0, device=parameter.device).fill_(group["lr"] if name == "eta" else 1.0)

    def _update(self, group: Group, entries: Entries) -> None:
        lr, lambd = group["lr"], group["lambd"]
        for parameter, gradient, state in entries:
            state["step"] += 1
            direction = descent_direction(parameter, gradient, group["maximize"], group["weight_decay"])
            rate = state["eta"].double()
            parameter.mul_(1 - lambd * rate).sub_(direction * rate)
            state["ax"].lerp_(parameter, state["mu"].to(parameter.dtype))
            state["eta"].fill_(lr / (1 + lambd * lr * state["step"]) ** group["alpha"])
            state["mu"].fill_(state["step"] - group["t0"]).clamp_(min=1).reciprocal_()
