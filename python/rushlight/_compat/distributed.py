"""What a single process asks about `torch.distributed`."""

from __future__ import annotations

from typing import Any, NoReturn

__all__ = [
    "get_backend",
    "get_default_backend_for_device",
    "get_rank",
    "get_world_size",
    "is_available",
    "is_gloo_available",
    "is_initialized",
    "is_mpi_available",
    "is_nccl_available",
    "is_torchelastic_launched",
]


def is_available() -> bool:
    """Whether processes can form a group."""
    return False


is_initialized = is_gloo_available = is_mpi_available = is_nccl_available = is_available
is_torchelastic_launched = is_available


def get_rank(group: Any = None) -> NoReturn:
    """Raises an error, as there is no process group."""
    raise ValueError("the default process group has not been initialized; check is_initialized() first")


get_backend = get_world_size = get_rank


def get_default_backend_for_device(device: Any) -> str:
    """The name of the library that PyTorch would use."""
    return "nccl" if str(device).startswith("cuda") else "gloo"
