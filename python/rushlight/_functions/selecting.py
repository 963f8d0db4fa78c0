"""Reading and replacing the elements that masks, indices and diagonals name."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Callable

from .. import _C
from .._batching import batched_like, level_of
from .._creation import arange, empty_like, tensor
from .._dtypes import bool_, uint8
from .._shapes import Size
from .._tensor import Tensor
from .reshaping import _sliced, atleast_1d, broadcast_tensors
from .support import deliver, method, ops, require_rank, require_tensors, summary, wrap_dim

__all__ = [
    "argwhere",
    "as_strided_scatter",
    "diag_embed",
    "diagflat",
    "diagonal_scatter",
    "fill",
    "index_put",
    "index_put_",
    "masked_select",
    "msort",
    "nonzero",
    "nonzero_static",
    "select_scatter",
    "slice_scatter",
    "unravel_index",
    "where",
]

_where = ops["where"]


def where(condition: Tensor, *args: Any, **kwargs: Any) -> Any:
    """`input` where the condition holds and `other` elsewhere; with neither, where it holds."""
    if args or kwargs:
        return _where(condition, *args, **kwargs)
    require_tensors("where", condition)
    return condition.nonzero(as_tuple=True)


@method
def masked_select(input: Tensor, mask: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The elements where the mask holds, as a 1-d tensor."""
    require_tensors("masked_select", input, mask)
    if mask.dtype is not bool_:
        raise RuntimeError(f"masked_select: mask must be bool, but is {mask.dtype}; convert it with .bool()")
    values, chosen = broadcast_tensors(input, mask)
    return deliver("masked_select", values[chosen], out)


@method
def nonzero(input: Tensor, *, as_tuple: bool = False, out: Tensor | None = None) -> Any:
    """Where the non-zero elements are: a row for each, or `as_tuple` a vector for each dimension."""
    if not as_tuple:
        return ops["nonzero"](input, out=out)
    if out is not None:
        raise TypeError("nonzero: give as_tuple=True or out=, not both")
    return ops["nonzero"](atleast_1d(input)).unbind(1)


@method
def argwhere(input: Tensor) -> Tensor:
    """The coordinates of the elements that are not zero, one row each."""
    return ops["nonzero"](input)


@method
def nonzero_static(input: Tensor, *, size: int, fill_value: int = -1, out: Tensor | None = None) -> Tensor:
    """The first `size` rows of `nonzero`, padded with `fill_value`. The shape does not depend on the data."""
    require_tensors("nonzero_static", input)
    if size < 0:
        raise RuntimeError(f"nonzero_static: size must not be negative, but is {size}")
    numbers = arange(size, device=input.device)
    positions = ops["searchsorted"](input.flatten().bool().cumsum(0), numbers, right=True).unsqueeze(1)
    rows = ops["cat"]([positions[:, :0], *_coordinates(positions, input.shape)], 1)
    return deliver("nonzero_static", rows.masked_fill(positions == input.numel(), fill_value), out)


def _coordinates(positions: Tensor, shape: Sequence[int]) -> tuple[Tensor, ...]:
    found = []
    for size in reversed(shape):
        found.append(positions % (size or 1))
        positions = positions // (size or 1)
    return tuple(reversed(found))


def unravel_index(indices: Tensor, shape: int | Sequence[int]) -> tuple[Tensor, ...]:
    """For each dimension of `shape`, the coordinates of these row-major positions."""
    require_tensors("unravel_index", indices)
    if indices.is_floating_point() or indices.is_complex() or indices.dtype is bool_:
        raise TypeError(f"unravel_index: indices must be integers, but are {indices.dtype}")
    sizes = shape if isinstance(shape, (tuple, list)) else (shape,)
    if not all(hasattr(size, "__index__") for size in sizes):
        raise TypeError(f"unravel_index: shape must hold ints, but is {shape!r}")
    if any(size < 0 for size in sizes):
        raise ValueError(f"unravel_index: sizes must not be negative, but the shape is {shape}")
    if indices.numel() and not Size(sizes).numel():
        raise ValueError(f"unravel_index: shape {shape} has no positions")
    return _coordinates(indices.long(), sizes)


