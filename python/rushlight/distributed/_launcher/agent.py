"""What the launchers of a job's machines agree on, through a store that the first one serves."""

from __future__ import annotations

import argparse
import contextlib
import os
import signal
import sys
import tempfile
import time
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from .._errors import DistError, DistNetworkError
from .._stores import PrefixStore, TCPStore, attempts
from .options import parse
from .workers import Guardian, Workers

# After one rank fails, the others get this long to say what they saw.
_LAST_WORDS_SECONDS = 2.0
_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT)


class _Signalled(BaseException):
    pass


def _say(text: str) -> None:
    with contextlib.suppress(OSError):
        print(f"rushlight launcher: {text}", file=sys.stderr, flush=True)


class _Agent:
    def __init__(self, options: argparse.Namespace, guardian: Guardian) -> None:
        self._options, self._guardian = options, guardian
        self._server, self._node = self._open_store()
        self._store = PrefixStore("launcher", self._server)
        # The launchers restart together, so they must agree on how often.
        own = f"--nnodes {options.nodes} --rdzv-id {options.rdzv_id} --max-restarts {options.max_restarts}"
        if (agreed := self._store.compare_set("job", "", own).decode()) != own:
            raise DistError(f"this machine was given {own}, but another {agreed}")
        if self._node < 0:
            self._node = self._store.add("joined", 1)
        if self._node >= options.nodes or self._store.add(f"node{self._node}", 1) > 1:
            raise DistError(
                f"another machine is node {min(self._node, options.nodes - 1)} already; check --node-rank"
            )
        self._counts = [int(count) for count in self._meet("workers", str(options.workers))]

    def _open_store(self) -> tuple[TCPStore, int]:
        """And this machine's place, or -1 if it is to take the next."""
        options = self._options
        chooses = options.rdzv_backend == "c10d" and options.nodes > 1
        place = options.host, options.port, None
        timeout = timedelta(seconds=options.join_seconds)
        if chooses:
            with contextlib.suppress(DistNetworkError):  # Whichever can listen there is first.
                return TCPStore(*place, True, timeout), 0
        node = -1 if chooses else options.node_rank
        return TCPStore(*place, node == 0, timeout), node

    def _meet(self, name: str, value: str = "") -> list[bytes]:
        """Waits for all machines, and gives what each has said."""
        keys = [f"{name}/{node}" for node in range(self._options.nodes)]
        self._store.set(keys[self._node], value)
        for _ in attempts(self._options.join_seconds):
            if self._store.check(keys):
                return self._store.multi_get(keys)
            if self._store.check(["abandoned"]):
                raise DistError(self._store.get("abandoned").decode())
        missing = [node for node, key in enumerate(keys) if not self._store.check([key])]
        raise DistError(
            f"node {', '.join(map(str, missing))} did not join within {self._options.join_seconds:g} s"
        )

    def _environment(self, attempt: int) -> dict[str, str]:
        options, size = self._options, sum(self._counts)
        values = {
            "WORLD_SIZE": size,
            "ROLE_WORLD_SIZE": size,
            "LOCAL_WORLD_SIZE": options.workers,
            "GROUP_RANK": self._node,
            "GROUP_WORLD_SIZE": options.nodes,
            "ROLE_NAME": options.role,
            "MASTER_ADDR": options.host,
            "MASTER_PORT": self._server.port,
            "RUSHLIGHT_AGENT_PORT": self._server.port,
            "TORCHELASTIC_RESTART_COUNT": attempt,
            "TORCHELASTIC_MAX_RESTARTS": options.max_restarts,
            "TORCHELASTIC_RUN_ID": options.rdzv_id,
            "TORCHELASTIC_USE_AGENT_STORE": True,
        }
        return {name: str(value) for name, value in values.items()}

    def _watch(self, workers: Workers, attempt: int) -> str | None:
        """Until some rank of the job fails, which it describes, or all have ended."""
        failed, ended = f"failed{attempt}", [f"ended{attempt}/{node}" for node in range(self._options.nodes)]
        deadline = None
        while True:
            are_done = workers.are_done()
            if failure := workers.failure():
                if workers.has_killed_rank():
                    self._store.compare_set(f"killed{attempt}", "", failure)
                return self._store.compare_set(failed, "", failure).decode()
            for key in (failed, "abandoned"):
                if self._store.check([key]):
                    return self._store.get(key).decode()
            if are_done:
                self._store.set(ended[self._node], "")
                deadline = deadline or time.monotonic() + self._options.join_seconds
                if self._store.check(ended) or time.monotonic() > deadline:
                    return None
            time.sleep(self._options.monitor_interval)

    def _attempt(self, attempt: int) -> str | None:
        self._meet(f"start{attempt}")
        workers = Workers(self._options, self._guardian, sum(self._counts[: self._node]))
        seconds, number = _LAST_WORDS_SECONDS, signal.SIGTERM
        try:
            workers.start(self._environment(attempt), attempt)
            return self._watch(workers, attempt)
        except _Signalled as signalled:
            seconds, number = 0, signalled.args[0]
            raise
        finally:
            workers.stop(seconds, number)

    def run(self) -> int:
        try:
            for attempt in range(self._options.max_restarts + 1):
                if (failure := self._attempt(attempt)) is None:
                    return 0
                # A rank that was killed is the cause, though another machine may have spoken first.
                seconds = 3 * self._options.monitor_interval + 0.5 if self._options.nodes > 1 else 0
                if any(self._store.check([f"killed{attempt}"]) for _ in attempts(seconds)):
                    failure = self._store.get(f"killed{attempt}").decode()
                left = self._options.max_restarts - attempt
                _say(
                    failure
                    + (f"; starting all ranks again, {attempt + 1} of {left + attempt}" if left else "")
                )
            return 1
        except BaseException as error:
            with contextlib.suppress(DistError):
                self._store.set_timeout(timedelta(seconds=1))
                why = (
                    f"got {signal.Signals(error.args[0]).name}"
                    if isinstance(error, _Signalled)
                    else f"failed: {error}"
                )
                self._store.compare_set("abandoned", "", f"the launcher of node {self._node} {why}")
            raise
        finally:
            self._leave()

    def _leave(self) -> None:
        """The store must outlast the others' last questions."""
        with contextlib.suppress(DistError):
            self._store.add("left", 1)
            for _ in attempts(_LAST_WORDS_SECONDS + 3 if self._node == 0 else 0):
                if self._store.add("left", 0) >= self._options.nodes:
                    break


def _interrupt(number: int, frame: Any) -> None:
    raise _Signalled(number)


def launch(arguments: Sequence[str] | None, is_legacy: bool = False) -> int:
    """Gives the exit status."""
    options = parse(arguments, is_legacy)
    if any(options.redirects + options.tee):
        os.makedirs(options.log_dir or tempfile.gettempdir(), exist_ok=True)
        options.log_dir = tempfile.mkdtemp(prefix="rushlight_", dir=options.log_dir)
        _say(f"logs are in {options.log_dir}")
    guardian = Guardian()
    # One that is ignored, as under nohup, stays so.
    handlers = {
        each: signal.signal(each, _interrupt) for each in _SIGNALS if signal.getsignal(each) != signal.SIG_IGN
    }
    try:
        return _Agent(options, guardian).run()
    except _Signalled as signalled:
        return 128 + signalled.args[0]
    except (DistError, OSError) as error:
        _say(str(error))
        return 1
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        guardian.dismiss()
