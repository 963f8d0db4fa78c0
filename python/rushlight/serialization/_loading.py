"""`load`: tells what a file is, and rebuilds its objects around the storages that it holds."""

from __future__ import annotations

import contextlib
import io
import mmap as _mmap
import os
import pickle
from collections.abc import Iterator
from typing import Any

import rushlight

from .. import _C, _dtypes, _files, _utils, safetensors
from .._device import META, device, resolve_device
from .._tensor import Tensor
from ..storage import TypedStorage, UntypedStorage, is_storage, untyped_storage
from . import _legacy, _names, _zip
from ._allowed import Allowed
from ._container import Container, Extent, Stream
from ._errors import CheckpointError, corrupt, truncated
from ._unpickler import SafeUnpickler, Scan

_SNIFFED_BYTES = 512
mmap_options = {"flags": _mmap.MAP_PRIVATE}


def _is_safetensors(start: bytes) -> bool:
    return start[8:9] == b"{" and start[4:8] == bytes(4)  # A length of under 4 GB, and then JSON.


def _read_container(stream: Stream, start: bytes) -> Container:
    if start.startswith(_zip.SIGNATURE):
        return _zip.read(stream)
    if _legacy.is_start_of_pickles(start):
        return _legacy.read_pickles(stream)
    if start[257:262] == b"ustar":
        return _legacy.read_tar(stream)
    if _zip.SIGNATURE.startswith(start) or pickle.dumps(_legacy._MAGIC, 2).startswith(start):
        raise truncated(f"it has only {len(start)} bytes")
    if impostor := _files.describe_impostor(start):
        raise CheckpointError(f"it is not a checkpoint but {impostor}")
    if start.startswith(pickle.PROTO):
        raise CheckpointError("it is a plain pickle, not one that torch.save wrote; read it with pickle.load")
    if not any(start):
        raise corrupt("it starts with zeros, as when a crash or a download left it unfinished")
    raise CheckpointError(f"it is not a checkpoint, or its start is corrupt: it begins with {start[:24]!r}")


def _destination(map_location: Any, location: str) -> device:
    if isinstance(map_location, dict):
        location = map_location.get(location, location)
    elif map_location is not None and not callable(map_location):
        location = map_location
    try:
        return resolve_device(location)
    except RuntimeError as error:
        raise RuntimeError(
            f"load: a tensor would go to the device {str(location)[:50]!r}, which Rushlight lacks on "
            "this machine; pass map_location='cpu'"
        ) from error


