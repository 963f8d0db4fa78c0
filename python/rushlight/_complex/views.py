"""Views and subscripts: each is the same view of the pairs, with their last dimension left alone."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, Callable

from .. import _C
from .._dtypes import dtype
from .._tensor import Tensor
from .conversions import converted, stored_value
from .parts import FORMS, form_of
from .tensor import ComplexTensor, pairs_of, wrap

_ops = _C.operators


def _place(dim: int, rank: int) -> int:
    """`dim`, counted from the front."""
    count = max(rank, 1)
    if not -count <= dim < count:
        raise IndexError(f"dimension {dim} is out of range: expected one from {-count} to {count - 1}")
    return operator.index(dim) % count


def _listed(separate: tuple[Any, ...], keywords: dict[str, Any]) -> Sequence[int]:
    """Ints given one by one, as one sequence, or by keyword."""
    given = (*separate, *keywords.values())
    return given[0] if len(given) == 1 and isinstance(given[0], (tuple, list)) else given


def _to_sizes(name: str) -> Callable[..., Tensor]:
    def form(input: Tensor, *sizes: Any, **keywords: Any) -> Tensor:
        return wrap(_ops[name](pairs_of(input), (*_listed(sizes, keywords), 2)))

    return form


FORMS.update({name: _to_sizes(name) for name in ("reshape", "expand", "broadcast_to")})


@form_of("view")
def _view(input: Tensor, *sizes: Any, **keywords: Any) -> Tensor:
    kind = next(iter(_listed(sizes, keywords)), None)
    if not isinstance(kind, dtype):
        return _to_sizes("view")(input, *sizes, **keywords)
    if kind is input.dtype:
        return input.view(input.shape)
    flat = pairs_of(input).view(*input.shape[:-1], 2 * input.size(-1)) if input.is_complex() else input
    flat = flat if flat.dtype is kind.to_real() else flat.view(kind.to_real())
    return wrap(flat.unflatten(-1, (-1, 2))) if kind.is_complex else flat


def _along(name: str, parameters: str, default: int | None = None) -> Callable[..., Any]:
    """The form of a view whose only dimension is the parameter `dim`."""
    names = parameters.split()

    def form(input: Tensor, *args: Any, **keywords: Any) -> Any:
        if input.ndim == 0:
            raise IndexError(f"{name}: the tensor has no dimensions")
        given = {"dim": default, **dict(zip(names, args)), **keywords}
        given["dim"] = _place(given["dim"], input.ndim)
        leading = [given.pop(key) for key in names if key in given]
        result = _ops[name](pairs_of(input), *leading, **given)
        return wrap(result) if isinstance(result, Tensor) else tuple(map(wrap, result))

    return form


FORMS.update(
    narrow=_along("narrow", "dim start length"),
    select=_along("select", "dim index"),
    unflatten=_along("unflatten", "dim sizes"),
    unbind=_along("unbind", "dim", 0),
    split=_along("split", "split_size_or_sections dim", 0),
    chunk=_along("chunk", "chunks dim", 0),
)


@form_of("flatten")
def _flatten(input: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    pairs = pairs_of(input) if input.ndim else pairs_of(input).unsqueeze(0)
    return wrap(pairs.flatten(_place(start_dim, input.ndim), _place(end_dim, input.ndim)))


@form_of("squeeze")
def _squeeze(input: Tensor, *dims: Any, **keywords: Any) -> Tensor:
    if not dims and keywords.get("dim") is None:
        return wrap(pairs_of(input).squeeze())
    return wrap(pairs_of(input).squeeze([_place(dim, input.ndim) for dim in _listed(dims, keywords)]))


@form_of("unsqueeze")
def _unsqueeze(input: Tensor, dim: int) -> Tensor:
    return wrap(pairs_of(input).unsqueeze(_place(dim, input.ndim + 1)))


@form_of("permute")
def _permute(input: Tensor, *dims: Any, **keywords: Any) -> Tensor:
    order = [_place(dim, input.ndim) for dim in _listed(dims, keywords)]
    return wrap(pairs_of(input).permute(*order, input.ndim))


@form_of("transpose")
def _transpose(input: Tensor, dim0: int, dim1: int) -> Tensor:
    return wrap(pairs_of(input).transpose(_place(dim0, input.ndim), _place(dim1, input.ndim)))


@form_of("t")
def _t(input: Tensor) -> Tensor:
    if input.ndim > 2:
        raise RuntimeError(f"t: expected at most 2 dimensions, not shape {list(input.shape)}")
    return _transpose(input, 0, -1)


@form_of("movedim")
def _movedim(input: Tensor, source: Any, destination: Any) -> Tensor:
    places = ([_place(dim, input.ndim) for dim in _listed((dims,), {})] for dims in (source, destination))
    return wrap(pairs_of(input).movedim(*places))


@form_of("diagonal")
def _diagonal(input: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    return wrap(pairs_of(input).diagonal(offset, _place(dim1, input.ndim), _place(dim2, input.ndim)).mT)


@form_of("unfold")
def _unfold(input: Tensor, dimension: int, size: int, step: int) -> Tensor:
    pairs = pairs_of(input) if input.ndim else pairs_of(input).unsqueeze(0)
    windows = pairs.unfold(_place(dimension, input.ndim), size, step).mT
    return wrap(windows if input.ndim else windows[0])


@form_of("as_strided")
def _as_strided(input: Tensor, size: Any, stride: Any, storage_offset: int | None = None) -> Tensor:
    offset = None if storage_offset is None else 2 * storage_offset
    return wrap(pairs_of(input).as_strided((*size, 2), (*(2 * step for step in stride), 1), offset))


@form_of("detach")
def _detach(input: Tensor) -> Tensor:
    return _C.TensorBase.__new__(ComplexTensor, pairs_of(input).detach())


def _index_of_pairs(input: Tensor, index: Any) -> tuple[Any, ...]:
    items = index if isinstance(index, tuple) else (index,)
    if not input.is_complex() or any(isinstance(item, ComplexTensor) for item in items):
        raise IndexError("a complex tensor cannot be an index")
    # The slice makes one index too many an error.
    return (*items, slice(None))


@form_of("__getitem__")
def _get_item(input: Tensor, index: Any) -> Tensor:
    return wrap(pairs_of(input)[_index_of_pairs(input, index)])


@form_of("__setitem__")
def _set_item(input: Tensor, index: Any, value: Any) -> None:
    if not input.is_complex() and isinstance(value, ComplexTensor):
        input[index] = converted(value, input.dtype)
    else:
        pairs_of(input)[_index_of_pairs(input, index)] = stored_value(input, value)
