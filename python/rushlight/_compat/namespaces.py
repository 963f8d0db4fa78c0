"""`torch.ops` and `torch.classes`: operators by qualified name."""

from __future__ import annotations

import os
import sys
from typing import Any, Callable

from .._tensor import Tensor
from .placeholders import placeholder

# What `torch.library` has defined, by names such as "mylib::scale".
DEFINED: dict[str, Any] = {
    "profiler::_record_function_enter": lambda name, args=None: _profiler().record_function(name).__enter__(),
    "profiler::_record_function_exit": lambda handle: handle.__exit__(None, None, None),
}

_ABSENT = {
    "aten::_convert_weight_to_int4pack",
    "aten::_weight_int4pack_mm",
}
# PyTorch's Python functions of these names take other arguments than its operators do.
_WRAPPED = {"einsum", "norm", "stft", "tensordot", "to", "unique"}


def _profiler() -> Any:
    return sys.modules["rushlight"].profiler


class OpOverloadPacket:
    """One of PyTorch's own operators. Each of its overloads is the function of the same name."""

    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        self.__name__, self._function = name, function

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._function(*args, **kwargs)

    def overloads(self) -> list[str]:
        """The names of its overloads."""
        return ["default"]

    def __getattr__(self, overload: str) -> OpOverloadPacket:
        if overload.startswith("_"):
            raise AttributeError(overload)
        return self


OpOverload = OpOverloadPacket


class _Namespace:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        qualified, shown = f"{self._name}::{name}", f"torch.ops.{self._name}.{name}"
        if qualified in DEFINED:
            return DEFINED[qualified]
        if qualified in _ABSENT:
            return placeholder(shown)
        if self._name == "profiler":
            from ..profiler import _utils

            return getattr(_utils, name)
        if self._name == "aten" and name not in _WRAPPED:
            function = getattr(sys.modules["rushlight"], name, None) or getattr(Tensor, name, None)
            if callable(function):
                return vars(self).setdefault(name, OpOverloadPacket(name, function))
        raise AttributeError(f"Rushlight does not have '{shown}'")


class _Namespaces:
    def load_library(self, path: Any) -> None:
        """Loads nothing. Libraries take the OSError to mean that their compiled parts are absent."""
        folder, file = os.path.split(path)
        if os.path.basename(folder) == "torchvision" and file.startswith("image"):
            from .images import define_operators

            return define_operators()
        raise OSError(f"Rushlight cannot load {path}, which was compiled against PyTorch")

    def __getattr__(self, name: str) -> _Namespace:
        if name.startswith("__"):
            raise AttributeError(name)
        return vars(self).setdefault(name, _Namespace(name))


ops, classes = _Namespaces(), _Namespaces()
