"""The older interface to `rushlight.profiler`."""

from __future__ import annotations

import contextlib
import os
from typing import Any

from .._missing import missing_name_hook
from ..profiler import DeviceType, EventList, FunctionEvent, FunctionEventAvg, record_function
from ..profiler._session import Session

__all__ = ["DeviceType", "EventList", "FunctionEvent", "emit_itt", "emit_nvtx", "profile", "record_function"]
__getattr__ = missing_name_hook(__name__)


class profile:
    """Records operators, launches and compiling while it is entered, if it is `enabled`."""

    def __init__(
        self,
        enabled: bool = True,
        *,
        use_cuda: bool = False,
        use_device: str | None = None,
        record_shapes: bool = False,
        with_flops: bool = False,
        profile_memory: bool = False,
        with_stack: bool = False,
        with_modules: bool = False,
        use_kineto: bool = False,
        use_cpu: bool = True,
        experimental_config: Any = None,
        acc_events: bool = False,
    ) -> None:
        self.enabled, self.acc_events = enabled, acc_events
        self._session = Session(record_shapes, profile_memory, with_stack, with_flops)
        self._found: list[FunctionEvent] | None = None

    def __enter__(self) -> profile | None:
        if not self.enabled:
            return None
        self._session.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self.enabled:
            self._found = (self._found if self.acc_events and self._found else []) + self._session.stop()

    def __str__(self) -> str:
        return "<a profile that has not ended>" if self._found is None else self.table()

    @property
    def function_events(self) -> EventList:
        """The events, in the order that they started."""
        if self._found is None:
            raise RuntimeError("profile: there are no events until the profiler has been entered and left")
        return self._session.events(self._found)

    @property
    def self_cpu_time_total(self) -> float:
        """The microseconds inside all events."""
        return self.function_events.self_cpu_time_total

    def table(self, sort_by: str | None = None, row_limit: int = 100, **layout: Any) -> str:
        """Each event as a row; see `EventList.table`."""
        return self.function_events.table(sort_by, row_limit, **layout)

    def key_averages(
        self,
        group_by_input_shape: bool = False,
        group_by_stack_n: int = 0,
        group_by_overload_name: bool = False,
    ) -> EventList:
        """Totals for each name."""
        return self.function_events.key_averages(group_by_input_shape, group_by_stack_n)

    def total_average(self) -> FunctionEventAvg:
        """The sum of all events."""
        return self.function_events.total_average()

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Writes JSON for Perfetto or chrome://tracing."""
        self.function_events.export_chrome_trace(path)

    def export_stacks(self, path: str | os.PathLike[str], metric: str = "self_cpu_time_total") -> None:
        """Writes the input of a flame graph. It needs `with_stack`."""
        self.function_events.export_stacks(path, metric)


def emit_nvtx(enabled: bool = True, record_shapes: bool = False) -> contextlib.AbstractContextManager[None]:
    """Rushlight sends no marks to NVIDIA's profiler, so `enabled` must be false."""
    return _refused("emit_nvtx", enabled)


def emit_itt(enabled: bool = True, record_shapes: bool = False) -> contextlib.AbstractContextManager[None]:
    """Rushlight sends no marks to Intel's profiler, so `enabled` must be false."""
    return _refused("emit_itt", enabled)


def _refused(name: str, enabled: bool) -> contextlib.AbstractContextManager[None]:
    if enabled:
        raise NotImplementedError(f"Rushlight does not have {name}; use profile")
    return contextlib.nullcontext()
