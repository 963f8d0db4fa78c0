"""Storages: the bytes that a tensor and its views share."""

from __future__ import annotations

import io
import math
import mmap
import operator
import os
import sys
import weakref
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from . import _C, _creation, _dtypes
from ._compat.callers import only_reads_addresses
from ._device import resolve_device, resolve_gpu
from ._dtypes import uint8

if TYPE_CHECKING:
    from ._tensor import Tensor

__all__ = ["TypedStorage", "UntypedStorage", "is_storage"]


def _address(tensor: Tensor) -> int:
    """For the caller of a `data_ptr` method. Most callers might write through it at any later time."""
    if tensor.is_meta:
        return tensor.storage_offset() * tensor.itemsize
    if only_reads_addresses(sys._getframe(1).f_back):
        return _C.peek_address(tensor)
    return _C.TensorBase.data_ptr(tensor)


class UntypedStorage:
    """A run of bytes: `UntypedStorage(count)`, or a copy of a sequence of them."""

    _tensor: Tensor  # Any tensor on the memory.
    _start = 0
    _count: int
    is_sparse = False
    filename: str | None = None

    def __init__(self, source: int | Sequence[int] = 0, *, device: Any = "cpu") -> None:
        create = _creation.empty if isinstance(source, int) else _creation.tensor
        self._tensor = create(source if isinstance(source, int) else list(source), dtype=uint8, device=device)
        self._count = self._tensor.numel()

    @staticmethod
    def _over(tensor: Tensor, start: int, count: int) -> UntypedStorage:
        storage = object.__new__(UntypedStorage)
        storage._tensor, storage._start, storage._count = tensor, start, count
        return storage

    @staticmethod
    def from_file(filename: Any, shared: bool = False, nbytes: int = 0) -> UntypedStorage:
        """The first `nbytes` of a file. If `shared`, writes reach the file, which is made or lengthened."""
        if nbytes < 0:
            raise RuntimeError(f"from_file: nbytes must not be negative, but is {nbytes}")
        try:
            descriptor = os.open(filename, os.O_RDWR | os.O_CREAT if shared else os.O_RDONLY, 0o600)
        except OSError as error:
            raise RuntimeError(f"from_file: cannot open {filename}: {error.strerror}") from error
        file = _OpenFile(descriptor)
        length = os.fstat(descriptor).st_size
        if length < nbytes and not shared:
            raise RuntimeError(f"from_file: {filename} has {length} bytes, not {nbytes}")
        if not shared or nbytes == 0:
            return _FileStorage(file, nbytes)
        if length < nbytes:
            os.ftruncate(descriptor, nbytes)
        storage = UntypedStorage._over(_C.borrow_bytes(mmap.mmap(descriptor, nbytes), 0, nbytes), 0, nbytes)
        storage.filename = os.fspath(filename)
        return storage

    def _bytes(self) -> Tensor:
        return _C.reinterpret(self._tensor, uint8, (self._count,), (1,), self._start)

    @property
    def device(self) -> Any:
        """Where the bytes are."""
        return self._tensor.device

    @property
    def is_cuda(self) -> bool:
        """Whether the device is `cuda`."""
        return self.device.type == "cuda"

    @property
    def _cdata(self) -> int:
        return self._tensor._storage_id()

    def nbytes(self) -> int:
        """The number of bytes."""
        return self._count

    size = __len__ = nbytes

    def element_size(self) -> int:
        """1, since the elements are bytes."""
        return 1

    def data_ptr(self) -> int:
        """The address of the first byte."""
        return _address(self._bytes())

    def untyped(self) -> UntypedStorage:
        """This storage."""
        return self

    def to(self, *, device: Any, non_blocking: bool = False) -> UntypedStorage:
        """This storage if it is on the device, or else a copy there."""
        is_there = resolve_device(device) is self.device
        return self if is_there else untyped_storage(self._bytes().to(device, non_blocking=non_blocking))

    def cpu(self) -> UntypedStorage:
        """This storage on the CPU."""
        return self if self._tensor.is_meta else self.to(device="cpu")

    def cuda(self, device: Any = None, non_blocking: bool = False) -> UntypedStorage:
        """This storage on a `cuda` device."""
        return self.to(device=resolve_gpu("cuda", device), non_blocking=non_blocking)

    def is_shared(self) -> bool:
        """Whether other processes can reach the memory."""
        return self.filename is not None or self._tensor.is_shared()

    def share_memory_(self) -> UntypedStorage:
        """Moves the bytes to memory that child processes share."""
        if not self.is_shared():
            self._tensor.share_memory_()
        return self

    def tolist(self) -> list[int]:
        """The bytes, as ints."""
        return self._bytes().tolist()

    def clone(self) -> UntypedStorage:
        """A copy in memory of its own."""
        return untyped_storage(self._bytes().clone())

    __copy__ = clone

    def copy_(self, source: UntypedStorage, non_blocking: bool | None = None) -> UntypedStorage:
        """Takes the bytes of a storage of the same size."""
        if source.nbytes() != self._count:
            raise RuntimeError(f"copy_: a storage of {self._count} bytes cannot take {source.nbytes()}")
        self._bytes().copy_(source.untyped()._bytes())
        return self

    def fill_(self, value: int) -> UntypedStorage:
        """Sets every byte."""
        self._bytes().fill_(value)
        return self

    def resize_(self, size: int) -> UntypedStorage:
        """Accepts only the present size."""
        if size != self._count:
            raise NotImplementedError("Rushlight cannot resize a storage; use Tensor.set_ with a new one")
        return self

    def _part(self, start: int, count: int) -> UntypedStorage:
        return UntypedStorage._over(self._tensor, self._start + start, count)

    def __getitem__(self, index: int | slice) -> Any:
        if not isinstance(index, slice):
            return self._bytes()[operator.index(index)].item()
        start, stop, step = index.indices(self._count)
        if step != 1:
            raise RuntimeError(f"a slice of a storage must have a step of 1, not {step}")
        return self._part(start, max(stop - start, 0))

    def __setitem__(self, index: int | slice, value: int) -> None:
        self._bytes()[index] = value

    def __iter__(self) -> Iterator[int]:
        return iter(self.tolist())

    def __reduce__(self) -> tuple[Any, ...]:
        return untyped_storage, (self._bytes(),)

    def __repr__(self) -> str:
        return f"[torch.storage.UntypedStorage(device={self.device}) of size {self._count}]"


