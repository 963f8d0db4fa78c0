"""Random number generators. A seed gives the same stream as PyTorch's on the CPU."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from . import _C
from ._batching import DrawsForSamples
from ._device import CPU, opened, resolve_gpu, resolve_real_device
from ._device import device as Device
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
# A GPU's state in PyTorch's checkpoints is a seed and an offset. Each pair starts its own stream here.
_PHILOX_STATE_BYTES, _ODD_MULTIPLIER = 16, 0x9E3779B97F4A7C15


class Generator(DrawsForSamples):
    """A stream of random numbers, for the `generator=` argument of random functions."""

    device = CPU

    def __new__(cls, device: Any = "cpu") -> Generator:
        return super().__new__(cls)

    def __init__(self, device: Any = "cpu") -> None:
        self.device = resolve_real_device(device)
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
        state = new_state._tobytes()
        if self.device is not CPU and len(state) == _PHILOX_STATE_BYTES:
            seed, offset = int.from_bytes(state[:8], "little"), int.from_bytes(state[8:], "little")
            return self.manual_seed((seed + offset * _ODD_MULTIPLIER) % 2**64)
        self._set_state(state)
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), () if self.device is CPU else (self.device,), self._get_state()

    def __setstate__(self, state: bytes | tuple[int, None, Tensor]) -> None:
        self._set_state(
            state[2]._tobytes() if isinstance(state, tuple) else state
        )  # Checkpoints have tuples.


default_generator = Generator()
default_generator.seed()


_generators = {CPU: default_generator}
_first_seeds: dict[str | None, int] = {
    None: Generator().seed()
}  # For GPUs yet to draw, by type. None is any.


def default_generator_of(device: Device) -> Generator:
    """The generator that draws on a resolved device use when none is named."""
    if device not in _generators:
        if device.type == "meta":
            return default_generator
        generator = Generator.__new__(Generator)
        # Not through the class's own methods, which `jit` would replay.
        _C.Generator.manual_seed(generator, _first_seeds.get(device.type, _first_seeds[None]))
        generator.device = device
        _generators[device] = generator
    return _generators[device]


def seed_devices(seed: int, kind: str | None = None) -> None:
    """Seeds the default generators of all GPUs of one type, or of all types, without opening any."""
    if kind is None:
        _first_seeds.clear()
    _first_seeds[kind] = int(seed) % 2**64
    for device in opened.values():
        if kind in (None, device.type):
            default_generator_of(device).manual_seed(seed)


def default_states() -> dict[Generator, Tensor]:
    """The positions of the default generators of the CPU and of each GPU in use."""
    return {each: each.get_state() for each in map(default_generator_of, (CPU, *opened.values()))}


def restore_states(states: dict[Generator, Tensor]) -> None:
    """Returns to what `default_states` gave."""
    for generator, state in states.items():
        generator.set_state(state)


def manual_seed(seed: int) -> Generator:
    """Seeds the default generators of all devices, and returns the CPU's."""
    default_generator.manual_seed(seed)
    seed_devices(seed)
    return default_generator


def seed() -> int:
    """Gives the default generators of all devices an unpredictable seed, and returns that."""
    seed_devices(chosen := default_generator.seed())
    return chosen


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
    """Puts the default generators of the CPU, of `devices` and of all GPUs in use back after the block."""
    for each in devices if devices and enabled and device_type != "cpu" else ():
        if not isinstance(each, (str, Device)) or Device(each).type != "cpu":
            resolve_gpu(device_type, each)
    states = default_states()
    try:
        yield
    finally:
        if enabled:
            restore_states(states)
