"""An event file: protocol buffers, each framed by its length and two checksums."""

from __future__ import annotations

import itertools
import os
import socket
import struct
import time
from collections.abc import Sequence

_file_numbers = itertools.count()


def _crc_of_byte(crc: int) -> int:
    for _ in range(8):
        crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    return crc


_CRC_TABLE = [_crc_of_byte(byte) for byte in range(256)]


def _masked_crc32c(data: bytes) -> bytes:
    crc, table = 0xFFFFFFFF, _CRC_TABLE
    for byte in data:
        crc = table[(crc ^ byte) & 255] ^ crc >> 8
    crc ^= 0xFFFFFFFF
    return (((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32).to_bytes(4, "little")


def _varint(value: int) -> bytes:
    value, encoded = value % 2**64, bytearray()
    while value > 127:
        encoded.append(value & 127 | 128)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)


# Each of these encodes one field of a message, by its number. A message is its fields joined.


def integer(number: int, value: int) -> bytes:
    """A protocol buffer's field that holds an integer."""
    return _varint(number << 3) + _varint(value)


def double(number: int, value: float) -> bytes:
    return _varint(number << 3 | 1) + struct.pack("<d", value)


def single(number: int, value: float) -> bytes:
    try:
        return _varint(number << 3 | 5) + struct.pack("<f", value)
    except OverflowError:
        return single(number, value * float("inf"))


def nested(number: int, *parts: bytes) -> bytes:
    """A field that holds bytes, such as another message."""
    return b"".join([_varint(number << 3 | 2), _varint(sum(map(len, parts))), *parts])


def text(number: int, value: str) -> bytes:
    return nested(number, value.encode(errors="replace"))


def packed(number: int, code: str, values: Sequence[float]) -> bytes:
    return nested(number, struct.pack(f"<{len(values)}{code}", *values))


class EventFile:
    """Each event reaches the operating system at once, so a crash loses none and no thread is needed."""

    def __init__(self, folder: str, suffix: str) -> None:
        os.makedirs(folder, exist_ok=True)
        name = f"events.out.tfevents.{int(time.time()):010}.{socket.gethostname()}.{os.getpid()}"
        self._file = open(os.path.join(folder, f"{name}.{next(_file_numbers)}{suffix}"), "ab")  # noqa: SIM115
        self.add(text(3, "brain.Event:2"))

    def add(self, what: bytes, step: int | None = None, walltime: float | None = None) -> None:
        event = double(1, time.time() if walltime is None else walltime)
        event += what if step is None else integer(2, int(step)) + what
        length = len(event).to_bytes(8, "little")
        self._file.write(length + _masked_crc32c(length) + event + _masked_crc32c(event))
        self._file.flush()

    def close(self) -> None:
        self._file.close()

    def __del__(self) -> None:
        if hasattr(self, "_file"):
            self.close()
