"""Runs a workload on Rushlight or on PyTorch, each time in a new process."""

from __future__ import annotations

import hashlib
import json
import math
import os
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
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
TRANSFORMERS = "transformers==5.9.0"
TRANSFORMERS_WORKLOADS = "gpt2_decode", "minilm_encode"
WIDER_WORKLOADS = (
    "lstm_train", "translate_train", "mobile_train", "mobile_serve", "resnet_train", "unet_train",
    "autoencoder_train", "wavenet_train", "odd_train", "vit_train", "long_train", "spelled_out_train",
    "graph_train", "bfloat16_decode", *TRANSFORMERS_WORKLOADS,
)  # fmt: skip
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
        return json.loads(
            self.output(str(ROOT / "bench/workloads/run.py"), workload, mode, "--rounds", str(rounds))
        )

    def with_packages(self, packages: Sequence[str], without_dependencies: Sequence[str] = ()) -> Framework:
        """Installs the packages in a folder of their own under build/, so that no environment changes."""
        tag = self.output("-c", "import sys; print(sys.implementation.cache_tag)")
        names = [*packages, *without_dependencies]
        folder = ROOT / "build" / "libraries" / f"{tag}-{hashlib.sha256(str(names).encode()).hexdigest()[:8]}"
        if not (folder / "ready").exists():
            print(f"Installing {', '.join(names)} in {folder}", flush=True)
            pip = [self.command[0], "-m", "pip", "install", "--quiet", "--no-compile", "--upgrade"]
            subprocess.run([*pip, "--target", folder, *packages], check=True)
            if without_dependencies:
                subprocess.run([*pip, "--target", folder, "--no-deps", *without_dependencies], check=True)
            (folder / "ready").touch()
        return self.with_path(folder)

    def with_backend(self) -> Framework:
        """Also sees this Python's Rushlight and its entry point, but no package beside them."""
        installed, package = metadata.distribution("rushlight"), Path(find_spec("rushlight").origin).parent
        folder = ROOT / "build" / "libraries" / f"backend-{hashlib.sha256(bytes(package)).hexdigest()[:8]}"
        notes = folder / "rushlight.dist-info"
        notes.mkdir(parents=True, exist_ok=True)
        for name in ("METADATA", "entry_points.txt"):
            (notes / name).write_text(installed.read_text(name))
        if not (folder / package.name).is_symlink():
            (folder / package.name).symlink_to(package)
        return self.with_path(folder)

    def with_path(self, folder: Path) -> Framework:
        inherited = {**os.environ, **self.environment}.get("PYTHONPATH")
        paths = os.pathsep.join(filter(None, [str(folder), inherited]))
        return Framework(self.command, {**self.environment, "PYTHONPATH": paths})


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
