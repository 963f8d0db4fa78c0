"""The error for a name that PyTorch may have and Rushlight does not."""

import importlib
from collections.abc import Collection
from typing import Any, Callable

from . import _compat


def missing_name_hook(module: str, lazy: Collection[str] = ()) -> Callable[[str], Any]:
    """A `__getattr__` for a module, which imports its `lazy` submodules when they are first named.

    An entry such as "func.vmap" offers one name from a submodule.
    For any other name, Python's own message would suggest a typing mistake.
    """
    familiar = module.replace("rushlight", "torch", 1)

    def find(name: str) -> Any:
        if name in lazy:
            return importlib.import_module(f"{module}.{name}")
        for entry in lazy:
            if entry.endswith(f".{name}"):
                return getattr(importlib.import_module(f"{module}.{entry.rpartition('.')[0]}"), name)
        found = _compat.lookup(module, name)
        if found is not _compat.MISSING:
            return found
        raise AttributeError(f"Rushlight does not have '{familiar}.{name}'")

    return find
