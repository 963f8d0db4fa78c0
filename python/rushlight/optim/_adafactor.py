"""Adafactor."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from .._dtypes import finfo
from .._tensor import Tensor
from ._compiled import CompiledOptimizer, Entries, Group, descent_direction

__all__ = ["Adafactor"]


class Adafactor(CompiledOptimizer):
    """Keeps only the mean squares of rows and columns, and sizes its steps by the parameter's size."""

    _is_elementwise = False

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-2,
        beta2_decay: float = -0.8,
        eps: tuple[float | None, float] = (None, 1e-3),
        d: float = 1.0,
        weight_decay: float = 0.0,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
    ) -> None:
        if beta2_decay > 0 or d < 1 or any(each is not None and each < 0 for each in eps):
            raise ValueError(
                f"Adafactor: needs beta2_decay <= 0, d >= 1 and eps >= 0, not {beta2_decay}, {d} and {eps}"
            )
        super().__init__(
            params,
            lr=lr,
            beta2_decay=beta2_decay,
            eps=eps,
            d=d,
            weight_decay=weight_decay,
            foreach=foreach,
            maximize=maximize,
        )

    def _buffer_names(self, group: Group) -> tuple[str, ...]:
        return ("row_var", "col_var", "variance")

    def _add_buffer(self, state: dict[str, Any], name: str, parameter: Tensor, group: Group) -> None:
        if parameter.is_complex():
            raise RuntimeError("Adafactor: complex parameters are not supported; use Adam")
        if (name == "variance") == (parameter.ndim < 2):
            super()._add_buffer(state, name, parameter, group)

    def _buffer_shape(self, name: str, parameter: Tensor) -> tuple[int, ...]:
        shape = list(parameter.shape)
        if name != "variance":
            shape[-1 if name == "row_var" else -2] = 1
        return tuple(shape)

    def _update(self, group: Group, entries: Entries) -> None:
        lr, (floor, least_size) = group["lr"], group["eps"]
        for parameter, gradient, state in entries:
            state["step"] += 1
            direction = descent_direction(parameter, gradient, group["maximize"], 0)
            least = finfo(parameter.dtype).eps if floor is None else floor
            relative = parameter.new_empty(()).fill_(state["step"] ** -0.5).clamp(max=lr)
            rate = parameter.square().mean().sqrt().clamp(min=least_size) * relative
            share, squares = state["step"] ** group["beta2_decay"], direction.square()
            if parameter.ndim < 2:
                variance = state["variance"].lerp_(squares, share)
            else:
                rows = state["row_var"].lerp_(squares.mean(-1, True), share)
                columns = state["col_var"].lerp_(squares.mean(-2, True), share)
                variance = rows * columns / rows.mean(-2, True).clamp(min=least)
            update = variance.clamp(min=least * least).rsqrt() * direction
            excess = (update.square().mean().sqrt() / group["d"]).clamp(min=1)
            parameter.mul_(1 - lr * group["weight_decay"]).sub_(update * (rate / excess))
