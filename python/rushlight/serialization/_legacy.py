"""The formats before PyTorch 1.6: a run of pickles followed by the storages, and before that a tar file."""

from __future__ import annotations

import pickle
import struct
import tarfile
from collections.abc import Iterable
from typing import Any

from .._shapes import MAX_RANK
from ._container import Container, Extent, Stream
from ._errors import CheckpointError, corrupt
from ._names import element_type_named
from ._unpickler import Scan
from ._zip import write_all

_MAGIC = 0x1950A86A20F9469CFC6C
_VERSION = 1001
_MACHINE = {
    "protocol_version": _VERSION,
    "little_endian": True,
    "type_sizes": {"short": 2, "int": 4, "long": 4},
}
_BINARY_MAGIC, _TEXT_MAGIC = _MAGIC.to_bytes(10, "little"), b"%d" % _MAGIC


def is_start_of_pickles(start: bytes) -> bool:
    """Whether a file that starts so is a run of pickles, in any protocol."""
    return _BINARY_MAGIC in start[:24] or _TEXT_MAGIC in start[:26]


def write(file: Any, pickled: bytes, storages: Iterable[tuple[str, int, Iterable[bytes]]]) -> None:
    """Writes each storage, given as its key, its count of elements and its pieces."""
    storages = list(storages)
    for header in _MAGIC, _VERSION, _MACHINE:
        write_all(file, pickle.dumps(header, 2))
    write_all(file, pickled)
    write_all(file, pickle.dumps([key for key, _, _ in storages], 2))
    for _, count, pieces in storages:
        write_all(file, count.to_bytes(8, "little"))
        for piece in pieces:
            write_all(file, piece)


def _next(stream: Stream, kind: type, what: str) -> Any:
    value = Scan(stream).load()
    if type(value) is not kind:
        raise corrupt(f"{what} is {type(value).__name__}, not {kind.__name__}")
    return value


def read_pickles(stream: Stream) -> Container:
    """Finds the storages, which needs their dtypes, and so a first pass over the pickle that runs nothing."""
    _next(stream, int, "its magic number")
    if (version := _next(stream, int, "its version")) != _VERSION:
        raise CheckpointError(
            f"its format has version {version % 2**32}, but Rushlight reads only {_VERSION}"
        )
    _next(stream, dict, "its description of the machine")  # The elements are little-endian on any.
    begin, scan = stream.tell(), Scan(stream)
    scan.load()
    pickled = stream.read_at(begin, stream.tell() - begin)
    kinds = {
        saved[2]: element_type_named(saved[1])
        for saved in scan.persistent_ids
        if type(saved) is tuple and len(saved) > 4 and saved[0] == "storage" and type(saved[2]) is str
    }
    storages = {}
    for key in _next(stream, list, "its list of storages"):
        if type(key) is not str or key not in kinds or key in storages:
            raise corrupt("it lists a storage twice, or one that it does not use")
        storages[key] = stream.skip(stream.read_int() * kinds[key].itemsize)
    return Container(pickled, storages, stream.tell())


def _fields(value: Any, count: int, what: str) -> Any:
    if type(value) is not tuple or len(value) != count or type(value[0]) is not int:
        raise corrupt(f"the description of {what} is not {count} fields that start with its key")
    return value


def _tar_storages(stream: Stream) -> tuple[dict[str, Extent], dict[int, tuple[Any, ...]]]:
    """The places of the storages; and for each, and each view of one, its persistent id and offset."""
    extents, described = {}, {}
    for _ in range(_next(stream, int, "its count of storages")):
        key, location, kind = _fields(Scan(stream).load(), 3, "a storage")
        count, dtype = stream.read_int(), element_type_named(kind)
        extents[str(key)] = stream.skip(count * dtype.itemsize)
        described[key] = ("storage", dtype, str(key), location, count), 0
    for view in _next(stream, list, "its list of views"):
        key, whole, offset, _ = _fields(view, 4, "a view")
        if type(whole) is not int or whole not in described or type(offset) is not int:
            raise corrupt("it has a view of a storage that it lacks")
        described[key] = described[whole][0], described[whole][1] + offset
    return extents, described


def read_tar(stream: Stream) -> Container:
    """The format of the first releases, which some published weights still have."""
    try:
        with tarfile.open(fileobj=stream.file, mode="r:") as archive:
            parts = {member.name: member for member in archive}
    except (tarfile.TarError, ValueError, OverflowError, MemoryError) as error:
        raise CheckpointError(f"it is a tar archive that is truncated or corrupt ({error})") from None
    if not parts.keys() >= {"storages", "tensors", "pickle"}:
        raise CheckpointError(
            f"it is a tar archive, but not one that torch.save wrote: it holds {list(parts)[:5]!r:.300}; "
            "if a checkpoint is among those, extract it"
        )
    stream.seek(parts["storages"].offset_data)
    extents, described = _tar_storages(stream)
    stream.seek(parts["tensors"].offset_data)
    tensors = {}
    for _ in range(_next(stream, int, "its count of tensors")):
        key, storage, _ = _fields(Scan(stream).load(), 3, "a tensor")
        rank = stream.read_int() % 2**32  # The other four bytes are junk.
        if rank > MAX_RANK or type(storage) is not int or storage not in described:
            raise corrupt("it has a tensor with too many dimensions, or with no storage")
        *numbers, offset = struct.unpack(f"<{2 * rank + 1}q", stream.read(16 * rank + 8))
        saved, start = described[storage]
        tensors[str(key)] = saved, start + offset, tuple(numbers[:rank] or [0]), tuple(numbers[rank:] or [1])
    pickled = stream.read_at(parts["pickle"].offset_data, parts["pickle"].size)
    return Container(pickled, extents, stream.end, tensors)
