"""What `torch.cuda.nccl` offers."""

from __future__ import annotations

from typing import Any

from ._backends import is_nccl_available
from ._backends import nccl_version as version

__all__ = ["is_available", "version"]


def is_available(tensors: Any = ()) -> bool:
    """Whether NCCL or RCCL can take these tensors."""
    return is_nccl_available() and all(tensor.is_cuda for tensor in tensors)
