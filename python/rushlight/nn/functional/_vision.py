"""Padding, resizing and rearranging images."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from typing import Any

from ..._creation import linspace
from ..._tensor import Tensor
from ._operators import _ops

__all__ = [
    "affine_grid",
    "channel_shuffle",
    "fold",
    "grid_sample",
    "interpolate",
    "native_channel_shuffle",
    "pad",
    "pixel_shuffle",
    "pixel_unshuffle",
    "unfold",
    "upsample",
    "upsample_bilinear",
    "upsample_nearest",
]

channel_shuffle = _ops["channel_shuffle"]
pad = _ops["pad"]
pixel_shuffle = _ops["pixel_shuffle"]
pixel_unshuffle = _ops["pixel_unshuffle"]
native_channel_shuffle = _ops["channel_shuffle"]
fold = _ops["_fold_patches"]
unfold = _ops["_unfold_patches"]

_EXACT_FACTORS = (1, 2, 4, 8)  # Rounding cannot move a sample to another element.


def _for_each_spatial_dim(input: Tensor, name: str, given: Any) -> list[Any]:
    count = input.ndim - 2
    if not isinstance(given, (tuple, list)):
        return [given] * count
    if len(given) != count:
        raise ValueError(
            f"interpolate: input {list(input.shape)} needs {count} values of {name}, but got {given}"
        )
    return list(given)


def _scaled_length(length: int, factor: float) -> int:
    # Unlike int(), these leave the length symbolic under jit. With a short fraction, no product rounds.
    numerator, denominator = float(factor).as_integer_ratio()
    return length * numerator // denominator if denominator <= 1024 else math.trunc(length * factor)


def interpolate(
    input: Tensor,
    size: int | Sequence[int] | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resizes the dimensions after batch and channels.

    `mode` is 'nearest', 'nearest-exact', 'area', 'linear', 'bilinear', 'trilinear', 'bicubic' or 'lanczos'.
    """
    if (size is None) == (scale_factor is None):
        raise ValueError("interpolate: give either size or scale_factor")
    if align_corners is not None and (mode.startswith("nearest") or mode == "area"):
        raise ValueError(f"interpolate: align_corners has no meaning for mode {mode!r}")
    if antialias and (input.ndim != 4 or mode not in ("bilinear", "bicubic", "lanczos")):
        raise ValueError(
            "interpolate: antialias needs a 4-d input and mode 'bilinear', 'bicubic' or 'lanczos'"
        )
    if mode == "lanczos" and (align_corners or not antialias):
        raise ValueError("interpolate: mode 'lanczos' needs antialias=True, and no align_corners")
    factors: list[Any] = []
    if size is None:
        factors = _for_each_spatial_dim(input, "scale_factor", scale_factor)
        if mode == "nearest" and 3 <= input.ndim <= 5 and all(each in _EXACT_FACTORS for each in factors):
            return _ops["_enlarge"](input, [int(each) for each in factors])
        sizes = [_scaled_length(length, factor) for length, factor in zip(input.shape[2:], factors)]
    elif recompute_scale_factor:
        raise ValueError("interpolate: recompute_scale_factor has no meaning with a size")
    else:
        sizes = _for_each_spatial_dim(input, "size", size)
    if mode == "area" and 3 <= input.ndim <= 5:
        return _ops[f"adaptive_avg_pool{len(sizes)}d"](input, sizes)
    return _ops["_resize"](
        input, sizes, mode, bool(align_corners), antialias, *([] if recompute_scale_factor else factors[:3])
    )


def upsample(
    input: Tensor,
    size: int | Sequence[int] | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
) -> Tensor:
    """The old name of interpolate."""
    return interpolate(input, size, scale_factor, mode, align_corners)


def upsample_nearest(input: Tensor, size: Any = None, scale_factor: Any = None) -> Tensor:
    """interpolate by the nearest element."""
    return interpolate(input, size, scale_factor)


def upsample_bilinear(input: Tensor, size: Any = None, scale_factor: Any = None) -> Tensor:
    """Bilinear interpolate with align_corners=True."""
    return interpolate(input, size, scale_factor, "bilinear", True)


def _aligns(name: str, align_corners: bool | None) -> bool:
    if align_corners is None:
        warnings.warn(
            f"{name}: align_corners is False by default, but was True before PyTorch 1.3", stacklevel=3
        )
    return bool(align_corners)


def grid_sample(
    input: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> Tensor:
    """The input's values at the points (x, y) or (x, y, z) of grid, where -1 and 1 are its edges."""
    return _ops["grid_sample"](input, grid, mode, padding_mode, _aligns("grid_sample", align_corners))


def affine_grid(theta: Tensor, size: Sequence[int], align_corners: bool | None = None) -> Tensor:
    """The grid with which grid_sample applies the affine maps theta, to give an output of `size`."""
    aligned, count = _aligns("affine_grid", align_corners), len(size) - 2
    if count not in (2, 3):
        raise NotImplementedError(f"affine_grid: size must have 4 or 5 elements, but is {list(size)}")
    if (
        not theta.is_floating_point()
        or theta.shape[1:] != (count, count + 1)
        or any(each <= 0 for each in size)
    ):
        raise ValueError(
            f"affine_grid: size {list(size)} must be positive, and theta floating with shape "
            f"[N, {count}, {count + 1}]; it is {theta.dtype} with shape {list(theta.shape)}"
        )
    columns = theta.view(size[0], *[1] * count, count, count + 1).unbind(-1)
    grid = columns[-1]
    for axis, length in enumerate(reversed(size[2:])):
        line = linspace(-1, 1, length, dtype=theta.dtype, device=theta.device)
        line = line * (length - 1) / length if length == 1 or not aligned else line
        grid = grid + line.view(length, *[1] * (axis + 1)) * columns[axis]
    return grid
