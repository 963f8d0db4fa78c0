"""Distinct values, and histograms."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from .._creation import arange, linspace
from .._dtypes import bool_, float32, float64
from .._results import named_results
from .._shapes import Size
from .._tensor import Tensor
from .support import deliver, method, ops, require_rank, require_tensors, summary

__all__ = ["bincount", "histogram", "histogramdd", "unique", "unique_consecutive"]


def _starts_run(items: Tensor) -> Tensor:
    """Whether each slice along the first dimension differs from the one before it."""
    is_first = arange(items.size(0), device=items.device) == 0
    return (items != items.roll(1, 0)) | is_first.view(-1, *[1] * (items.ndim - 1))


def _ranks(columns: Tensor) -> Tensor:
    """For each element, how many distinct values in its column are less."""
    values, order = columns.sort(0)
    return order.scatter(0, order, _starts_run(values).cumsum(0) - 1)


def _row_order(rows: Tensor) -> Tensor:
    """The positions that sort the rows of a matrix as words are sorted."""
    while rows.size(1) > 1:
        # The ranks in two neighbouring columns make one number, which halves the width.
        ranks = ops["pad"](_ranks(rows), (0, rows.size(1) % 2))
        rows = ranks[:, 0::2] * rows.size(0) + ranks[:, 1::2]
    return rows[:, 0].argsort()


def _distinct(name: str, input: Tensor, dim: int | None, return_inverse: bool, return_counts: bool) -> Any:
    require_tensors(name, input)
    items = (
        input.detach().flatten() if dim is None else input.detach().movedim(dim, 0).unsqueeze(-1).flatten(1)
    )
    if dim is not None and input.numel() == 0 and (input.size(dim) != 0 or input.shape.count(0) > 1):
        raise RuntimeError(f"{name}: the slices along dimension {dim} of {list(input.shape)} are empty")
    order = arange(items.size(0), device=items.device)
    if name == "unique":
        order = items.argsort() if dim is None else _row_order(items)
        items = items[order]
    is_first = _starts_run(items) if dim is None else _starts_run(items).any(1)
    firsts, groups = is_first.nonzero()[:, 0], is_first.cumsum(0) - 1
    results = [items[firsts] if dim is None else input.detach().index_select(dim, order[firsts])]
    if return_inverse:
        inverse = order.scatter(0, order, groups)
        results.append(inverse.view(input.shape) if dim is None else inverse)
    if return_counts:
        results.append(groups.new_zeros(groups.shape).scatter(0, groups, 1, reduce="add")[groups[firsts]])
    return tuple(results) if len(results) > 1 else results[0]


@method
def unique(
    input: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    """The distinct elements, or slices along `dim`, always in ascending order.

    On request, also where each of the input's is among them, and how often each occurs.
    """
    return _distinct("unique", input, dim, return_inverse, return_counts)


@method
def unique_consecutive(
    input: Tensor, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> Any:
    """As `unique`, but without sorting: it keeps the first of each run of equal elements."""
    return _distinct("unique_consecutive", input, dim, return_inverse, return_counts)


@method
def bincount(input: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    """How often each integer from 0 to the greatest occurs, or the sum of its weights."""
    require_rank("bincount", "input", input, 1)
    if input.is_floating_point() or input.dtype is bool_:
        raise NotImplementedError(f"bincount: input must hold integers, but is {input.dtype}")
    if minlength < 0:
        raise RuntimeError(f"bincount: minlength must not be negative, but is {minlength}")
    if weights is not None and weights.shape != input.shape:
        raise RuntimeError(f"bincount: weights {list(weights.shape)} must match input {list(input.shape)}")
    index = input.long()
    if index.size(0) == 0:
        return index.new_zeros(minlength)
    least, greatest = ops["stack"](index.aminmax()).tolist()
    if least < 0:
        raise RuntimeError(f"bincount: input must not be negative, but holds {least}")
    if weights is None:
        weights = index.new_ones(()).expand(index.shape)
    elif weights.dtype is not float32:
        weights = weights.to(float64)
    return weights.new_zeros(max(greatest + 1, minlength)).scatter_add(0, index, weights.detach())


def _edges(name: str, values: Tensor, bins: Any, ends: Sequence[float] | None) -> Tensor:
    if isinstance(bins, Tensor):
        if bins.ndim != 1 or bins.size(0) < 2 or bins.dtype is not values.dtype:
            raise RuntimeError(f"{name}: edges must be 2 or more of {values.dtype}, but are {summary(bins)}")
        return bins.detach().clone()
    if bins < 1:
        raise RuntimeError(f"{name}: bins must be positive, but is {bins}")
    low, high = ends or (ops["stack"](values.aminmax()).tolist() if values.numel() else (0, 1))
    if not (math.isfinite(low) and math.isfinite(high) and low <= high):
        raise RuntimeError(f"{name}: the range from {low} to {high} must be finite and in order")
    margin = 0.5 * (low == high)
    return linspace(low - margin, high + margin, bins + 1, dtype=values.dtype, device=values.device)


def _histogram(
    name: str, points: Tensor, bins: Sequence[Any], ends: Any, weight: Tensor | None, density: bool
) -> tuple[Tensor, tuple[Tensor, ...]]:
    """`points` has the coordinates in its last dimension."""
    if not points.is_floating_point():
        raise NotImplementedError(f"{name}: input must have a floating dtype, but is {points.dtype}")
    if len(bins) != points.size(-1) or (ends is not None and len(ends) != 2 * len(bins)):
        raise RuntimeError(f"{name}: needs bins, and two ends of a range, for each of {points.size(-1)} axes")
    if weight is None:
        weight = points.new_ones(points.shape[:-1])
    if weight.dtype is not points.dtype or weight.shape != points.shape[:-1]:
        raise RuntimeError(f"{name}: weight must be {summary(points[..., 0])}, but is {summary(weight)}")
    weight, cell, edges = weight.detach().flatten(), arange(1, device=points.device), []
    for axis, values in enumerate(points.detach().unbind(-1)):
        values = values.flatten()
        edges.append(_edges(name, values, bins[axis], ends and ends[2 * axis : 2 * axis + 2]))
        weight = weight.where((values >= edges[-1][0]) & (values <= edges[-1][-1]), 0)
        cell = cell * (edges[-1].size(0) - 1) + ops["bucketize"](values, edges[-1][1:-1], right=True)
    shape = Size(some.size(0) - 1 for some in edges)
    counts = weight.new_zeros(shape.numel()).scatter_add(0, cell, weight).view(shape)
    if density:
        counts = counts / counts.sum()
        for axis, some in enumerate(edges):
            counts = counts / (some[1:] - some[:-1]).view(-1, *[1] * (len(edges) - 1 - axis))
    return counts, tuple(edges)


@method
def histogram(
    input: Tensor,
    bins: Any = 100,
    *,
    range: Sequence[float] | None = None,
    weight: Tensor | None = None,
    density: bool = False,
    out: Any = None,
) -> Any:
    """The counts or weights in each bin, and the bins' edges. `bins` is a number, or the edges."""
    require_tensors("histogram", input)
    weight = None if weight is None else weight.flatten()
    counts, edges = _histogram("histogram", input.flatten().unsqueeze(1), [bins], range, weight, density)
    return deliver("histogram", named_results("histogram", ("hist", "bin_edges"))((counts, edges[0])), out)


def histogramdd(
    input: Tensor,
    bins: Any,
    range: Sequence[float] | None = None,
    weight: Tensor | None = None,
    density: bool = False,
) -> Any:
    """`histogram` of points whose coordinates are the last dimension."""
    require_rank("histogramdd", "input", input, 2, or_more=True)
    each = bins if isinstance(bins, (tuple, list)) else [bins] * input.size(-1)
    found = _histogram("histogramdd", input, each, range, weight, density)
    return named_results("histogramdd", ("hist", "bin_edges"))(found)
