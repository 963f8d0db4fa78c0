"""What a traced call assigns to the attributes of modules."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

from .. import _C
from .._tensor import Tensor
from ..nn.modules.module import Module
from ..nn.parameter import Parameter

_ABSENT: Any = object()


class Attributes:
    """Remembers them, so that exporting leaves the module as it was."""

    def __init__(self, root: Any) -> None:
        modules = root.named_modules() if isinstance(root, Module) else ()
        self._saved = [(path, module, dict(vars(module))) for path, module in modules]

    def _changes(self) -> Iterator[tuple[str, Module, str, Any, Any]]:
        for path, module, saved in self._saved:
            for name, new in list(vars(module).items()):
                if new is saved.get(name, _ABSENT) or isinstance(new, (Module, Parameter)):
                    continue
                if not isinstance(getattr(type(module), name, None), functools.cached_property):
                    yield f"{path}.{name}".lstrip("."), module, name, saved.get(name, _ABSENT), new

    def turn_into_writes(self, core: _C.Trace) -> list[str]:
        """A tensor that the call replaces is state. Gives the other changes, which a program drops."""
        writes, dropped = [], []
        for path, module, name, old, new in self._changes():
            if not (isinstance(old, Tensor) and (name in module._buffers or core.has_met(old))):
                dropped.append(path)
            elif isinstance(new, Tensor) and (new.dtype, new.shape) == (old.dtype, old.shape):
                writes.append((old, new.clone()))
            else:
                raise NotImplementedError(
                    f"export: the module replaces {path} by a value of another shape or dtype; give state a "
                    "fixed size, or pass it in and return it"
                )
        for old, new in writes:
            old.copy_(new)
        return dropped

    def restore(self) -> None:
        for _, module, name, old, _ in list(self._changes()):
            table = module._buffers if name in module._buffers else vars(module)
            if old is _ABSENT:
                del table[name]
            else:
                table[name] = old
