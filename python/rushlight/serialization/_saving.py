"""`save`: objects go into a pickle as PyTorch describes them, and their storages beside it."""

from __future__ import annotations

import io
import os
import pickle
from collections import OrderedDict
from typing import Any, NamedTuple

from .. import _C, _dtypes, _files, _shapes, _utils, return_types
from .._complex.tensor import ComplexTensor
from .._device import device
from .._results import _NamedResults
from .._storage_bytes import pieces_of
from .._tensor import Tensor
from ..nn.parameter import Parameter
from ..random import Generator
from ..storage import TypedStorage, UntypedStorage, untyped_storage
from . import _legacy, _names, _zip
from ._errors import SaveError

DEFAULT_PROTOCOL = 2


class _Stored(NamedTuple):
    key: str
    storage: UntypedStorage
    dtype: _dtypes.dtype | None  # As it was first met. None is untyped.

    @property
    def count(self) -> int:  # type: ignore[override]
        return self.storage.nbytes() // (1 if self.dtype is None else self.dtype.itemsize)

    def pieces(self) -> Any:
        return pieces_of(self.storage._tensor, self.storage._start, self.storage.nbytes())


def _state_of(tensor: Tensor) -> Any:
    getter = getattr(type(tensor), "__getstate__", None)
    return getter(tensor) if getter else vars(tensor) or None


