"""Functions that make tensors from data, sizes and ranges.

Besides `dtype`, each takes the options of `finish`: `device`, `requires_grad`, `out`, `layout`, `pin_memory`.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Callable

from . import _C, _complex, _dtypes, _numpy, _shapes
from ._device import CPU, META, get_default_device, opened, place_of, placed, placed_like, resolve_device
from ._dtypes import bool_, float64, int64, resolve_dtype
from ._gpu.platforms import accelerator_type
from ._shapes import Size, contiguous_format, preserve_format, resolve_size

if TYPE_CHECKING:
    from ._tensor import Tensor

_full, _arange, _linspace = (_C.operators[name] for name in ("_full", "_arange", "_linspace"))


def blank(size: Sequence[int], kind: _dtypes.dtype) -> Tensor:
    """A contiguous tensor whose elements are not initialised."""
    if kind.is_complex:
        return _complex.leaf_from_pairs(_C.empty((*size, 2), kind.to_real()))
    return _C.empty(size, kind)


def finish(
    result: Tensor,
    *,
    device: Any = None,
    requires_grad: bool = False,
    out: Tensor | None = None,
    layout: Any = None,
    pin_memory: bool | None = False,
) -> Tensor:
    """Applies the options that all creation functions share."""
    if device is not None:
        result = moved(result, device)
    if pin_memory:
        result = pinned(result)
    if layout is not None and layout is not _shapes.strided:
        raise NotImplementedError(f"Rushlight has only the strided layout, not {layout!r}")
    if out is not None:
        if out.shape != result.shape:
            out.data = out.new_empty(result.shape)
        result = out.copy_(result)
    if requires_grad:
        result.requires_grad = True
    return result


def moved(source: Tensor, device: Any, non_blocking: bool = False) -> Tensor:
    """`source` itself if it is on this device, or else a copy there."""
    place = place_of(resolve_device(device))
    if place == source._place:
        return source
    if source.is_meta:
        raise NotImplementedError(
            "cannot copy out of a meta tensor, which has no data; to give a module memory, use to_empty()"
        )
    if place < 0:
        return empty_like(source, device=META).copy_(source)
    if source.is_complex():
        return _complex.from_pairs(_C.transfer(_complex.to_pairs(source), place, not non_blocking))
    return _C.transfer(source, place, not non_blocking)


def pinned(source: Tensor, device: Any = None) -> Tensor:
    """A copy in memory that a GPU reads by itself; `source` if it is there already, or there is no GPU."""
    if source._place != 0:
        raise RuntimeError(f"pin_memory: only a tensor on the CPU can be pinned, not one on {source.device}")
    device = device or next(iter(opened.values()), None) or accelerator_type()
    if (
        device is None
        or _C.is_pinned(source)
        or _C.is_tracing()
        or (place := place_of(resolve_device(device))) <= 0
    ):
        return source
    if source.is_complex():
        return _complex.from_pairs(pinned(_complex.to_pairs(source), device))
    return make_like(source, lambda size: _C.pinned_empty(place, size, source.dtype), None).copy_(source)


def choose_dtype(dtype: Any, options: dict[str, Any], fallback: _dtypes.dtype | None = None) -> _dtypes.dtype:
    """The dtype that was asked for, or else that of `out=`, or else `fallback` or the default."""
    out = options.get("out")
    return resolve_dtype(dtype, fallback if out is None else out.dtype)


def as_number(value: Any) -> Any:
    """A Python number from a Python or NumPy number, or from a tensor with one element."""
    if type(value) in (int, float, bool, complex):
        return value
    if hasattr(value, "item"):
        return value.item()
    if isinstance(value, (int, float)):
        return value
    raise TypeError(f"expected a number, not {type(value).__name__}")


def _in_order(make: Callable[[Sequence[int]], Tensor], size: Sequence[int], order: Sequence[int]) -> Tensor:
    """Makes a tensor whose dimensions lie in memory in this order."""
    stored = make([size[dim] for dim in order])
    return _C.TensorBase.__new__(type(stored), stored.permute(_shapes.inverse_order(order)))


def make_like(input: Tensor, make: Callable[[Sequence[int]], Tensor], memory_format: Any) -> Tensor:
    """Calls `make(size)` so that the result has `input`'s shape, and by default its layout."""
    if not isinstance(input, _C.TensorBase):
        raise TypeError(f"expected a tensor to imitate, not {type(input).__name__}")
    preserve = memory_format is preserve_format or memory_format is None
    if memory_format is contiguous_format or (preserve and input._is_dense()):
        return make(input.shape)
    if preserve:
        return _in_order(make, input.shape, _shapes.order_of_strides(input.stride()))
    return _in_order(make, input.shape, _shapes.order_of_format(memory_format, input.ndim))


