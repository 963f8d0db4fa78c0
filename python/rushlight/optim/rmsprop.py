"""RMSprop."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ._compiled import CompiledOptimizer, Entries, Group, descent_direction

__all__ = ["RMSprop"]


class RMSprop(CompiledOptimizer):
    """Divides the gradient by its running root mean square, or if `centered` by its running deviation."""

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(
            params,
            lr=lr,
            momentum=momentum,
            alpha=alpha,
            eps=eps,
            centered=centered,
            weight_decay=weight_decay,
            capturable=capturable,
            foreach=foreach,
            maximize=maximize,
            differentiable=differentiable,
        )

    def _buffer_names(self, group: Group) -> tuple[str, ...]:
        wanted = {"square_avg": True, "momentum_buffer": group["momentum"], "grad_avg": group["centered"]}
        return tuple(name for name, needed in wanted.items() if needed)

    def _update(self, group: Group, entries: Entries) -> None:
        rate, alpha, momentum = -group["lr"], group["alpha"], group["momentum"]
        for parameter, gradient, state in entries:
            state["step"] += 1
            direction = descent_direction(parameter, gradient, group["maximize"], group["weight_decay"])
            variance = state["square_avg"].mul_(alpha).addcmul_(direction, direction, value=1 - alpha)
            if group["centered"]:
                mean = state["grad_avg"].lerp_(direction, 1 - alpha)
                variance = variance.addcmul(mean, mean, value=-1)
            scale = variance.sqrt() + group["eps"]
            if momentum:
                parameter.add_(state["momentum_buffer"].mul_(momentum).addcdiv_(direction, scale), alpha=rate)
            else:
                parameter.addcdiv_(direction, scale, value=rate)