class _Describer:
    """The two methods that a pickler needs, and the storages that they met."""

    def __init__(self, is_legacy: bool) -> None:
        self._is_legacy = is_legacy
        self.stored: dict[tuple[int, int, int], _Stored] = {}

    def _note(self, storage: UntypedStorage, dtype: _dtypes.dtype | None) -> _Stored:
        if dtype is not None and storage.nbytes() % dtype.itemsize:
            dtype = None
        place = storage._tensor._storage_id(), storage._start, storage.nbytes()
        return self.stored.setdefault(place, _Stored(str(len(self.stored)), storage, dtype))

    def persistent_id(self, obj: Any) -> Any:
        if not isinstance(obj, (TypedStorage, UntypedStorage)):
            return None
        if obj.device.type == "meta":
            raise RuntimeError("save: a storage on the device 'meta' has no data; save its tensor instead")
        stored = self._note(obj.untyped(), getattr(obj, "dtype", None))
        kind = UntypedStorage if stored.dtype is None else _names.STORAGE_TYPES[stored.dtype]
        saved = "storage", kind, stored.key, str(obj.device), stored.count
        return (*saved, None) if self._is_legacy else saved

    def _describe_plain(self, tensor: Tensor, requires_grad: bool) -> tuple[Any, tuple[Any, ...]]:
        dtype, size = tensor.dtype, tuple(tensor.shape)
        if tensor.is_meta:
            return _utils._rebuild_meta_tensor_no_storage, (dtype, size, tensor.stride(), requires_grad)
        memory, parts = (
            _C.TensorBase.__new__(Tensor, tensor),
            1 + dtype.is_complex,
        )  # Complex ones become pairs.
        stride = tuple(step // parts for step in memory.stride()[: len(size)])
        storage = untyped_storage(memory)
        arguments: Any = memory.storage_offset() // parts, size, stride, requires_grad, OrderedDict()
        if self._note(storage, dtype).dtype is dtype:
            return _utils._rebuild_tensor_v2, (
                TypedStorage(wrap_storage=storage, dtype=tensor.dtype),
                *arguments,
            )
        return _utils._rebuild_tensor_v3, (storage, *arguments, dtype)

    def _describe_tensor(self, tensor: Tensor) -> Any:
        if hasattr(tensor, "to_local"):  # A DTensor, which says why it cannot be saved.
            return tensor.__reduce_ex__(2)
        plain = ComplexTensor if tensor.is_complex() else Tensor
        kind = Tensor if type(tensor) is plain else vars(type(tensor)).get("_real_class", type(tensor))
        state = _state_of(tensor)
        if isinstance(tensor, Parameter):  # As in PyTorch, a subclass comes back as a Parameter.
            arguments: Any = _C.TensorBase.__new__(plain, tensor), tensor.requires_grad, OrderedDict()
            if state:
                return _utils._rebuild_parameter_with_state, (*arguments, state)
            return _utils._rebuild_parameter, arguments
        maker, arguments = self._describe_plain(tensor, tensor.requires_grad)
        if kind is Tensor and not state:
            return maker, arguments
        return _utils._rebuild_from_type_v2, (maker, kind, arguments, state)

    def reducer_override(self, obj: Any) -> Any:
        kind = type(obj)
        if issubclass(kind, Tensor):
            owner = next(base for base in kind.__mro__ if "__reduce_ex__" in vars(base))
            return self._describe_tensor(obj) if owner.__module__.startswith("rushlight.") else NotImplemented
        if kind is _shapes.Size:
            return kind, (tuple(obj),)
        if issubclass(kind, _NamedResults) and getattr(return_types, kind.__name__, None) is kind:
            return kind, (tuple(obj),)
        if kind is device:
            return kind, (obj.type,) if obj.index is None else (obj.type, obj.index)
        if kind is _shapes.layout:
            return _names._get_layout, (str(obj),)
        if kind is Generator:
            return kind, (obj.device,), (obj.initial_seed(), None, obj.get_state())
        return NotImplemented


def _pickle_of(obj: Any, describer: _Describer, pickle_module: Any, protocol: int) -> bytes:
    class Pickler(pickle_module.Pickler):
        def persistent_id(self, obj: Any) -> Any:
            return describer.persistent_id(obj)

        def reducer_override(self, obj: Any) -> Any:
            recipe = describer.reducer_override(obj)
            inherited = getattr(super(), "reducer_override", None)
            return inherited(obj) if recipe is NotImplemented and inherited else recipe

    buffer = io.BytesIO()
    Pickler(buffer, protocol=protocol).dump(obj)
    return _names.with_torch_names(buffer.getvalue())


def save(
    obj: Any,
    f: Any,
    pickle_module: Any = pickle,
    pickle_protocol: int = DEFAULT_PROTOCOL,
    _use_new_zipfile_serialization: bool = True,
    _disable_byteorder_record: bool = False,
) -> None:
    """Writes an object to a path or a binary file, in PyTorch's format.

    A path is replaced only once the new file is whole. A view is saved with all of its storage, which it
    shares again when loaded; save `tensor.clone()` to keep only its own elements.
    """
    is_path = isinstance(f, (str, os.PathLike))
    if not is_path and not hasattr(f, "write"):
        hint = (
            "; the object comes first, as in save(obj, path)" if isinstance(obj, (str, os.PathLike)) else ""
        )
        raise AttributeError(f"save: expected a path or a file with `write`, not {type(f).__name__}{hint}")
    if isinstance(f, io.TextIOBase):
        raise TypeError("save: the file is open for text; open it with mode 'wb'")
    if pickle_protocol == 0:
        raise ValueError("save: pickle_protocol 0 cannot refer to storages; use 2 or later")
    describer = _Describer(is_legacy=not _use_new_zipfile_serialization)
    pickled = _pickle_of(obj, describer, pickle_module, pickle_protocol)

    def write(file: Any) -> None:
        stored = describer.stored.values()
        if _use_new_zipfile_serialization:
            _zip.write(file, pickled, [(each.key, each.storage.nbytes(), each.pieces()) for each in stored])
        else:
            _legacy.write(file, pickled, [(each.key, each.count, each.pieces()) for each in stored])
        if hasattr(file, "flush"):
            file.flush()

    try:
        if is_path:
            with open(f, "wb") if _files.is_special(f) else _files.replacing(f) as file:
                write(file)
        else:
            write(f)
    except OSError as error:
        if not is_path:
            raise
        message = f"cannot save {os.fsdecode(f)}: "
        message += (error.strerror or str(error)).removeprefix(message)
        raise SaveError(*([message] if error.errno is None else [error.errno, message])) from error
    finally:
        describer.stored.clear()  # The pickler's class is in a cycle, which must not keep the weights alive.
