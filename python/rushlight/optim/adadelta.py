"""Adadelta."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ._compiled import CompiledOptimizer, Entries, Group, descent_direction

__all__ = ["Adadelta"]


class Adadelta(CompiledOptimizer):
    """Scales the gradient by the ratio of two running root mean squares: the updates' and its own."""

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        capturable: bool = False,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        if rho > 1:
            raise ValueError(f"Adadelta: rho must not exceed 1, but is {rho}")
        super().__init__(
            params,
            lr=lr,
            rho=rho,
            eps=eps,
            weight_decay=weight_decay,
            maximize=maximize,
            capturable=capturable,
            foreach=foreach,
            differentiable=differentiable,
        )

    def _buffer_names(self, group: Group) -> tuple[str, ...]:
        return "square_avg", "acc_delta"

    def _update(self, group: Group, entries: Entries) -> None:
        rate, rho, eps = -group["lr"], group["rho"], group["eps"]
        for parameter, gradient, state in entries:
            state["step"] += 1
            direction = descent_direction(parameter, gradient, group["maximize"], group["weight_decay"])
            square = state["square_avg"].mul_(rho).addcmul_(direction, direction, value=1 - rho)
            delta = (state["acc_delta"] + eps).sqrt() / (square + eps).sqrt() * direction
            state["acc_delta"].mul_(rho).addcmul_(delta, delta, value=1 - rho)
            parameter.add_(delta, alpha=rate)
