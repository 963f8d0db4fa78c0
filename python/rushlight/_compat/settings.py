"""Modules of switches that keep their values and affect nothing."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from types import ModuleType
from typing import Any


@contextlib.contextmanager
def _patched(module: ModuleType, /, *args: Any, **changes: Any) -> Iterator[None]:
    """Takes a name and a value, a dict, or keywords. It is also a decorator."""
    changes.update([args] if len(args) == 2 else args[0] if args else {})
    with contextlib.ExitStack() as undo:
        for path, value in changes.items():
            *groups, name = path.split(".")
            owner = functools.reduce(getattr, groups, module)
            if hasattr(owner, name):
                undo.callback(setattr, owner, name, getattr(owner, name))
            else:
                undo.callback(delattr, owner, name)
            setattr(owner, name, value)
        yield


def fill_settings(module: ModuleType, defaults: dict[str, Any]) -> None:
    """Gives a new module its defaults, and `patch`, which changes some for a while."""
    vars(module).update(defaults, patch=functools.partial(_patched, module))
