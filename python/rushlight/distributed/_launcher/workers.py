"""The ranks of one attempt on this machine. Each leads a process group, so that its children end with it."""

from __future__ import annotations

import argparse
import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from typing import IO, Any

from ... import _C
from ...multiprocessing.spawn import _describe_exit


def _signal_group(leader: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, number)


class Guardian:
    """A process that kills the ranks if the launcher is killed. It hears of that when their pipe closes."""

    def __init__(self) -> None:
        reader, self._writer = os.pipe()
        self._pid = os.fork()
        if self._pid == 0:
            try:
                os.setsid()
                os.close(self._writer)
                self._watch(reader)
            finally:
                os._exit(0)
        os.close(reader)

    @staticmethod
    def _watch(reader: int) -> None:
        leaders = ""
        for line in os.fdopen(reader):
            leaders = line
        for leader in leaders.split():
            _signal_group(int(leader), signal.SIGKILL)

    def guard(self, leaders: list[int]) -> None:
        with contextlib.suppress(BrokenPipeError):
            os.write(self._writer, f"{' '.join(map(str, leaders))}\n".encode())

    def dismiss(self) -> None:
        os.close(self._writer)
        os.waitpid(self._pid, 0)


def _copy_lines(source: IO[bytes], path: str, console: Any, prefix: bytes) -> None:
    with source, open(path, "wb", buffering=0) as log:
        for line in source:
            log.write(line)
            if console is not None:
                with contextlib.suppress(OSError):
                    os.write(console, prefix + line)


class Workers:
    def __init__(self, options: argparse.Namespace, guardian: Guardian, first_rank: int) -> None:
        self._options, self._guardian, self._first_rank = options, guardian, first_rank
        self._processes: list[subprocess.Popen[bytes]] = []
        self._copiers: list[threading.Thread] = []

    def _command(self, local_rank: int) -> list[str]:
        options = self._options
        python = [] if options.no_python else [sys.executable, "-u", *["-m"] * options.module]
        return [
            *python,
            options.script,
            *[f"--local-rank={local_rank}"] * options.passes_rank,
            *options.arguments,
        ]

    def start(self, shared: dict[str, str], attempt: int) -> None:
        options = self._options
        threads = os.environ.get("OMP_NUM_THREADS") or str(max(_C.get_num_threads() // options.workers, 1))
        for local_rank in range(options.workers):
            rank = str(self._first_rank + local_rank)
            own = {"RANK": rank, "ROLE_RANK": rank, "LOCAL_RANK": str(local_rank), "OMP_NUM_THREADS": threads}
            logged = options.redirects[local_rank] | options.tee[local_rank]
            process = subprocess.Popen(
                self._command(local_rank),
                env={**os.environ, **shared, **own},
                stdout=subprocess.PIPE if logged & 1 else None,
                stderr=subprocess.PIPE if logged & 2 else None,
                start_new_session=True,
            )
            self._processes.append(process)
            self._guardian.guard([each.pid for each in self._processes])
            for stream, name, source in ((1, "stdout", process.stdout), (2, "stderr", process.stderr)):
                if source is not None:
                    self._log(source, stream, f"attempt_{attempt}/{local_rank}/{name}.log", local_rank)

    def _log(self, source: IO[bytes], stream: int, name: str, local_rank: int) -> None:
        options = self._options
        path = os.path.join(options.log_dir, name)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        is_shown = options.tee[local_rank] & stream and local_rank in (options.shown or [local_rank])
        arguments = source, path, stream if is_shown else None, f"[{options.role}{local_rank}]:".encode()
        self._copiers.append(threading.Thread(target=_copy_lines, args=arguments, daemon=True))
        self._copiers[-1].start()

    def are_done(self) -> bool:
        return all(process.poll() is not None for process in self._processes)

    def has_killed_rank(self) -> bool:
        return any((process.returncode or 0) < 0 for process in self._processes)

    def failure(self) -> str | None:
        """A rank that was killed comes first, since the others fail because of it."""
        ended = [(process.poll() or 0, place) for place, process in enumerate(self._processes)]
        code, place = min((entry for entry in ended if entry[0]), default=(0, 0))
        return (
            f"rank {self._first_rank + place} (pid {self._processes[place].pid}) {_describe_exit(code)}"
            if code
            else None
        )

    def _wait(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not self.are_done() and time.monotonic() < deadline:
            time.sleep(0.01)

    def stop(self, first_seconds: float, number: int = signal.SIGTERM) -> None:
        """Gives the ranks a moment to end by themselves, then signals them, and at last kills them."""
        try:
            self._wait(first_seconds)
            for process in self._processes:
                _signal_group(process.pid, number)
                _signal_group(process.pid, signal.SIGCONT)  # A stopped process would not hear it.
            self._wait(self._options.shutdown_timeout)
        finally:
            for process in self._processes:
                _signal_group(process.pid, signal.SIGKILL)
                process.wait()
            self._guardian.guard([])
        for copier in self._copiers:
            copier.join(1)