def _holds_numpy(data: Any) -> bool:
    for _ in range(_shapes.MAX_RANK):
        if not (isinstance(data, (list, tuple)) and data):
            break
        data = data[0]
    return _numpy.is_array_or_scalar(data)


def _from_numbers(data: Any, dtype: _dtypes.dtype | None) -> Tensor:
    if dtype is not None and dtype.is_complex:
        return _complex.from_data(data, dtype)
    try:
        return _C.from_data(data, dtype)
    except (TypeError, ValueError):
        if dtype is not None or not _complex.holds_complex(data):
            raise
    return _complex.from_data(data, None)


def _from_nested(data: Any, dtype: _dtypes.dtype | None) -> Tensor:
    """Copies nested sequences, in which NumPy's values bring their own dtypes."""
    if _numpy.is_array_or_scalar(data):
        return _numpy.copy_from_numpy(data)
    if not _holds_numpy(data):
        return _from_numbers(data, dtype)
    if len(set(map(type, data))) == 1 and not isinstance(data[0], (list, tuple)):
        return _numpy.copy_from_numpy(data)
    return _C.operators["stack"]([_from_nested(item, dtype) for item in data])


@placed
def tensor(data: Any, *, dtype: Any = None, **options: Any) -> Tensor:
    """Copies a number, nested sequences, a NumPy array or a tensor into a new leaf."""
    kind = None if dtype is None else resolve_dtype(dtype)
    result = data.detach()._clone() if isinstance(data, _C.TensorBase) else _from_nested(data, kind)
    return finish(result if kind is None else result._to_dtype(kind), **options)


def as_tensor(data: Any, dtype: Any = None, device: Any = None) -> Tensor:
    """Like `tensor`, but shares the memory of a tensor or array where it can, and keeps gradients flowing."""
    if device is None and get_default_device() is not CPU:
        device = get_default_device()
    if _numpy.is_array(data):
        data = _numpy.from_numpy(data)
    if isinstance(data, _C.TensorBase):
        return data.to(device=device, dtype=dtype)
    return tensor(data, dtype=dtype, device=device)


@placed
def scalar_tensor(s: Any, *, dtype: Any = None, **options: Any) -> Tensor:
    """A 0-d tensor, of the default dtype unless another is named."""
    return finish(_full((), s, resolve_dtype(dtype)), **options)


def from_sizes_or_data(args: tuple[Any, ...], dtype: _dtypes.dtype, device: Any = None) -> Tensor:
    """What `FloatTensor(...)` and its like mean: ints are sizes, and anything else is data."""
    device = "cpu" if device is None else device
    if len(args) != 1 or isinstance(args[0], int):
        return empty(args or (0,), dtype=dtype, device=device)
    if isinstance(args[0], Size):
        return empty(args[0], dtype=dtype, device=device)
    return tensor(args[0], dtype=dtype, device=device)


@placed
def empty(
    *sizes: Any, size: Any = None, dtype: Any = None, memory_format: Any = None, **options: Any
) -> Tensor:
    """A tensor whose elements are not initialised."""
    size, kind = resolve_size(sizes, size), choose_dtype(dtype, options)
    if memory_format is None or memory_format is contiguous_format:
        return finish(blank(size, kind), **options)
    order = _shapes.order_of_format(memory_format, len(size))
    return finish(_in_order(lambda stored: blank(stored, kind), size, order), **options)


@placed
def zeros(*sizes: Any, size: Any = None, dtype: Any = None, **options: Any) -> Tensor:
    """A tensor of zeros."""
    return finish(_full(resolve_size(sizes, size), 0, choose_dtype(dtype, options)), **options)


@placed
def ones(*sizes: Any, size: Any = None, dtype: Any = None, **options: Any) -> Tensor:
    """A tensor of ones."""
    return finish(_full(resolve_size(sizes, size), 1, choose_dtype(dtype, options)), **options)


