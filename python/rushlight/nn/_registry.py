"""The dicts in which a module keeps its parameters, buffers and submodules."""

from __future__ import annotations

import weakref
from typing import Any


class Registry(dict):
    """A dict that repeats every change in its owner's `__dict__`.

    Libraries write to `module._parameters` directly, so it has to stay the truth. But finding `module.weight`
    there through `__getattr__` costs more than recording an operator; with the copy it is a plain attribute.
    """

    __slots__ = ("_owner",)

    def __init__(self, owner: Any, items: Any = ()) -> None:
        self._owner = weakref.ref(owner)  # A strong reference would delay freeing the weights.
        self.update(items)

    def _attributes(self) -> dict[str, Any]:
        owner = self._owner()
        return {} if owner is None else vars(owner)

    def __setitem__(self, name: str, value: Any) -> None:
        super().__setitem__(name, value)
        self._attributes()[name] = value

    def __delitem__(self, name: str) -> None:
        super().__delitem__(name)
        self._attributes().pop(name, None)

    def update(self, *args: Any, **kwargs: Any) -> None:
        for name, value in dict(*args, **kwargs).items():
            self[name] = value

    def __ior__(self, other: Any) -> Registry:  # type: ignore[misc]
        self.update(other)
        return self

    def setdefault(self, name: str, default: Any = None) -> Any:
        if name not in self:
            self[name] = default
        return self[name]

    def pop(self, name: str, *default: Any) -> Any:
        if name in self:
            self._attributes().pop(name, None)
        return super().pop(name, *default)

    def popitem(self) -> tuple[str, Any]:
        name, value = super().popitem()
        self._attributes().pop(name, None)
        return name, value

    def clear(self) -> None:
        for name in list(self):
            del self[name]

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)  # A copy belongs to no module.
