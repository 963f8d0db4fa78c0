"""Prints the devices, libraries and caches that Rushlight finds, and why any is unavailable."""

from __future__ import annotations

import argparse
import platform
import sys
from collections.abc import Iterator

from . import _C, __version__, cache
from ._compat.cpu import get_cpu_capability
from ._gpu.platforms import FIRST_PLACES, accelerator_type, describe
from .distributed._backends import is_gloo_available, nccl_version


def _device_lines(kind: str) -> Iterator[str]:
    problems = []
    for index in range(len(describe(kind).devices) if kind == "cuda" else 0):
        try:
            _C.has_gemm(FIRST_PLACES[kind] + index)
        except RuntimeError as error:
            problems.append(str(error))
    found = describe(kind)
    yield f"{kind}: {'available' if found.devices else 'unavailable'}"
    for index, each in enumerate(found.devices):
        yield (
            f"  {kind}:{index}: {each.name} ({each.architecture}), {each.total_memory / 2**30:.1f} GiB"
            + (f", {each.multi_processor_count} compute units" if each.multi_processor_count else "")
            + ("" if each.is_gpu else ", a processor")
        )
    yield from (f"  {role}: {library}" for role, library in found.libraries)
    yield from (f"  {problem}" for problem in (*found.problems, *problems))


def _engine_lines() -> Iterator[str]:
    yield f"gloo: {'available' if is_gloo_available() else 'unavailable: this build has RUSHLIGHT_GLOO off'}"
    try:
        yield f"nccl: {'.'.join(map(str, nccl_version()))}"
    except RuntimeError as error:
        yield f"nccl: unavailable: {error}"


def _lines() -> Iterator[str]:
    yield f"Rushlight {__version__}, on {platform.python_implementation()} {platform.python_version()}"
    yield f"cpu: {_C.get_num_threads()} threads, {platform.machine()}, vectors: {get_cpu_capability()}"
    for kind in FIRST_PLACES:
        yield from _device_lines(kind)
    try:
        yield f"accelerator: {accelerator_type() or 'none'}"
    except ValueError as error:
        yield f"accelerator: {error}"
    yield from _engine_lines()
    yield from cache._description()


def _main() -> None:
    argparse.ArgumentParser(prog="python -m rushlight.info", description=__doc__).parse_args()
    sys.stdout.writelines(f"{line}\n" for line in _lines())


if __name__ == "__main__":
    _main()
