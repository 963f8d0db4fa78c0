"""How a tensor goes to another process: its storage moves to shared memory, and a descriptor is sent."""

from __future__ import annotations

import os
import weakref
from multiprocessing.reduction import DupFd, ForkingPickler
from typing import Any

from .. import _C
from .._dtypes import dtype
from .._storage_bytes import leaf_on, make_room_for_sharing
from .._tensor import Tensor, _rebuild
from ..nn.parameter import Parameter

__all__ = ["ForkingPickler", "reduce_tensor"]


class _SharedStorage:
    """One object for a storage, so that a message holds it once, however many views it has."""

    def __init__(self, tensor: Tensor) -> None:
        self._tensor = tensor.detach().share_memory_()

    def __reduce__(self) -> tuple[Any, ...]:
        descriptor, begin = _C.shared_memory_of(self._tensor)  # type: ignore[misc]
        return _open_storage, (DupFd(descriptor), begin, self._tensor.dtype, _C.storage_nbytes(self._tensor))


_in_messages: weakref.WeakValueDictionary[tuple[int, dtype], _SharedStorage] = weakref.WeakValueDictionary()


def _open_storage(handle: Any, begin: int, kind: dtype, nbytes: int) -> Tensor:
    try:
        descriptor = handle.detach()
    except (FileNotFoundError, ConnectionError, EOFError) as error:
        raise ConnectionError(
            "cannot receive a tensor from a process that has ended: keep the sender alive until its tensors "
            "are received, or send tensor.tolist() or tensor.numpy()"
        ) from error
    try:
        mapped = make_room_for_sharing(_C.map_file(descriptor, begin + nbytes, True))
    finally:
        os.close(descriptor)
    return _C.storage_part(mapped, begin, kind, nbytes // kind.itemsize)


def _open_tensor(kind: type[Tensor], whole: Tensor, geometry: tuple[Any, ...], requires_grad: bool) -> Tensor:
    return _rebuild(kind, leaf_on(whole, *geometry), requires_grad)


def reduce_tensor(tensor: Tensor) -> Any:
    """The recipe by which `multiprocessing` pickles a tensor."""
    if tensor.requires_grad and not tensor.is_leaf:
        raise RuntimeError("a tensor with a grad_fn cannot go to another process; send tensor.detach()")
    if not tensor.is_cpu or tensor.numel() == 0:
        return tensor.__reduce_ex__(2)
    storage = _in_messages.setdefault((tensor._storage_id(), tensor.dtype), _SharedStorage(tensor))
    geometry = tuple(tensor.shape), tensor.stride(), tensor.storage_offset()
    return _open_tensor, (type(tensor), storage, geometry, tensor.requires_grad), vars(tensor) or None


ForkingPickler.register(Tensor, reduce_tensor)
ForkingPickler.register(Parameter, reduce_tensor)
