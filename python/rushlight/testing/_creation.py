"""Random tensors of any dtype."""

from __future__ import annotations

import math
from typing import Any

import rushlight as torch

from .._tensor import Tensor


def _bounds(
    low: float | None, high: float | None, usual: tuple[int, int], least: Any, most: Any
) -> tuple[Any, Any]:
    low, high = usual[0] if low is None else low, usual[1] if high is None else high
    if not low <= high or high < least or low >= most:
        raise ValueError(f"make_tensor: no value of the dtype lies between low={low} and high={high}")
    return max(low, least), min(high, most)


def make_tensor(
    *shape: Any,
    dtype: Any,
    device: Any,
    low: float | None = None,
    high: float | None = None,
    requires_grad: bool = False,
    noncontiguous: bool = False,
    exclude_zero: bool = False,
    memory_format: Any = None,
) -> Tensor:
    """Values drawn uniformly from `low` up to `high`: by default from -9 to 9, as far as the dtype allows."""
    size = list(shape[0] if len(shape) == 1 and isinstance(shape[0], (tuple, list)) else shape)
    is_inexact = dtype.is_floating_point or dtype.is_complex
    if noncontiguous and memory_format is not None:
        raise ValueError("make_tensor: give noncontiguous=True or a memory_format, not both")
    if requires_grad and not is_inexact:
        raise ValueError(f"make_tensor: a tensor of {dtype} cannot require gradients")
    noncontiguous = noncontiguous and math.prod(size) > 1
    if noncontiguous:
        size[-1] *= 2
    if is_inexact:
        limits = torch.finfo(dtype)
        start, stop = _bounds(low, high, (-9, 9), limits.min, limits.max)
        result = torch.empty(size, dtype=dtype, device=device)
        parts = torch.view_as_real(result) if dtype.is_complex else result
        if stop - start > limits.max:  # The width itself would overflow.
            parts.uniform_(start / 2, stop / 2).mul_(2)
        else:
            parts.uniform_(start, stop)
    else:
        least, most = (0, 2) if dtype is torch.bool else (torch.iinfo(dtype).min, torch.iinfo(dtype).max + 1)
        start, stop = map(math.ceil, _bounds(low, high, (-9, 10), least, min(most, 2**63 - 1)))
        if start >= stop:
            raise ValueError(f"make_tensor: no integer lies from low={low} up to high={high}")
        result = torch.randint(start, stop, size, dtype=dtype, device=device)
    if noncontiguous:
        result = result[..., 1::2]
    elif memory_format is not None:
        result = result.clone(memory_format=memory_format)
    if exclude_zero:
        result[result == 0] = torch.finfo(dtype).tiny if is_inexact else 1
    return result.requires_grad_(requires_grad)
