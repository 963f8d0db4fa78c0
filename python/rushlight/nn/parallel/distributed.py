"""Training in several processes, which Rushlight lacks. Programs import the class even to run alone."""

from __future__ import annotations

from typing import Any

from ..modules.module import Module


class DistributedDataParallel(Module):
    """Serves `isinstance`. Making one raises an error."""

    def __init__(self, module: Module, *args: Any, **kwargs: Any) -> None:
        raise NotImplementedError(
            "Rushlight does not have DistributedDataParallel; run one process, and use the module itself"
        )
