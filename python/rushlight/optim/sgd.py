"""Stochastic gradient descent."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ._compiled import CompiledOptimizer, Entries, Group, descent_direction

__all__ = ["SGD"]


class SGD(CompiledOptimizer):
    """Steps against the gradient, with optional momentum."""

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        if nesterov and (momentum <= 0 or dampening != 0):
            raise ValueError("SGD: nesterov=True needs a positive momentum and no dampening")
        super().__init__(
            params,
            lr=lr,
            momentum=momentum,
            dampening=dampening,
            weight_decay=weight_decay,
            nesterov=nesterov,
            maximize=maximize,
            foreach=foreach,
            differentiable=differentiable,
            fused=fused,
        )

    def _buffer_names(self, group: Group) -> tuple[str, ...]:
        return ("momentum_buffer",) if group["momentum"] else ()

    def _start(self, state: dict[str, Any]) -> None:
        state["undamped"] = True  # The first gradient enters the momentum whole. The update removes this.

    def _update(self, group: Group, entries: Entries) -> None:
        rate, momentum, maximize, decay = (
            -group["lr"],
            group["momentum"],
            group["maximize"],
            group["weight_decay"],
        )
        share, nesterov = 1.0 - group["dampening"], group["nesterov"]
        for parameter, gradient, state in entries:
            direction = descent_direction(parameter, gradient, maximize, decay)
            if momentum:
                velocity = state["momentum_buffer"].mul_(momentum)
                velocity.add_(direction, alpha=1.0 if state.pop("undamped", False) else share)
                direction = direction.add(velocity, alpha=momentum) if nesterov else velocity
            parameter.add_(direction, alpha=rate)