@placed
def full(size: Sequence[int], fill_value: Any, *, dtype: Any = None, **options: Any) -> Tensor:
    """A tensor filled with one value, whose type chooses the dtype unless one is named."""
    value = as_number(fill_value)
    natural = bool_ if isinstance(value, bool) else int64 if isinstance(value, int) else None
    if isinstance(value, complex):
        natural = _dtypes.complex_of(_C.get_default_dtype())
    return finish(_full(size, value, choose_dtype(dtype, options, natural)), **options)


@placed_like
def empty_like(input: Tensor, *, dtype: Any = None, memory_format: Any = None, **options: Any) -> Tensor:
    """An uninitialised tensor with `input`'s shape, dtype and layout."""
    result = make_like(input, lambda size: blank(size, resolve_dtype(dtype, input.dtype)), memory_format)
    return finish(result, **options)


@placed_like
def full_like(
    input: Tensor, fill_value: Any, *, dtype: Any = None, memory_format: Any = None, **options: Any
) -> Tensor:
    """A tensor filled with one value, with `input`'s shape, dtype and layout."""

    def make(size: Sequence[int]) -> Tensor:
        return _full(size, as_number(fill_value), resolve_dtype(dtype, input.dtype))

    return finish(make_like(input, make, memory_format), **options)


def zeros_like(input: Tensor, **options: Any) -> Tensor:
    """Zeros with `input`'s shape, dtype and layout."""
    return full_like(input, 0, **options)


def ones_like(input: Tensor, **options: Any) -> Tensor:
    """Ones with `input`'s shape, dtype and layout."""
    return full_like(input, 1, **options)


@placed
def arange(start: Any = None, end: Any = None, step: Any = 1, *, dtype: Any = None, **options: Any) -> Tensor:
    """The numbers from `start` up to but excluding `end`, `step` apart. One argument alone is `end`."""
    if end is None:
        start, end = None, start
    start, end, step = 0 if start is None else as_number(start), as_number(end), as_number(step)
    whole = isinstance(start, int) and isinstance(end, int) and isinstance(step, int)
    if step == 0:
        raise RuntimeError("arange: step must not be zero")
    if not (whole or (math.isfinite(start) and math.isfinite(end) and math.isfinite(step))):
        raise RuntimeError(f"arange: start {start}, end {end} and step {step} must be finite")
    if end < start if step > 0 else end > start:
        raise RuntimeError(f"arange: a step of {step} never leads from {start} to {end}")
    steps = -((start - end) // step) if whole else (end - start) / step
    if steps >= 2**63:
        raise RuntimeError(f"arange: the size overflows, from {start} to {end} in steps of {step}")
    kind = choose_dtype(dtype, options, int64 if whole else None)
    if not (whole or kind.is_floating_point):
        start, step = int(start), int(step)
    return finish(_arange(math.ceil(steps), start, step, kind), **options)


@placed
def linspace(start: Any, end: Any, steps: int, *, dtype: Any = None, **options: Any) -> Tensor:
    """`steps` evenly spaced numbers from `start` to `end`, both included."""
    if steps < 0:
        raise RuntimeError(f"linspace: steps must not be negative, but is {steps}")
    start, end = as_number(start), as_number(end)
    is_complex = isinstance(start, complex) or isinstance(end, complex)
    kind = choose_dtype(dtype, options, _dtypes.complex_of(_C.get_default_dtype()) if is_complex else None)
    return finish(_linspace(start, end, steps, kind), **options)


@placed
def logspace(
    start: Any, end: Any, steps: int, base: float = 10.0, *, dtype: Any = None, **options: Any
) -> Tensor:
    """`base` raised to each of `linspace(start, end, steps)`."""
    powers = float(base) ** linspace(start, end, steps, dtype=float64)
    return finish(powers._to_dtype(choose_dtype(dtype, options)), **options)


@placed
def eye(n: int, m: int | None = None, *, dtype: Any = None, **options: Any) -> Tensor:
    """An `n` by `m` matrix with ones on its diagonal."""
    result = _full((n, n if m is None else m), 0, choose_dtype(dtype, options))
    result.diagonal().fill_(1)
    return finish(result, **options)
