"""Window functions and the short-time Fourier transform."""

from __future__ import annotations

import math
from typing import Any, Callable

from . import _C
from ._complex.functions import view_as_real
from ._creation import arange, choose_dtype, finish
from ._dtypes import float64
from ._functions.support import method
from ._tensor import Tensor
from .amp.autocast_mode import _in_float32

__all__ = [
    "bartlett_window",
    "blackman_window",
    "hamming_window",
    "hann_window",
    "istft",
    "kaiser_window",
    "stft",
]


def _window(
    shape: Callable[[Tensor], Tensor], length: int, periodic: bool, options: dict[str, Any]
) -> Tensor:
    """Samples `shape`, a function on [-1, 1]."""
    kind = choose_dtype(options.pop("dtype", None), options)
    if length < 0 or not kind.is_floating_point:
        raise RuntimeError(f"a window needs a length from 0 and a floating dtype, not {length} and {kind}")
    steps = arange(length, dtype=float64)
    values = shape(2 * steps / (length if periodic else length - 1) - 1) if length > 1 else steps + 1
    return finish(values.to(kind), **options)


def hamming_window(
    window_length: int, periodic: bool = True, alpha: float = 0.54, beta: float = 0.46, **options: Any
) -> Tensor:
    """A raised cosine. A periodic window is the symmetric one of one more element, less its last."""
    return _window(lambda x: alpha + beta * (math.pi * x).cos(), window_length, periodic, options)


def hann_window(window_length: int, periodic: bool = True, **options: Any) -> Tensor:
    """The raised cosine that starts at zero."""
    return hamming_window(window_length, periodic, 0.5, 0.5, **options)


def blackman_window(window_length: int, periodic: bool = True, **options: Any) -> Tensor:
    """A sum of two cosines, with low side lobes."""

    def shape(x: Tensor) -> Tensor:
        return 0.42 + 0.5 * (math.pi * x).cos() + 0.08 * (2 * math.pi * x).cos()

    return _window(shape, window_length, periodic, options)


def bartlett_window(window_length: int, periodic: bool = True, **options: Any) -> Tensor:
    """A triangle."""
    return _window(lambda x: 1 - x.abs(), window_length, periodic, options)


def kaiser_window(window_length: int, periodic: bool = True, beta: float = 12.0, **options: Any) -> Tensor:
    """A window of Bessel functions, which narrows as `beta` grows."""

    def shape(x: Tensor) -> Tensor:
        return (beta * (1 - x * x).sqrt()).i0() / x.new_full((), beta).i0()

    return _window(shape, window_length, periodic, options)


def _framing(
    function: str, like: Tensor, n_fft: int, hop: int | None, length: int | None, window: Tensor | None
) -> tuple[int, Tensor]:
    """The hop, and the window in the middle of a frame."""
    hop, length = n_fft // 4 if hop is None else hop, n_fft if length is None else length
    if hop <= 0 or not 0 < length <= n_fft:
        raise RuntimeError(
            f"{function}: needs hop_length > 0 and 0 < win_length <= n_fft, not {hop}, {length} and {n_fft}"
        )
    if window is None:
        window = like.real.new_ones(length)
    if window.shape != (length,):
        raise RuntimeError(f"{function}: window must have shape [{length}], not {list(window.shape)}")
    before = (n_fft - length) // 2
    padded = [window.new_zeros(before), window, window.new_zeros(n_fft - length - before)]
    return hop, _C.operators["cat"](padded)


@method
@_in_float32
def stft(
    input: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    pad_mode: str = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: bool | None = None,
) -> Tensor:
    """The Fourier transforms of overlapping frames of a signal, as [batch, frequency, frame]."""
    from . import fft
    from .nn.functional import pad

    if input.ndim not in (1, 2) or not (input.is_floating_point() or input.is_complex()):
        raise RuntimeError(
            f"stft: needs 1 or 2 dimensions of floats, not {list(input.shape)} of {input.dtype}"
        )
    hop, weights = _framing("stft", input, n_fft, hop_length, win_length, window)
    is_complex = input.is_complex() or weights.is_complex()
    if return_complex is None and not is_complex:
        raise RuntimeError("stft: give return_complex, which should be True")
    if onesided and is_complex:
        raise RuntimeError("stft: onesided=True needs a real signal and window")
    signal = pad(input.unsqueeze(-2), [n_fft // 2] * 2, pad_mode).squeeze(-2) if center else input
    if n_fft > signal.size(-1):
        raise RuntimeError(f"stft: n_fft is {n_fft}, but the signal has only {signal.size(-1)} samples")
    transform = fft.fft if is_complex or onesided is False else fft.rfft
    result = transform(signal.unfold(-1, n_fft, hop) * weights, norm="ortho" if normalized else None).mT
    return view_as_real(result) if return_complex is False else result


@method
def istft(
    input: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool | None = None,
    length: int | None = None,
    return_complex: bool = False,
) -> Tensor:
    """The inverse of `stft`."""
    from . import fft

    if input.ndim not in (2, 3) or not input.is_complex() or input.numel() == 0:
        raise RuntimeError(f"istft: needs what stft gives, not {list(input.shape)} of {input.dtype}")
    hop, weights = _framing("istft", input, n_fft, hop_length, win_length, window)
    onesided = input.size(-2) != n_fft if onesided is None else onesided
    if input.size(-2) != (n_fft // 2 + 1 if onesided else n_fft) or (onesided and return_complex):
        raise RuntimeError(f"istft: {input.size(-2)} frequencies do not fit n_fft={n_fft} and {onesided=}")
    transform = fft.ifft if return_complex else fft.irfft
    frames = transform(input.mT, n_fft, norm="ortho" if normalized else None) * weights
    count, start = frames.size(-2), n_fft // 2 if center else 0
    total = n_fft + hop * (count - 1)
    places = arange(total, device=input.device).unfold(0, n_fft, hop).flatten()
    kept = slice(start, total - start if length is None else start + length)

    def overlapped(x: Tensor) -> Tensor:
        return x.new_zeros(*x.shape[:-2], total).index_add(-1, places, x.flatten(-2))[..., kept]

    envelope = overlapped((weights * weights).expand(count, n_fft))
    if (envelope.abs() < 1e-11).any():
        raise RuntimeError("istft: the windows leave some samples with no weight; use a smaller hop_length")
    signal = overlapped(frames) / envelope
    missing = 0 if length is None else length - signal.size(-1)
    return _C.operators["cat"]([signal, signal.new_zeros(*signal.shape[:-1], missing)], -1)
