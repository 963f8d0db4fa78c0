"""Reading and writing tensors in the safetensors format.

A file is the header's length in 8 little-endian bytes, a JSON header, and the tensors' bytes with no gaps.
The whole header is checked against the file's size before any tensor is allocated.
"""

from __future__ import annotations

import io
import json
import math
import os
from collections.abc import Mapping
from typing import Any, BinaryIO, NamedTuple

from . import _C, _dtypes, _files
from ._device import resolve_real_device
from ._shapes import MAX_RANK
from ._tensor import Tensor

__all__ = ["SafetensorError", "load", "load_file", "load_metadata", "save", "save_file"]

_DTYPES = {
    "BOOL": _dtypes.bool_,
    "U8": _dtypes.uint8,
    "I8": _dtypes.int8,
    "I16": _dtypes.int16,
    "I32": _dtypes.int32,
    "I64": _dtypes.int64,
    "F16": _dtypes.float16,
    "BF16": _dtypes.bfloat16,
    "F32": _dtypes.float32,
    "F64": _dtypes.float64,
}
_DTYPE_CODES = {kind: code for code, kind in _DTYPES.items()}
_METADATA = "__metadata__"
_LENGTH_BYTES = 8
_MAX_HEADER_BYTES = 100_000_000  # The format's own limit.


class SafetensorError(ValueError):
    """The data is not a complete and consistent safetensors file."""


class _Entry(NamedTuple):
    begin: int  # Offsets from the start of the file.
    end: int
    name: str
    dtype: _dtypes.dtype
    shape: list[int]


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for key, value in pairs:
        if key in result:
            raise ValueError(f"{key!r} appears twice")
        result[key] = value
    return result


def _read_header(stream: BinaryIO, size: int) -> dict[str, Any]:
    start = stream.read(64)
    length = int.from_bytes(start[:_LENGTH_BYTES], "little")
    if length > _MAX_HEADER_BYTES:
        if impostor := _files.describe_impostor(start):
            raise SafetensorError(f"it is not a safetensors file but {impostor}")
        raise SafetensorError(
            f"it is not a safetensors file: its header would be {length} bytes, "
            f"over the limit of {_MAX_HEADER_BYTES}"
        )
    if size < _LENGTH_BYTES + length:
        raise SafetensorError(
            f"it is truncated: it has {size} bytes, but its header needs {_LENGTH_BYTES + length}"
        )
    stream.seek(_LENGTH_BYTES)
    try:
        header = json.loads(stream.read(length).decode(), object_pairs_hook=_without_duplicates)
    except (ValueError, RecursionError) as error:
        raise SafetensorError(f"its header is not valid JSON: {error}") from None
    if not isinstance(header, dict):
        raise SafetensorError("its header is not a JSON object")
    return header


def _are_sizes(values: Any) -> bool:
    return isinstance(values, list) and all(type(value) is int and 0 <= value < 2**63 for value in values)


def _is_text_map(metadata: Any) -> bool:
    return isinstance(metadata, Mapping) and all(
        isinstance(part, str) for item in metadata.items() for part in item
    )


def _parse_entry(name: str, fields: Any, data_start: int) -> _Entry:
    if not isinstance(fields, dict) or not fields.keys() >= {"dtype", "shape", "data_offsets"}:
        raise SafetensorError(f"the entry for {name!r} needs a dtype, a shape and data_offsets")
    code, shape, offsets = fields["dtype"], fields["shape"], fields["data_offsets"]
    if not isinstance(code, str) or code not in _DTYPES:
        raise SafetensorError(
            f"{name!r} has dtype {code!r:.40}, but Rushlight reads only {', '.join(_DTYPES)}"
        )
    if not _are_sizes(shape) or len(shape) > MAX_RANK or math.prod(filter(None, shape)) >= 2**63:
        raise SafetensorError(f"{name!r} has the impossible shape {shape!r:.200}")
    if not _are_sizes(offsets) or len(offsets) != 2 or offsets[0] > offsets[1]:
        raise SafetensorError(f"{name!r} has the impossible data_offsets {offsets!r:.200}")
    needed, given = math.prod(shape) * _DTYPES[code].itemsize, offsets[1] - offsets[0]
    if needed != given:
        raise SafetensorError(f"{name!r}, {code} of shape {shape}, needs {needed} bytes but is given {given}")
    return _Entry(data_start + offsets[0], data_start + offsets[1], name, _DTYPES[code], shape)


def _check_coverage(entries: list[_Entry], data_start: int, size: int) -> None:
    position, previous = data_start, ""
    for entry in entries:
        if entry.begin < position:
            raise SafetensorError(f"the data of {entry.name!r} overlaps that of {previous!r}")
        if entry.begin > position:
            raise SafetensorError(f"{entry.begin - position} bytes before {entry.name!r} belong to no tensor")
        position, previous = entry.end, entry.name
    if position > size:
        raise SafetensorError(f"it is truncated: it has {size} bytes, but its tensors need {position}")
    if position < size:
        raise SafetensorError(f"its last {size - position} bytes belong to no tensor")


