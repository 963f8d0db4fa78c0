"""Stands in for PyTorch. `python -m rushlight` puts this folder first on the module path."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import rushlight
from rushlight._compat.table import PYTORCH_RELEASE
from rushlight._compat.versions import TorchVersion


def _real_name(name: str) -> str:
    return name.replace("torch", "rushlight", 1)


class _Aliases:
    """Imports `torch.x` as the very module `rushlight.x`, where Python would run its file a second time."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if not name.startswith("torch."):
            return None
        if real := importlib.util.find_spec(_real_name(name)):
            return ModuleSpec(name, self, origin=real.origin)  # type: ignore[arg-type]
        # An import statement gets a reason. `importlib.util.find_spec`, which only asks, gets None.
        if sys._getframe(2).f_code.co_name == "_find_and_load_unlocked":
            raise ModuleNotFoundError(f"Rushlight does not have the module '{name}'", name=name)
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def get_code(self, name: str) -> Any:
        """For `python -m`."""
        real: Any = importlib.util.find_spec(_real_name(name))
        return real.loader.get_code(real.name) if hasattr(real.loader, "get_code") else None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(_real_name(module.__name__))


sys.meta_path.insert(0, _Aliases())
sys.modules["torch"] = rushlight
rushlight.__version__ = TorchVersion(PYTORCH_RELEASE)  # Libraries choose their code by it.
