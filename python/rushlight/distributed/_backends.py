"""Which engine serves which device."""

from __future__ import annotations

import os
from typing import Any

from .. import _C
from .._gpu.platforms import platform_of

__all__ = [
    "Backend",
    "get_default_backend_for_device",
    "is_available",
    "is_backend_available",
    "is_gloo_available",
    "is_mpi_available",
    "is_nccl_available",
    "is_ucc_available",
    "is_xccl_available",
]

GLOO_LIBRARY = os.path.join(os.path.dirname(os.path.abspath(_C.__file__)), "_gloo.so")


class Backend(str):
    """The name of an engine, in lower case."""

    UNDEFINED, GLOO, NCCL, MPI, UCC, XCCL = "undefined", "gloo", "nccl", "mpi", "ucc", "xccl"

    def __new__(cls, name: str) -> Any:
        if not isinstance(name, str):
            raise ValueError(f"Backend: expected a name such as 'gloo', not {name!r}")
        return name.lower()


def is_available() -> bool:
    """Whether processes can form a group."""
    return True


def is_gloo_available() -> bool:
    """Whether this build has Gloo's engine. Asking does not load it."""
    return os.path.exists(GLOO_LIBRARY)


def nccl_version() -> tuple[int, int, int]:
    """The release of NCCL, or on AMD of RCCL. It raises an error that says what to install."""
    number = _C.nccl_version(platform_of("cuda").vendor != "hip")
    return number // 10000, number // 100 % 100, number % 100


def is_nccl_available() -> bool:
    """Whether there is a `cuda` device, and NCCL or RCCL for it."""
    try:
        return bool(platform_of("cuda").devices and nccl_version())
    except RuntimeError:
        return False


def is_mpi_available() -> bool:
    """Rushlight has only Gloo and NCCL."""
    return False


is_ucc_available = is_xccl_available = is_mpi_available


def is_backend_available(backend: str) -> bool:
    """Whether `init_process_group` can use this engine."""
    tests = {"gloo": is_gloo_available, "nccl": is_nccl_available}
    return all(tests.get(part.rpartition(":")[2], is_mpi_available)() for part in backend.lower().split(","))


def get_default_backend_for_device(device: Any) -> str:
    """The engine that suits a device."""
    return "nccl" if str(device).startswith("cuda") else "gloo"


def engines_of(backend: str) -> dict[str, str]:
    """The engine for each type of device. Gloo reaches a GPU through the host."""
    if backend == "undefined":
        chosen = {"cpu": "gloo", "cuda": "nccl"}
    elif ":" in backend:
        chosen = dict(part.strip().partition(":")[::2] for part in backend.split(","))
    else:
        chosen = dict.fromkeys(["cuda"] if backend == "nccl" else ["cpu", "cuda"], backend)
    for kind, engine in chosen.items():
        if engine not in ("gloo", "nccl") or (engine == "nccl" and kind != "cuda"):
            raise ValueError(
                f"Rushlight does not have the backend '{backend}'; use 'gloo', 'nccl' or 'cpu:gloo,cuda:nccl'"
            )
    return {"opencl": "gloo", **chosen} if chosen.get("cpu") == "gloo" else chosen
