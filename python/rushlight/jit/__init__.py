"""Calling this module traces a function. It also holds the names that programs take from `torch.jit`."""

import importlib
import sys
from types import ModuleType
from typing import Any

from .._missing import missing_name_hook

__getattr__ = missing_name_hook(__name__)


class _CallableModule(ModuleType):
    def __call__(self, *args: Any, **options: Any) -> Any:
        return importlib.import_module("rushlight._jit").jit(*args, **options)


sys.modules[__name__].__class__ = _CallableModule
