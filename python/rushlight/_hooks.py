"""Registering and removing hooks."""

from __future__ import annotations

import functools
import itertools
import weakref
from collections import OrderedDict
from typing import Any, Callable

_keys = itertools.count()


def _discard(hooks: OrderedDict[int, Any], key: int) -> None:
    hooks.pop(key, None)


class RemovableHandle:
    """Removes a hook, by `remove()` or at the end of a `with` block. It does not keep the owner alive."""

    def __init__(
        self, owner: Any, key: int | None = None, remover: Callable[[Any, int], Any] = _discard
    ) -> None:
        self.id = next(_keys) if key is None else key
        self._owner: Callable[[], Any] | None = weakref.ref(owner)
        self._remover = remover

    def remove(self) -> None:
        """Removes the hook, if it is still there."""
        owner = self._owner() if self._owner else None
        self._owner = None
        if owner is not None:
            self._remover(owner, self.id)

    def __enter__(self) -> RemovableHandle:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()

    def __reduce__(self) -> tuple[Any, ...]:
        # A module may keep its own handles, and its copy's handles must refer to the copied hooks.
        owner = self._owner() if self._owner else None
        return RemovableHandle, (OrderedDict() if owner is None else owner, self.id, self._remover)


def add_hook(hooks: OrderedDict[int, Any], hook: Any, prepend: bool = False) -> RemovableHandle:
    """Puts `hook` last in `hooks`, or first."""
    key = next(key for key in _keys if key not in hooks)  # Unpickled hooks bring their own keys.
    hooks[key] = hook
    hooks.move_to_end(key, last=not prepend)
    return RemovableHandle(hooks, key, _discard)


def _discard_everywhere(hooks: OrderedDict[int, Any], key: int, *, flags: Any) -> None:
    for table in (hooks, *flags):
        table.pop(key, None)


def add_flagged_hook(hooks: OrderedDict[int, Any], hook: Any, prepend: bool, *flags: Any) -> RemovableHandle:
    """As `add_hook`. Each flag is a table and a bool; the table gets the hook's key if that is true."""
    key = add_hook(hooks, hook, prepend).id
    tables = [table for table, wanted in flags if wanted]
    for table in tables:
        table[key] = True
    return RemovableHandle(hooks, key, functools.partial(_discard_everywhere, flags=tables))
