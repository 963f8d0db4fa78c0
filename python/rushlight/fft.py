"""Discrete Fourier transforms. They take O(n log n) time for every length, and compute in float64.

`n` or `s` trims the signal or pads it with zeros. `norm` says which direction divides by the length:
'backward', which is the default, or 'forward'; with 'ortho' both divide by its root.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Callable

from . import _C, _missing
from ._complex import from_pairs
from ._complex.functions import view_as_real
from ._creation import arange, choose_dtype, finish
from ._delivery import deliver
from ._dtypes import complex_of, float32, float64, get_default_dtype
from ._tensor import Tensor
from .amp.autocast_mode import _in_float32

_ops = _C.operators
__getattr__ = _missing.missing_name_hook(__name__)

# Takes a tensor, the length of the signal, and whether it is the inverse. It acts on the last dimension.
_Transform = Callable[[Tensor, int, bool], Tensor]


def _resized(x: Tensor, length: int) -> Tensor:
    if length == x.size(-1):
        return x
    if length < x.size(-1):
        return x[..., :length]
    return _ops["cat"]([x, x.new_zeros(*x.shape[:-1], length - x.size(-1))], -1)


def _whole(x: Tensor, length: int, inverse: bool) -> Tensor:
    return from_pairs(_ops["fft"](view_as_real(_resized(x, length).to(complex_of(x.dtype))), inverse))


def _to_half(x: Tensor, length: int, inverse: bool) -> Tensor:
    """From a real signal to the half of its transform that says all."""
    return _whole(x, length, inverse)[..., : length // 2 + 1]


def _from_half(x: Tensor, length: int, inverse: bool) -> Tensor:
    """The reverse. Each frequency counts for its mirror image too, unless it is its own."""
    places = arange(length // 2 + 1, device=x.device)
    weights = 1 + ((places > 0) & (2 * places < length))
    return _whole(_resized(x, length // 2 + 1) * weights, length, inverse).real


def _checked_input(function: str, x: Tensor, transform: _Transform) -> Tensor:
    if transform is _to_half and x.is_complex():
        raise TypeError(f"{function}: input must be real, not {x.dtype}")
    x = x if x.is_floating_point() or x.is_complex() else x.to(get_default_dtype())
    if x.dtype.to_real() not in (float32, float64):
        raise RuntimeError(f"{function}: {x.dtype} is not supported; convert it with .float()")
    return x


def _transformed(
    function: str,
    last: _Transform,
    input: Tensor,
    lengths: Sequence[int | None],
    dims: Sequence[int],
    norm: str | None,
) -> Tensor:
    """Transforms along each of `dims`. The last of them is the one that may be halved."""
    if norm not in (None, "backward", "forward", "ortho"):
        raise RuntimeError(f"{function}: norm must be 'backward', 'forward' or 'ortho', not {norm!r}")
    x, inverse = _checked_input(function, input, last), function.startswith("i")
    sizes = [x.size(dim) for dim in dims]
    if len({dim % x.ndim for dim in dims}) != len(dims):
        raise RuntimeError(f"{function}: the dimensions {list(dims)} must be distinct")
    if not dims and last is not _whole:
        raise RuntimeError(f"{function}: needs at least one dimension to transform")
    steps: list[tuple[_Transform, int, int | None, int]] = [
        (_whole, *step) for step in zip(dims, lengths, sizes)
    ]
    if last is not _whole:
        dim, length, size = steps.pop()[1:]
        step = (last, dim, length, 2 * (size - 1) if last is _from_half else size)
        steps.insert(len(steps) if last is _from_half else 0, step)
    for transform, dim, length, default in steps:
        length = default if length is None else length
        if length < 1:
            raise RuntimeError(f"{function}: the number of points must be positive, but is {length}")
        x = transform(x.transpose(dim, -1), length, inverse).transpose(dim, -1)
        if norm == "ortho" or inverse != (norm == "forward"):
            x = x / (length**0.5 if norm == "ortho" else length)
    return x.contiguous() if dims else x.to(complex_of(x.dtype), copy=True)


def _named(function: Callable[..., Tensor], name: str, doc: str) -> Callable[..., Tensor]:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    return _in_float32(function)


def _over_one(name: str, last: _Transform, doc: str) -> Callable[..., Tensor]:
    def function(
        input: Tensor,
        n: int | None = None,
        dim: int = -1,
        norm: str | None = None,
        *,
        out: Tensor | None = None,
    ) -> Tensor:
        return deliver(_transformed(name, last, input, [n], [dim], norm), out)

    return _named(function, name, doc)


def _over_several(name: str, last: _Transform) -> Callable[..., Tensor]:
    default = (-2, -1) if name.endswith("2") else None

    def function(
        input: Tensor,
        s: Sequence[int] | None = None,
        dim: int | Sequence[int] | None = default,
        norm: str | None = None,
        *,
        out: Tensor | None = None,
    ) -> Tensor:
        if s is not None and not isinstance(s, (tuple, list)):
            s = [s]  # type: ignore[list-item]
        count = input.ndim if s is None else len(s)
        dims = range(-count, 0) if dim is None else dim if isinstance(dim, (tuple, list)) else [dim]
        if (s is not None and len(s) != len(dims)) or count > input.ndim:
            raise RuntimeError(f"{name}: s={s} does not fit dim={dim} and the shape {list(input.shape)}")
        lengths = [None] * len(dims) if s is None else [None if size == -1 else size for size in s]
        return deliver(_transformed(name, last, input, lengths, list(dims), norm), out)  # type: ignore[arg-type]

    return _named(function, name, f"`{name[:-1]}` over {'two' if default else 'several'} dimensions.")


fft = _over_one("fft", _whole, "The discrete Fourier transform.")
ifft = _over_one("ifft", _whole, "The inverse of `fft`.")
rfft = _over_one("rfft", _to_half, "The transform of a real signal, without the negative frequencies.")
irfft = _over_one("irfft", _from_half, "The inverse of `rfft`.")
hfft = _over_one("hfft", _from_half, "The real transform of a Hermitian signal, of which half is given.")
ihfft = _over_one("ihfft", _to_half, "The inverse of `hfft`.")
fft2, ifft2, fftn, ifftn = (_over_several(name, _whole) for name in ("fft2", "ifft2", "fftn", "ifftn"))
rfft2, ihfft2, rfftn, ihfftn = (
    _over_several(name, _to_half) for name in ("rfft2", "ihfft2", "rfftn", "ihfftn")
)
irfft2, hfft2, irfftn, hfftn = (
    _over_several(name, _from_half) for name in ("irfft2", "hfft2", "irfftn", "hfftn")
)


def _frequencies(function: str, steps: Tensor, span: float, dtype: Any, options: dict[str, Any]) -> Tensor:
    kind = choose_dtype(dtype, options)
    if not (kind.is_floating_point or kind.is_complex):
        raise RuntimeError(f"{function}: dtype must be a floating or complex one, not {kind}")
    return finish((steps.double() / span).to(kind), **options)


def fftfreq(n: int, d: float = 1.0, *, dtype: Any = None, **options: Any) -> Tensor:
    """The frequency of each result of `fft`, for `n` samples that are `d` apart."""
    steps = arange(n)
    return _frequencies("fftfreq", steps.where(2 * steps < n, steps - n), n * d, dtype, options)


def rfftfreq(n: int, d: float = 1.0, *, dtype: Any = None, **options: Any) -> Tensor:
    """The frequency of each result of `rfft`, for `n` samples that are `d` apart."""
    return _frequencies("rfftfreq", arange(n // 2 + 1), n * d, dtype, options)


def _shifted(input: Tensor, dim: Any, sign: int) -> Tensor:
    dims = list(range(input.ndim)) if dim is None else dim if isinstance(dim, (tuple, list)) else [dim]
    return input.roll([sign * (input.size(place) // 2) for place in dims], dims) if dims else input.clone()


def fftshift(input: Tensor, dim: int | Sequence[int] | None = None) -> Tensor:
    """Moves the zero frequency to the centre."""
    return _shifted(input, dim, 1)


def ifftshift(input: Tensor, dim: int | Sequence[int] | None = None) -> Tensor:
    """The inverse of `fftshift`."""
    return _shifted(input, dim, -1)
