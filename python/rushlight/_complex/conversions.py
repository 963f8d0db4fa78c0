"""Copies, fills and changes of dtype."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any

from .. import _C, _numpy
from .._dtypes import bool_, can_cast, complex_of, dtype, float64, get_default_dtype
from .._shapes import MAX_RANK
from .._tensor import Tensor
from .functions import joined
from .parts import form_of, split
from .tensor import ComplexTensor, pairs_of, wrap

_ops = _C.operators


@form_of("_to_dtype")
def converted(input: Tensor, dtype: dtype) -> Tensor:
    """`input` in another dtype, of which at least one is complex."""
    if input.dtype is dtype:
        return input
    if dtype is bool_:
        return input != 0
    if not dtype.is_complex:
        warnings.warn("converting complex values to real ones discards the imaginary part", stacklevel=2)
        return input.real.to(dtype, copy=True)
    return (
        wrap(pairs_of(input)._to_dtype(dtype.to_real()))
        if input.is_complex()
        else joined(*split(input, dtype))
    )


def stored_value(target: Tensor, value: Any) -> Tensor:
    """The pairs for a tensor or number that is to be written to the complex `target`."""
    if isinstance(value, Tensor):
        return pairs_of(converted(value, target.dtype))
    number = complex(value)
    return _ops["stack"](
        [_ops["_full"]((), part, target.dtype.to_real()) for part in (number.real, number.imag)]
    )


@form_of("copy_")
def _copy(input: Tensor, other: Any, non_blocking: bool = False) -> Tensor:
    if not input.is_complex():
        return (
            input.copy_(converted(other, input.dtype)) if isinstance(other, Tensor) else _fill(input, other)
        )
    pairs_of(input).copy_(stored_value(input, other))
    return input


@form_of("_out")
def _out(name: str, results: Sequence[Tensor], outs: Sequence[Tensor]) -> tuple[Tensor, ...]:
    if len(results) != len(outs):
        raise TypeError(f"{name}: expected {len(results)} tensors to write to, not {len(outs)}")
    for result, out in zip(results, outs):
        if _C.is_grad_enabled() and (result.requires_grad or out.requires_grad):
            raise RuntimeError(f"{name}: a result that is written to out records no gradient; omit out=")
        if not can_cast(result.dtype, out.dtype):
            raise RuntimeError(f"{name}: a result of {result.dtype} cannot be stored as {out.dtype}")
        if out.shape != result.shape:
            out.data = out.new_empty(result.shape)
        out.copy_(result)
    return tuple(outs)


def _as_real(value: Any, kind: dtype) -> float:
    if complex(value).imag != 0:
        raise RuntimeError(f"the value {value} cannot be stored as {kind}, which has no imaginary part")
    return complex(value).real


@form_of("fill_")
def _fill(input: Tensor, value: Any) -> Tensor:
    return _copy(input, value) if input.is_complex() else input.fill_(_as_real(value, input.dtype))


@form_of("zero_")
def _zero(input: Tensor) -> Tensor:
    pairs_of(input).zero_()
    return input


@form_of("_full")
def _full(size: Sequence[int], value: Any, dtype: dtype) -> Tensor:
    if not dtype.is_complex:
        return _ops["_full"](size, _as_real(value, dtype), dtype)
    return joined(*(_ops["_full"](size, part, dtype.to_real()) for part in split(value, dtype))).detach()


@form_of("_linspace")
def _linspace(start: Any, end: Any, steps: int, dtype: dtype) -> Tensor:
    if not dtype.is_complex:
        raise RuntimeError(f"linspace: complex bounds need a complex dtype, not {dtype}")
    ends = zip(split(start, dtype), split(end, dtype))
    return joined(*(_ops["_linspace"](first, last, steps, dtype.to_real()) for first, last in ends))


def _order_of_pairs(order: Sequence[int] | None) -> tuple[Any, ...]:
    return () if order is None else ((*order, len(order)),)


@form_of("_clone")
def _clone(input: Tensor, order: Sequence[int] | None = None) -> Tensor:
    return wrap(pairs_of(input)._clone(*_order_of_pairs(order)))


@form_of("_contiguous")
def _contiguous(input: Tensor, order: Sequence[int] | None = None) -> Tensor:
    return input if input._is_dense(order) else wrap(pairs_of(input)._contiguous(*_order_of_pairs(order)))


@form_of("nonzero")
def _nonzero(input: Tensor) -> Tensor:
    return (input != 0).nonzero()


def _as_pairs(data: Any, found: set[Any], depth: int = 0) -> Any:
    """Nested lists that end in pairs. `found` collects the names of the dtypes of tensors and arrays."""
    if isinstance(data, Tensor) and data.numel() != 1:
        raise ValueError(f"tensor: a list holds a tensor of shape {list(data.shape)}; use stack()")
    if isinstance(data, Tensor) or _numpy.is_array_or_scalar(data):
        found.add(str(data.dtype).removeprefix("torch."))
        data = data.item() if isinstance(data, Tensor) else data.tolist()
    if isinstance(data, (list, tuple, range)) and depth < MAX_RANK:
        return [_as_pairs(item, found, depth + 1) for item in data]
    if not isinstance(data, (int, float, complex)):
        raise TypeError(f"tensor: the data must be numbers in nested lists, not {type(data).__name__}")
    return [data.real, data.imag]


def from_data(data: Any, kind: dtype | None) -> Tensor:
    """Copies nested numbers as complex ones."""
    found: set[Any] = set()
    pairs = _as_pairs(data, found)
    is_wide = "complex128" in found or "float64" in found
    result = _C.from_data(pairs, complex_of(kind or (float64 if is_wide else get_default_dtype())).to_real())
    return _C.TensorBase.__new__(ComplexTensor, result if result.numel() else result.view(*result.shape, 2))
