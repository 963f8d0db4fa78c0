"""`jit` itself: replay a trace that fits the call, or else make one."""

from __future__ import annotations

import contextlib
import functools
import os
import time
from typing import Any, Callable

from .. import _C
from .._diagnostics import Site, report_trace
from ..compiler import _CompiledModule
from ..nn.modules.module import Module
from . import arguments, checking, places, state
from .checking import StaleTraceError
from .trace import Trace, Traced, summarize

__all__ = ["StaleTraceError", "jit"]

MOST_TRACES = 64
_PATIENT_CALLS = 8  # In a row that keep state, after which tracing is tried ever more rarely.
_LONGEST_WAIT_SECONDS = 2  # For another thread's trace, which may itself be waiting for this thread.


class _Traces:
    """The traces of one function. The newest comes first."""

    def __init__(self, function: Callable[..., Any], is_dynamic: bool, is_checked: bool) -> None:
        self.function, self.site = function, Site.of(function, traces=True)
        self._is_dynamic, self._is_checked = is_dynamic, is_checked
        self.entries: list[_C.JitEntry] = []  # What the extension replays. Checking keeps it empty.
        self.site.entries = self.entries
        self._traces: list[tuple[Traced, dict[str, Any]]] = []
        self._lasting_state: str | None = None  # Why the last trace was not kept,
        self._lasting_calls = 0  # and how many calls in a row have left none.

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """For a call that no entry has served."""
        if _C.is_recording():
            return self.function(*args, **kwargs)
        if _C.is_transforming():
            return self._call_compiled(args, kwargs)
        for traced, seen in self._traces if self._is_checked else ():
            if traced.entry.misfit(args, kwargs) is None:
                return checking.call_both(self.function, traced, seen, args, kwargs, self._call_compiled)
        if self._lasting_calls > _PATIENT_CALLS and self._lasting_calls & (self._lasting_calls - 1):
            self._lasting_calls += 1
        elif (lock := state.lock).acquire(timeout=_LONGEST_WAIT_SECONDS):
            try:
                # The lock is re-entrant: a trace of this thread may be suspended.
                if state.current is None and not self._newest_fits(args, kwargs):
                    with contextlib.suppress(arguments.Untraceable):
                        return self._trace(args, kwargs)
            finally:
                lock.release()
        return self._call_compiled(args, kwargs)

    def _newest_fits(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        """It may be one that another thread made while this one waited."""
        return bool(self._traces) and self._traces[0][0].entry.misfit(args, kwargs) is None

    def _call_compiled(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return _C.call_compiled(self.function, args, kwargs, False, True, self.site.handle)

    def _trace(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        reason, place = self._why(args, kwargs)
        seen = checking.python_state(self.function) if self._is_checked else {}
        start, trace = time.perf_counter(), Trace()
        traced, result = trace.run(self.function, args, kwargs, self._is_dynamic, self.site)
        self._lasting_state = trace.lasting_state
        self._lasting_calls = self._lasting_calls + 1 if trace.lasting_state else 0
        if trace.lasting_state is None:
            self._traces = [(traced, seen), *self._traces[: MOST_TRACES - 1]]
            self.entries[:] = [] if self._is_checked else [each.entry for each, _ in self._traces]
        seconds = time.perf_counter() - start
        report_trace(self.site, reason, place or places.place(), traced.entry.guards(), seconds)
        return result

    def _why(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[str | None, str]:
        """The reason for another trace, and the line to blame."""
        if self._lasting_calls or not self._traces:
            # State is usually made once, as by an optimizer's first step, and that is no news.
            return self._lasting_state if self._lasting_calls > 1 else None, ""
        misfits = [(traced.entry.misfit(args, kwargs), traced) for traced, _ in self._traces]
        # A trace that got as far as its guards is the nearest miss.
        misfit, traced = max(
            misfits, key=lambda pair: type(pair[0]) is tuple and (bool(pair[0][0]) + bool(pair[0][1]))
        )
        if isinstance(misfit, int):
            return f"{traced.watch_names[misfit]} changed", ""
        if misfit and misfit[0]:
            return misfit
        now = summarize(arguments.positional_names(self.function, len(args)), args, kwargs)
        for name, before in traced.argument_summary.items():
            is_number = name in traced.number_names and _same_kind(before, now.get(name, ""))
            if now.get(name) != before and not is_number:
                return f"{name}: {now.get(name, 'absent')}, where the trace had {before}", ""
        return "an argument is of another type", ""


def _same_kind(a: str, b: str) -> bool:
    """Whether the texts of two numbers are both of ints or both of floats."""
    return a.lstrip("-").isdecimal() == b.lstrip("-").isdecimal() and b[:1] in "-0123456789"


def _replaying(function: Callable[..., Any], is_dynamic: bool, is_checked: bool) -> Callable[..., Any]:
    traces = _Traces(function, is_dynamic, is_checked)
    replay, entries, site = _C.replay, traces.entries, traces.site.handle

    def jitted(*args: Any, **kwargs: Any) -> Any:
        result = replay(entries, args, kwargs, site, function)
        return traces.call(args, kwargs) if result is entries else result

    return traces.site.mark(jitted if isinstance(function, Module) else functools.wraps(function)(jitted))


class _JittedModule(_CompiledModule):
    """Runs a module under `jit`. A copy traces again."""

    @functools.cached_property
    def _replay(self) -> Any:
        return _replaying(self._orig_mod, *self._settings)

    @property
    def _compile_site(self) -> Site:
        return self._replay._compile_site

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self._replay(*args, **kwargs)

    def __getstate__(self) -> dict[str, Any]:
        saved = getattr(super(), "__getstate__", lambda: vars(self))()
        return {name: value for name, value in saved.items() if name != "_replay"}


def jit(
    function: Callable[..., Any] | None = None, *, dynamic: bool = True, check: bool | None = None
) -> Any:
    """Traces a function or module once, and replays that with no Python for each call that passes its guards.

    Sizes and number arguments are symbolic, unless `dynamic=False`. Tensors that it closes over, modules'
    `training` flags and optimizers' settings are read in each call; all other Python state is frozen.
    With `check=True`, or RUSHLIGHT_JIT_CHECK=1, each call also runs the Python, and raises StaleTraceError if
    the trace would have done otherwise.
    """
    if function is None:
        return functools.partial(jit, dynamic=dynamic, check=check)
    if not callable(function) or isinstance(function, type):
        raise TypeError(f"jit: expected a function or a module, not {function!r}")
    is_checked = os.environ.get("RUSHLIGHT_JIT_CHECK", "0") not in ("", "0") if check is None else bool(check)
    if isinstance(function, Module):
        return _JittedModule(function, bool(dynamic), is_checked)
    return _replaying(function, bool(dynamic), is_checked)
