"""What exists only so that programs and libraries written for PyTorch import and run.

`table.py` lists it all. A real file or name of the package always comes first.
"""

from __future__ import annotations

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from .table import MODULES, Entry

_PACKAGE = __name__.rpartition(".")[0]
MISSING: Any = object()


def _key(module: str) -> str | None:
    package, _, rest = module.partition(".")
    return rest if package == _PACKAGE else None


def _entry(key: str | None) -> Entry | None:
    """Below a module whose every name is a placeholder, every module is one too."""
    if key is None or key in MODULES:
        return MODULES.get(key)  # type: ignore[arg-type]
    parent = _entry(key.rpartition(".")[0])
    return Entry(absent="*") if parent and parent.absent == "*" else None


def _from_entry(entry: Entry, key: str, name: str) -> Any:
    if name in entry.values:
        return entry.values[name]
    if name.startswith("__"):
        return MISSING
    for source_name in entry.source.split():
        source = importlib.import_module(f"{_PACKAGE}.{source_name}")
        if name in (entry.names.split() or getattr(source, "__all__", vars(source))):
            return getattr(source, name)
    if name in entry.absent.split() or entry.absent == "*":
        from .placeholders import placeholder

        return placeholder(f"torch.{key}.{name}" if key else f"torch.{name}")
    return MISSING


def _hides_submodule(module: str, name: str) -> bool:
    """A function may have the name of a submodule, as `cond` has, and then wins."""
    entry = _entry(_key(module))
    return entry is not None and name in entry.names.split()


class _TableModule(ModuleType):
    def __setattr__(self, name: str, value: Any) -> None:
        if not (isinstance(value, ModuleType) and _hides_submodule(self.__name__, name)):
            super().__setattr__(name, value)


def lookup(module: str, name: str) -> Any:
    """The name that the table adds to a module, or MISSING."""
    key = _key(module)
    if key is None:
        return MISSING
    if f"{key}.{name}".lstrip(".") in MODULES and not _hides_submodule(module, name):
        return importlib.import_module(f"{module}.{name}")
    entry = _entry(key)
    if entry is None:
        return MISSING
    found = [] if name == "__path__" else _from_entry(entry, key, name)
    if found is not MISSING:
        setattr(sys.modules[module], name, found)
    return found


class _TableFinder:
    """Makes the modules of the table that have no file."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=True) if _entry(_key(name)) else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType | None:
        entry = _entry(_key(spec.name))
        hides_one = entry and any(f"{_key(spec.name)}.{name}" in MODULES for name in entry.names.split())
        return _TableModule(spec.name) if hides_one else None

    def exec_module(self, module: ModuleType) -> None:
        from .._missing import missing_name_hook

        vars(module)["__getattr__"] = missing_name_hook(module.__name__)
        entry = _entry(_key(module.__name__))
        if entry and entry.is_settings:
            from .settings import fill_settings

            fill_settings(module, entry.values)


sys.meta_path.append(_TableFinder())
