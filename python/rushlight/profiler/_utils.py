"""Private names of PyTorch's that programs use. `ops.profiler` is this module too."""

from __future__ import annotations

from ._session import record_function


def _record_function_enter(name: str, args: str | None = None) -> record_function:
    return record_function(name, args).__enter__()


def _record_function_exit(handle: record_function) -> None:
    handle.__exit__()


def _init_for_cuda_graphs() -> None:
    """There are no CUDA graphs to prepare for."""
