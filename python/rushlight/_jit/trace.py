"""One traced call of a function."""

from __future__ import annotations

import threading
from typing import Any, Callable, NamedTuple

from .. import _C
from .._diagnostics import Site
from .._pypy import collect_until
from ..random import Generator
from . import arguments, patterns, places, state
from .live import LiveState


class Traced(NamedTuple):
    """A trace that can be replayed, and what explains a call that it does not fit."""

    entry: _C.JitEntry
    argument_summary: dict[str, str]
    number_names: set[str]
    watch_names: list[str]
    generators: set[Generator]


class Trace:
    is_for_export = False

    def __init__(self) -> None:
        self.thread = threading.get_ident()
        self.core = _C.Trace(places.place, self._refuse)
        self.live = LiveState(self.core)
        self.lasting_state: str | None = None  # Why it cannot be replayed.

    def _refuse(self, formula: str) -> None:
        raise places.needs_data(formula, self.core.data_sources(), is_branch=False)

    def run(
        self, function: Callable[..., Any], args: Any, kwargs: Any, is_dynamic: bool, site: Site
    ) -> tuple[Traced, Any]:
        """Gives the trace and the function's result. The caller holds `state.lock`."""
        state.current = self
        _C.forget_data_symbols()
        try:
            traced, result = self._call(function, args, kwargs, is_dynamic, site)
            self._find_lasting_state()
            return traced, result
        finally:
            state.current = None
            self.live.restore()
            self.core.close()

    def _call(
        self, function: Callable[..., Any], args: Any, kwargs: Any, is_dynamic: bool, site: Site
    ) -> tuple[Traced, Any]:
        names = arguments.positional_names(function, len(args))
        summary = summarize(names, args, kwargs)
        self.core.resume()
        taker = arguments.Arguments(self.core, is_dynamic)
        positional = [taker.take(value, name) for name, value in zip(names, args)]
        named = {name: taker.take(value, name) for name, value in kwargs.items()}
        self.live.install()
        result = _C.call_compiled(
            function,
            tuple(stand_in for stand_in, _ in positional),
            {name: stand_in for name, (stand_in, _) in named.items()},
            False,
            True,
            site.handle,
        )
        taker.check_unchanged()

        builder = patterns.Builder()
        result_pattern, effects = builder.pattern(result), self.live.effects(builder)
        self.live.restore_numbers()
        if builder.frozen_class is not None:
            self.lasting_state = (
                f"the call before gave a {builder.frozen_class.__name__} that holds a symbolic number; "
                "return a tuple, a dict or a dataclass"
            )
        keywords = patterns.Parts((), (), dict, tuple(kwargs))
        entry, result = self.core.finish(
            (patterns.SEQUENCE, tuple, tuple(pattern for _, pattern in positional)),
            patterns.container(kwargs, keywords, [pattern for _, pattern in named.values()]),
            self.live.watches,
            result_pattern,
            effects,
            builder.leaves,
        )
        return Traced(entry, summary, taker.number_names, self.live.watch_names, self.live.generators), result

    def _find_lasting_state(self) -> None:
        if self.lasting_state is not None:
            return
        collect_until(lambda: not (self.core.has_lasting_tensors() or _C.has_data_symbols()))
        if self.core.has_lasting_tensors():
            self.lasting_state = (
                "the call before kept a tensor that it made, as in an attribute or a list, and a replay "
                "would not; update a tensor in place, or return it"
            )
        elif _C.has_data_symbols():
            self.lasting_state = (
                "the call before kept a number that it read from a tensor, and a replay would not; return it"
            )
        elif not (self.core.is_repeatable() and self.live.is_repeatable):
            self.lasting_state = "the call before changed state in a way that a replay would not"


def summarize(names: list[str], args: Any, kwargs: Any) -> dict[str, str]:
    found = {"the arguments": f"{len(args)} by position and {list(kwargs)} by name"}
    for name, value in (*zip(names, args), *kwargs.items()):
        arguments.summary(value, name, found)
    return {name: text for name, text in found.items() if not name.startswith("id ")}
