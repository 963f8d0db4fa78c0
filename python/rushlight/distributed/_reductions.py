"""How the ranks' elements are combined."""

from __future__ import annotations

import enum
from typing import Any


class ReduceOp(enum.IntEnum):
    """The numbers are those that the extension knows."""

    SUM, AVG, PRODUCT, MIN, MAX, BAND, BOR, BXOR = range(8)


ReduceOp.RedOpType = ReduceOp  # type: ignore[attr-defined]


def checked_reduction(caller: str, op: Any, dtype: Any) -> ReduceOp:
    if not isinstance(op, ReduceOp):
        raise TypeError(f"{caller}: op must be a ReduceOp, such as ReduceOp.SUM, not {op!r}")
    is_real = dtype.is_floating_point
    if (
        (op >= ReduceOp.BAND and is_real)
        or (op is ReduceOp.AVG and not (is_real or dtype.is_complex))
        or (op > ReduceOp.AVG and dtype.is_complex)
    ):
        raise ValueError(f"{caller}: ReduceOp.{op.name} does not apply to {dtype}; convert the tensor first")
    return op
