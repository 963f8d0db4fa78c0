"""Limits on the size of gradients. `foreach` is accepted and ignored: the work is always fused."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any, Union

from ... import _C
from ..._creation import zeros
from ..._fused import run_fused
from ..._tensor import Tensor

__all__ = ["clip_grad_norm_", "clip_grad_value_", "clip_grads_with_norm_", "get_total_norm"]

_Tensors = Union[Tensor, Iterable[Tensor]]
_stack = _C.operators["stack"]


def _listed(tensors: _Tensors) -> list[Tensor]:
    return [tensors] if isinstance(tensors, Tensor) else list(tensors)


def _gradients(parameters: _Tensors) -> list[Tensor]:
    return [gradient for parameter in _listed(parameters) if (gradient := parameter.grad) is not None]


def _joint_norm(tensors: list[Tensor], order: float) -> Tensor:
    if hasattr(tensors[0], "to_local") and order != 0:
        from ...distributed.tensor._operators import joint_norm

        return joint_norm(tensors, order)
    return _stack([tensor.norm(order).to(tensors[0].device) for tensor in tensors]).norm(order)


def get_total_norm(
    tensors: _Tensors, norm_type: float = 2.0, error_if_nonfinite: bool = False, foreach: bool | None = None
) -> Tensor:
    """The norm of all the tensors' elements together."""
    tensors = _listed(tensors)
    total = run_fused(_joint_norm, tensors, float(norm_type)) if tensors else zeros(())
    if error_if_nonfinite and not math.isfinite(total.item()):
        raise RuntimeError(f"the gradients' total norm is {total.item()}, so they cannot be clipped")
    return total


def _own_part(tensor: Any) -> Tensor:
    return tensor.to_local() if hasattr(tensor, "to_local") else tensor


def _shrink(gradients: list[Tensor], total: Tensor, max_norm: float) -> None:
    factor = (max_norm / (_own_part(total) + 1e-6)).clamp(max=1.0)
    for gradient in gradients:
        _own_part(gradient).mul_(factor.to(gradient.device))


def clip_grad_norm_(
    parameters: _Tensors,
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """Scales the gradients so that their total norm is at most `max_norm`. Returns the norm they had."""
    gradients = _gradients(parameters)
    total = get_total_norm(gradients, norm_type, error_if_nonfinite)
    run_fused(_shrink, gradients, total, float(max_norm))
    return total


clip_grad_norm = clip_grad_norm_  # Its name in older programs.


def clip_grads_with_norm_(
    parameters: _Tensors, max_norm: float, total_norm: Tensor, foreach: bool | None = None
) -> None:
    """As `clip_grad_norm_`, for a total norm that is already known."""
    run_fused(_shrink, _gradients(parameters), total_norm, float(max_norm))


def _clamp(gradients: list[Tensor], limit: float) -> None:
    for gradient in gradients:
        gradient.clamp_(-limit, limit)


def clip_grad_value_(parameters: _Tensors, clip_value: float, foreach: bool | None = None) -> None:
    """Clamps each element of the gradients between `-clip_value` and `clip_value`."""
    run_fused(_clamp, _gradients(parameters), float(clip_value))