def _read_index(stream: BinaryIO, source: str) -> tuple[list[_Entry], dict[str, str]]:
    """The tensors in the order of their data, and the metadata."""
    size = stream.seek(0, os.SEEK_END)
    stream.seek(0)
    try:
        header = _read_header(stream, size)
        metadata = header.pop(_METADATA, None)
        if metadata is not None and not _is_text_map(metadata):
            raise SafetensorError("its metadata does not map strings to strings")
        data_start = stream.tell()
        entries = sorted(_parse_entry(name, fields, data_start) for name, fields in header.items())
        _check_coverage(entries, data_start, size)
    except SafetensorError as error:
        raise SafetensorError(f"cannot load {source}: {error}") from None
    return entries, metadata or {}


def _decode(entries: list[_Entry], read: Any) -> dict[str, Tensor]:
    # A bool's byte must be exactly 0 or 1, which a file does not promise.
    return {
        entry.name: read(entry, _dtypes.uint8) != 0
        if entry.dtype is _dtypes.bool_
        else read(entry, entry.dtype)
        for entry in entries
    }


def load_file(filename: _files.Path, device: Any = "cpu") -> dict[str, Tensor]:
    """The tensors in a file, by name."""
    place = resolve_real_device(device)
    with open(filename, "rb") as file:
        entries, _ = _read_index(file, os.fspath(filename))
        return _decode(
            entries, lambda entry, kind: _C.read_file(file.fileno(), entry.begin, kind, entry.shape).to(place)
        )


def _entries_in(filename: str) -> dict[str, _Entry]:
    with open(filename, "rb") as file:
        return {entry.name: entry for entry in _read_index(file, filename)[0]}


def _read_entry(filename: str, entry: _Entry) -> Tensor:
    with open(filename, "rb") as file:
        read = _decode([entry], lambda _, kind: _C.read_file(file.fileno(), entry.begin, kind, entry.shape))
    return read[entry.name]


def load_metadata(filename: _files.Path) -> dict[str, str]:
    """The strings that were saved with a file's tensors. It reads no tensor."""
    with open(filename, "rb") as file:
        return _read_index(file, os.fspath(filename))[1]


def load(data: bytes) -> dict[str, Tensor]:
    """The tensors in the bytes of a file, by name."""
    entries, _ = _read_index(io.BytesIO(data), "these bytes")
    return _decode(entries, lambda entry, kind: _C.from_buffer(data, kind, entry.shape, entry.begin))


def _encode_header(
    tensors: Mapping[str, Tensor], metadata: Mapping[str, str] | None
) -> tuple[bytes, list[str]]:
    """The bytes before the data, and the order in which the tensors follow."""
    if not isinstance(tensors, Mapping):
        raise TypeError(f"expected a dict of tensors, such as a state_dict(), not {type(tensors).__name__}")
    for name, tensor in tensors.items():
        if not isinstance(name, str) or name == _METADATA:
            raise ValueError(f"a tensor cannot be saved under the name {name!r}")
        if not isinstance(tensor, Tensor):
            raise ValueError(
                f"{name!r} is {type(tensor).__name__}, not a tensor; put other values in metadata"
            )
        if tensor.dtype not in _DTYPE_CODES:
            raise ValueError(f"{name!r} is {tensor.dtype}, which cannot be stored; save view_as_real of it")
    if metadata is not None and not _is_text_map(metadata):
        raise TypeError("metadata must map strings to strings")
    header: dict[str, Any] = {} if metadata is None else {_METADATA: dict(metadata)}
    # The widest elements go first and the header is padded, so that readers can map every tensor aligned.
    names, offset = sorted(tensors, key=lambda name: (-tensors[name].itemsize, name)), 0
    for name in names:
        tensor = tensors[name]
        span = [offset, offset := offset + tensor.nbytes]
        header[name] = {
            "dtype": _DTYPE_CODES[tensor.dtype],
            "shape": list(tensor.shape),
            "data_offsets": span,
        }
    text = json.dumps(header, separators=(",", ":"), ensure_ascii=False).encode()
    text += b" " * (-len(text) % 8)
    if len(text) > _MAX_HEADER_BYTES:
        raise ValueError(
            f"the header would be {len(text)} bytes, over the format's limit of {_MAX_HEADER_BYTES}"
        )
    return len(text).to_bytes(_LENGTH_BYTES, "little") + text, names


def save(tensors: Mapping[str, Tensor], metadata: Mapping[str, str] | None = None) -> bytes:
    """The bytes of a file that holds these tensors."""
    header, names = _encode_header(tensors, metadata)
    return b"".join([header, *(tensors[name]._tobytes() for name in names)])


def save_file(
    tensors: Mapping[str, Tensor], filename: _files.Path, metadata: Mapping[str, str] | None = None
) -> None:
    """Writes tensors of any layout to a file. An earlier file survives a failure or an interruption."""
    header, names = _encode_header(tensors, metadata)
    with _files.replacing(filename) as file:
        file.write(header)
        for name in names:
            file.write(tensors[name]._tobytes())
