"""Python's `multiprocessing`, in which tensors travel by shared memory."""

import multiprocessing as _python
from multiprocessing import *
from typing import Any as _Any

from .._missing import missing_name_hook as _missing_name_hook
from . import reductions
from .spawn import (
    ProcessContext,
    ProcessExitedException,
    ProcessRaisedException,
    SpawnContext,
    spawn,
    start_processes,
)

__all__ = ["get_all_sharing_strategies", "get_sharing_strategy", "set_sharing_strategy"]
__all__ += _python.__all__

_strategy = "file_descriptor"


def get_all_sharing_strategies() -> set[str]:
    """The names that `set_sharing_strategy` accepts."""
    return {"file_descriptor", "file_system"}


def get_sharing_strategy() -> str:
    """The name last given to `set_sharing_strategy`."""
    return _strategy


def set_sharing_strategy(new_strategy: str) -> None:
    """Has no effect. Memory is always passed by descriptor, and the limit on open files rises as needed."""
    global _strategy
    if new_strategy not in get_all_sharing_strategies():
        raise AssertionError(f"the strategy must be 'file_descriptor' or 'file_system', not {new_strategy!r}")
    _strategy = new_strategy


def __getattr__(name: str) -> _Any:
    if name in ("connection", "context", "managers", "pool", "queues"):
        return __import__(f"multiprocessing.{name}", fromlist=[name])
    return _missing_name_hook(__name__)(name)
