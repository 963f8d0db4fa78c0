"""`profile`, and the schedule that turns it on and off."""

from __future__ import annotations

import enum
import json
import os
import time
import warnings
from collections.abc import Iterable
from typing import Any, Callable

from ._events import EventList, FunctionEvent
from ._session import Session, record_function


class ProfilerActivity(enum.Enum):
    """What can be profiled."""

    CPU = 0
    XPU = 1
    CUDA = 2
    HPU = 3
    MTIA = 4
    PrivateUse1 = 5


class ProfilerAction(enum.Enum):
    """What a schedule asks of one step."""

    NONE = 0
    WARMUP = 1
    RECORD = 2
    RECORD_AND_SAVE = 3


_RECORDING = (ProfilerAction.RECORD, ProfilerAction.RECORD_AND_SAVE)


def supported_activities() -> set[ProfilerActivity]:
    """The activities that give events here."""
    return {ProfilerActivity.CPU}


def schedule(
    *, wait: int, warmup: int, active: int, repeat: int = 0, skip_first: int = 0, skip_first_wait: int = 0
) -> Callable[[int], ProfilerAction]:
    """After `skip_first` steps, cycles of `wait`, `warmup` and `active` steps: `repeat`, or endless."""
    if min(wait, warmup, repeat, skip_first) < 0 or active <= 0:
        raise AssertionError(
            f"schedule: active must be positive and the rest not negative, but wait={wait}, warmup={warmup}, "
            f"active={active}, repeat={repeat} and skip_first={skip_first}"
        )

    def action_at(step: int) -> ProfilerAction:
        cycle, place = divmod(step - skip_first + (wait if skip_first_wait else 0), wait + warmup + active)
        if step < skip_first or 0 < repeat <= cycle or place < wait:
            return ProfilerAction.NONE
        if place < wait + warmup:
            return ProfilerAction.WARMUP
        return ProfilerAction.RECORD if place < wait + warmup + active - 1 else ProfilerAction.RECORD_AND_SAVE

    return action_at


def tensorboard_trace_handler(
    dir_name: str, worker_name: str | None = None, use_gzip: bool = False, use_python_export: bool = False
) -> Callable[[profile], None]:
    """An `on_trace_ready` that writes each cycle's Chrome trace to a new file in `dir_name`."""

    def write(finished: profile) -> None:
        os.makedirs(dir_name, exist_ok=True)
        worker = worker_name or f"{os.uname().nodename}_{os.getpid()}"
        name = f"{worker}.{time.time_ns()}.pt.trace.json{'.gz' if use_gzip else ''}"
        finished.export_chrome_trace(os.path.join(dir_name, name))

    return write


class profile:
    """Records operators, launches and compiling while it is entered, or between `start` and `stop`.

    With a `schedule`, call `step` after each step; `on_trace_ready` gets the profiler after each cycle.
    """

    def __init__(
        self,
        *,
        activities: Iterable[ProfilerActivity] | None = None,
        schedule: Callable[[int], ProfilerAction] | None = None,
        on_trace_ready: Callable[..., Any] | None = None,
        record_shapes: bool = False,
        profile_memory: bool = False,
        with_stack: bool = False,
        with_flops: bool = False,
        with_modules: bool = False,
        experimental_config: Any = None,
        execution_trace_observer: Any = None,
        acc_events: bool = False,
        use_cuda: bool | None = None,
    ) -> None:
        if execution_trace_observer is not None:
            raise NotImplementedError("profile: Rushlight does not have execution_trace_observer")
        self.activities = set(activities or supported_activities())
        for activity in self.activities - supported_activities():
            if not isinstance(activity, ProfilerActivity):
                raise TypeError(f"profile: activities must be members of ProfilerActivity, not {activity!r}")
            warnings.warn(
                f"profile: there is no {activity.name} device, so only the CPU is profiled", stacklevel=2
            )
        self.schedule = schedule or (lambda step: ProfilerAction.RECORD)
        self.on_trace_ready, self.acc_events = on_trace_ready, acc_events
        self.record_shapes, self.profile_memory = record_shapes, profile_memory
        self.with_stack, self.with_flops, self.with_modules = with_stack, with_flops, with_modules
        self.step_num = 0
        self.current_action = self.schedule(0)
        self._marks_steps = schedule is not None
        self._session = Session(record_shapes, profile_memory, with_stack, with_flops)
        self._is_started = self._is_recording = False
        self._step_label: record_function | None = None
        self._found: list[FunctionEvent] | None = None
        self._metadata: dict[str, Any] = {}

    def __enter__(self) -> profile:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def start(self) -> None:
        """Starts, as entering does."""
        if self._is_started:
            raise RuntimeError("profile: this profiler is running already")
        self._begin_step()
        self._is_started = True

    def stop(self) -> None:
        """Stops, and hands an unfinished cycle to `on_trace_ready`."""
        self._is_started = False
        self._end_step(ends_cycle=True)

    def step(self) -> None:
        """Says that the next step starts here."""
        self.step_num += 1
        previous, self.current_action = self.current_action, self.schedule(self.step_num)
        if self._is_started:
            self._end_step(
                previous is ProfilerAction.RECORD_AND_SAVE or self.current_action not in _RECORDING
            )
            self._begin_step()

    def _begin_step(self) -> None:
        if self.current_action not in _RECORDING:
            return
        if not self._is_recording:
            self._session.start()
            self._is_recording = True
        if self._marks_steps:
            self._step_label = record_function(f"ProfilerStep#{self.step_num}").__enter__()

    def _end_step(self, ends_cycle: bool) -> None:
        if self._step_label:
            self._step_label.__exit__()
            self._step_label = None
        if ends_cycle and self._is_recording:
            self._is_recording = False
            kept = self._found if self.acc_events and self._found else []
            self._found = kept + self._session.stop()
            if self.on_trace_ready:
                self.on_trace_ready(self)

    def events(self) -> EventList:
        """The events of the last cycle, or of all with `acc_events`, in the order that they started."""
        if self._found is None:
            raise AssertionError("profile: no cycle has ended yet; stop the profiler, or use on_trace_ready")
        return self._session.events(self._found)

    def key_averages(
        self,
        group_by_input_shape: bool = False,
        group_by_stack_n: int = 0,
        group_by_overload_name: bool = False,
    ) -> EventList:
        """Totals for each name. Grouping needs `record_shapes` or `with_stack`."""
        return self.events().key_averages(group_by_input_shape, group_by_stack_n)

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Writes JSON for Perfetto or chrome://tracing; compressed if `path` ends in `.gz`."""
        self.events().export_chrome_trace(path, self._metadata)

    def export_stacks(self, path: str | os.PathLike[str], metric: str = "self_cpu_time_total") -> None:
        """Writes the input of a flame graph. It needs `with_stack`."""
        if not self.with_stack:
            raise AssertionError("export_stacks: no stacks were recorded; profile with with_stack=True")
        self.events().export_stacks(path, metric)

    def add_metadata(self, key: str, value: str) -> None:
        """Adds a string to the Chrome trace."""
        self._metadata[key] = value

    def add_metadata_json(self, key: str, value: str) -> None:
        """Adds a value, given as JSON, to the Chrome trace."""
        self._metadata[key] = json.loads(value)
