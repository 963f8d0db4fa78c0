"""How a loss combines its elements."""

from __future__ import annotations

from ..._tensor import Tensor


def reduction_named(reduction: str, size_average: bool | None, reduce: bool | None) -> str:
    """The old flags override the name, if either is given."""
    if size_average is None and reduce is None:
        return reduction
    return (
        "none"
        if reduce is not None and not reduce
        else "mean"
        if size_average is None or size_average
        else "sum"
    )


def reduced(name: str, losses: Tensor, reduction: str) -> Tensor:
    """The losses, their mean or their sum."""
    if reduction not in ("none", "mean", "sum"):
        raise ValueError(f"{name}: reduction must be 'mean', 'sum' or 'none', not {reduction!r}")
    return losses if reduction == "none" else losses.mean() if reduction == "mean" else losses.sum()
