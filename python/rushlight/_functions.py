"""Functions that need Python around an operator: they give bools or views, or sizes that depend on data."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Callable

from . import _C
from ._dtypes import bool_, int32, int64
from ._tensor import Tensor

__all__ = [
    "allclose",
    "broadcast_tensors",
    "einsum",
    "equal",
    "masked_select",
    "meshgrid",
    "repeat_interleave",
    "where",
]

_ops = _C.operators
_where = _ops["where"]


def equal(input: Tensor, other: Tensor) -> bool:
    """Whether two tensors have the same shape and the same elements."""
    if not isinstance(input, Tensor) or not isinstance(other, Tensor):
        raise TypeError(f"equal: needs two tensors, not {type(input).__name__} and {type(other).__name__}")
    return input.shape == other.shape and bool(input.eq(other).all())


def allclose(
    input: Tensor, other: Tensor, rtol: float = 1e-05, atol: float = 1e-08, equal_nan: bool = False
) -> bool:
    """Whether `|input - other| <= atol + rtol * |other|` everywhere."""
    return bool(_ops["isclose"](input, other, rtol, atol, equal_nan).all())


def where(condition: Tensor, *args: Any, **kwargs: Any) -> Any:
    """`input` where the condition holds and `other` elsewhere; with neither, where it holds."""
    if args or kwargs:
        return _where(condition, *args, **kwargs)
    return (condition if condition.ndim else condition.unsqueeze(0)).nonzero().unbind(1)


def broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    """Views of the tensors, expanded to their common shape."""
    shape = [1] * max((tensor.ndim for tensor in tensors), default=0)
    for tensor in tensors:
        for dim, size in enumerate(tensor.shape, len(shape) - tensor.ndim):
            if size != 1:
                shape[dim] = size
    return tuple(tensor.expand(shape) for tensor in tensors)


def masked_select(input: Tensor, mask: Tensor) -> Tensor:
    """The elements where the mask holds, as a 1-d tensor."""
    if mask.dtype is not bool_:
        raise RuntimeError(f"masked_select: mask must be bool, but is {mask.dtype}; convert it with .bool()")
    input, mask = broadcast_tensors(input, mask)
    return input[mask]


def _unpacked(tensors: Sequence[Any]) -> Sequence[Tensor]:
    """Tensors given one by one, or as one list."""
    return tensors[0] if len(tensors) == 1 and isinstance(tensors[0], (list, tuple)) else tensors


def meshgrid(*tensors: Any, indexing: str | None = None) -> tuple[Tensor, ...]:
    """For each vector, a view that repeats it over the grid of all of them. 'xy' swaps the first two axes."""
    vectors = _unpacked(tensors)
    if indexing not in (None, "ij", "xy"):
        raise RuntimeError(f"meshgrid: indexing must be 'ij' or 'xy', not {indexing!r}")
    if not vectors or any(vector.ndim > 1 or vector.dtype is not vectors[0].dtype for vector in vectors):
        given = [(list(vector.shape), vector.dtype) for vector in vectors]
        raise RuntimeError(f"meshgrid: needs 1-d tensors of one dtype, but got {given}")
    axes = list(range(len(vectors)))
    if indexing == "xy":
        axes[:2] = reversed(axes[:2])
    shape = [vectors[axis].numel() for axis in axes]
    return tuple(
        vector.view([size if dim == axis else 1 for dim, size in enumerate(shape)]).expand(shape)
        for vector, axis in zip(vectors, axes)
    )


def einsum(equation: str, *operands: Any) -> Tensor:
    """Multiplies the operands and sums over the labels that the result lacks, as in `'bij,bjk->bik'`."""
    return _ops["_einsum"](equation, _unpacked(operands))


def _owners(counts: Tensor, total: int | None) -> Tensor:
    """Each position, as many times as its count says."""
    if counts.dtype not in (int32, int64):
        raise NotImplementedError(f"repeat_interleave: repeats must be int64 or int32, but is {counts.dtype}")
    if counts.ndim != 1:
        raise RuntimeError(
            f"repeat_interleave: repeats must be 0-d or 1-d, but has shape {list(counts.shape)}"
        )
    return _ops["_repeat_positions"](counts, int(counts.sum()) if total is None else total)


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
        if repeats.ndim == 1 and len(repeats) != length:
            raise RuntimeError(
                f"repeat_interleave: got {len(repeats)} counts for a dimension of size {length}"
            )
        return input.index_select(dim, _owners(repeats, output_size))
    if output_size not in (None, repeats * length):
        raise RuntimeError(f"repeat_interleave: output_size is {output_size}, not {repeats * length}")
    return _ops["_repeat_each"](input, repeats, dim)


TENSOR_METHODS: dict[str, Callable[..., Any]] = {
    function.__name__: function for function in (allclose, equal, masked_select, repeat_interleave)
}
