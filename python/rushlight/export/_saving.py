"""An exported program as a file. `src/io/file.h` has the format."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any, BinaryIO

from .. import _C, _files
from .._grad_mode import no_grad
from ._calling import convention_from
from .exported_program import ExportedProgram

# The names of attachments.
_CONVENTION, _EXTRA_TEXT, _EXTRA_BYTES = "python", "text/", "bytes/"


def _attachment(name: Any, content: Any) -> tuple[str, bytes]:
    if not isinstance(name, str) or not isinstance(content, (str, bytes)):
        raise TypeError(f"export.save: extra_files must map names to str or bytes, unlike its entry {name!r}")
    return (
        (_EXTRA_TEXT + name, content.encode()) if isinstance(content, str) else (_EXTRA_BYTES + name, content)
    )


def _write_all(file: BinaryIO, piece: bytes) -> None:
    while piece:
        count = file.write(piece)
        piece = b"" if count is None else piece[count:]


def save(
    ep: ExportedProgram,
    f: _files.Path | BinaryIO,
    *,
    extra_files: Mapping[str, str | bytes] | None = None,
    opset_version: Any = None,
    pickle_protocol: int = 2,
) -> None:
    """Writes the graph, its guards and its weights. An earlier file is replaced only by a complete one."""
    if not isinstance(ep, ExportedProgram):
        raise TypeError(f"export.save: expected what export gives, not a {type(ep).__name__}")
    graph = ep._runner.graph
    attachments = [(_CONVENTION, ep._runner.convention.to_bytes())]
    attachments += [_attachment(*entry) for entry in (extra_files or {}).items()]
    with no_grad():
        weights = [weight.cpu() for weight in graph.weights_of(ep._tensors())]
    if not isinstance(f, (str, os.PathLike)):
        return graph.save(lambda piece: _write_all(f, piece), weights, attachments)
    with open(f, "wb") if _files.is_special(f) else _files.replacing(f) as file:
        graph.save(file.write, weights, attachments)


def load(
    f: _files.Path | BinaryIO,
    *,
    extra_files: dict[str, Any] | None = None,
    expected_opset_version: Any = None,
) -> ExportedProgram:
    """Reads and verifies a file onto the CPU, and fills in `extra_files`. It imports nothing."""
    if not isinstance(f, (str, os.PathLike)):
        graph, tensors = _C.load_program(f.read(), False)
    else:
        with open(f, "rb") as file:
            is_path = os.path.isfile(f)
            graph, tensors = _C.load_program(os.fsencode(f) if is_path else file.read(), is_path)
    attachments = dict(graph.attachments())
    convention = convention_from(attachments.get(_CONVENTION, b""), *map(len, graph.names()))
    for name, content in attachments.items():
        if extra_files is not None and name.startswith((_EXTRA_TEXT, _EXTRA_BYTES)):
            is_text = name.startswith(_EXTRA_TEXT)
            extra_files[name.partition("/")[2]] = content.decode(errors="replace") if is_text else content
    return ExportedProgram(graph, tensors, convention)
