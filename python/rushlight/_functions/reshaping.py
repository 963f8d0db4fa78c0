"""Views: other shapes, pieces, copies of views, and changing a tensor's shape in place."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, Callable

from .. import _C
from .._creation import empty
from .._dtypes import bool_, int64
from .._shapes import Size, contiguous_format, inverse_order, order_of_format, resolve_size
from .._tensor import Tensor
from .support import (
    also_axis,
    deliver,
    method,
    ops,
    require_rank,
    require_tensors,
    summary,
    unpacked,
    wrap_dim,
)

__all__ = [
    "as_strided_",
    "atleast_1d",
    "atleast_2d",
    "atleast_3d",
    "broadcast_shapes",
    "broadcast_tensors",
    "dsplit",
    "fliplr",
    "flipud",
    "hsplit",
    "meshgrid",
    "positive",
    "ravel",
    "resize_as_",
    "rot90",
    "split_with_sizes",
    "tensor_split",
    "unsafe_chunk",
    "unsafe_split",
    "unsafe_split_with_sizes",
    "vsplit",
]


def broadcast_shapes(*shapes: Any) -> Size:
    """The shape that tensors of these shapes broadcast to."""
    listed = [shape if isinstance(shape, (tuple, list)) else (shape,) for shape in shapes]
    common = [1] * max(map(len, listed), default=0)
    for shape in listed:
        for dim, size in enumerate(shape, len(common) - len(shape)):
            # Under jit a comparison with 1 is a guard, so a plain 1 and equal sizes are looked for first.
            is_free = type(common[dim]) is int and common[dim] == 1
            is_plain_one = type(size) is int and size == 1
            if size >= 0 and not is_free and (is_plain_one or size == common[dim] or size == 1):
                continue
            if size < 0 or common[dim] != 1:
                raise RuntimeError(f"broadcast_shapes: {[list(x) for x in listed]} do not broadcast together")
            common[dim] = size
    return Size(common)


def broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    """Views of the tensors, expanded to their common shape."""
    require_tensors("broadcast_tensors", *tensors)
    shape = broadcast_shapes(*(tensor.shape for tensor in tensors))
    return tuple(tensor.expand(shape) for tensor in tensors)


def meshgrid(*tensors: Any, indexing: str | None = None) -> tuple[Tensor, ...]:
    """For each vector, a view that repeats it over the grid of all of them. 'xy' swaps the first two axes."""
    vectors = unpacked("meshgrid", tensors)
    if indexing not in (None, "ij", "xy"):
        raise RuntimeError(f"meshgrid: indexing must be 'ij' or 'xy', not {indexing!r}")
    if not vectors or any(vector.ndim > 1 or vector.dtype is not vectors[0].dtype for vector in vectors):
        raise RuntimeError(f"meshgrid: needs 1-d tensors of one dtype, but got {list(map(summary, vectors))}")
    axes = list(range(len(vectors)))
    if indexing == "xy":
        axes[:2] = reversed(axes[:2])
    shape = [vectors[axis].numel() for axis in axes]
    return tuple(
        vector.view([size if dim == axis else 1 for dim, size in enumerate(shape)]).expand(shape)
        for vector, axis in zip(vectors, axes)
    )


def _each_raised(name: str, tensors: Sequence[Any], new_dims: Sequence[Sequence[int]]) -> Any:
    """Gives each tensor the dimensions that `new_dims` lists for its rank."""
    results = []
    for tensor in unpacked(name, tensors):
        for dim in new_dims[tensor.ndim] if tensor.ndim < len(new_dims) else ():
            tensor = tensor.unsqueeze(dim)
        results.append(tensor)
    return results[0] if len(tensors) == 1 and isinstance(tensors[0], Tensor) else tuple(results)


def atleast_1d(*tensors: Any) -> Any:
    """Each tensor, with a dimension added if it has none."""
    return _each_raised("atleast_1d", tensors, [[0]])


def atleast_2d(*tensors: Any) -> Any:
    """Each tensor, with leading dimensions added until it has two."""
    return _each_raised("atleast_2d", tensors, [[0, 0], [0]])


def atleast_3d(*tensors: Any) -> Any:
    """Each tensor with at least three dimensions: (N,) becomes (1, N, 1), and (M, N) becomes (M, N, 1)."""
    return _each_raised("atleast_3d", tensors, [[0, 0, 0], [0, 2], [2]])


@method
def ravel(input: Tensor) -> Tensor:
    """The elements as a contiguous vector, which is a view if it can be."""
    require_tensors("ravel", input)
    return input.contiguous().flatten()


@method
def resize(input: Tensor, *sizes: Any) -> Tensor:
    """An older name for `reshape`."""
    return input.reshape(*sizes)


@method
def resize_as(input: Tensor, tensor: Tensor) -> Tensor:
    """An older name for `reshape_as`."""
    return input.reshape(tensor.shape)


@method
def positive(input: Tensor) -> Tensor:
    """The tensor itself."""
    require_tensors("positive", input)
    if input.dtype is bool_:
        raise RuntimeError("positive: bool tensors are not supported; convert with .long() or .float()")
    return input


@method
def fliplr(input: Tensor) -> Tensor:
    """Reverses the order of the columns."""
    require_rank("fliplr", "input", input, 2, or_more=True)
    return input.flip(1)


@method
def flipud(input: Tensor) -> Tensor:
    """Reverses the order of the rows."""
    require_rank("flipud", "input", input, 1, or_more=True)
    return input.flip(0)


@method
def rot90(input: Tensor, k: int = 1, dims: Sequence[int] = (0, 1)) -> Tensor:
    """Turns by `k` right angles, from the first of `dims` toward the second."""
    require_rank("rot90", "input", input, 2, or_more=True)
    if len(dims) != 2 or len({dim % input.ndim for dim in dims if -input.ndim <= dim < input.ndim}) != 2:
        raise RuntimeError(f"rot90: dims must be two dimensions of shape {list(input.shape)}, not {dims}")
    if k % 2:
        return input.flip(dims[1] if k % 4 == 1 else dims[0]).transpose(*dims)
    return input.flip(dims) if k % 4 else input.clone(memory_format=contiguous_format)


@method
def sum_to_size(input: Tensor, *sizes: Any, size: Sequence[int] | None = None) -> Tensor:
    """Sums over the dimensions in which `size` broadcasts to this tensor's shape."""
    size = resolve_size(sizes, size)
    extra = input.ndim - len(size)
    if extra < 0 or any(ours != theirs and theirs != 1 for ours, theirs in zip(input.shape[extra:], size)):
        raise RuntimeError(f"sum_to_size: {list(size)} does not broadcast to {list(input.shape)}")
    dims = [dim for dim in range(input.ndim) if dim < extra or size[dim - extra] != input.size(dim)]
    return input.sum(dims, keepdim=True).view(size) if dims else input


