"""Calls that a program has started, and will wait for later."""

from __future__ import annotations

import functools
import threading
import warnings
from collections.abc import Sequence
from datetime import timedelta
from typing import Any, Callable

from .. import _C
from .._tensor import Tensor
from ..futures import Future
from ._calls import Call
from ._groups import ProcessGroup, get_rank, group_of
from ._stores import seconds_of

# Beyond this many that nobody has waited for, those that have ended are delivered.
_MOST_UNFINISHED = 256


class Work:
    """What `async_op=True` gives. Its outputs are written by `wait`, or by the next blocking call."""

    def __init__(
        self, group: ProcessGroup, call: Call, outputs: Sequence[Tensor], is_pair: bool = False
    ) -> None:
        self._group, self._outputs, self._is_pair = group, list(outputs), is_pair
        self._call: Call | None = call
        self._future: Future[Any] | None = None
        self._source, self._lock = -1, threading.RLock()
        self.needs_host = False  # Whether the program, not only its plan, must wait.
        if len(group._unfinished) >= _MOST_UNFINISHED and not _C.is_recording():
            group._unfinished[0].is_completed()
        group._unfinished.append(self)

    def wait(self, timeout: timedelta | None = None) -> bool:
        """Waits, and writes the outputs. Under `compile` it is the plan that waits."""
        seconds = seconds_of("wait", timeout) if timeout else 0.0
        with self._lock:
            call, self._call = self._call, None
            if call is None:
                return True
            if self in self._group._unfinished:
                self._group._unfinished.remove(self)
            try:
                if self.needs_host or not _C.is_recording():
                    self._source = call.block(seconds)
            except BaseException:
                self._call = call  # Waiting again must fail again, or go on after Ctrl-C.
                raise
            call.write_to(self._outputs)
        if self._future is not None:
            self._future.set_result(self._outputs)
        return True

    def is_completed(self) -> bool:
        """Whether the call has ended. The outputs are then written."""
        if not self._lock.acquire(blocking=False):
            return False
        try:
            return self._call is None or (self._call.is_done() and self.wait())
        finally:
            self._lock.release()

    def result(self) -> list[Tensor]:
        """The outputs."""
        self.wait()
        return self._outputs

    def get_future(self) -> Future[list[Tensor]]:
        """A future of the outputs, which is completed when it is waited for or asked."""
        if self._future is None:
            self._future = Future()
            self._future._advance = lambda blocks: self.wait() if blocks else self.is_completed()
            if self._call is None:
                self._future.set_result(self._outputs)
        return self._future

    def source_rank(self) -> int:
        """The sender's place in the group, for a receive."""
        self.needs_host = True
        self.wait()
        return self._source

    _source_rank = source_rank

    def _settle(self) -> None:
        """Waits, having delivered the earlier collectives, which have ended before this one."""
        for earlier in [work for work in self._group._unfinished if not work._is_pair]:
            earlier.wait()
        if self.needs_host:
            for pair in list(self._group._unfinished):
                pair.is_completed()


def conclude(work: Work, async_op: bool) -> Work | None:
    if async_op:
        return work
    work._settle()
    return None


def among_members(function: Callable[..., Any]) -> Callable[..., Any]:
    """Gives the function a real group, or skips it on a rank that is not a member."""
    place = function.__code__.co_varnames.index("group")

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        found = group_of(args[place] if len(args) > place else kwargs.get("group"))
        if found is None:
            warnings.warn(
                f"{function.__name__}: rank {get_rank()} is not in the group, and skips it", stacklevel=2
            )
            return -1 if function.__name__.startswith("recv") else None
        if len(args) > place:
            return function(*args[:place], found, *args[place + 1 :], **kwargs)
        return function(*args, **{**kwargs, "group": found})

    return call


def checked_tensors(caller: str, name: str, tensors: Any, like: Tensor | None = None) -> list[Tensor]:
    """They must be ordinary tensors, of one dtype and on one device, as `like` is."""
    if not isinstance(tensors, (list, tuple)):
        raise TypeError(f"{caller}: {name} must be a list of tensors, not {type(tensors).__name__}")
    for tensor in tensors:
        if not isinstance(tensor, Tensor):
            raise TypeError(f"{caller}: expected a tensor for {name}, not {type(tensor).__name__}")
        if hasattr(tensor, "to_local"):
            raise TypeError(f"{caller}: {name} is a DTensor; pass its to_local() or full_tensor()")
        like = tensor if like is None else like
        if (tensor.dtype, tensor.device) != (like.dtype, like.device):
            raise ValueError(
                f"{caller}: {name} is {tensor.dtype} on {tensor.device}, but another tensor is {like.dtype} "
                f"on {like.device}; convert it"
            )
    return list(tensors)
