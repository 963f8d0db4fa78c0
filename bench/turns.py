"""Processes that take turns at being timed, so that a slow spell of the machine falls on all of them."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from frameworks import Framework

HERE = Path(__file__).parent


class Contender:
    """Runs a script that prints a line of JSON when it is ready, and then one for each line that it reads.

    Between its turns it is stopped, so that its idle threads cannot spin.
    """

    def __init__(self, framework: Framework, script: str, *arguments: str) -> None:
        self.command = [*framework.command, str(HERE / script), *arguments]
        self.environment = {**os.environ, **framework.environment}

    def __enter__(self) -> Contender:
        self.process = subprocess.Popen(
            self.command,
            env=self.environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        try:
            self.greeting = self.answer()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def answer(self) -> Any:
        line = self.process.stdout.readline()
        if not line:
            raise SystemExit(f"{' '.join(self.command)} ended early")
        os.killpg(self.process.pid, signal.SIGSTOP)
        return json.loads(line)

    def tell(self, line: str) -> None:
        os.killpg(self.process.pid, signal.SIGCONT)
        print(line, file=self.process.stdin, flush=True)

    def ask(self, line: str = "") -> Any:
        self.tell(line)
        return self.answer()


class MachineLimits:
    """The most arithmetic and memory traffic that any call of `measure` has found."""

    def __init__(self) -> None:
        self.gflops = self.gigabytes = 0.0
        self.folder = tempfile.TemporaryDirectory()
        self.program = Path(self.folder.name, "limits")

    def measure(self) -> None:
        if not self.program.exists():
            flags = "-std=c++20", "-O2", "-march=native", "-ffp-contract=fast", "-pthread"
            subprocess.run(["c++", *flags, HERE / "machine_limits.cpp", "-o", self.program], check=True)
        gflops, gigabytes = map(float, subprocess.check_output([self.program]).split())
        self.gflops, self.gigabytes = max(self.gflops, gflops), max(self.gigabytes, gigabytes)

    def __str__(self) -> str:
        return f"The machine's limits: {self.gflops:.0f} GFLOP/s, {self.gigabytes:.1f} GB/s"
