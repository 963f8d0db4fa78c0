"""The trace log: one file of JSON lines for each process."""

from __future__ import annotations

import atexit
import json
import linecache
import os
import sys
import time
import warnings
from collections.abc import Iterator
from typing import Any

from .. import _C
from . import events
from .events import Event

FORMAT, VERSION = "rushlight-trace", 1
# Past this size a log takes only totals, and past twice this nothing.
_DETAIL_BYTES = 64 << 20
_RANK_VARIABLES = ("RANK", "OMPI_COMM_WORLD_RANK", "SLURM_PROCID")


def _rank() -> int | None:
    found = (os.environ.get(name, "") for name in _RANK_VARIABLES)
    return next((int(text) for text in found if text.isdecimal()), None)


class _Log:
    """The file is made at the first event, so a process that compiles nothing leaves none."""

    def __init__(self, folder: str) -> None:
        self._folder = os.path.abspath(folder)
        self._file: int | None = None
        self.restart()

    def restart(self) -> None:
        """Also in a forked child, which must not write to its parent's file or repeat its events."""
        if self._file is not None:
            os.close(self._file)
        self._file, self._size, self._is_closed = None, 0, False
        self._start = time.time()
        self._plans: set[int] = set()
        self._lines: set[tuple[str, int]] = set()
        _C.set_logging(True)

    def __call__(self, batch: list[Event]) -> None:
        if self._is_closed:
            return
        lines = [line for event in batch for line in self._lines_for(event)]
        try:
            if lines:
                self._write(lines)
        except OSError as error:
            self._close()
            warnings.warn(
                f"the trace log in {self._folder} stops here: {error}", RuntimeWarning, stacklevel=1
            )

    def _lines_for(self, event: Event) -> Iterator[Event]:
        kind = event["event"]
        if kind == "break" or (self._size > _DETAIL_BYTES and kind not in ("calls", "breaks", "waits")):
            return
        if kind == "plan":
            if event["plan"] in self._plans:
                return
            self._plans.add(event["plan"])
        for at in [
            event.get("at"),
            *(row["at"] for part in ("graph", "guards") for row in event.get(part, ())),
        ]:
            if at and at not in self._lines:
                self._lines.add(at)
                yield {"event": "source", "at": at, "text": linecache.getline(*at).strip()[:200]}
        yield {key: value for key, value in event.items() if key not in ("explained", "describing_seconds")}

    def _open(self) -> int:
        os.makedirs(self._folder, exist_ok=True)
        rank = _rank()
        # Ranks on several machines may share the folder, and containers share process ids.
        name = (
            f"rushlight_{'' if rank is None else f'rank{rank}_'}pid{os.getpid()}_{os.urandom(4).hex()}.jsonl"
        )
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_APPEND
        self._file = os.open(os.path.join(self._folder, name), flags, 0o666)
        process = {
            "pid": os.getpid(),
            "rank": rank,
            "program": os.path.basename(sys.argv[0] if sys.argv else ""),
        }
        self._write(
            [{"event": "start", "format": FORMAT, "version": VERSION, "time": self._start, **process}]
        )
        if "multiprocessing.util" in sys.modules:
            # Its children leave by os._exit, which skips atexit.
            sys.modules["multiprocessing.util"].Finalize(None, _flush, exitpriority=0)
        return self._file

    def _write(self, lines: list[dict[str, Any]]) -> None:
        file = self._open() if self._file is None else self._file
        data = "".join(json.dumps(line, separators=(",", ":")) + "\n" for line in lines).encode()
        was_detailed = self._size <= _DETAIL_BYTES
        self._size += len(data)
        if was_detailed and self._size > _DETAIL_BYTES:
            data += b'{"event":"full"}\n'
        while data:
            data = data[os.write(file, data) :]
        if self._size > 2 * _DETAIL_BYTES:
            self._close()

    def _close(self) -> None:
        self._is_closed = True
        _C.set_logging(False)


def _flush() -> None:
    events.deliver(with_totals=True)


def start_log(folder: str) -> None:
    log = _Log(folder)
    events.listeners.append(log)
    atexit.register(_flush)
    os.register_at_fork(after_in_child=log.restart)
