"""Random number generators. A seed gives the same stream as PyTorch's on the CPU."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from . import _C
from ._batching import DrawsForSamples
from ._device import CPU, require_cpu
from ._dtypes import uint8

if TYPE_CHECKING:
    from ._tensor import Tensor

__all__ = [
    "Generator",
    "default_generator",
    "fork_rng",
    "get_rng_state",
    "initial_seed",
    "manual_seed",
    "seed",
    "set_rng_state",
]

_FIRST_SEED = 67280421310721  # That of PyTorch's new generators.


class Generator(DrawsForSamples):
    """A stream of random numbers, for the `generator=` argument of random functions."""

    device = CPU

    def __new__(cls, device: Any = "cpu") -> Generator:
        return super().__new__(cls)

    def __init__(self, device: Any = "cpu") -> None:
        require_cpu(device)
        self.manual_seed(_FIRST_SEED)

    def manual_seed(self, seed: int) -> Generator:
        """Restarts the stream from this seed."""
        seed = int(seed)
        if not -(2**63) <= seed < 2**64:
            raise ValueError(f"manual_seed: {seed} does not fit in 64 bits")
        super().manual_seed(seed % 2**64)
        return self

    def seed(self) -> int:
        """Restarts the stream from an unpredictable seed, and returns that."""
        return self.manual_seed(int.from_bytes(os.urandom(8), "little")).initial_seed()

    def get_state(self) -> Tensor:
        """The position in the stream, as a tensor of bytes."""
        state = self._get_state()
        return _C.from_buffer(state, uint8, (len(state),), 0)

    def set_state(self, new_state: Tensor) -> Generator:
        """Returns to a position that `get_state` gave."""
        if not isinstance(new_state, _C.TensorBase) or new_state.dtype is not uint8:
            raise TypeError("set_state: expected the uint8 tensor that get_state() returns")
        self._set_state(new_state._tobytes())
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (), self._get_state()

    def __setstate__(self, state: bytes | tuple[int, None, Tensor]) -> None:
        self._set_state(
            state[2]._tobytes() if isinstance(state, tuple) else state
        )  # Checkpoints have tuples.


default_generator = Generator()
default_generator.seed()


def manual_seed(seed: int) -> Generator:
    """Seeds the default generator, and returns it."""
    return default_generator.manual_seed(seed)


def seed() -> int:
    """Gives the default generator an unpredictable seed, and returns that."""
    return default_generator.seed()


def initial_seed() -> int:
    """The default generator's latest seed."""
    return default_generator.initial_seed()


def get_rng_state() -> Tensor:
    """The default generator's position in its stream."""
    return default_generator.get_state()


def set_rng_state(new_state: Tensor) -> None:
    """Returns the default generator to a position that `get_rng_state` gave."""
    default_generator.set_state(new_state)


@contextlib.contextmanager
def fork_rng(devices: Any = None, enabled: bool = True, *, device_type: str | None = None) -> Iterator[None]:
    """Puts the default generator back where it was when the block ends. No other device has one."""
    state = get_rng_state()
    try:
        yield
    finally:
        if enabled:
            set_rng_state(state)
