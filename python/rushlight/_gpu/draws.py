"""Random tensors on a GPU. Each draw takes a key from the generator, and a kernel expands it by Philox."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from .. import _C
from .._batching import PlainDraws, drawn_for_samples
from .._dtypes import dtype, int64

if TYPE_CHECKING:
    from .._tensor import Tensor
    from ..random import Generator


class DeviceDraws:
    """Has the drawing methods of a generator, for the device at `place`."""

    def __init__(self, generator: Generator, place: int) -> None:
        self._generator, self._place = generator, place

    def _draw(self, name: str, size: Sequence[int], *parameters: Any) -> Tensor:
        def draw(whole: Sequence[int]) -> Tensor:
            arguments = whole, PlainDraws._key(self._generator), *parameters
            return _C.call_on_device(self._place, _C.operators[name], arguments, {})

        return drawn_for_samples(draw, size)

    def _uniform(self, size: Sequence[int], kind: dtype, low: float, high: float) -> Tensor:
        return self._draw("_uniform_draws", size, kind, low * 1.0, high * 1.0)

    def _normal(self, size: Sequence[int], kind: dtype, mean: float, std: float, is_dense: bool) -> Tensor:
        if not std >= 0:
            raise RuntimeError(f"normal_: the standard deviation must not be negative, but it is {std}")
        return self._draw("_normal_draws", size, kind, mean * 1.0, std * 1.0)

    def _exponential(self, size: Sequence[int], kind: dtype, rate: float) -> Tensor:
        return self._draw("_exponential_draws", size, kind, rate * 1.0)

    def _integers(self, size: Sequence[int], kind: dtype, low: int, high: int) -> Tensor:
        return self._draw("_integer_draws", size, kind, low, high)

    def _permutation(self, count: int) -> Tensor:
        return self._integers((count,), int64, 0, 2**63 - 1).argsort()

    def _key(self) -> Any:
        return self._generator._key()

    def _on_host(self, name: str, *parameters: Tensor) -> Tensor:
        """Rejection sampling takes an unknown number of draws."""
        return getattr(self._generator, name)(*(each.detach().cpu() for each in parameters)).to(
            parameters[0].device
        )

    def _gamma(self, concentration: Tensor) -> Tensor:
        return self._on_host("_gamma", concentration)

    def _poisson(self, rate: Tensor) -> Tensor:
        return self._on_host("_poisson", rate)

    def _binomial(self, count: Tensor, probability: Tensor) -> Tensor:
        return self._on_host("_binomial", count, probability)
