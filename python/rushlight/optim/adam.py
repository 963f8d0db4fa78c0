"""Adam and AdamW."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ._compiled import CompiledOptimizer, Entries, Group, descent_direction

__all__ = ["Adam", "AdamW"]


class Adam(CompiledOptimizer):
    """Steps against the gradient's running mean, divided by its running root mean square."""

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        decoupled_weight_decay: bool = False,
    ) -> None:
        super().__init__(
            params,
            lr=lr,
            betas=tuple(betas),
            eps=eps,
            weight_decay=weight_decay,
            amsgrad=amsgrad,
            maximize=maximize,
            foreach=foreach,
            capturable=capturable,
            differentiable=differentiable,
            fused=fused,
            decoupled_weight_decay=decoupled_weight_decay,
        )

    def _buffer_names(self, group: Group) -> tuple[str, ...]:
        return ("exp_avg", "exp_avg_sq", "max_exp_avg_sq") if group["amsgrad"] else ("exp_avg", "exp_avg_sq")

    def _update(self, group: Group, entries: Entries) -> None:
        lr, (beta1, beta2), decay = group["lr"], group["betas"], group["weight_decay"]
        maximize, amsgrad = group["maximize"], group["amsgrad"]
        shrinks = bool(decay) and group["decoupled_weight_decay"]
        penalty = 0 if shrinks else decay
        step, eps, rate = None, 0.0, 0.0
        for parameter, gradient, state in entries:
            state["step"] += 1
            if state["step"] != step:
                # Both bias corrections are folded into these two numbers, which saves a division per element.
                step = state["step"]
                correction = (1 - beta2**step) ** 0.5
                eps, rate = group["eps"] * correction, -lr * correction / (1 - beta1**step)
            if shrinks:
                parameter.mul_(1 - lr * decay)
            if maximize or penalty:
                gradient = descent_direction(parameter, gradient, maximize, penalty)
            mean = state["exp_avg"].lerp_(gradient, 1 - beta1)
            square = state["exp_avg_sq"].mul_(beta2).addcmul_(gradient, gradient, value=1 - beta2)
            if amsgrad:
                square = state["max_exp_avg_sq"].copy_(square.maximum(state["max_exp_avg_sq"]))
            parameter.addcdiv_(mean, square.sqrt() + eps, value=rate)


class AdamW(Adam):
    """Adam whose weight decay shrinks the parameters directly, instead of adding to the gradient."""

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        super().__init__(
            params,
            lr,
            betas,
            eps,
            weight_decay,
            amsgrad,
            foreach=foreach,
            maximize=maximize,
            capturable=capturable,
            differentiable=differentiable,
            fused=fused,
            decoupled_weight_decay=True,
        )
