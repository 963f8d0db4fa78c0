"""RAdam."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ._compiled import CompiledOptimizer, Entries, Group, advance_moments

__all__ = ["RAdam"]


class RAdam(CompiledOptimizer):
    """Adam that trusts its running root mean square only as far as it has seen enough steps."""

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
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
            maximize=maximize,
            foreach=foreach,
            capturable=capturable,
            decoupled_weight_decay=decoupled_weight_decay,
            differentiable=differentiable,
        )

    def _buffer_names(self, group: Group) -> tuple[str, ...]:
        return ("exp_avg", "exp_avg_sq")

    def _update(self, group: Group, entries: Entries) -> None:
        beta1, beta2 = group["betas"]
        limit = 2 / (1 - beta2) - 1
        for parameter, gradient, state in entries:
            state["step"] += 1
            step = state["step"]
            _, mean, square = advance_moments(parameter, gradient, state, group)
            rate, correction = -group["lr"] / (1 - beta1**step), 1 - beta2**step
            seen = limit - 2 * step * beta2**step / correction  # The length of an equivalent plain average.
            if seen > 5:
                trust = (seen - 4) * (seen - 2) * limit / ((limit - 4) * (limit - 2) * seen)
                parameter.addcdiv_(
                    mean, square.sqrt() + group["eps"], value=rate * (trust * correction) ** 0.5
                )
            else:
                parameter.add_(mean, alpha=rate)
