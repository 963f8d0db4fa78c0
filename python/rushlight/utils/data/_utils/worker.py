"""What runs in a loader's worker process. It answers each list of keys with one message, in order."""

from __future__ import annotations

import enum
import os
import pickle
import queue
import random
import signal
import socket
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from importlib.util import find_spec
from multiprocessing import connection, reduction
from typing import Any, Callable, NamedTuple

from .... import _C
from ...._storage_bytes import memory_file
from ....random import manual_seed
from . import channel
from .fetch import Fetcher, Source

CHECK_SECONDS = 0.5  # Between looks at whether the other process lives.
GRACE_SECONDS = 3.0  # For the batch in hand, once the loader has gone.


class WorkerInfo(NamedTuple):
    """Which worker this process is, and its own copy of the data set."""

    id: int
    num_workers: int
    seed: int
    dataset: Any


_worker_info: WorkerInfo | None = None


def get_worker_info() -> WorkerInfo | None:
    """In a loader's worker, its `id`, `num_workers`, `seed` and `dataset`. Elsewhere, None."""
    return _worker_info


class Signal(enum.Enum):
    """The messages that are neither keys nor batches."""

    NEW_EPOCH = 1
    STREAM_ENDED = 2


class _Verbatim(str):
    """A KeyError shows the repr of its message, which would put a traceback on one line."""

    def __repr__(self) -> str:
        return str(self)


class Failure:
    """An exception on its way to the loader."""

    def __init__(self, error: BaseException, worker: int) -> None:
        self._kind = next(filter(self._can_travel, type(error).__mro__))
        details = "".join(traceback.format_exception(type(error), error, error.__traceback__))
        self._text = f"Caught {type(error).__name__} in DataLoader worker process {worker}.\n{details}"

    @staticmethod
    def _can_travel(kind: type) -> bool:
        try:
            return bool(pickle.dumps(kind))
        except (pickle.PicklingError, AttributeError):  # A function defined it.
            return False

    def as_exception(self) -> BaseException:
        """One of the same class, if that can be made from a message."""
        try:
            return self._kind(_Verbatim(self._text) if issubclass(self._kind, KeyError) else self._text)
        except Exception:
            return RuntimeError(self._text)


class Job:
    """What a worker needs of its loader.

    Where it must be pickled, it travels in a file. Python writes a new process's arguments to a pipe, and
    would wait there for ever if they were large and the process died while starting.
    """

    def __init__(self, source: Source, worker_init_fn: Callable[[int], Any] | None) -> None:
        self._contents = source, worker_init_fn
        self._file: Any = None

    def __getstate__(self) -> Any:
        self._file = memory_file()
        reduction.dump(self._contents, self._file, pickle.HIGHEST_PROTOCOL)
        self._file.seek(0)
        return reduction.DupFd(self._file.fileno())

    def __setstate__(self, descriptor: Any) -> None:
        self._file = os.fdopen(descriptor.detach(), "rb")

    def open(self) -> tuple[Source, Callable[[int], Any] | None]:
        """The source and the `worker_init_fn`, in the worker."""
        if self._file is None:
            return self._contents
        with self._file as file:
            return pickle.load(file)

    def close(self) -> None:
        """Frees the loader's hold on the file, once the worker has started."""
        if self._file is not None:
            self._file.close()


def _tasks_from(end: socket.socket, parent: int | None) -> Iterator[channel.Packet]:
    """A thread receives them, so that the loader can always send, and a stuck worker does not outlive it."""
    packets: queue.SimpleQueue[channel.Packet | None] = queue.SimpleQueue()
    is_over = threading.Event()

    def receive() -> None:
        while parent is None or os.getppid() == parent:
            if connection.wait([end], CHECK_SECONDS):
                packet = channel.Packet(end)
                if packet.is_end:
                    break
                packets.put(packet)
        is_over.set()
        packets.put(None)
        time.sleep(GRACE_SECONDS)
        os._exit(0)

    threading.Thread(target=receive, name="DataLoader tasks", daemon=True).start()
    return iter(lambda: None if is_over.is_set() else packets.get(), None)


def _seed_everything(base_seed: int, index: int) -> None:
    random.seed(base_seed + index)
    manual_seed(base_seed + index)
    # If the data set imports NumPy only later, its stream should still follow from the seed.
    if "numpy" in sys.modules or find_spec("numpy"):
        import numpy

        numpy.random.seed(numpy.random.SeedSequence([index, base_seed]).generate_state(4))


class _Worker:
    def __init__(self, job: Job, index: int, count: int, base_seed: int) -> None:
        global _worker_info
        self._index = index
        self._fetcher: Fetcher | None = None
        self._has_ended = False
        self._broken: Failure | None = None
        try:
            self._source, worker_init_fn = job.open()
            _seed_everything(base_seed, index)
            _worker_info = WorkerInfo(index, count, base_seed + index, self._source.dataset)
            if worker_init_fn is not None:
                worker_init_fn(index)
        except Exception as error:
            self._broken = Failure(error, index)

    def answer(self, task: Any) -> Any:
        if task is Signal.NEW_EPOCH:
            self._fetcher, self._has_ended = None, False
            return task
        if self._broken is not None:
            return self._broken
        if not self._has_ended:
            try:
                self._fetcher = self._fetcher or Fetcher(self._source)
                return self._fetcher.fetch(task)
            except StopIteration:
                if not self._source.is_stream:
                    raise
                self._has_ended = True
        return Signal.STREAM_ENDED


def run(end: socket.socket, job: Job, index: int, count: int, base_seed: int, parent: int | None) -> None:
    """The process's main function. It returns when the channel closes or `parent` has gone."""
    signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C reaches the loader too, which decides.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    _C.set_num_threads(1)
    end.settimeout(None)
    tasks = _tasks_from(end, parent)
    worker = _Worker(job, index, count, base_seed)
    for packet in tasks:
        try:
            channel.send(end, worker.answer(packet.open()))
        except Exception as error:
            channel.send(end, Failure(error, index))