# Pieces.


@method
def split_with_sizes(input: Tensor, split_sizes: Sequence[int], dim: int = 0) -> tuple[Tensor, ...]:
    """Views of consecutive pieces of the sizes listed."""
    return ops["split"](input, list(split_sizes), dim)


def _cuts(name: str, positional: Any, named: dict[str, Any]) -> Any:
    given = [*named.values()] if positional is None else [positional, *named.values()]
    if len(given) != 1 or not set(named) <= {"indices", "sections", "tensor_indices_or_sections"}:
        raise TypeError(f"{name}: give either a number of sections or a list of indices, not {list(named)}")
    return given[0]


@method
@also_axis
def tensor_split(
    input: Tensor, indices_or_sections: Any = None, dim: int = 0, **named: Any
) -> tuple[Tensor, ...]:
    """Views of a number of nearly equal pieces, or of the pieces between the indices listed."""
    require_rank("tensor_split", "input", input, 1, or_more=True)
    cuts, dim = _cuts("tensor_split", indices_or_sections, named), wrap_dim("tensor_split", dim, input.ndim)
    if isinstance(cuts, Tensor):
        if cuts.dtype is not int64 or cuts.ndim > 1:
            raise RuntimeError(f"tensor_split: the cuts must be int64 and 0-d or 1-d, not {summary(cuts)}")
        cuts = cuts.tolist()
    if isinstance(cuts, (tuple, list, range)):
        leading = (slice(None),) * dim
        return tuple(input[(*leading, slice(*ends))] for ends in zip((0, *cuts), (*cuts, None)))
    if not 0 < cuts < 2**23:
        raise RuntimeError(f"tensor_split: {cuts} is not a possible number of sections")
    length, longer = input.size(dim) // cuts, input.size(dim) % cuts
    # Unlike the results of `split`, these may be written to under autograd.
    return tuple(input.narrow(dim, n * length + min(n, longer), length + (n < longer)) for n in range(cuts))


def _as_slices(input: Tensor, parts: Sequence[Tensor], dim: int) -> tuple[Tensor, ...]:
    return tensor_split(input, list(itertools.accumulate(part.size(dim) for part in parts[:-1])), dim)


@method
def unsafe_split(input: Tensor, split_size: Any, dim: int = 0) -> tuple[Tensor, ...]:
    """`split`, whose results may be written to under autograd."""
    return _as_slices(input, input.split(split_size, dim), dim)


@method
def unsafe_split_with_sizes(input: Tensor, split_sizes: Sequence[int], dim: int = 0) -> tuple[Tensor, ...]:
    """`split_with_sizes`, whose results may be written to under autograd."""
    return unsafe_split(input, list(split_sizes), dim)


