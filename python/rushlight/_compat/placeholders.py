"""Stand-ins that can be imported, named in annotations, subclassed and tested for, but not used."""

from __future__ import annotations

from abc import ABCMeta
from typing import Any, NoReturn


def lacks(name: str) -> NoReturn:
    """Raises the error for using `name`."""
    raise NotImplementedError(f"Rushlight does not have '{name}'; the name exists only so that imports work")


class _Placeholder(ABCMeta):
    _full_name: str

    def __call__(cls, *args: Any, **kwargs: Any) -> NoReturn:
        lacks(cls._full_name)

    def __getattr__(cls, name: str) -> Any:
        """Members, such as those of an enumeration, are placeholders too."""
        if name.startswith("_"):
            raise AttributeError(f"Rushlight does not have '{cls._full_name}.{name}'")
        setattr(cls, name, placeholder(f"{cls._full_name}.{name}"))
        return getattr(cls, name)

    def __getitem__(cls, parameters: Any) -> Any:
        return cls


def placeholder(name: str) -> Any:
    """A class that has no instances. Calling it raises an error that names it."""
    module, _, short = name.rpartition(".")
    return _Placeholder(short, (), {"_full_name": name, "__module__": module, "__doc__": "Not in Rushlight."})
