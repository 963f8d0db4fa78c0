"""What all of PyTorch's formats come to: a pickle, and the places of the storages that it names."""

from __future__ import annotations

import os
import zlib
from collections.abc import Iterable, Iterator
from typing import IO, Any, Callable, NamedTuple

from .._storage_bytes import PIECE_BYTES
from ._errors import CheckpointError, truncated


class Stream:
    """A seekable binary file, from which nothing larger than what is left can be asked."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file = file
        self.start = file.tell()
        file.seek(0, os.SEEK_END)
        self.end = file.tell()
        self.seek(self.start)

    def seek(self, position: int) -> None:
        self.file.seek(position)
        self._position = position

    def tell(self) -> int:
        return self._position

    def require(self, begin: int, nbytes: int) -> None:
        if not 0 <= nbytes <= self.end - begin:
            raise truncated(f"it has {self.end} bytes, but claims {nbytes} from byte {begin} on")

    def read(self, nbytes: int) -> bytes:
        self.require(self._position, nbytes)
        data = self.file.read(nbytes)
        while len(data) < nbytes:  # An unbuffered file may give less.
            more = self.file.read(nbytes - len(data))
            if not more:
                raise truncated("it shrank while it was being read")
            data += more
        self._position += nbytes
        return data

    def readline(self) -> bytes:
        line = self.file.readline(PIECE_BYTES)
        self._position += len(line)
        if self._position >= self.end and not line.endswith(b"\n"):
            raise truncated("it ends inside its pickle")
        return line

    def read_at(self, begin: int, nbytes: int) -> bytes:
        self.require(begin, nbytes)
        self.seek(begin)
        return self.read(nbytes)

    def read_int(self) -> int:
        return int.from_bytes(self.read(8), "little", signed=True)

    def skip(self, nbytes: int) -> Extent:
        extent = Extent(self._position, nbytes)
        self.require(self._position, nbytes)
        self.seek(self._position + nbytes)
        return extent


class Extent(NamedTuple):
    """Some bytes that are known to lie within the file."""

    begin: int
    nbytes: int
    checksum: int | None = None
    inflate: Callable[[], Iterable[bytes]] | None = None  # If they are compressed.

    def pieces(self, stream: Stream, name: str) -> Iterator[bytes]:
        """The bytes. An error follows the last of them if their checksum is wrong."""
        if self.inflate is not None:
            yield from self.inflate()
            return
        stream.seek(self.begin)
        checksum = 0
        for done in range(0, self.nbytes, PIECE_BYTES):
            piece = stream.read(min(PIECE_BYTES, self.nbytes - done))
            checksum = checksum if self.checksum is None else zlib.crc32(piece, checksum)
            yield piece
        if self.checksum not in (None, checksum):
            raise CheckpointError(
                f"it is corrupt or was altered: the checksum of {name} does not match its bytes"
            )


class Container(NamedTuple):
    """A file whose structure has been checked."""

    pickled: bytes
    storages: dict[str, Extent]
    end: int  # Where another may follow.
    tensors: dict[str, Any] = {}  # noqa: RUF012  Only tar files describe them outside the pickle.
