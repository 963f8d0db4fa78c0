"""Differences and integrals of sampled functions."""

from __future__ import annotations

from typing import Any

from .._dtypes import bool_, uint8
from .._tensor import Tensor
from .reshaping import _sliced
from .support import also_axis, deliver, method, ops, require_rank, require_tensors, summary, wrap_dim

__all__ = ["cumulative_trapezoid", "diff", "gradient", "trapezoid"]


@method
@also_axis
def diff(
    input: Tensor,
    n: int = 1,
    dim: int = -1,
    prepend: Tensor | None = None,
    append: Tensor | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """The differences of neighbours along `dim`, taken `n` times, after joining `prepend` and `append`."""
    require_rank("diff", "input", input, 1, or_more=True)
    dim = wrap_dim("diff", dim, input.ndim)
    if n < 0:
        raise RuntimeError(f"diff: n must not be negative, but is {n}")
    parts = [part for part in (prepend, input, append) if part is not None]
    for part in parts:
        require_rank("diff", "what is prepended or appended", part, input.ndim)
    result = input.clone() if n == 0 else ops["cat"](parts, dim) if len(parts) > 1 else input
    for _ in range(n if n < 2 else min(n, result.size(dim))):
        later, earlier = _sliced(result, dim, 1), _sliced(result, dim, None, -1)
        result = later ^ earlier if result.dtype is bool_ else later - earlier
    return deliver("diff", result, out)


def _doubled_areas(name: str, y: Tensor, x: Tensor | None, dx: Any, dim: int) -> tuple[Tensor, Any, int]:
    """The trapezoids' areas but for a factor, that factor, and the dimension along which they lie."""
    require_tensors(name, y, *([] if x is None else [x]))
    if x is not None and dx is not None:
        raise TypeError(f"{name}: give x or dx, not both")
    if bool_ in (y.dtype, getattr(x, "dtype", None)):
        raise RuntimeError(f"{name}: bool tensors are not supported; convert with .float()")
    length, dim = y.size(dim), wrap_dim(name, dim, y.ndim)
    heights = _sliced(y, dim, 1) + _sliced(y, dim, None, -1)
    if x is None or length == 0:
        return heights, 0.5 if dx is None else dx / 2, dim
    if x.ndim == 1:
        if x.size(0) != length:
            raise RuntimeError(f"{name}: x has {x.size(0)} points, but y has {length} along dimension {dim}")
        x = x.view(length, *[1] * (y.ndim - 1 - dim))
    return heights * diff(x[(None,) * (y.ndim - x.ndim)], dim=dim), 0.5, dim


@also_axis
def trapezoid(y: Tensor, x: Tensor | None = None, *, dx: Any = None, dim: int = -1) -> Tensor:
    """The integral along `dim` by the trapezoid rule, at the points `x` or in steps of `dx`, by default 1."""
    areas, factor, dim = _doubled_areas("trapezoid", y, x, dx, dim)
    return areas.sum(dim) * factor


@also_axis
def cumulative_trapezoid(y: Tensor, x: Tensor | None = None, *, dx: Any = None, dim: int = -1) -> Tensor:
    """`trapezoid` up to each point after the first."""
    areas, factor, dim = _doubled_areas("cumulative_trapezoid", y, x, dx, dim)
    return areas.cumsum(dim) * factor


def _parabola_slope(f: Tensor, steps: Tensor, point: int) -> Tensor:
    """For each three neighbours along the last dimension, their parabola's slope at one of them."""
    before, after = steps[:-1], steps[1:]
    span = before + after
    distance = (0, before, span)[point]
    return (
        (2 * distance - before - span) / (before * span) * f[..., :-2]
        + (span - 2 * distance) / (before * after) * f[..., 1:-1]
        + (2 * distance - before) / (after * span) * f[..., 2:]
    )


def _slopes(f: Tensor, spacing: Any, edge_order: int) -> Tensor:
    """Along the last dimension."""
    if isinstance(spacing, Tensor) and spacing.ndim > 0:
        if spacing.shape != f.shape[-1:]:
            raise RuntimeError(f"gradient: expected {f.size(-1)} coordinates, not {summary(spacing)}")
        steps = diff(spacing)
        middle = _parabola_slope(f, steps, 1)
        if edge_order == 1:
            first, last = diff(f[..., :2]) / steps[0], diff(f[..., -2:]) / steps[-1]
        else:
            first, last = (
                _parabola_slope(f[..., :3], steps[:2], 0),
                _parabola_slope(f[..., -3:], steps[-2:], 2),
            )
    else:
        middle = (f[..., 2:] - f[..., :-2]) / spacing / 2
        if edge_order == 1:
            first, last = diff(f[..., :2]) / spacing, diff(f[..., -2:]) / spacing
        else:
            first = (-1.5 * f[..., :1] + 2 * f[..., 1:2] - 0.5 * f[..., 2:3]) / spacing
            last = (0.5 * f[..., -3:-2] - 2 * f[..., -2:-1] + 1.5 * f[..., -1:]) / spacing
    return ops["cat"]([first, middle, last], -1)


@also_axis
def gradient(input: Tensor, *, spacing: Any = 1, dim: Any = None, edge_order: int = 1) -> tuple[Tensor, ...]:
    """Estimates the slope along each of `dim`. `spacing` has a step or coordinates for each."""
    require_tensors("gradient", input)
    if input.dtype is uint8:
        raise RuntimeError("gradient: uint8 has no negative differences; convert it with .float()")
    if edge_order not in (1, 2):
        raise RuntimeError(f"gradient: edge_order must be 1 or 2, not {edge_order}")
    named = range(input.ndim) if dim is None else dim if isinstance(dim, (tuple, list)) else [dim]
    dims = [wrap_dim("gradient", axis, input.ndim) for axis in named]
    spacings = (
        spacing if isinstance(spacing, (tuple, list)) else [1 if spacing is None else spacing] * len(dims)
    )
    if len(set(dims)) != len(dims) or len(spacings) != len(dims):
        raise RuntimeError(
            f"gradient: needs distinct dims and a spacing for each, not {dims} and {len(spacings)}"
        )
    if any(input.size(axis) <= edge_order for axis in dims):
        raise RuntimeError(
            f"gradient: {list(input.shape)} needs over {edge_order} elements along each of {dims}"
        )
    return tuple(
        _slopes(input.movedim(axis, -1), step, edge_order).movedim(-1, axis).contiguous()
        for axis, step in zip(dims, spacings)
    )
