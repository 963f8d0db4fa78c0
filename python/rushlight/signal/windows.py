"""Windows of `M` points, with SciPy's names. Without `sym`, each is periodic, as spectral analysis wants.

Each also takes `dtype`, `device`, `layout` and `requires_grad`.
"""

from __future__ import annotations

import math as _math
from collections.abc import Iterable
from typing import Any, Callable

from .. import _creation, _dtypes, _missing, _shapes, _signals
from .._tensor import Tensor

__all__ = [
    "bartlett",
    "blackman",
    "cosine",
    "exponential",
    "gaussian",
    "general_cosine",
    "general_hamming",
    "hamming",
    "hann",
    "kaiser",
    "nuttall",
]
__getattr__ = _missing.missing_name_hook(__name__)


def _check(name: str, M: int, options: dict[str, Any]) -> None:
    kind, layout = _dtypes.resolve_dtype(options.get("dtype")), options.get("layout") or _shapes.strided
    if M < 0 or kind not in (_dtypes.float32, _dtypes.float64) or layout is not _shapes.strided:
        raise ValueError(
            f"{name}: needs a length from 0, float32 or float64, and strides, not {M}, {kind} and {layout}"
        )


def _around_centre(
    name: str, shape: Callable[[Tensor, int], Tensor], M: int, sym: bool, options: dict[str, Any]
) -> Tensor:
    """Samples `shape(distance from the centre, span)`."""
    _check(name, M, options)
    span = M - 1 if sym or M == 1 else M
    values = shape(_creation.arange(M, dtype=_dtypes.float64) - span / 2, span)
    return _creation.finish(values.to(_dtypes.resolve_dtype(options.pop("dtype", None))), **options)


def general_cosine(M: int, *, a: Iterable[float], sym: bool = True, **options: Any) -> Tensor:
    """A sum of cosines of rising frequency, with the weights `a`."""
    _check("general_cosine", M, options)
    weights = list(a)
    if not weights:
        raise ValueError("general_cosine: a must have at least one weight")

    def shape(x: Tensor) -> Tensor:
        return sum((weight * (order * _math.pi * x).cos() for order, weight in enumerate(weights)), x * 0)

    return _signals._window(shape, M, not sym, options)


def general_hamming(M: int, *, alpha: float = 0.54, sym: bool = True, **options: Any) -> Tensor:
    """A cosine raised by `alpha`."""
    return general_cosine(M, a=(alpha, 1 - alpha), sym=sym, **options)


def hamming(M: int, *, sym: bool = True, **options: Any) -> Tensor:
    """The raised cosine that cancels its first side lobe."""
    return general_hamming(M, sym=sym, **options)


def hann(M: int, *, sym: bool = True, **options: Any) -> Tensor:
    """The raised cosine that starts at zero."""
    return general_hamming(M, alpha=0.5, sym=sym, **options)


def blackman(M: int, *, sym: bool = True, **options: Any) -> Tensor:
    """A sum of two cosines, with low side lobes."""
    return general_cosine(M, a=(0.42, 0.5, 0.08), sym=sym, **options)


def nuttall(M: int, *, sym: bool = True, **options: Any) -> Tensor:
    """The sum of three cosines with the lowest side lobes."""
    return general_cosine(M, a=(0.3635819, 0.4891775, 0.1365995, 0.0106411), sym=sym, **options)


def bartlett(M: int, *, sym: bool = True, **options: Any) -> Tensor:
    """A triangle."""
    _check("bartlett", M, options)
    return _signals.bartlett_window(M, not sym, **options)


def kaiser(M: int, *, beta: float = 12.0, sym: bool = True, **options: Any) -> Tensor:
    """A window of Bessel functions, which narrows as `beta` grows."""
    _check("kaiser", M, options)
    if beta < 0:
        raise ValueError(f"kaiser: beta must not be negative, but is {beta}")
    return _signals.kaiser_window(M, not sym, beta, **options)


def cosine(M: int, *, sym: bool = True, **options: Any) -> Tensor:
    """Half a period of a cosine."""
    return _around_centre("cosine", lambda x, span: (_math.pi * x / (span + 1)).cos(), M, sym, options)


def gaussian(M: int, *, std: float = 1.0, sym: bool = True, **options: Any) -> Tensor:
    """A bell whose deviation is `std` points."""
    if not std > 0:
        raise ValueError(f"gaussian: std must be positive, but is {std}")
    return _around_centre("gaussian", lambda x, _: (-0.5 * (x / std) ** 2).exp(), M, sym, options)


def exponential(
    M: int, *, center: float | None = None, tau: float = 1.0, sym: bool = True, **options: Any
) -> Tensor:
    """A peak at `center`, by default the middle, that falls by a factor of e every `tau` points."""
    if not tau > 0 or (sym and center is not None):
        raise ValueError(f"exponential: needs tau > 0, and sym=False for a center, not {tau} and {center}")

    def shape(x: Tensor, span: int) -> Tensor:
        return (-(x if center is None else x + span / 2 - center).abs() / tau).exp()

    return _around_centre("exponential", shape, M, sym, options)
