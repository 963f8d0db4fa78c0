"""Saving and loading in PyTorch's format. docs/files.md describes it."""

from __future__ import annotations

import contextlib
import mmap as _mmap
from collections.abc import Iterable
from typing import Any

from .._missing import missing_name_hook
from . import _allowed, _loading
from ._errors import CheckpointError, SaveError, TruncatedCheckpointError
from ._loading import get_unsafe_globals_in_checkpoint, load
from ._names import _get_layout
from ._saving import DEFAULT_PROTOCOL, save

__all__ = [
    "DEFAULT_PROTOCOL",
    "CheckpointError",
    "SaveError",
    "SourceChangeWarning",
    "TruncatedCheckpointError",
    "add_safe_globals",
    "clear_safe_globals",
    "default_restore_location",
    "get_default_mmap_options",
    "get_safe_globals",
    "get_unsafe_globals_in_checkpoint",
    "load",
    "safe_globals",
    "save",
    "set_default_mmap_options",
]
__getattr__ = missing_name_hook(__name__)


class SourceChangeWarning(Warning):
    """Programs filter this out by name. Rushlight never compares a class with its saved source."""


def add_safe_globals(safe_globals: Iterable[Any]) -> None:
    """Lets `load` use these classes and functions. A pair `(cls, "module.Name")` gives a saved name."""
    for entry in list(safe_globals):
        if isinstance(entry, str) or (isinstance(entry, tuple) and [*map(type, entry[1:])] != [str]):
            raise TypeError(
                f"a safe global is a class or function, or a pair of one and its name, not {entry!r}"
            )
        if entry not in _allowed.safe_globals:
            _allowed.safe_globals.append(entry)


def get_safe_globals() -> list[Any]:
    """What has been allowed."""
    return list(_allowed.safe_globals)


def clear_safe_globals() -> None:
    """Forgets what has been allowed."""
    _allowed.safe_globals.clear()


class safe_globals(contextlib.ContextDecorator):
    """Like `add_safe_globals`, until the end of a `with` block."""

    def __init__(self, safe_globals: Iterable[Any]) -> None:
        self.safe_globals = list(safe_globals)

    def __enter__(self) -> None:
        self._added = [entry for entry in self.safe_globals if entry not in _allowed.safe_globals]
        add_safe_globals(self._added)

    def __exit__(self, *exception: object) -> None:
        _allowed.safe_globals[:] = [entry for entry in _allowed.safe_globals if entry not in self._added]


def default_restore_location(storage: Any, location: str) -> Any:
    """For a `map_location` function: the storage on that device."""
    place = _loading._destination(None, location)
    return storage if storage.device is place else storage.untyped().to(device=place)


def get_default_mmap_options() -> int:
    """How `load(mmap=True)` maps files: `mmap.MAP_PRIVATE` or `mmap.MAP_SHARED`."""
    return _loading.mmap_options["flags"]


class set_default_mmap_options:
    """With `mmap.MAP_SHARED`, writes to mapped tensors reach their file. It can also head a `with` block."""

    def __init__(self, flags: int) -> None:
        if flags not in (_mmap.MAP_PRIVATE, _mmap.MAP_SHARED):
            raise ValueError(f"the flags must be mmap.MAP_PRIVATE or mmap.MAP_SHARED, not {flags!r}")
        self._earlier, _loading.mmap_options["flags"] = get_default_mmap_options(), flags

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        _loading.mmap_options["flags"] = self._earlier
