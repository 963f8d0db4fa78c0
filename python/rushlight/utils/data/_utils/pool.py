"""A loader's worker processes, as the loader sees them."""

from __future__ import annotations

import contextlib
import os
import socket
import time
import weakref
from collections.abc import Iterable
from multiprocessing import connection
from typing import Any, Callable

from .... import _pypy
from ....multiprocessing.spawn import _describe_exit
from . import channel, worker
from .fetch import Source


def _stop(owner: int, ends: list[socket.socket], processes: list[Any]) -> None:
    if os.getpid() != owner:  # A forked process has copies of these objects, but they are not its workers.
        return
    for end in ends:
        with end, contextlib.suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)  # Closing is not enough: later forks hold this end too.
    deadline = time.monotonic() + worker.GRACE_SECONDS
    try:
        for process in processes:
            if connection.wait([process.sentinel], max(deadline - time.monotonic(), 0)):
                process.join(worker.CHECK_SECONDS)
    finally:
        for process in processes:
            if process.is_alive():
                process.kill()
                process.join()


_MOST_DROPPED_POOLS = 4
_recent_closers: list[weakref.finalize[..., Pool]] = []


def _close_dropped_pools() -> None:
    """On PyPy, each loop that is left early would otherwise keep its processes for an unknown time."""
    _recent_closers[:] = [close for close in _recent_closers if close.alive]
    if len(_recent_closers) >= _MOST_DROPPED_POOLS:
        _recent_closers.clear()
        _pypy.finalize_dropped_objects()


class Pool:
    """The processes end with `close`, when this object is collected, or when this process ends in any way."""

    def __init__(
        self, context: Any, count: int, source: Source, worker_init_fn: Callable[[int], Any] | None, seed: int
    ) -> None:
        _close_dropped_pools()
        self.processes: list[Any] = []
        self._ends: list[socket.socket] = []
        self.close = weakref.finalize(self, _stop, os.getpid(), self._ends, self.processes)
        _recent_closers.append(self.close)
        # A fork server's children have another parent, but only this process holds their channels.
        parent = None if context.get_start_method() == "forkserver" else os.getpid()
        try:
            for index in range(count):
                ours, theirs = channel.open_pair()
                self._ends.append(ours)
                with theirs, contextlib.closing(worker.Job(source, worker_init_fn)) as job:
                    arguments = theirs, job, index, count, seed, parent
                    process = context.Process(target=worker.run, args=arguments, daemon=True)
                    process.start()
                self.processes.append(process)
        except BaseException:
            self.close()
            raise

    def abort(self) -> None:
        """Ends the workers without waiting for their batches."""
        for process in self.processes:
            process.kill()
        self.close()

    def send(self, index: int, task: Any) -> None:
        """Gives a worker a task. If the worker has died, waiting for it says so."""
        channel.send(self._ends[index], task)

    def wait(self, indices: Iterable[int], timeout: float) -> int:
        """The first of these workers to have a message. A `timeout` of 0 is none."""
        wanted = {self._ends[index]: index for index in indices}
        deadline = time.monotonic() + (timeout or float("inf"))
        while True:
            ready = connection.wait(
                list(wanted), max(min(deadline - time.monotonic(), worker.CHECK_SECONDS), 0)
            )
            if ready:
                return next(index for end, index in wanted.items() if end in ready)
            for index, process in enumerate(self.processes):
                if not process.is_alive():
                    raise self._death_of(index)
            if time.monotonic() >= deadline:
                raise TimeoutError

    def receive(self, index: int) -> channel.Packet:
        """The message that `wait` found."""
        packet = channel.Packet(self._ends[index])
        if packet.is_end:
            raise self._death_of(index)
        return packet

    def _death_of(self, index: int) -> RuntimeError:
        process = self.processes[index]
        process.join(worker.GRACE_SECONDS)
        self.abort()
        return RuntimeError(
            f"DataLoader worker (pid {process.pid}) exited unexpectedly: it "
            f"{_describe_exit(process.exitcode)}. To see the fault in this process, use num_workers=0"
        )