@method
def unsafe_chunk(input: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    """`chunk`, whose results may be written to under autograd."""
    return _as_slices(input, input.chunk(chunks, dim), dim)


def _split_evenly(
    name: str, input: Tensor, positional: Any, named: dict[str, Any], dim: int
) -> tuple[Tensor, ...]:
    require_rank(name, "input", input, 2 if name == "vsplit" else dim + 1, or_more=True)
    cuts = _cuts(name, positional, named)
    if not isinstance(cuts, (tuple, list)) and (cuts == 0 or input.size(dim) % cuts):
        raise RuntimeError(f"{name}: dimension {dim} of {list(input.shape)} has no {cuts} equal parts")
    return tensor_split(input, cuts, dim)


@method
def hsplit(input: Tensor, indices_or_sections: Any = None, **named: Any) -> tuple[Tensor, ...]:
    """`tensor_split` along the columns, or along a vector. Sections must be equal."""
    return _split_evenly("hsplit", input, indices_or_sections, named, int(getattr(input, "ndim", 0) > 1))


@method
def vsplit(input: Tensor, indices_or_sections: Any = None, **named: Any) -> tuple[Tensor, ...]:
    """`tensor_split` along the rows. Sections must be equal."""
    return _split_evenly("vsplit", input, indices_or_sections, named, 0)


@method
def dsplit(input: Tensor, indices_or_sections: Any = None, **named: Any) -> tuple[Tensor, ...]:
    """`tensor_split` along the third dimension. Sections must be equal."""
    return _split_evenly("dsplit", input, indices_or_sections, named, 2)


# Copies of views.


def _copying(name: str, view: Any) -> Callable[..., Any]:
    def copy(input: Tensor, *args: Any, out: Any = None, **kwargs: Any) -> Any:
        found = view(input, *args, **kwargs)
        if isinstance(found, Tensor):
            return deliver(copy.__name__, found.clone(memory_format=contiguous_format), out)
        return deliver(copy.__name__, tuple(x.clone(memory_format=contiguous_format) for x in found), out)

    copy.__name__ = copy.__qualname__ = f"{name}_copy"
    copy.__doc__ = f"A contiguous copy of what `{name}` gives."
    return copy


def _sliced(input: Tensor, dim: int = 0, start: Any = None, end: Any = None, step: int = 1) -> Tensor:
    return input[(slice(None),) * wrap_dim("slice", dim, input.ndim) + (slice(start, end, step),)]


_VIEWS = """
    as_strided detach diagonal expand narrow permute select split squeeze t transpose unbind unfold
    unsqueeze
"""
VIEW_COPIES = {
    f"{name}_copy": _copying(name, view)
    for name, view in {
        **{name: ops[name] for name in _VIEWS.split()},
        "alias": lambda input: input,
        "slice": _sliced,
        "split_with_sizes": split_with_sizes,
        "view": lambda input, size: (
            input.reshape(size) if isinstance(size, (tuple, list)) else input.view(size)
        ),
    }.items()
}
method(VIEW_COPIES["narrow_copy"])


# In place.


@method
def squeeze_(input: Tensor, *dims: Any, dim: Any = None) -> Tensor:
    """Removes dimensions of size 1 from this tensor."""
    return ops["_reshape_in_place"](input, input.squeeze(*dims) if dim is None else input.squeeze(*dims, dim))


@method
def unsqueeze_(input: Tensor, dim: int) -> Tensor:
    """Adds a dimension of size 1 to this tensor."""
    return ops["_reshape_in_place"](input, input.unsqueeze(dim))


@method
def transpose_(input: Tensor, dim0: int, dim1: int) -> Tensor:
    """Swaps two dimensions of this tensor."""
    return ops["_reshape_in_place"](input, input.transpose(dim0, dim1))


@method
def t_(input: Tensor) -> Tensor:
    """Transposes this matrix."""
    return ops["_reshape_in_place"](input, input.t())


@method
def as_strided_(
    input: Tensor, size: Sequence[int], stride: Sequence[int], storage_offset: int | None = None
) -> Tensor:
    """Makes this tensor another view of its storage."""
    return ops["_reshape_in_place"](input, input.as_strided(size, stride, storage_offset))


@method
def resize_(
    input: Tensor, *sizes: Any, size: Sequence[int] | None = None, memory_format: Any = None
) -> Tensor:
    """Gives this tensor a new shape over its storage. If that is too small, it moves to a copy with room."""
    size = Size(resolve_size(sizes, size))
    if size == input.shape and memory_format is None:
        return input
    if input.requires_grad:
        raise RuntimeError("resize_: the tensor requires grad; use reshape(), or detach() it first")
    if any(length < 0 for length in size):
        raise RuntimeError(f"resize_: sizes must not be negative, but the shape is {list(size)}")
    available = max(_C.storage_nbytes(input) // input.itemsize - input.storage_offset(), 0)
    flat = input.as_strided((min(available, size.numel()),), (1,))
    if available < size.numel():
        flat = ops["cat"]([flat, empty(size.numel() - available, dtype=input.dtype, device=input.device)])
    order = order_of_format(memory_format or contiguous_format, len(size))
    return ops["_reshape_in_place"](
        input, flat.view([size[dim] for dim in order]).permute(inverse_order(order))
    )


@method
def resize_as_(input: Tensor, the_template: Tensor, *, memory_format: Any = None) -> Tensor:
    """`resize_` to the shape of another tensor."""
    require_tensors("resize_as_", input, the_template)
    return resize_(input, the_template.shape, memory_format=memory_format)