@method
def msort(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Sorts along the first dimension."""
    return deliver("msort", ops["sort"](input, 0)[0], out)


@method
def index_put(input: Tensor, indices: Sequence[Tensor], values: Tensor, accumulate: bool = False) -> Tensor:
    """A copy with `values` stored or added at `input[indices]`."""
    if not isinstance(indices, (tuple, list)):
        raise TypeError(f"index_put: indices must be a tuple of tensors, not {type(indices).__name__}")
    require_tensors("index_put", input, values, *indices)
    positions: list[Tensor] = []
    for index in indices:
        if index.dtype not in (bool_, uint8):
            positions.append(index)
        elif index.ndim == 0:
            return index_put(
                input.unsqueeze(0), [x[None] if x is index else x for x in indices], values, accumulate
            )[0]
        elif index.shape == input.shape[len(positions) : len(positions) + index.ndim]:
            positions += index.nonzero(as_tuple=True)
        else:
            raise IndexError(
                f"index_put: a mask of shape {list(index.shape)} does not fit {list(input.shape)}"
            )
    if len(positions) > input.ndim:
        raise IndexError(f"index_put: too many indices: {len(positions)} for shape {list(input.shape)}")
    return ops["_index_put"](input, positions, list(range(len(positions))), values, accumulate)


@method
def index_put_(input: Tensor, indices: Sequence[Tensor], values: Tensor, accumulate: bool = False) -> Tensor:
    """Stores or adds `values` at `input[indices]`."""
    if (
        accumulate
        or not isinstance(indices, (tuple, list))
        or getattr(values, "dtype", None) is not input.dtype
    ):
        return input.copy_(index_put(input, indices, values, accumulate))
    input[tuple(indices)] = values
    return input


def fill(input: Tensor, value: Any) -> Tensor:
    """A tensor like `input` that holds one value."""
    require_tensors("fill", input)
    return input.clone().fill_(value)


@method
def fill_diagonal_(input: Tensor, fill_value: Any, wrap: bool = False) -> Tensor:
    """Sets the main diagonal. With `wrap`, it starts again after a row's gap in a tall matrix."""
    require_rank("fill_diagonal_", "the tensor", input, 2, or_more=True)
    if input.ndim > 2 and any(size != input.size(0) for size in input.shape):
        raise RuntimeError(f"fill_diagonal_: above 2-d all sizes must be equal, not {list(input.shape)}")
    for start in range(0, input.size(0), input.size(1) + 1) if wrap else (0,):
        diagonal = input[start:]
        while diagonal.ndim > 1:
            diagonal = diagonal.diagonal()
        diagonal.fill_(fill_value)
    return input


@method
def diag_embed(input: Tensor, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """Matrices, in `dim1` and `dim2`, that have the last dimension of `input` on a diagonal."""
    require_tensors("diag_embed", input)
    input.size(-1)
    rows, columns = (wrap_dim("diag_embed", dim, input.ndim + 1) for dim in (dim1, dim2))
    if rows == columns:
        raise RuntimeError(f"diag_embed: dim1 and dim2 must differ, but both are {rows}")
    positions, gap = arange(input.size(-1), device=input.device), abs(offset)
    square = _where(positions.unsqueeze(1) == positions, input.unsqueeze(-1), False)
    if offset:
        square = ops["pad"](square, (gap, 0, 0, gap) if offset > 0 else (0, gap, gap, 0))
    return square.movedim((-2, -1), (rows, columns)).contiguous()


@method
def diagflat(input: Tensor, offset: int = 0) -> Tensor:
    """A matrix with the flattened input on a diagonal."""
    return ops["diag"](ops["flatten"](input), offset)


def _with_part(name: str, input: Tensor, src: Tensor, part_of: Callable[[Tensor], Tensor]) -> Tensor:
    require_tensors(name, input, src)
    result = batched_like(empty_like(input), src).copy_(input) if level_of(src) else input.clone()
    part = part_of(result)
    if part.shape != src.shape:
        raise RuntimeError(f"{name}: src must have shape {list(part.shape)}, but has {list(src.shape)}")
    part.copy_(src)
    return result


@method
def select_scatter(input: Tensor, src: Tensor, dim: int, index: int) -> Tensor:
    """A copy with `src` in place of `input.select(dim, index)`."""
    return _with_part("select_scatter", input, src, lambda copy: copy.select(dim, index))


@method
def slice_scatter(
    input: Tensor,
    src: Tensor,
    dim: int = 0,
    start: int | None = None,
    end: int | None = None,
    step: int = 1,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """A copy with `src` in place of a slice along `dim`."""
    result = _with_part("slice_scatter", input, src, lambda copy: _sliced(copy, dim, start, end, step))
    return deliver("slice_scatter", result, out)


@method
def diagonal_scatter(input: Tensor, src: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """A copy with `src` in place of a diagonal."""
    return _with_part("diagonal_scatter", input, src, lambda copy: copy.diagonal(offset, dim1, dim2))


@method
def as_strided_scatter(
    input: Tensor, src: Tensor, size: Sequence[int], stride: Sequence[int], storage_offset: int | None = None
) -> Tensor:
    """A copy with `src` in place of `input.as_strided(size, stride, storage_offset)`."""
    require_tensors("as_strided_scatter", input)
    start = input.storage_offset()
    storage = input.as_strided((_C.storage_nbytes(input) // input.itemsize,), (1,), 0)
    start_of_part = start if storage_offset is None else storage_offset
    written = _with_part(
        "as_strided_scatter", storage, src, lambda x: x.as_strided(size, stride, start_of_part)
    )
    return written.as_strided(input.shape, input.stride(), start)


def _mapped(name: str, input: Tensor, others: Sequence[Tensor], function: Callable[..., Any]) -> Tensor:
    require_tensors(name, *others)
    if any(x.requires_grad for x in (input, *others)):
        raise RuntimeError(f"{name}: a tensor requires grad; call it on tensor.detach()")
    if any(other.dtype is not input.dtype for other in others):
        raise TypeError(f"{name}: the dtypes must be equal, but got {[summary(x) for x in (input, *others)]}")
    columns = (x.expand(input.shape).flatten().tolist() for x in (input, *others))
    return input.copy_(tensor(list(map(function, *columns)), dtype=input.dtype).view(input.shape))


@method
def apply_(input: Tensor, callable: Callable[[Any], Any]) -> Tensor:
    """Replaces each element by what a Python function gives for it."""
    return _mapped("apply_", input, (), callable)


@method
def map_(input: Tensor, tensor: Tensor, callable: Callable[[Any, Any], Any]) -> Tensor:
    """Replaces each element by what a Python function gives for it and for the other tensor's."""
    return _mapped("map_", input, (tensor,), callable)
