"""Runs a workload on Rushlight or on PyTorch, each time in a new process."""

from __future__ import annotations

import json
import math
import os
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

WORKLOADS = (
    "gpt_train",
    "cnn_train",
    "policy_train",
    "llama_decode",
    "encoder_serve",
    "resnet_serve",
    "heat_stencil",
    "nbody",
)
TOLERANCE = 1e-3


@dataclass
class Framework:
    """How to start a Python in which `import torch` means this framework."""

    command: list[str]
    environment: dict[str, str] = field(default_factory=dict)

    def output(self, *arguments: str) -> str:
        """The last line that Python prints with these arguments. A failure ends this program."""
        command = [*self.command, *arguments]
        try:
            run = subprocess.run(
                command, env={**os.environ, **self.environment}, capture_output=True, text=True
            )
        except OSError as error:
            sys.exit(f"cannot run {command[0]}: {error.strerror}")
        if run.returncode:
            sys.exit(f"{run.stderr}\n{' '.join(command)} ended with status {run.returncode}")
        return run.stdout.splitlines()[-1]

    def measure(self, workload: str, mode: str, rounds: int) -> dict[str, Any]:
        """What `workloads/run.py` reports."""
        script = Path(__file__).with_name("measure.py")
        return json.loads(self.output(str(script), workload, mode, "--rounds", str(rounds)))


def rushlight() -> Framework:
    """The Rushlight that is installed for this Python."""
    return Framework([sys.executable, "-m", "rushlight"])


def pytorch(python: str) -> Framework:
    """PyTorch, set up to run at its best."""
    # By default glibc returns large blocks to the system, and every large result then faults its pages in.
    framework = Framework([python], {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 34)})
    # Without this library, conda-forge's Inductor silently generates scalar code.
    sleef = Path(framework.output("-c", "import sys; print(sys.prefix)"), "lib", "libsleef.so.3")
    if sleef.exists():
        framework.environment["LD_PRELOAD"] = str(sleef)
    return framework


def largest_error(ours: Sequence[float], theirs: Sequence[float]) -> float:
    """The largest relative difference between two runs' `values`. It is infinite if one is not a number."""
    errors = [abs(got - want) / max(abs(want), sys.float_info.min) for got, want in zip(ours, theirs)]
    return max(errors) if len(ours) == len(theirs) and all(map(math.isfinite, errors)) else math.inf
