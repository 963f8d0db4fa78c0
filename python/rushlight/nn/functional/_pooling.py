"""Reducing windows of a signal, image or volume."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Callable, TypeVar, Union

from ..._creation import arange
from ..._tensor import Tensor
from ._operators import _ops

__all__ = [
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "adaptive_max_pool1d",
    "adaptive_max_pool1d_with_indices",
    "adaptive_max_pool2d",
    "adaptive_max_pool2d_with_indices",
    "adaptive_max_pool3d",
    "adaptive_max_pool3d_with_indices",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "fractional_max_pool2d",
    "fractional_max_pool2d_with_indices",
    "fractional_max_pool3d",
    "fractional_max_pool3d_with_indices",
    "lp_pool1d",
    "lp_pool2d",
    "lp_pool3d",
    "max_pool1d",
    "max_pool1d_with_indices",
    "max_pool2d",
    "max_pool2d_with_indices",
    "max_pool3d",
    "max_pool3d_with_indices",
    "max_unpool1d",
    "max_unpool2d",
    "max_unpool3d",
]

adaptive_avg_pool1d = _ops["adaptive_avg_pool1d"]
avg_pool1d = _ops["avg_pool1d"]
avg_pool2d = _ops["avg_pool2d"]
avg_pool3d = _ops["avg_pool3d"]


_Ints = Union[int, Sequence[int]]
_Function = TypeVar("_Function", bound=Callable[..., Any])


def _each(value: Any, count: int) -> list[Any]:
    values = list(value) if isinstance(value, (tuple, list)) else [value]
    return values * count if len(values) == 1 else values


def _named(function: _Function, name: str) -> _Function:
    function.__name__ = function.__qualname__ = name
    return function


# Each of these makes the function for a number of spatial dimensions.


def _max_pool(name: str) -> Callable[..., Any]:
    with_indices = name.removesuffix("_with_indices") + "_with_indices"

    def pool(
        input: Tensor,
        kernel_size: _Ints,
        stride: _Ints | None = None,
        padding: _Ints = 0,
        dilation: _Ints = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> Any:
        """The maximum of each window, and optionally its position in the flattened channel."""
        return _ops[with_indices if return_indices else name](
            input, kernel_size, stride, padding, dilation, ceil_mode
        )

    return _named(pool, name)


def _output_size(input: Tensor, given: Any) -> Any:
    if not isinstance(given, (tuple, list)):
        return given
    if input.ndim <= len(given):
        raise ValueError(
            f"pooling to {list(given)} needs channels too, but input has shape {list(input.shape)}"
        )
    return [input.size(dim) if size is None else size for dim, size in enumerate(given, -len(given))]


def _adaptive_avg_pool(name: str) -> Callable[..., Tensor]:
    def pool(input: Tensor, output_size: int | Sequence[int | None]) -> Tensor:
        """The means of output_size windows that cover each channel. None keeps a dimension's size."""
        return _ops[name](input, _output_size(input, output_size))

    return _named(pool, name)


def _adaptive_max_pool(name: str) -> Callable[..., Any]:
    operator = name.removesuffix("_with_indices")

    def pool(input: Tensor, output_size: int | Sequence[int | None], return_indices: bool = False) -> Any:
        """The maxima of output_size windows that cover each channel, and optionally their positions."""
        output, indices = _ops[operator](input, _output_size(input, output_size))
        return (output, indices) if return_indices or name != operator else output

    return _named(pool, name)


def _lp_pool(count: int) -> Callable[..., Tensor]:
    def pool(
        input: Tensor,
        norm_type: float,
        kernel_size: _Ints,
        stride: _Ints | None = None,
        ceil_mode: bool = False,
    ) -> Tensor:
        """The norm_type-th root of the sum of each window's elements to that power."""
        if norm_type == 0:
            raise ValueError(f"lp_pool{count}d: norm_type must not be 0")
        if abs(norm_type) == math.inf:
            sign = 1 if norm_type > 0 else -1
            return sign * _ops[f"max_pool{count}d"](sign * input.abs(), kernel_size, stride, 0, 1, ceil_mode)
        mean = _ops[f"avg_pool{count}d"](input.pow(norm_type), kernel_size, stride, 0, ceil_mode)
        # An all-zero window passes no gradient, where the root's slope is infinite.
        mean = mean.where(mean != 0, 0)
        return (mean * math.prod(_each(kernel_size, count))).pow(1 / norm_type)

    return _named(pool, f"lp_pool{count}d")


