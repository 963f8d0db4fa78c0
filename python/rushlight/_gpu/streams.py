"""Queues of work on a GPU, and marks in them."""

from __future__ import annotations

from typing import Any

from .. import _C
from .._device import current_indices, device, place_of, resolve_gpu


class Stream:
    """A queue whose work runs in order, beside that of others. A `with` block makes it current."""

    _type: str | None = None  # Of device. None is the accelerator's.

    def __init__(self, device: Any = None, priority: int = 0) -> None:
        self.device = resolve_gpu(self._type, device)
        self.stream_id = _C.new_stream(place_of(self.device), priority)
        self._outer: list[tuple[Stream, int]] = []

    @classmethod
    def _numbered(cls, where: device, stream_id: int | None = None) -> Any:
        """By default, the current one."""
        stream = cls.__new__(cls)
        stream.device, stream._outer = where, []
        stream.stream_id = _C.current_stream(place_of(where)) if stream_id is None else stream_id
        return stream

    @property
    def _key(self) -> tuple[int, int]:
        return place_of(self.device), self.stream_id

    @property
    def device_index(self) -> int:
        """Its device's number."""
        return self.device.index or 0

    @property
    def priority(self) -> int:
        """0, or -1 if its work goes first."""
        return _C.stream_priority(*self._key)

    def query(self) -> bool:
        """Whether all its work is done."""
        return _C.is_stream_idle(*self._key)

    def synchronize(self) -> None:
        """Waits for all its work."""
        _C.wait_for_stream(*self._key)

    def record_event(self, event: Event | None = None) -> Event:
        """Marks the end of the work that it has now."""
        event = Event() if event is None else event
        event.record(self)
        return event

    def wait_event(self, event: Event) -> None:
        """Holds back its later work until the event."""
        event.wait(self)

    def wait_stream(self, stream: Stream) -> None:
        """Holds back its later work until what the other stream has now is done."""
        self.wait_event(stream.record_event())

    def _make_current(self) -> None:
        _C.set_stream(*self._key)
        current_indices.of[self.device.type] = self.device_index

    def __enter__(self) -> Stream:
        self._outer.append((Stream._numbered(self.device), current_indices.of[self.device.type]))
        self._make_current()
        return self

    def __exit__(self, *exception: object) -> None:
        stream, index = self._outer.pop()
        stream._make_current()
        current_indices.of[self.device.type] = index

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stream) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __repr__(self) -> str:
        return f"<Stream device={self.device} stream_id={self.stream_id}>"


class Event:
    """A mark in a stream's work."""

    _type: str | None = None
    device: device | None = None  # Once it has been recorded.
    _mark: Any = None

    def __init__(
        self,
        device: Any = None,
        *,
        enable_timing: bool = False,
        blocking: bool = False,
        interprocess: bool = False,
    ) -> None:
        if interprocess:
            raise NotImplementedError("Rushlight lacks events that are shared between processes")
        self._is_timed = bool(enable_timing)
        if device is not None:
            self._type = resolve_gpu(None, device).type

    def _or_current(self, stream: Stream | None) -> Stream:
        kind = self._type if self.device is None else self.device.type
        return Stream._numbered(resolve_gpu(kind, None)) if stream is None else stream

    def record(self, stream: Stream | None = None) -> None:
        """Moves the mark to the end of the work that the stream, by default the current one, has now."""
        stream = self._or_current(stream)
        self._mark, self.device = _C.record_event(stream._key, self._is_timed), stream.device

    def wait(self, stream: Stream | None = None) -> None:
        """Holds back the stream's later work until the mark is reached."""
        if self._mark is not None:
            _C.follow_event(self._or_current(stream)._key, self._mark)

    def query(self) -> bool:
        """Whether the work before the mark is done."""
        return self._mark is None or _C.is_event_done(self._mark)

    def synchronize(self) -> None:
        """Waits for the work before the mark."""
        if self._mark is not None:
            _C.wait_for_event(self._mark)

    def elapsed_time(self, end_event: Event) -> float:
        """The milliseconds from this mark to the other. It waits for both."""
        if not (self._is_timed and end_event._is_timed):
            raise ValueError("elapsed_time: both events must be created with enable_timing=True")
        if self._mark is None or end_event._mark is None:
            raise ValueError("elapsed_time: both events must be recorded first")
        return _C.milliseconds_between(self._mark, end_event._mark)
