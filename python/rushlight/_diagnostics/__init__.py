"""What compiled code has been doing: the events behind `explain`, `recompiles` and the trace log.

This file is all that `import rushlight` loads; the rest waits for the first event.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Callable, TypeVar

from .. import _C

if TYPE_CHECKING:
    from .explanation import Explanation
    from .findings import Recompile

_Function = TypeVar("_Function")

# The extension's events name a file by its place here.
source_files: list[str] = []


class RecompileWarning(UserWarning):
    """A function has been compiled or traced again and again."""


RecompileWarning.__module__ = "rushlight.compiler"


class Site:
    """One result of `compile` or `jit`. The extension keeps its history, which a copy does not inherit."""

    def __init__(self, name: str, traces: bool = False) -> None:
        self.name = name.encode(errors="backslashreplace").decode().replace("\0", " ")
        self.traces = traces
        self.retraces = 0
        self.entries: list[_C.JitEntry] = []  # The traces that `jit` replays.
        self.handle = _C.new_site(self.name, traces)

    @classmethod
    def of(cls, function: Any, traces: bool = False) -> Site:
        return cls(name_of(function), traces)

    def mark(self, wrapper: _Function) -> _Function:
        """Tells `explain` that `wrapper` needs no compiling."""
        vars(wrapper)["_compile_site"] = self
        return wrapper

    def __reduce__(self) -> tuple[Any, ...]:
        return Site, (self.name, self.traces)


def name_of(function: Any) -> str:
    """A function's name, or a module's class."""
    name = getattr(getattr(function, "func", function), "__qualname__", None)
    return name.rpartition("<locals>.")[2] if isinstance(name, str) else type(function).__name__


def split_place(text: str) -> tuple[str, int]:
    file, _, line = text.rpartition(":")
    return (file, int(line)) if line.isdecimal() else (text, 0)


def report_trace(
    site: Site, reason: str | None, place: str, guards: Sequence[tuple[str, str]], seconds: float
) -> None:
    """Notes that `jit` has just traced a function. `reason` is None for its first trace.

    Each guard is a text and a place, and a place is `file:line`.
    """
    from . import events

    events.report_trace(site, reason, place, guards, seconds)


def explain(function: Callable[..., Any]) -> Callable[..., Explanation]:
    """`explain(f)(*args)` calls `f` once, compiled, and tells what that did.

    The result has the plans, the breaks, what was fused, the guards and the times; print it to read them.
    `f` may be a function, a module, or what `compile` or `jit` made of one.
    """
    from .explanation import explain_call

    if not callable(function):
        raise TypeError(f"explain: expected a function or a module, not {type(function).__name__}")
    return lambda *args, **kwargs: explain_call(function, args, kwargs)


def recompiles() -> list[Recompile]:
    """This process's last 1,000 recompiles and retraces, oldest first, each with its reason and line."""
    from . import events

    events.deliver()
    return list(events.recent_recompiles)


def _receive(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    from . import events

    events.deliver((function, args, kwargs))


def start() -> None:
    """Called once, when the package is whole."""
    # Frames give a file's name as its code has it, which `__file__` need not be.
    package = os.path.dirname(os.path.dirname(sys._getframe().f_code.co_filename))
    _C.watch(os.path.join(package, ""), source_files, _receive)
    folder = os.environ.get("RUSHLIGHT_TRACE") or os.environ.get("TORCH_TRACE")
    if folder:
        from .log import start_log

        start_log(folder)
