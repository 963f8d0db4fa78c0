"""The functions of a module such as `cuda`, as methods that know its type of device."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

from .. import _C, _dtypes, _tensor
from .._device import current_indices, opened, place_of, resolve_gpu
from .._device import device as Device
from ..random import Generator, default_generator_of, seed_devices
from . import streams
from .platforms import DeviceProperties, accelerator_type, platform_of

_GAUGES = "allocated_bytes", "reserved_bytes", "allocation", "segment"


class DeviceFunctions:
    """`device` is a device, its index, or None for the current one."""

    def __init__(self, kind: str | None, stream_class: type[streams.Stream]) -> None:
        self._kind, self._stream_class = kind, stream_class

    def _find(self, device: Any) -> Device:
        return resolve_gpu(self._kind, device)

    def _place(self, device: Any) -> int:
        return place_of(self._find(device))

    def _opened(self) -> list[Device]:
        return [each for each in opened.values() if each.type == (self._kind or accelerator_type())]

    # Devices.

    def device_count(self) -> int:
        """The number of such devices."""
        kind = self._kind or accelerator_type()
        return len(platform_of(kind).devices) if kind else 0

    def is_available(self) -> bool:
        """Whether tensors can live on such a device. `python -m rushlight.info` says why not."""
        return self.device_count() > 0

    def is_initialized(self) -> bool:
        """Whether such a device has been used."""
        return bool(opened and self._opened())

    def init(self) -> None:
        """Opens the current device, as its first use would."""
        self._find(None)

    def current_device(self) -> int:
        """The index that a device without one stands for, in this thread."""
        return self._find(None).index or 0

    def set_device(self, device: Any) -> None:
        """Chooses the current device. A negative index changes nothing."""
        if not (isinstance(device, int) and device < 0):
            found = self._find(device)
            current_indices.of[found.type] = found.index or 0

    @contextlib.contextmanager
    def device(self, device: Any) -> Iterator[None]:
        """Chooses the current device for a block."""
        outer = dict(current_indices.of)
        self.set_device(-1 if device is None else device)
        try:
            yield
        finally:
            current_indices.of.update(outer)

    def device_of(self, obj: Any) -> contextlib.AbstractContextManager[None]:
        """Makes a tensor's device current for a block, if it is of this type."""
        return self.device(obj.device if obj.device.type == self._kind else None)

    current_device_index, set_device_index, device_index = current_device, set_device, device

    def get_device_properties(self, device: Any = None) -> DeviceProperties:
        """Its name, memory and so on."""
        found = self._find(device)
        return platform_of(found.type).devices[found.index or 0]

    def get_device_name(self, device: Any = None) -> str:
        """What its maker calls it."""
        return self.get_device_properties(device).name

    def get_device_capability(self, device: Any = None) -> tuple[int, int]:
        """Its architecture's major and minor numbers; zeros for OpenCL."""
        properties = self.get_device_properties(device)
        return properties.major, properties.minor

    def is_bf16_supported(self, including_emulation: bool = True) -> bool:
        """Every device computes in bfloat16. Those before compute capability 8 only emulate it."""
        return self.is_available() and (including_emulation or self.get_device_capability()[0] >= 8)

    # Streams.

    def synchronize(self, device: Any = None) -> None:
        """Waits for all the work of all its streams."""
        _C.synchronize(self._place(device))

    def current_stream(self, device: Any = None) -> streams.Stream:
        """Where this thread's work on the device goes."""
        return self._stream_class._numbered(self._find(device))

    def default_stream(self, device: Any = None) -> streams.Stream:
        """The stream that is current until another is chosen."""
        return self._stream_class._numbered(self._find(device), 0)

    def set_stream(self, stream: streams.Stream | None) -> None:
        """Makes a stream, and its device, current."""
        if stream is not None:
            stream._make_current()

    def stream(self, stream: streams.Stream | None) -> contextlib.AbstractContextManager[Any]:
        """Makes a stream current for a block."""
        return contextlib.nullcontext() if stream is None else stream

    def is_current_stream_capturing(self) -> bool:
        """False: graphs are captured only inside the library."""
        return False

    # Memory.

    def memory_stats(self, device: Any = None) -> dict[str, int]:
        """The allocator's counters, under names such as `allocated_bytes.all.peak`."""
        if not self.is_available():
            return {}
        *gauges, retries, failures = _C.device_memory_stats(self._place(device))
        named = {**dict(zip(_GAUGES, gauges)), "active_bytes": gauges[0], "active": gauges[2]}
        stats = {
            f"{name}.all.{moment}": value
            for name, gauge in named.items()
            for moment, value in zip(("current", "peak", "allocated", "freed"), gauge)
        }
        return {**stats, "num_alloc_retries": retries, "num_ooms": failures}

    def memory_allocated(self, device: Any = None) -> int:
        """The bytes that tensors hold."""
        return self.memory_stats(device).get("allocated_bytes.all.current", 0)

    def max_memory_allocated(self, device: Any = None) -> int:
        """The most bytes that tensors and plans have held at once."""
        return self.memory_stats(device).get("allocated_bytes.all.peak", 0)

    def memory_reserved(self, device: Any = None) -> int:
        """The bytes that the allocator has taken from the driver for tensors."""
        return self.memory_stats(device).get("reserved_bytes.all.current", 0)

    def max_memory_reserved(self, device: Any = None) -> int:
        """The most bytes that it has had at once."""
        return self.memory_stats(device).get("reserved_bytes.all.peak", 0)

    def memory_summary(self, device: Any = None, abbreviated: bool = False) -> str:
        """`memory_stats` as lines of text."""
        return "".join(f"{name:32}{value:20,}\n" for name, value in self.memory_stats(device).items())

    def reset_peak_memory_stats(self, device: Any = None) -> None:
        """Starts the peaks again from the present levels."""
        if self.is_available():
            _C.reset_device_stats(self._place(device), True)

    reset_max_memory_allocated = reset_max_memory_cached = reset_peak_memory_stats

    def reset_accumulated_memory_stats(self, device: Any = None) -> None:
        """Starts the totals again from zero."""
        if self.is_available():
            _C.reset_device_stats(self._place(device), False)

    def mem_get_info(self, device: Any = None) -> tuple[int, int]:
        """The free and total bytes. OpenCL does not see other processes' use."""
        return _C.device_memory_left(self._place(device))

    get_memory_info = mem_get_info

    def set_per_process_memory_fraction(self, fraction: float, device: Any = None) -> None:
        """Limits the allocator to this share of the device's memory."""
        if not 0 <= fraction <= 1:
            raise ValueError(f"set_per_process_memory_fraction: expected 0 to 1, not {fraction}")
        total = self.get_device_properties(device).total_memory
        _C.limit_device_memory(self._place(device), 2**63 - 1 if fraction == 1 else int(fraction * total))

    def empty_cache(self, device: Any = None) -> None:
        """Gives the memory that no tensor holds back to the driver."""
        for each in self._opened() if opened else ():
            _C.empty_device_cache(place_of(each))

    def ipc_collect(self, device: Any = None) -> None:
        """Does nothing: no memory on a device is ever lent to another process."""

    # Random numbers.

    def _generator(self, device: Any = None) -> Generator:
        return default_generator_of(self._find(device))

    def manual_seed(self, seed: int) -> None:
        """Seeds the current device's generator, if there is such a device."""
        if self.is_available():
            self._generator().manual_seed(seed)

    def manual_seed_all(self, seed: int) -> None:
        """Seeds the generators of all such devices."""
        seed_devices(seed, self._kind)

    def seed(self, device: Any = None) -> None:
        """Gives the current device's generator an unpredictable seed."""
        self.manual_seed(Generator().seed())

    def seed_all(self, device: Any = None) -> None:
        """Gives the generators of all such devices one unpredictable seed."""
        self.manual_seed_all(Generator().seed())

    def initial_seed(self) -> int:
        """The latest seed of the current device's generator."""
        return self._generator().initial_seed()

    def get_rng_state(self, device: Any = None) -> _tensor.Tensor:
        """The position of the device's generator."""
        return self._generator(device).get_state()

    def set_rng_state(self, new_state: _tensor.Tensor, device: Any = None) -> None:
        """Returns the device's generator to a position that `get_rng_state` gave."""
        self._generator(device).set_state(new_state)

    def get_rng_state_all(self) -> list[_tensor.Tensor]:
        """The position of each device's generator."""
        return [self.get_rng_state(index) for index in range(self.device_count())]

    def set_rng_state_all(self, new_states: Iterable[_tensor.Tensor]) -> None:
        """Restores what `get_rng_state_all` gave, for the devices that there are."""
        for index, state in zip(range(self.device_count()), new_states):
            self.set_rng_state(state, index)


def names_for(kind: str | None) -> dict[str, Any]:
    """The contents of the module for this type of device; None is the accelerator's."""
    module = f"rushlight.{kind or 'accelerator'}"

    class Stream(streams.Stream):
        __doc__, __module__, __qualname__, _type = streams.Stream.__doc__, module, "Stream", kind

    class Event(streams.Event):
        __doc__, __module__, __qualname__, _type = streams.Event.__doc__, module, "Event", kind

        def __init__(
            self, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False
        ) -> None:
            super().__init__(enable_timing=enable_timing, interprocess=interprocess)

    functions = DeviceFunctions(kind, Stream)
    names = {name: getattr(functions, name) for name in vars(DeviceFunctions) if not name.startswith("_")}
    if kind is not None:
        for dtype, name in _dtypes.TENSOR_TYPE_NAMES.items():
            names[name.partition(".")[2]] = _tensor.tensor_type(name.partition(".")[2], dtype, kind)
    return {**names, "Stream": Stream, "Event": Event, "OutOfMemoryError": _C.OutOfMemoryError}
