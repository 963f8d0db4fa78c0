"""The zip format: a folder that holds `data.pkl`, and each storage uncompressed in `data/KEY`."""

from __future__ import annotations

import functools
import struct
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from typing import Any

from .._storage_bytes import PIECE_BYTES
from ._container import Container, Extent, Stream
from ._errors import CheckpointError, corrupt, truncated

SIGNATURE = b"PK\x03\x04"
ALIGNMENT = 64
_WRITTEN_VERSION = 3
_READ_VERSIONS = range(1, 11)
_LOCAL_HEADER = struct.Struct("<4s22xHH")
_ZIP_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    struct.error,
    EOFError,
    ValueError,
    RuntimeError,
    OverflowError,
)
_MOST_INFLATION = 1032  # The best that deflate can do.


class _Sink:
    """Gives `zipfile` nothing but `write`, so that offsets count from here and any stream will do."""

    def __init__(self, file: Any) -> None:
        self.file = file
        self.written = 0

    def write(self, data: bytes) -> int:
        if self.file is not None:
            try:
                write_all(self.file, data)
            except BaseException:
                self.file = None  # What `zipfile` writes as it unwinds would make the wreck look whole.
                raise
        self.written += len(data)
        return len(data)

    def flush(self) -> None:
        pass


def write_all(file: Any, data: bytes) -> None:
    """An unbuffered file may take only a part."""
    while isinstance(count := file.write(data), int) and 0 < count < len(data):
        data = data[count:]


def write(file: Any, pickled: bytes, storages: Iterable[tuple[str, int, Iterable[bytes]]]) -> None:
    """Writes each storage, given as its key, size and pieces, at a multiple of 64 bytes."""
    records = [
        ("data.pkl", len(pickled), [pickled]),
        ("byteorder", 6, [b"little"]),
        *((f"data/{key}", nbytes, pieces) for key, nbytes, pieces in storages),
        ("version", 2, [b"%d\n" % _WRITTEN_VERSION]),
    ]
    sink: Any = _Sink(file)
    with zipfile.ZipFile(sink, "w") as archive:
        try:
            for name, nbytes, pieces in records:
                entry, is_large = zipfile.ZipInfo(f"archive/{name}"), nbytes > zipfile.ZIP64_LIMIT // 2
                entry.CRC = entry.compress_size = 0
                padding = -(sink.written + len(entry.FileHeader(is_large)) + 4) % ALIGNMENT
                entry.extra = struct.pack("<2sH", b"FB", padding) + bytes(padding)
                with archive.open(entry, "w", force_zip64=is_large) as record:
                    for piece in pieces:
                        record.write(piece)
                entry.extra = b""  # The index needs no padding.
        except BaseException:
            sink.file = None
            raise


def _open(stream: Stream) -> zipfile.ZipFile:
    try:
        return zipfile.ZipFile(stream.file)
    except (*_ZIP_ERRORS, OSError) as error:
        tail = min(stream.end - stream.start, 1 << 16)
        if b"PK\x05\x06" not in stream.read_at(stream.end - tail, tail)[:-18]:
            raise truncated(f"its {stream.end} bytes start a zip archive, but its index is missing") from None
        raise corrupt(f"its zip index cannot be read ({error})") from None


def _inflated(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Iterator[bytes]:
    try:
        with archive.open(entry) as record:
            yield from iter(lambda: record.read(PIECE_BYTES), b"")
            if record.tell() != entry.file_size:
                raise EOFError("it is too short")
    except _ZIP_ERRORS as error:
        raise corrupt(f"{entry.filename} cannot be decompressed ({error})") from None


def _extent_of(stream: Stream, archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Extent:
    if not stream.start <= entry.header_offset <= stream.end - _LOCAL_HEADER.size:
        raise corrupt(f"its index puts {entry.filename!r} outside the file")
    header = stream.read_at(entry.header_offset, _LOCAL_HEADER.size)
    signature, name_bytes, extra_bytes = _LOCAL_HEADER.unpack(header)
    begin = stream.tell() + name_bytes + extra_bytes
    if signature != SIGNATURE or begin + entry.compress_size > stream.end:
        raise corrupt(f"{entry.filename!r} is not where its index says, or not of that size")
    if entry.flag_bits & 1 or entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise CheckpointError(f"{entry.filename!r} in it is encrypted, or compressed other than by deflate")
    if entry.compress_type == zipfile.ZIP_STORED and entry.file_size == entry.compress_size:
        return Extent(begin, entry.file_size, entry.CRC or None)  # PyTorch can be told to write 0 instead.
    if entry.compress_type == zipfile.ZIP_STORED or entry.file_size > _MOST_INFLATION * entry.compress_size:
        raise corrupt(f"{entry.filename!r} claims {entry.file_size} bytes, but takes {entry.compress_size}")
    return Extent(begin, entry.file_size, inflate=functools.partial(_inflated, archive, entry))


def _find_folder(names: list[str]) -> str:
    pickles = [name for name in names if name.partition("/")[2] == "data.pkl"]
    if len(pickles) == 1:
        folder = pickles[0].removesuffix("data.pkl")
        if folder + "constants.pkl" in names:
            raise CheckpointError(
                "it is a TorchScript archive, from torch.jit.save, which Rushlight cannot run; "
                "in PyTorch, save torch.jit.load(path).state_dict() instead"
            )
        return folder
    if names and all(name.endswith(".npy") for name in names):
        raise CheckpointError("it is not a checkpoint but a NumPy archive; read it with numpy.load")
    raise CheckpointError(
        f"it is a zip archive, but not one that torch.save wrote: it holds {names[:5]!r:.300}, "
        "not one folder with a data.pkl; if a checkpoint is among those, extract it"
    )


def read(stream: Stream) -> Container:
    """Checks the index against the file, and reads the pickle."""
    archive = _open(stream)
    entries = [entry for entry in archive.infolist() if not entry.filename.endswith("/")]
    folder = _find_folder([entry.filename for entry in entries])
    if min(entry.header_offset for entry in archive.infolist()) != stream.start:
        raise corrupt("its index belongs to another archive; a file can hold only one zip checkpoint")
    records = {
        entry.filename.removeprefix(folder): _extent_of(stream, archive, entry)
        for entry in entries
        if entry.filename.startswith(folder)
    }
    if len({entry.filename for entry in entries}) < len(entries):
        raise corrupt("its index repeats a name")
    if sum(entry.compress_size for entry in entries) > stream.end - stream.start:
        raise corrupt("its records overlap")

    def contents(name: str) -> bytes:
        return b"".join(records[name].pieces(stream, name)) if name in records else b""

    version = (contents(".data/version") or contents("version")).strip()
    if not version:
        raise corrupt("it has no record of its format's version")
    if version not in [b"%d" % number for number in _READ_VERSIONS]:
        raise CheckpointError(
            f"its format has version {version[:20].decode(errors='replace')}, "
            f"but Rushlight reads only up to {_READ_VERSIONS[-1]}"
        )
    if contents("byteorder") not in (b"", b"little"):
        raise CheckpointError("it was saved on a big-endian machine, whose files Rushlight does not read")
    storages = {
        name.removeprefix("data/"): place for name, place in records.items() if name.startswith("data/")
    }
    return Container(contents("data.pkl"), storages, stream.end)
