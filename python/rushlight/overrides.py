"""Helpers for classes that have `__torch_function__`, and for functions that respect them."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any, Callable

from ._missing import missing_name_hook
from ._subclasses import call_torch_function, overriding
from ._tensor import Tensor

__all__ = [
    "get_default_nowrap_functions",
    "handle_torch_function",
    "has_torch_function",
    "has_torch_function_unary",
    "has_torch_function_variadic",
    "is_tensor_like",
    "is_tensor_method_or_property",
    "wrap_torch_function",
]
__getattr__ = missing_name_hook(__name__)


def has_torch_function(relevant_args: Iterable[Any]) -> bool:
    """Whether any of these values overrides functions."""
    return bool(overriding(relevant_args))


def has_torch_function_unary(value: Any) -> bool:
    """Whether this value overrides functions."""
    return has_torch_function((value,))


def has_torch_function_variadic(*values: Any) -> bool:
    """Whether any of these values overrides functions."""
    return has_torch_function(values)


def handle_torch_function(
    public_api: Callable[..., Any], relevant_args: Iterable[Any], *args: Any, **kwargs: Any
) -> Any:
    """Has the `__torch_function__` of one of `relevant_args` make the call."""
    return call_torch_function(public_api, overriding(relevant_args), args, kwargs)


def wrap_torch_function(dispatcher: Callable[..., Iterable[Any]]) -> Callable[..., Any]:
    """Decorates a function so that the arguments which `dispatcher` picks out may override it."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            values = overriding(dispatcher(*args, **kwargs))
            return call_torch_function(call, values, args, kwargs) if values else function(*args, **kwargs)

        return call

    return decorate


def is_tensor_like(inp: Any) -> bool:
    """Whether this is a tensor, or anything else whose class has `__torch_function__`."""
    return hasattr(type(inp), "__torch_function__")


def is_tensor_method_or_property(func: Callable[..., Any]) -> bool:
    """Whether the function that `__torch_function__` was given is a method of Tensor."""
    return getattr(Tensor, getattr(func, "__name__", ""), None) is func


def get_default_nowrap_functions() -> set[Callable[..., Any]]:
    """The functions whose results must keep their own class."""
    return {vars(Tensor.__base__)["grad"].__get__}
