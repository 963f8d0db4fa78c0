"""Messages between a loader and a worker.

Each is one packet, so a process that dies while sending leaves no half of one to wait for. A message too
large for a packet goes into a file in memory, and the packet carries that file's descriptor.
"""

from __future__ import annotations

import array
import contextlib
import io
import os
import pickle
import socket
from typing import IO, Any

from .... import _C
from ...._storage_bytes import memory_file, pieces_of
from ...._tensor import Tensor

_PACKET_BYTES = 16 << 10
_LENGTH_BYTES = 8
_MSG_NOSIGNAL = getattr(socket, "MSG_NOSIGNAL", 0x4000)  # PyPy lacks the name.


def _spilled(offset: int, dtype: Any, size: tuple[int, ...]) -> Tensor:
    raise pickle.UnpicklingError("this tensor's elements are in the file that came with its message")


class _Writer(pickle.Pickler):
    """Writes large tensors straight to the file, ahead of the pickle."""

    def __init__(self, pickled: io.BytesIO, files: contextlib.ExitStack) -> None:
        super().__init__(pickled, pickle.HIGHEST_PROTOCOL)
        self._files = files
        self.file: IO[bytes] | None = None

    def opened_file(self) -> IO[bytes]:
        self.file = self.file or self._files.enter_context(memory_file())
        return self.file

    def reducer_override(self, obj: Any) -> Any:
        if type(obj) is not Tensor or obj.nbytes < _PACKET_BYTES:
            return NotImplemented
        if obj.requires_grad or vars(obj) or not obj.is_contiguous():
            return NotImplemented
        file = self.opened_file()
        offset = file.tell()
        file.writelines(pieces_of(obj, obj.storage_offset() * obj.itemsize, obj.nbytes))
        return _spilled, (offset, obj.dtype, tuple(obj.shape))


class _Reader(pickle.Unpickler):
    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self._descriptor = file.fileno()

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        descriptor = self._descriptor
        return (lambda *place: _C.read_file(descriptor, *place)) if found is _spilled else found


def open_pair() -> tuple[socket.socket, socket.socket]:
    """The two ends of a channel."""
    ends = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    for end in ends:
        end.settimeout(None)  # Whatever `socket.setdefaulttimeout` was told.
    return ends


def send(end: socket.socket, message: Any) -> bool:
    """Sends any object that can be pickled. Returns whether the other end was still there."""
    with contextlib.ExitStack() as files:
        pickled = io.BytesIO()
        writer = _Writer(pickled, files)
        writer.dump(message)
        packet, attached = b"", []
        if writer.file is None and pickled.tell() <= _PACKET_BYTES:
            packet = pickled.getvalue()
        else:
            file = writer.opened_file()
            packet = file.tell().to_bytes(_LENGTH_BYTES, "little")
            file.write(pickled.getbuffer())
            file.flush()
            attached = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", [file.fileno()]))]
        try:
            end.sendmsg([packet], attached, _MSG_NOSIGNAL)
        except ConnectionError:
            return False
        return True


class Packet:
    """A message that has arrived. Opening it is a step of its own, since that can fail."""

    def __init__(self, end: socket.socket) -> None:
        try:
            self._data, attached, self._flags, _ = end.recvmsg(_PACKET_BYTES, socket.CMSG_SPACE(4))
        except ConnectionError:
            self._data, attached, self._flags = b"", [], 0
        descriptors = array.array("i", attached[0][2] if attached else b"")
        self._file = os.fdopen(descriptors[0], "rb") if descriptors else None
        self.is_end = not self._data

    def open(self) -> Any:
        """The object that was sent."""
        if self._flags & socket.MSG_CTRUNC:
            raise RuntimeError(
                "DataLoader cannot receive a batch: too many files are open; raise `ulimit -n`"
            )
        if self._file is None:
            return pickle.loads(self._data)
        with self._file as file:
            file.seek(int.from_bytes(self._data, "little"))
            return _Reader(file).load()

    def discard(self) -> None:
        """Frees the message unread."""
        if self._file is not None:
            self._file.close()