class _Storages:
    """Reads each storage when the pickle first names it."""

    def __init__(
        self, stream: Stream, container: Container, map_location: Any, mapped: Tensor | None
    ) -> None:
        self._stream, self._container, self._map_location, self._mapped = (
            stream,
            container,
            map_location,
            mapped,
        )
        self._loaded: dict[str, UntypedStorage] = {}
        self._tensors: dict[str, Tensor] = {}

    def _read(self, key: str, extent: Extent, dtype: _dtypes.dtype) -> Tensor:
        count = extent.nbytes // dtype.itemsize
        # Bools are copied, to make sure that each is 0 or 1.
        can_map = extent.inflate is None and extent.begin % _zip.ALIGNMENT == 0 and dtype is not _dtypes.bool_
        if self._mapped is not None and can_map:
            return _C.storage_part(self._mapped, extent.begin, dtype, count)
        memory, done = _C.empty((count,), dtype), 0
        for piece in extent.pieces(self._stream, f"storage {key[:50]!r}"):
            _C.write_storage(memory, done, piece)
            done += len(piece)
        return memory

    def _restore(self, key: str, extent: Extent, dtype: _dtypes.dtype, location: str) -> UntypedStorage:
        if callable(self._map_location):
            storage = untyped_storage(self._read(key, extent, dtype))
            if (chosen := self._map_location(storage, location)) is None:
                return storage.to(device=_destination(None, location))
            if not is_storage(chosen):
                raise RuntimeError(f"load: map_location must return a storage, not {type(chosen).__name__}")
            return chosen.untyped()
        if (place := _destination(self._map_location, location)) is META:
            return untyped_storage(
                rushlight.empty(extent.nbytes // dtype.itemsize, dtype=dtype, device="meta")
            )
        return untyped_storage(self._read(key, extent, dtype).to(place))

    def _storage(self, kind: Any, key: Any, location: Any, count: Any, view: Any = None) -> Any:
        dtype = _names.element_type_named(kind)
        if type(key) is not str or type(location) is not str or type(count) is not int:
            raise corrupt("a storage's key, device or size is not one")
        if view is not None:
            raise CheckpointError(
                "it has views of storages, which Rushlight does not read; resave it in PyTorch"
            )
        extent = self._container.storages.get(key)
        if extent is None:
            raise corrupt(f"it lacks the storage {key[:50]!r}")
        if count * dtype.itemsize != extent.nbytes and (count or key not in self._loaded):
            claimed = count if abs(count) < 2**64 else "over 2**64"
            raise corrupt(
                f"storage {key[:50]!r} claims {claimed} {dtype} elements, but has {extent.nbytes} bytes"
            )
        if key not in self._loaded:
            self._loaded[key] = self._restore(key, extent, _utils._real_dtype(dtype), location)
        storage = self._loaded[key]
        return storage if kind is UntypedStorage else TypedStorage(wrap_storage=storage, dtype=dtype)

    def persistent_load(self, saved: Any) -> Any:
        if type(saved) is str and saved in self._container.tensors:
            if saved not in self._tensors:
                storage, *geometry = self._container.tensors[saved]
                self._tensors[saved] = _utils._rebuild_tensor(self.persistent_load(storage), *geometry)
            return self._tensors[saved]
        tag = saved[0] if type(saved) is tuple and saved else None
        if type(tag) is str and tag == "storage" and len(saved) in (5, 6):
            return self._storage(*saved[1:])
        if type(tag) is str and tag == "module" and len(saved) == 4:  # A class, and the source that it had.
            return saved[1]
        if isinstance(tag, type) and self._container.tensors:  # The same, in a tar file.
            return tag
        raise corrupt("it refers to something that is not a storage")


def _unpickle_freely(pickled: bytes, storages: _Storages, pickle_module: Any, options: dict[str, Any]) -> Any:
    class Unpickler(pickle_module.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            found = _names.find(module, name)
            return super().find_class(module, name) if found is None else found

    unpickler = Unpickler(io.BytesIO(pickled), **options)
    unpickler.persistent_load = storages.persistent_load
    return unpickler.load()


def _load_safetensors(stream: Stream, path: Any, map_location: Any) -> dict[str, Tensor]:
    place = _destination(map_location, "cpu")
    if path is None:
        tensors = safetensors.load(stream.read(stream.end - stream.start))
    else:
        tensors = safetensors.load_file(path)
    return {name: tensor.to(place) for name, tensor in tensors.items()}


@contextlib.contextmanager
def _opened(f: Any) -> Iterator[tuple[Stream, bytes]]:
    """The file and its first bytes. An error within the block gains the file's name."""
    is_path = isinstance(f, (str, os.PathLike))
    if not is_path and not hasattr(f, "read"):
        hint = "; wrap bytes in io.BytesIO" if isinstance(f, (bytes, bytearray)) else ""
        raise AttributeError(f"load: expected a path or a file with `read`, not {type(f).__name__}{hint}")
    if isinstance(f, io.TextIOBase):
        raise TypeError("load: the file is open for text; open it with mode 'rb'")
    name = f if is_path else getattr(f, "name", None)
    name = os.fsdecode(name) if isinstance(name, (str, os.PathLike)) else "the file"
    with open(f, "rb") if is_path else contextlib.nullcontext(f) as file:
        can_seek = file.seekable() if hasattr(file, "seekable") else hasattr(file, "seek")
        stream = Stream(file if can_seek else io.BytesIO(file.read()))
        if stream.start >= stream.end:
            cause = (
                "it is empty" if stream.end == 0 else "it has been read to its end; rewind it with seek(0)"
            )
            raise EOFError(f"cannot load {name}: {cause}")
        start = stream.read(min(_SNIFFED_BYTES, stream.end - stream.start))
        stream.seek(stream.start)
        try:
            yield stream, start
        except pickle.UnpicklingError as error:
            raise type(error)(f"cannot load {name}: {error}") from error.__cause__


def _wants_weights_only(weights_only: bool | None, pickle_module: Any) -> bool:
    forced, lifted = (
        os.environ.get(name, "").lower() in ("1", "y", "yes", "true")
        for name in ("TORCH_FORCE_WEIGHTS_ONLY_LOAD", "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD")
    )
    if weights_only is None:
        weights_only = pickle_module is None and not lifted
    if (weights_only or forced) and pickle_module is not None:
        raise RuntimeError(
            "load: a pickle_module can run code from the file, which weights_only=True forbids"
        )
    return weights_only or forced


def load(
    f: Any,
    map_location: Any = None,
    pickle_module: Any = None,
    *,
    weights_only: bool | None = None,
    mmap: bool | None = None,
    **pickle_load_args: Any,
) -> Any:
    """Reads what PyTorch's `save` or ours wrote, or a safetensors file, from a path or a binary file.

    No code from the file runs, unless `weights_only` is False. `map_location` is a device, a dict from saved
    devices to others, or a function of a storage and its saved device. With `mmap`, tensors are read from the
    file only as they are used, and their checksums are not verified.
    """
    is_safe = _wants_weights_only(weights_only, pickle_module)
    is_path = isinstance(f, (str, os.PathLike))
    if mmap and not is_path:
        raise ValueError("load: mmap=True needs a path, not an open file")
    if not (map_location is None or isinstance(map_location, (str, device, dict)) or callable(map_location)):
        raise TypeError(f"load: map_location must be a device, a dict or a function, not {map_location!r}")
    options = {"encoding": "utf-8", **pickle_load_args}
    with _opened(f) as (stream, start):
        is_on_disk = is_path and not isinstance(stream.file, io.BytesIO)
        if _is_safetensors(start):
            return _load_safetensors(stream, f if is_on_disk else None, map_location)
        container = _read_container(stream, start)
        is_shared = mmap_options["flags"] == _mmap.MAP_SHARED
        mapped = None
        if mmap and is_on_disk:
            with open(f, "r+b") if is_shared else contextlib.nullcontext(stream.file) as file:
                mapped = _C.map_file(file.fileno(), stream.end, is_shared)
        storages = _Storages(stream, container, map_location, mapped)
        if is_safe:
            options.pop("fix_imports", None)
            result = SafeUnpickler(
                Stream(io.BytesIO(container.pickled)), storages.persistent_load, **options
            ).load()
        else:
            result = _unpickle_freely(container.pickled, storages, pickle_module or pickle, options)
        stream.seek(container.end)
        return result


def get_unsafe_globals_in_checkpoint(f: Any) -> list[str]:
    """The classes and functions that a checkpoint names and `weights_only=True` refuses. It runs none."""
    with _opened(f) as (stream, start):
        if _is_safetensors(start):
            return []
        scan, allowed = Scan(Stream(io.BytesIO(_read_container(stream, start).pickled))), Allowed()
        scan.load()
    return sorted({f"{module}.{name}" for module, name in scan.names if not allowed.has(module, name)})
