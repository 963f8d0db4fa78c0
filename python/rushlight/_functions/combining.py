"""Joining, repeating and pairing up tensors."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any

from .. import _C
from .._creation import arange
from .._dtypes import int32, int64
from .._tensor import Tensor
from .reshaping import atleast_1d, atleast_2d, atleast_3d, meshgrid
from .support import also_axis, method, ops, require_rank, require_tensors, unpacked

__all__ = [
    "block_diag",
    "cartesian_prod",
    "column_stack",
    "combinations",
    "dstack",
    "hstack",
    "repeat_interleave",
    "vstack",
]


def _listed(name: str, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
    if not isinstance(tensors, (tuple, list)):
        raise TypeError(f"{name}: expected a list of tensors, not {type(tensors).__name__}")
    if not tensors:
        raise RuntimeError(f"{name}: the list of tensors is empty")
    require_tensors(name, *tensors)
    return tensors


def hstack(tensors: Sequence[Tensor], *, out: Tensor | None = None) -> Tensor:
    """Joins along the columns, or joins vectors end to end."""
    parts = atleast_1d(_listed("hstack", tensors))
    return ops["cat"](parts, int(parts[0].ndim > 1), out=out)


def vstack(tensors: Sequence[Tensor], *, out: Tensor | None = None) -> Tensor:
    """Joins along the rows. A vector is one row."""
    return ops["cat"](atleast_2d(_listed("vstack", tensors)), 0, out=out)


def dstack(tensors: Sequence[Tensor], *, out: Tensor | None = None) -> Tensor:
    """Joins along the third dimension, after `atleast_3d`."""
    return ops["cat"](atleast_3d(_listed("dstack", tensors)), 2, out=out)


def column_stack(tensors: Sequence[Tensor], *, out: Tensor | None = None) -> Tensor:
    """Joins along the columns. A vector is one column."""
    parts = [x.flatten().unsqueeze(1) if x.ndim < 2 else x for x in _listed("column_stack", tensors)]
    return ops["cat"](parts, 1, out=out)


def block_diag(*tensors: Tensor) -> Tensor:
    """A matrix with these matrices along its diagonal, and zeros elsewhere."""
    require_tensors("block_diag", *tensors)
    if not tensors:
        return _C.empty((1, 0), _C.get_default_dtype())
    blocks = atleast_2d(tensors)
    for block in blocks:
        require_rank("block_diag", "each block", block, 2)
    width, left, rows = sum(block.size(1) for block in blocks), 0, []
    for block in blocks:
        rows.append(ops["pad"](block, (left, width - left - block.size(1))))
        left += block.size(1)
    return ops["cat"](rows)


def cartesian_prod(*tensors: Any) -> Tensor:
    """A row for each way to take one element from every vector."""
    vectors = unpacked("cartesian_prod", tensors)
    for vector in vectors:
        require_rank("cartesian_prod", "each tensor", vector, 1)
    return vectors[0] if len(vectors) == 1 else ops["stack"](meshgrid(vectors), -1).flatten(0, -2)


def combinations(input: Tensor, r: int = 2, with_replacement: bool = False) -> Tensor:
    """A row for each way to choose `r` elements of a vector, in order."""
    require_rank("combinations", "input", input, 1)
    if r < 0:
        raise RuntimeError(f"combinations: r must not be negative, but is {r}")
    if r == 0:
        return input.new_empty(0)
    if r > input.size(0) and not with_replacement:
        return input[:0].unsqueeze(1).repeat(1, r)
    positions = arange(input.size(0), device=input.device)

    def extended(chosen: Tensor, _: int) -> Tensor:
        last = chosen[:, -1:]
        row, added = (positions >= last if with_replacement else positions > last).nonzero(as_tuple=True)
        return ops["cat"]([chosen[row], added.unsqueeze(1)], 1)

    return input[reduce(extended, range(r - 1), positions.unsqueeze(1))]


def _owners(counts: Tensor, total: int | None) -> Tensor:
    """Each position, as many times as its count says."""
    if counts.dtype not in (int32, int64):
        raise NotImplementedError(f"repeat_interleave: repeats must be int64 or int32, but is {counts.dtype}")
    if counts.ndim != 1:
        raise RuntimeError(
            f"repeat_interleave: repeats must be 0-d or 1-d, but has shape {list(counts.shape)}"
        )
    return ops["_repeat_owners"](counts) if total is None else ops["_repeat_positions"](counts, total)


@method
@also_axis
def repeat_interleave(
    input: Tensor,
    repeats: Tensor | int | None = None,
    dim: int | None = None,
    *,
    output_size: int | None = None,
) -> Tensor:
    """Repeats each slice along `dim`, or each element of the flattened input, in place.

    With a tensor of counts, `output_size` saves reading their sum.
    """
    if repeats is None:
        return _owners(input, output_size).to(input.dtype)
    if dim is None:
        input, dim = input.flatten(), 0
    length = input.size(dim)
    if isinstance(repeats, Tensor):
        if repeats.ndim <= 1 and repeats.numel() == 1:
            repeats = repeats.expand(length)
        if repeats.ndim == 1 and repeats.size(0) != length:
            raise RuntimeError(
                f"repeat_interleave: got {repeats.size(0)} counts for a dimension of size {length}"
            )
        return input.index_select(dim, _owners(repeats, output_size))
    if output_size not in (None, repeats * length):
        raise RuntimeError(f"repeat_interleave: output_size is {output_size}, not {repeats * length}")
    return ops["_repeat_each"](input, repeats, dim)
