"""Running a function in several processes, which fail together."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import signal
import sys
import threading
import time
import traceback
from multiprocessing import connection
from typing import Any, Callable

from .. import _C

__all__ = [
    "ProcessContext",
    "ProcessException",
    "ProcessExitedException",
    "ProcessRaisedException",
    "SpawnContext",
    "spawn",
    "start_processes",
]

_CHECK_SECONDS = 0.5
_TERMINATE_SECONDS = 30.0


class ProcessException(Exception):
    """One of the processes failed: `error_index` and `pid` say which."""

    def __init__(self, msg: str, error_index: int, error_pid: int) -> None:
        super().__init__(msg)
        self.msg, self.error_index, self.error_pid, self.pid = msg, error_index, error_pid, error_pid

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.msg, self.error_index, self.pid)


class ProcessRaisedException(ProcessException):
    """A process raised an exception, whose traceback is in the message."""


class ProcessExitedException(ProcessException):
    """A process exited with a status other than 0, or was killed."""

    def __init__(
        self, msg: str, error_index: int, error_pid: int, exit_code: int, signal_name: str | None = None
    ) -> None:
        super().__init__(msg, error_index, error_pid)
        self.exit_code, self.signal_name = exit_code, signal_name

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.msg, self.error_index, self.pid, self.exit_code, self.signal_name)


def _signal_name(exit_code: int) -> str | None:
    with contextlib.suppress(ValueError):
        return signal.Signals(-exit_code).name
    return None


def _describe_exit(exit_code: int) -> str:
    if exit_code >= 0:
        return f"terminated with exit code {exit_code}"
    hint = ", as when memory runs out" if exit_code == -signal.SIGKILL else ""
    return f"was killed by signal {_signal_name(exit_code) or -exit_code}{hint}"


def _end_with_parent() -> None:
    first, parent = os.getppid(), multiprocessing.parent_process()
    while os.getppid() == first and parent is not None and parent.is_alive():
        time.sleep(_CHECK_SECONDS)
    os.kill(os.getpid(), signal.SIGINT)  # The function may then save its work.
    time.sleep(_TERMINATE_SECONDS)
    os._exit(1)


def _run(fn: Callable[..., Any], index: int, args: tuple[Any, ...], errors: Any, threads: int) -> None:
    if not os.environ.get("OMP_NUM_THREADS"):
        _C.set_num_threads(min(_C.get_num_threads(), threads))
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:  # As in a shell's background job.
        signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=_end_with_parent, name="parent watch", daemon=True).start()
    try:
        fn(index, *args)
    except KeyboardInterrupt:
        pass  # The parent has gone, or has been interrupted too.
    except Exception:
        errors.send(traceback.format_exc()[-8000:])  # It fits in the pipe, which is read only after the exit.
        sys.exit(1)


class ProcessContext:
    """The processes that `spawn(join=False)` started."""

    def __init__(self, processes: list[Any], error_files: list[Any]) -> None:
        self.processes = processes
        self._errors = error_files

    def pids(self) -> list[int]:
        """Their process ids."""
        return [process.pid for process in self.processes]

    def _wait_for_all(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        for process in self.processes:
            process.join(max(deadline - time.monotonic(), 0))

    def _stop(self, grace_period: float | None) -> None:
        self._wait_for_all(grace_period or 0)
        for process in self.processes:
            process.terminate()
        self._wait_for_all(_TERMINATE_SECONDS if grace_period is None else grace_period)
        for process in self.processes:
            process.kill()
            process.join()

    def _failure_of(self, index: int) -> ProcessException:
        process = self.processes[index]
        with contextlib.suppress(EOFError):
            if self._errors[index].poll():
                message = f"process {index} raised an exception:\n{self._errors[index].recv()}"
                return ProcessRaisedException(message, index, process.pid)
        code = process.exitcode
        message = f"process {index} {_describe_exit(code)}"
        return ProcessExitedException(message, index, process.pid, code, _signal_name(code))

    def join(self, timeout: float | None = None, grace_period: float | None = None) -> bool:
        """Waits until a process ends, and returns whether all have.

        If one failed, the others get `grace_period` seconds, are then terminated, and its failure is raised.
        """
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        running = [process for process in self.processes if process.is_alive()]
        while running and all(process.is_alive() for process in running):
            if any(process.exitcode for process in self.processes) or time.monotonic() >= deadline:
                break
            seconds = min(deadline - time.monotonic(), _CHECK_SECONDS)
            connection.wait([process.sentinel for process in running], seconds)
        codes = [process.exitcode for process in self.processes]
        for index, code in enumerate(codes):
            if code:
                self._stop(grace_period)
                raise self._failure_of(index)
        return None not in codes


SpawnContext = ProcessContext


def start_processes(
    fn: Callable[..., Any],
    args: tuple[Any, ...] = (),
    nprocs: int = 1,
    join: bool = True,
    daemon: bool = False,
    start_method: str = "spawn",
) -> ProcessContext | None:
    """Like `spawn`, by any of Python's start methods."""
    context: Any = multiprocessing.get_context(start_method)
    group, threads = ProcessContext([], []), max(_C.get_num_threads() // max(nprocs, 1), 1)
    try:
        for index in range(nprocs):
            reader, writer = context.Pipe(duplex=False)
            with writer:
                process = context.Process(target=_run, args=(fn, index, args, writer, threads), daemon=daemon)
                process.start()
            group.processes.append(process)
            group._errors.append(reader)
    except BaseException:
        group._stop(0)
        raise
    while join and not group.join():
        pass
    return None if join else group


def spawn(
    fn: Callable[..., Any],
    args: tuple[Any, ...] = (),
    nprocs: int = 1,
    join: bool = True,
    daemon: bool = False,
    start_method: str = "spawn",
) -> ProcessContext | None:
    """Calls `fn(index, *args)` in `nprocs` new processes, which divide this one's threads among them.

    The first failure ends the rest, and is raised.
    """
    return start_processes(fn, args, nprocs, join, daemon, start_method)
