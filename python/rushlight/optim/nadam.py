"""NAdam."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from .._creation import scalar_tensor
from .._tensor import Tensor
from ._compiled import CompiledOptimizer, Entries, Group, advance_moments

__all__ = ["NAdam"]


class NAdam(CompiledOptimizer):
    """Adam with Nesterov's momentum."""

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum_decay: float = 4e-3,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(
            params,
            lr=lr,
            betas=betas,
            eps=eps,
            weight_decay=weight_decay,
            momentum_decay=momentum_decay,
            decoupled_weight_decay=decoupled_weight_decay,
            maximize=maximize,
            foreach=foreach,
            capturable=capturable,
            differentiable=differentiable,
        )

    def _buffer_names(self, group: Group) -> tuple[str, ...]:
        return ("mu_product", "exp_avg", "exp_avg_sq")

    def _new_buffer(self, name: str, parameter: Tensor, group: Group) -> Tensor:
        return scalar_tensor(1.0) if name == "mu_product" else super()._new_buffer(name, parameter, group)

    def _update(self, group: Group, entries: Entries) -> None:
        lr, (beta1, beta2) = group["lr"], group["betas"]
        for parameter, gradient, state in entries:
            state["step"] += 1
            step = state["step"]
            direction, mean, square = advance_moments(parameter, gradient, state, group)
            now, later = (
                beta1 * (1 - 0.5 * 0.96 ** (at * group["momentum_decay"])) for at in (step, step + 1)
            )
            product = state["mu_product"].mul_(now).double()
            scale = (square / (1 - beta2**step)).sqrt() + group["eps"]
            parameter.addcdiv_(direction, scale, value=-lr * (1 - now) / (1 - product))
            parameter.addcdiv_(mean, scale, value=-lr * later / (1 - product * later))
