"""Shows, clears, exports or imports the cache of compiled GPU kernels.

An export is a zip file with one member for each entry. Entries are code: import only what you trust.
"""

from __future__ import annotations

import argparse
import contextlib
import os
import re
import sys
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from . import _C, _files

_ENTRY, _PARTIAL = re.compile("[0-9a-f]{64}"), re.compile(r"partial-\w{6}")
_FORMAT = b"rushlight cache 1"  # The archive's comment.
_MOST_ENTRY_BYTES = 256 << 20


def _files_named(pattern: re.Pattern[str]) -> list[Path]:
    folder = _C.describe_disk_cache()[0]
    names = os.listdir(folder) if folder and os.path.isdir(folder) else []
    return [Path(folder, name) for name in sorted(names) if pattern.fullmatch(name)]


def _require_usable() -> None:
    _, most_bytes, obstacle = _C.describe_disk_cache()
    if obstacle or not most_bytes:
        raise ValueError(f"the cache is off: {obstacle or 'RUSHLIGHT_CACHE_MB is 0'}")


def _description() -> Iterator[str]:
    folder, most_bytes, _ = _C.describe_disk_cache()
    try:
        _require_usable()
        sizes = []
        for path in _files_named(_ENTRY):
            with contextlib.suppress(FileNotFoundError):  # Another process may be trimming.
                sizes.append(path.stat().st_size)
        yield f"disk cache: {folder}, {len(sizes)} entries, {sum(sizes) / 2**20:.1f} of {most_bytes >> 20} MB"
    except (OSError, ValueError) as error:
        yield f"disk cache: {error}"
    remote = _C.describe_remote_cache()
    if remote is None:
        yield "remote cache: none; RUSHLIGHT_REMOTE_CACHE would name one"
        return
    address, is_authenticated, obstacle = remote
    trust = (
        "authenticated" if is_authenticated else "only checksummed, as RUSHLIGHT_REMOTE_CACHE_KEY is not set"
    )
    yield f"remote cache: {address}, " + (f"unavailable: {obstacle}" if obstacle else f"entries are {trust}")


def _clear() -> str:
    entries = _files_named(_ENTRY)
    for path in entries + _files_named(_PARTIAL):
        path.unlink(missing_ok=True)
    return f"removed {len(entries)} entries"


def _export(target: str) -> str:
    _require_usable()
    count = 0
    with _files.replacing(target) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.comment = _FORMAT
        for path in _files_named(_ENTRY):
            with contextlib.suppress(FileNotFoundError):
                if _C.check_cache_entry(path.name, entry := path.read_bytes(), False):
                    archive.writestr(zipfile.ZipInfo(path.name), entry, zipfile.ZIP_DEFLATED)
                    count += 1
    return f"exported {count} entries to {target}"


def _import(source: str) -> str:
    _require_usable()
    with zipfile.ZipFile(source) as archive:
        if archive.comment != _FORMAT:
            raise ValueError(f"{source} is not an exported cache, or comes from a newer Rushlight")
        members = archive.infolist()
        if (total := sum(member.file_size for member in members)) > _C.describe_disk_cache()[1]:
            raise ValueError(
                f"{source} holds {total >> 20} MB, more than the cache may; raise RUSHLIGHT_CACHE_MB"
            )
        for member in members:
            with archive.open(member) as file:
                entry = file.read(_MOST_ENTRY_BYTES)
            if not (
                _ENTRY.fullmatch(member.filename) and _C.check_cache_entry(member.filename, entry, False)
            ):
                raise ValueError(f"{source} is damaged at {member.filename[:70]!r}; export it again")
            if not _C.check_cache_entry(member.filename, entry, True):
                raise ValueError(f"cannot store the entries in {_C.describe_disk_cache()[0]}")
    return f"imported {len(members)} entries"


def _main() -> None:
    parser = argparse.ArgumentParser(prog="python -m rushlight.cache", description=__doc__)
    commands = parser.add_subparsers(dest="command")
    commands.add_parser("show", help="say where the caches are and what they hold (the default)")
    commands.add_parser("clear", help="remove every entry from the disk")
    commands.add_parser("export", help="write the entries to a file").add_argument("file")
    commands.add_parser("import", help="add the entries of such a file").add_argument("file")
    args = parser.parse_args()
    try:
        if args.command in ("export", "import"):
            print((_export if args.command == "export" else _import)(args.file))
        else:
            print(_clear() if args.command == "clear" else "\n".join(_description()))
    except (OSError, ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        sys.exit(f"cannot {args.command} the cache: {error}")


if __name__ == "__main__":
    _main()
