"""Adamax."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ._compiled import CompiledOptimizer, Entries, Group, descent_direction

__all__ = ["Adamax"]


class Adamax(CompiledOptimizer):
    """Adam with a decaying maximum of the gradient's size in place of its root mean square."""

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
    ) -> None:
        super().__init__(
            params,
            lr=lr,
            betas=betas,
            eps=eps,
            weight_decay=weight_decay,
            foreach=foreach,
            maximize=maximize,
            differentiable=differentiable,
            capturable=capturable,
        )

    def _buffer_names(self, group: Group) -> tuple[str, ...]:
        return ("exp_avg", "exp_inf")

    def _update(self, group: Group, entries: Entries) -> None:
        beta1, beta2 = group["betas"]
        for parameter, gradient, state in entries:
            state["step"] += 1
            direction = descent_direction(parameter, gradient, group["maximize"], group["weight_decay"])
            mean = state["exp_avg"].lerp_(direction, 1 - beta1)
            peak = state["exp_inf"].copy_((state["exp_inf"] * beta2).maximum(direction.abs() + group["eps"]))
            parameter.addcdiv_(mean, peak, value=-group["lr"] / (1 - beta1 ** state["step"]))