def _max_unpool(count: int) -> Callable[..., Tensor]:
    name = f"max_unpool{count}d"

    def unpool(
        input: Tensor,
        indices: Tensor,
        kernel_size: _Ints,
        stride: _Ints | None = None,
        padding: _Ints = 0,
        output_size: Sequence[int] | None = None,
    ) -> Tensor:
        """Zeros, with each element of input at the position from which max pooling took it."""
        if input.ndim - count not in (1, 2) or indices.shape != input.shape:
            raise RuntimeError(
                f"{name}: input {list(input.shape)} must be {count + 1}-d or {count + 2}-d, "
                f"and indices {list(indices.shape)} must have its shape"
            )
        strides = _each(kernel_size if stride is None else stride, count)
        geometry = zip(input.shape[-count:], _each(kernel_size, count), strides, _each(padding, count))
        sizes = [(length - 1) * step + size - 2 * side for length, size, step, side in geometry]
        if output_size is not None:
            wanted = list(output_size[2:] if len(output_size) == count + 2 else output_size)
            if len(wanted) != count or any(abs(a - b) >= step for a, b, step in zip(wanted, sizes, strides)):
                raise ValueError(f"{name}: output_size {wanted} must be within stride {strides} of {sizes}")
            sizes = wanted
        if any(size < 0 for size in sizes):
            raise ValueError(f"{name}: padding {padding} leaves the negative output size {sizes}")
        flat = input.new_zeros((*input.shape[:-count], math.prod(sizes)))
        return flat.scatter(-1, indices.flatten(-count), input.flatten(-count)).unflatten(-1, sizes)

    return _named(unpool, name)


def _random_starts(samples: Tensor, last: int, count: int) -> Tensor:
    """Where `count` windows start, from 0 to `last`, for each channel's sample between 0 and 1."""
    spacing, samples = samples.new_full((), last) / max(count - 1, 1), samples.unsqueeze(-1)
    windows = arange(count, device=samples.device)
    starts = ((windows + samples) * spacing).long() - (samples * spacing).long()
    return starts.where(windows < count - 1, last)


def _fractional_max_pool(name: str, count: int) -> Callable[..., Any]:
    def pool(
        input: Tensor,
        kernel_size: _Ints,
        output_size: _Ints | None = None,
        output_ratio: float | Sequence[float] | None = None,
        return_indices: bool = False,
        _random_samples: Tensor | None = None,
    ) -> Any:
        """The maxima of windows at random strides, and optionally their positions."""
        if output_size is None and output_ratio is None:
            raise ValueError(f"{name}: give output_size or output_ratio")
        if output_size is None:
            output_size = [
                int(length * ratio) for length, ratio in zip(input.shape[-count:], _each(output_ratio, count))
            ]
        _, indices = _ops[f"max_pool{count}d_with_indices"](input.detach(), kernel_size, 1)
        sizes, channels = _each(output_size, count), input.shape[:-count]
        if len(sizes) != count or any(size > room for size, room in zip(sizes, indices.shape[-count:])):
            raise RuntimeError(
                f"{name}: input {list(input.shape)} does not hold {sizes} windows of {kernel_size}"
            )
        samples = (
            input.new_empty((*channels, count)).uniform_() if _random_samples is None else _random_samples
        )
        samples = samples.reshape(*channels, count)
        # A plane's samples run from width to height, but a volume's from depth to width.
        for axis, sample in enumerate((samples.flip(-1) if count == 2 else samples).unbind(-1)):
            dim = axis - count
            starts = _random_starts(sample, indices.size(dim) - 1, sizes[axis])
            indices = indices.take_along_dim(
                starts.unflatten(-1, [sizes[axis] if each == axis else 1 for each in range(count)]), dim
            )
        output = input.flatten(-count).gather(-1, indices.flatten(-count)).view(indices.shape)
        return (output, indices) if return_indices or name.endswith("_with_indices") else output

    return _named(pool, name)


max_pool1d = _max_pool("max_pool1d")
adaptive_max_pool1d = _adaptive_max_pool("adaptive_max_pool1d")
max_pool1d_with_indices = _max_pool("max_pool1d_with_indices")
adaptive_max_pool1d_with_indices = _adaptive_max_pool("adaptive_max_pool1d_with_indices")
lp_pool1d = _lp_pool(1)
max_unpool1d = _max_unpool(1)

max_pool2d = _max_pool("max_pool2d")
adaptive_max_pool2d = _adaptive_max_pool("adaptive_max_pool2d")
fractional_max_pool2d = _fractional_max_pool("fractional_max_pool2d", 2)
max_pool2d_with_indices = _max_pool("max_pool2d_with_indices")
adaptive_max_pool2d_with_indices = _adaptive_max_pool("adaptive_max_pool2d_with_indices")
fractional_max_pool2d_with_indices = _fractional_max_pool("fractional_max_pool2d_with_indices", 2)
adaptive_avg_pool2d = _adaptive_avg_pool("adaptive_avg_pool2d")
lp_pool2d = _lp_pool(2)
max_unpool2d = _max_unpool(2)

max_pool3d = _max_pool("max_pool3d")
adaptive_max_pool3d = _adaptive_max_pool("adaptive_max_pool3d")
fractional_max_pool3d = _fractional_max_pool("fractional_max_pool3d", 3)
max_pool3d_with_indices = _max_pool("max_pool3d_with_indices")
adaptive_max_pool3d_with_indices = _adaptive_max_pool("adaptive_max_pool3d_with_indices")
fractional_max_pool3d_with_indices = _fractional_max_pool("fractional_max_pool3d_with_indices", 3)
adaptive_avg_pool3d = _adaptive_avg_pool("adaptive_avg_pool3d")
lp_pool3d = _lp_pool(3)
max_unpool3d = _max_unpool(3)
