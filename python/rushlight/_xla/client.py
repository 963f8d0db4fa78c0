"""PJRT, through jaxlib. The extension calls a `Client`'s methods on a thread of its own, one at a time."""

from __future__ import annotations

import functools
import os
import platform
from collections.abc import Sequence
from typing import Any

import jax
import jaxlib
import numpy
from jax.extend import backend
from jaxlib import xla_client

from .._gpu.platforms import DeviceProperties, Platform

# Otherwise XLA drops a cast to a narrower float that is followed by one back.
_COMPILER_OPTIONS = {"xla_allow_excess_precision": False}
_COMPILER_VARIABLES = "XLA_FLAGS", "LIBTPU_INIT_ARGS"


def _memory_bytes(device: Any) -> int:
    limit = (device.memory_stats() or {}).get("bytes_limit")
    return int(limit or os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))


def _processor() -> list[str]:
    """The CPU's client compiles for this machine's instructions."""
    with open("/proc/cpuinfo") as file:
        first = file.read().partition("\n\n")[0]
    telling = "model name", "flags", "Features", "CPU part"
    return [platform.machine(), *(line for line in first.splitlines() if line.startswith(telling))]


def describe() -> Platform:
    """The devices of JAX's default back end."""
    client = backend.get_backend()
    devices = tuple(
        DeviceProperties(
            each.device_kind, each.platform, _memory_bytes(each), 0, 0, 0, 0, each.platform != "cpu"
        )
        for each in client.local_devices()
    )
    version = " ".join(client.platform_version.split())
    libraries = ("client", f"jaxlib {jaxlib.__version__}"), ("plugin", version)
    return Platform("xla", jaxlib.__version__, devices, (), libraries)


@functools.lru_cache(4096)
def _vector_type(length: int, dtype: Any) -> Any:
    return jax.core.ShapedArray((length,), dtype)


class Client:
    """For one device. src/backends/xla/client.h says what each method does."""

    def __init__(self, index: int) -> None:
        self._client = client = backend.get_backend()
        self._device = device = client.local_devices()[index]
        self._devices = xla_client.DeviceList((device,))
        self._sharding = jax.sharding.SingleDeviceSharding(device)
        self._options = backend.get_compile_options(
            1, 1, device_assignment=numpy.array([[device.id]]), env_options_overrides=dict(_COMPILER_OPTIONS)
        )
        self._last_work: Any = None
        self._numbers = functools.lru_cache(64)(self.upload)  # Most launches take what they took before.
        self.memory_bytes = _memory_bytes(device)
        build = self._options.executable_build_options
        self.identity = repr(
            [
                (jaxlib.__version__, client.platform, client.platform_version),
                (device.device_kind, device.id, client.device_count()),
                _processor() if client.platform == "cpu" else None,
                (_COMPILER_OPTIONS, [os.environ.get(name) for name in _COMPILER_VARIABLES]),
                (build.optimization_level, build.debug_options.xla_backend_optimization_level),
            ]
        )

    def compile(self, stablehlo: str) -> Any:
        return self._client.compile_and_load(stablehlo, self._devices, self._options)

    def serialize(self, executable: Any) -> bytes:
        try:
            return executable.serialize()
        except jax.errors.JaxRuntimeError:
            return b""

    def deserialize(self, serialized: bytes) -> Any:
        try:
            return self._client.deserialize_executable(serialized, self._devices, self._options)
        except jax.errors.JaxRuntimeError:
            return None

    def upload(self, elements: bytes | memoryview, dtype: str) -> Any:
        vector = numpy.frombuffer(elements, dtype)
        return xla_client._xla.batched_device_put(
            _vector_type(len(vector), vector.dtype),
            self._sharding,
            [vector],
            [self._device],
            force_copy=True,
            host_buffer_semantics=xla_client.HostBufferSemantics.IMMUTABLE_ONLY_DURING_CALL,
            enable_x64=True,
        )

    def download(self, to: memoryview, buffer: Any, begin: int) -> None:
        to[:] = numpy.asarray(buffer).view(numpy.uint8)[begin : begin + len(to)].data
        self.wait()

    def execute(self, executable: Any, buffers: Sequence[Any], integers: bytes, reals: bytes) -> list[Any]:
        numbers = [
            self._numbers(each, dtype) for each, dtype in ((integers, "int64"), (reals, "float64")) if each
        ]
        results = executable.execute_sharded([*buffers, *numbers], with_tokens=True)
        self._last_work = results.consume_token()
        return [shards[0] for shards in results.disassemble_into_single_device_arrays()]

    def wait(self) -> None:
        work, self._last_work = self._last_work, None
        if work is not None:
            work.block_until_ready()
