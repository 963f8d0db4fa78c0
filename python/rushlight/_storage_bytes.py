"""The memory behind tensors: reading it in pieces, and sharing it between processes."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import IO, TYPE_CHECKING, Any

from . import _C

if TYPE_CHECKING:
    from ._tensor import Tensor

PIECE_BYTES = 120 << 10  # It stays in cache, and is small enough that malloc reuses it.


def pieces_of(tensor: Tensor, begin: int, nbytes: int) -> Iterator[bytes]:
    """Part of a tensor's storage, without a copy of the whole."""
    tensor = tensor.detach()  # Its storage stays, whatever is assigned to the original's `data`.
    for done in range(0, nbytes, PIECE_BYTES):
        yield _C.read_storage(tensor, begin + done, min(PIECE_BYTES, nbytes - done))


def leaf_on(whole: Tensor, size: Sequence[int], stride: Sequence[int], offset: int) -> Tensor:
    """A tensor on `whole`'s storage, which autograd does not take for a view."""
    return whole.as_strided(size, stride, offset).detach()


def make_room_for_sharing(shared: Tensor) -> Tensor:
    """Each shared storage keeps a file open, and many models have more than the usual soft limit allows."""
    import resource

    descriptor, _ = _C.shared_memory_of(shared) or (0, 0)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < min(hard, 4 * descriptor):  # Sending a storage opens its file again.
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(8 * descriptor, hard), hard))
    return shared


def memory_file() -> IO[bytes]:
    """A file with no name, which goes with its last user. The size of /dev/shm does not limit it."""
    if not hasattr(os, "memfd_create"):
        import tempfile

        return tempfile.TemporaryFile()
    return os.fdopen(os.memfd_create("rushlight"), "w+b")


def is_shared(self: Tensor) -> bool:
    """Whether the memory is shared with other processes."""
    return _C.shared_memory_of(self) is not None


def share_memory_(self: Any) -> Tensor:
    """Moves the storage, with all its views, to memory that child processes share, and queues pass on."""
    from . import multiprocessing  # noqa: F401  Importing it teaches Python's own to pass shared memory.

    if not is_shared(self) and self.is_cpu:
        with memory_file() as file:
            os.posix_fallocate(file.fileno(), 0, max(_C.storage_nbytes(self), 1))
            _C.share_storage(self, file.fileno())
    return make_room_for_sharing(self)