class _OpenFile:
    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        weakref.finalize(self, os.close, descriptor)

    def read(self, start: int, count: int) -> Tensor:
        return _C.read_file(self.descriptor, start, uint8, (count,))


class _FileStorage(UntypedStorage):
    """Reads its file when first used. Until then each slice is read on its own.

    So weights get aligned memory that nothing outside can reach, and the file may then be overwritten.
    """

    def __init__(self, file: _OpenFile, count: int) -> None:
        self._file, self._count = file, count

    def __getattr__(self, name: str) -> Any:
        if name != "_tensor":
            raise AttributeError(f"Rushlight does not have 'UntypedStorage.{name}'")
        self._tensor = self._file.read(0, self._count)
        return self._tensor

    def _part(self, start: int, count: int) -> UntypedStorage:
        if "_tensor" in vars(self):
            return super()._part(start, count)
        return UntypedStorage._over(self._file.read(start, count), 0, count)


class TypedStorage:
    """A storage seen as elements of one dtype, as `Tensor.storage()` gives it."""

    def __init__(
        self, *, wrap_storage: UntypedStorage, dtype: _dtypes.dtype, _internal: bool = False
    ) -> None:
        self._untyped_storage, self.dtype, self.device = wrap_storage, dtype, wrap_storage.device

    def _elements(self) -> Tensor:
        return self._untyped_storage._bytes().view(self.dtype)

    def untyped(self) -> UntypedStorage:
        """The same memory as bytes."""
        return self._untyped_storage

    def nbytes(self) -> int:
        """The number of bytes."""
        return self._untyped_storage.nbytes()

    def element_size(self) -> int:
        """The bytes in one element."""
        return self.dtype.itemsize

    def size(self) -> int:
        """The number of elements."""
        return self.nbytes() // self.dtype.itemsize

    __len__ = size

    def data_ptr(self) -> int:
        """The address of the first element."""
        return _address(self._untyped_storage._bytes())

    def tolist(self) -> list[Any]:
        """The elements, as Python's numbers."""
        return self._elements().tolist()

    def __getitem__(self, index: int) -> Any:
        return self._elements()[operator.index(index)].item()

    def __setitem__(self, index: int | slice, value: Any) -> None:
        self._elements()[index] = value


def is_storage(obj: Any) -> bool:
    """Whether `obj` is a storage."""
    return isinstance(obj, (UntypedStorage, TypedStorage))


def _load_from_bytes(b: bytes) -> Any:
    """PyTorch's plain pickles of tensors name this."""
    from .serialization import load

    return load(io.BytesIO(b))


# The rest are Tensor's methods.

_storage_objects: weakref.WeakValueDictionary[int, UntypedStorage] = weakref.WeakValueDictionary()


def untyped_storage(self: Tensor) -> UntypedStorage:
    """The bytes that this tensor shares with its views."""
    storage = _storage_objects.get(self._storage_id())
    if storage is None:
        storage = UntypedStorage._over(self.detach(), 0, _C.storage_nbytes(self))
        _storage_objects[self._storage_id()] = storage
    return storage


def typed_storage(self: Tensor) -> TypedStorage:
    """The elements that this tensor shares with its views."""
    return TypedStorage(wrap_storage=untyped_storage(self), dtype=self.dtype)


def data_ptr(self: Tensor) -> int:
    """The address of the first element. From then on, compiled code allows for writes through it."""
    return _address(self)


def is_set_to(self: Tensor, tensor: Tensor) -> bool:
    """Whether both tensors show the same memory in the same way."""
    first, second = ((t._storage_id(), t.storage_offset(), t.shape, t.stride()) for t in (self, tensor))
    return first == second


def set_(
    self: Tensor,
    source: Any = None,
    storage_offset: int = 0,
    size: Sequence[int] | None = None,
    stride: Sequence[int] | None = None,
) -> Tensor:
    """Makes this tensor show the memory of a storage or another tensor; with no source, none."""
    if self.requires_grad and _C.is_grad_enabled():
        raise RuntimeError("set_: this tensor requires grad; call set_ under no_grad()")
    if source is None:
        source = self.new_empty(0)
    if getattr(source, "dtype", self.dtype) is not self.dtype:
        raise RuntimeError(f"set_: a {self.dtype} tensor cannot show {source.dtype} elements")
    if is_storage(source):
        memory, start = source.untyped()._tensor, source.untyped()._start
        if start % self.itemsize:
            raise RuntimeError(f"set_: the storage is not aligned for {self.dtype}; clone() it first")
        start, size = start // self.itemsize, (source.nbytes() // self.itemsize,) if size is None else size
    elif not isinstance(source, _C.TensorBase):
        raise TypeError(f"set_: expected a storage or a tensor, not {type(source).__name__}")
    elif size is None:
        self.data = source
        return self
    else:
        memory, start = source, source.storage_offset()
    stride = stride or [math.prod(size[dim + 1 :]) for dim in range(len(size))]
    self.data = _C.reinterpret(memory, self.dtype, size, stride, start + storage_offset)
    return self
