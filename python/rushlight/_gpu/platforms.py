"""The devices of each type, found when first asked for."""

from __future__ import annotations

import functools
import os
import sys
from typing import NamedTuple

from .. import _C

# The extension names a device by a *place*: its type's first place, plus its index.
FIRST_PLACES = {"cuda": 256, "opencl": 512, "xla": 768}
_PACKAGE_FOLDERS = "nvidia/cuda_nvrtc/lib", "nvidia/cublas/lib", "nvidia/cu13/lib"


class DeviceProperties(NamedTuple):
    """What a driver says of a device."""

    name: str
    architecture: str
    total_memory: int
    multi_processor_count: int
    warp_size: int
    major: int
    minor: int
    is_gpu: bool

    @property
    def gcnArchName(self) -> str:
        return self.architecture


class Platform(NamedTuple):
    vendor: str
    version: str
    devices: tuple[DeviceProperties, ...]
    problems: tuple[str, ...]
    libraries: tuple[tuple[str, str], ...]


def _describe_xla() -> Platform:
    try:
        _C.require_own_process()
        from .._xla import client

        return client.describe()
    except ImportError as error:
        problem = f"It needs jaxlib ({error}): pip install 'rushlight[xla]'"
    except (RuntimeError, AssertionError, AttributeError) as error:
        problem = f"JAX could not start: {error}"
    return Platform("", "", (), (problem,), ())


def open_device(kind: str, index: int) -> None:
    if kind != "xla":
        return _C.open_device(FIRST_PLACES[kind] + index)
    from .._xla.client import Client

    return _C.open_xla_device(index, Client(index))


def describe(kind: str) -> Platform:
    """With the libraries that have been loaded so far."""
    if kind == "xla":
        return _describe_xla()
    folders = (os.path.join(root, folder) for root in sys.path for folder in _PACKAGE_FOLDERS)
    _C.set_library_folders([folder for folder in folders if folder.isprintable() and os.path.isdir(folder)])
    vendor, version, devices, problems, libraries = _C.describe_platform(FIRST_PLACES[kind])
    return Platform(vendor, version, tuple(map(DeviceProperties._make, devices)), problems, libraries)


platform_of = functools.cache(describe)


@functools.cache
def accelerator_type() -> str | None:
    """A mere processor would be slower than `cpu`, and JAX is slow to import, so those must be asked for."""
    chosen = os.environ.get("RUSHLIGHT_ACCELERATOR", "")
    if chosen not in ("", "none", *FIRST_PLACES):
        raise ValueError(f"RUSHLIGHT_ACCELERATOR must be 'cuda', 'opencl', 'xla' or 'none', not {chosen!r}")
    for kind in (chosen,) if chosen else ("cuda", "opencl"):
        if kind != "none" and any(chosen or each.is_gpu for each in platform_of(kind).devices):
            return kind
    return None
