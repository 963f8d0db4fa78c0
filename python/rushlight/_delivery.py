"""`out=` and named results, for functions that are composed in Python."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from . import _C
from ._creation import empty
from ._dtypes import can_cast
from ._results import named_results


def deliver(result: Any, out: Any) -> Any:
    """`result`; or `out`, resized and filled with it. Both may be tuples of tensors."""
    if out is None:
        return result
    if isinstance(result, tuple):
        if not isinstance(out, (tuple, list)) or len(out) != len(result):
            raise TypeError(f"out must be a tuple of {len(result)} tensors")
        return type(result)([deliver(part, target) for part, target in zip(result, out)])
    if not isinstance(out, _C.TensorBase):
        raise TypeError(f"out must be a tensor, not {type(out).__name__}")
    if _C.is_grad_enabled() and (result.requires_grad or out.requires_grad):
        raise RuntimeError("out= does not record gradients, but an argument requires them; omit it")
    if not can_cast(result.dtype, out.dtype):
        raise RuntimeError(f"a result of {result.dtype} cannot be stored in out, which is {out.dtype}")
    if out.shape != result.shape:
        out.data = empty(result.shape, dtype=out.dtype)
    return out.copy_(result)


def named(function: str, fields: str, values: Sequence[Any]) -> Any:
    """`values` as the function's named tuple. Spaces separate the fields."""
    return named_results(function, tuple(fields.split()))(values)
