"""How a loss combines its elements."""

from __future__ import annotations

from typing import Callable

from ..._tensor import Tensor


def reduction_named(reduction: str, size_average: bool | None, reduce: bool | None) -> str:
    """The old flags override the name, if either is given."""
    if reduce is not None and not reduce:
        return "none"
    if size_average is None and reduce is None:
        return reduction
    return "mean" if size_average is None or size_average else "sum"


def reducer(
    name: str, reduction: str, size_average: bool | None = None, reduce: bool | None = None
) -> Callable[[Tensor], Tensor]:
    """A function that gives the losses, their mean or their sum."""
    reduction = reduction_named(reduction, size_average, reduce)
    if reduction not in ("none", "mean", "sum"):
        raise ValueError(f"{name}: reduction must be 'mean', 'sum' or 'none', not {reduction!r}")
    return lambda losses: losses if reduction == "none" else getattr(losses, reduction)()
