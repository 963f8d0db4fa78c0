"""How a subclass of Tensor takes over the operators that are called on its instances.

PyTorch's way is `__torch_function__`. A subclass that is part of Rushlight defines the class method
`_dispatch(func, args, kwargs)` instead, which nothing turns off: it must call `func` only on other tensors.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator
from types import FunctionType
from typing import TYPE_CHECKING, Any, Callable

from . import _C, _complex

if TYPE_CHECKING:
    from ._tensor import Tensor

# The methods that `__torch_function__` is told of in place of these special ones.
_METHOD_NAMES = {
    "__add__": "add",
    "__radd__": "add",
    "__iadd__": "add_",
    "__sub__": "sub",
    "__isub__": "sub_",
    "__mul__": "mul",
    "__rmul__": "mul",
    "__imul__": "mul_",
    "__truediv__": "div",
    "__itruediv__": "div_",
    "__matmul__": "matmul",
    "__neg__": "neg",
    "__abs__": "abs",
}
_DATA = vars(_C.TensorBase)["data"]


class DisableTorchFunctionSubclass:
    """Within this context, subclasses of Tensor act as plain tensors."""

    def __enter__(self) -> None:
        self._was_enabled = _C.enable_subclasses(False)

    def __exit__(self, *exception: object) -> None:
        _C.enable_subclasses(self._was_enabled)


def disabled_torch_function(
    func: Callable[..., Any], types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
) -> Any:
    """The `__torch_function__` of a subclass whose results are plain tensors."""
    with DisableTorchFunctionSubclass():
        return func(*args, **(kwargs or {}))


def keep_class(
    cls: type[Tensor], func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
) -> Any:
    """Calls `func` as on plain tensors, and gives its results this class."""
    if not all(issubclass(cls, kind) for kind in types):
        return NotImplemented
    return _converted(disabled_torch_function(func, types, args, kwargs), cls)


def _converted(result: Any, cls: type[Tensor]) -> Any:
    if isinstance(result, _C.TensorBase):
        is_settled = isinstance(result, cls) or hasattr(result, "_dispatch")
        return result if is_settled else _C.view_as_class(result, cls)
    if isinstance(result, (tuple, list)) and any(isinstance(item, _C.TensorBase) for item in result):
        return type(result)([_converted(item, cls) for item in result])
    return result


def as_subclass(self: Tensor, cls: type[Any]) -> Any:
    """A view of this tensor, through which gradients flow, as an instance of `cls`."""
    return _C.view_as_class(self, _complex.class_for(cls, self))


def make_subclass(cls: type[Any], data: Tensor, require_grad: bool = False) -> Any:
    """An instance of `cls` that shares `data`'s memory, and has no history."""
    result = _C.TensorBase.__new__(_complex.class_for(cls, data), data)
    result.requires_grad = require_grad
    return result


def _leaves(values: Iterable[Any], depth: int = 2) -> Iterator[Any]:
    for value in values:
        if depth and isinstance(value, (tuple, list)):
            yield from _leaves(value, depth - 1)
        else:
            yield value


def _has_torch_function(kind: type) -> bool:
    if issubclass(kind, _C.TensorBase):
        return vars(kind).get("_overrides_functions", False) and _C._is_torch_function_enabled()
    return hasattr(kind, "__torch_function__")


def overriding(values: Iterable[Any]) -> list[Any]:
    """One value of each class that has `__torch_function__`, from left to right but subclasses first."""
    found: list[Any] = []
    for value in values:
        kind = type(value)
        if _has_torch_function(kind) and all(type(other) is not kind for other in found):
            places = (index for index, other in enumerate(found) if issubclass(kind, type(other)))
            found.insert(next(places, len(found)), value)
    return found


def call_torch_function(func: Any, values: list[Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Asks the `overriding` values in turn."""
    types = tuple(type(value) for value in values)
    for value in values:
        result = value.__torch_function__(func, types, args, kwargs)
        if result is not NotImplemented:
            return result
    name = getattr(func, "__name__", str(func))
    if name.startswith("__") and name not in ("__getitem__", "__setitem__"):
        return NotImplemented
    listed = ", ".join(kind.__name__ for kind in types)
    raise TypeError(f"{name}: no implementation found for the types that have __torch_function__: {listed}")


def _handle(name: str, is_method: bool, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """What the extension calls in place of an operator."""
    func = getattr(_C.TensorBase, name) if is_method else _C.operators[name]
    leaves = list(_leaves((*args, *kwargs.values())))
    values = overriding(leaves)
    if not values:
        # With no such class, a complex number or dtype is what the extension did not know.
        handlers = (leaf._dispatch for leaf in leaves if hasattr(type(leaf), "_dispatch"))
        handler, settings = next(handlers, _complex.dispatch), list(map(_C.get_autocast, range(3)))
        for kind, (_, dtype) in enumerate(
            settings
        ):  # The real products within a complex one keep their precision.
            _C.set_autocast(kind, False, dtype)
        try:
            return handler(func, args, kwargs)
        finally:
            for kind, setting in enumerate(settings):
                _C.set_autocast(kind, *setting)
    if name in _METHOD_NAMES and isinstance(args[-1], (_C.TensorBase, int, float)):
        func = getattr(_C.TensorBase, _METHOD_NAMES[name])
    return call_torch_function(func, values, args, kwargs)


def _announced(method: Callable[..., Any]) -> Callable[..., Any]:
    """A method written in Python, as one call of `__torch_function__`, not one for each operator in it."""

    @functools.wraps(method)
    def announce(*args: Any, **kwargs: Any) -> Any:
        values = overriding(_leaves((*args, *kwargs.values())))
        return call_torch_function(method, values, args, kwargs) if values else method(*args, **kwargs)

    return announce


def prepare_subclass(cls: Any, **options: Any) -> None:
    """Tells the extension of a new subclass that overrides operators."""
    from ._tensor import Tensor

    super(Tensor, cls).__init_subclass__(**options)
    if hasattr(cls, "_dispatch"):
        _C.add_overriding_class(cls, False)
    elif cls.__torch_function__ is not disabled_torch_function:
        cls._overrides_functions = True
        _C.add_overriding_class(cls, True)
        for name, method in vars(Tensor).items():
            is_public = not name.startswith("_") and name != "as_subclass"
            if is_public and isinstance(method, FunctionType) and getattr(cls, name) is method:
                setattr(cls, name, _announced(method))
        if cls.data is _DATA:
            cls.data = property(_announced(_DATA.__get__), _DATA.__set__)


_C.set_override_handler(_handle)
# Libraries look for these in `torch._C`.
vars(_C).update(
    DisableTorchFunction=DisableTorchFunctionSubclass,
    DisableTorchFunctionSubclass=DisableTorchFunctionSubclass,
    _disabled_torch_function_impl=disabled_torch_function,
)
