"""Muon."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from .._tensor import Tensor
from ._compiled import CompiledOptimizer, Entries, Group

__all__ = ["Muon"]


class Muon(CompiledOptimizer):
    """Steps each matrix against its momentum, made nearly orthogonal by Newton-Schulz iterations."""

    _is_elementwise = False

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        weight_decay: float = 0.1,
        momentum: float = 0.95,
        nesterov: bool = True,
        ns_coefficients: tuple[float, float, float] = (3.4445, -4.775, 2.0315),
        eps: float = 1e-7,
        ns_steps: int = 5,
        adjust_lr_fn: str | None = None,
    ) -> None:
        if adjust_lr_fn not in (None, "original", "match_rms_adamw"):
            raise ValueError(
                f"Muon: adjust_lr_fn must be 'original' or 'match_rms_adamw', not {adjust_lr_fn!r}"
            )
        super().__init__(
            params,
            lr=lr,
            weight_decay=weight_decay,
            momentum=momentum,
            nesterov=nesterov,
            ns_coefficients=ns_coefficients,
            eps=eps,
            ns_steps=ns_steps,
            adjust_lr_fn=adjust_lr_fn,
        )
        for parameter in self._parameters():
            if parameter.ndim != 2:
                raise ValueError(
                    f"Muon: optimizes only matrices, not shape {list(parameter.shape)}; give the "
                    "rest to AdamW"
                )

    def _buffer_names(self, group: Group) -> tuple[str, ...]:
        return ("momentum_buffer",)

    def _start(self, state: dict[str, Any]) -> None:
        pass  # It counts no steps.

    def _update(self, group: Group, entries: Entries) -> None:
        lr, momentum = group["lr"], group["momentum"]
        for parameter, gradient, state in entries:
            mean = state["momentum_buffer"].lerp_(gradient, 1 - momentum)
            update = _orthogonalized(gradient.lerp(mean, momentum) if group["nesterov"] else mean, group)
            rows, columns = parameter.shape
            by_size = group["adjust_lr_fn"] == "match_rms_adamw"
            gain = 0.2 * max(rows, columns) ** 0.5 if by_size else max(1, rows / columns) ** 0.5
            parameter.mul_(1 - lr * group["weight_decay"]).add_(update, alpha=-lr * gain)


def _orthogonalized(matrix: Tensor, group: Group) -> Tensor:
    if matrix.size(0) > matrix.size(1):
        return _orthogonalized(matrix.t(), group).t()
    linear, cubic, quintic = group["ns_coefficients"]
    matrix = matrix.bfloat16()
    matrix = matrix / matrix.norm().clamp(min=group["eps"])
    for _ in range(group["ns_steps"]):
        gram = matrix @ matrix.t()
        matrix = matrix.addmm(gram.addmm(gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix
