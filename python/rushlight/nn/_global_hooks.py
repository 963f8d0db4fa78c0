"""Hooks that apply to every module."""

from __future__ import annotations

from collections import OrderedDict
from typing import Any, Callable

from .._hooks import RemovableHandle, add_flagged_hook, add_hook

__all__ = [
    "_global_backward_hooks",
    "_global_backward_pre_hooks",
    "_global_forward_hooks",
    "_global_forward_pre_hooks",
    "register_module_backward_hook",
    "register_module_buffer_registration_hook",
    "register_module_forward_hook",
    "register_module_forward_pre_hook",
    "register_module_full_backward_hook",
    "register_module_full_backward_pre_hook",
    "register_module_module_registration_hook",
    "register_module_parameter_registration_hook",
]

_Hook = Callable[..., Any]
_global_forward_pre_hooks: OrderedDict[int, _Hook] = OrderedDict()
_global_forward_hooks: OrderedDict[int, _Hook] = OrderedDict()
_global_backward_pre_hooks: OrderedDict[int, _Hook] = OrderedDict()
_global_backward_hooks: OrderedDict[int, _Hook] = OrderedDict()
with_kwargs_keys: dict[int, bool] = {}
always_called_keys: dict[int, bool] = {}
call_hook_keys: dict[int, bool] = {}  # Those of all four tables, so that a call has one thing to check.
on_registration: dict[str, OrderedDict[int, _Hook]] = {
    name: OrderedDict() for name in ("_parameters", "_buffers", "_modules")
}


def register_module_forward_pre_hook(hook: _Hook) -> RemovableHandle:
    """As `Module.register_forward_pre_hook`, for every module."""
    return add_flagged_hook(_global_forward_pre_hooks, hook, False, (call_hook_keys, True))


def register_module_forward_hook(
    hook: _Hook, *, with_kwargs: bool = False, always_call: bool = False
) -> RemovableHandle:
    """As `Module.register_forward_hook`, for every module."""
    flags = (call_hook_keys, True), (with_kwargs_keys, with_kwargs), (always_called_keys, always_call)
    return add_flagged_hook(_global_forward_hooks, hook, False, *flags)


def register_module_full_backward_pre_hook(hook: _Hook) -> RemovableHandle:
    """As `Module.register_full_backward_pre_hook`, for every module."""
    return add_flagged_hook(_global_backward_pre_hooks, hook, False, (call_hook_keys, True))


def register_module_full_backward_hook(hook: _Hook) -> RemovableHandle:
    """As `Module.register_full_backward_hook`, for every module."""
    return add_flagged_hook(_global_backward_hooks, hook, False, (call_hook_keys, True))


register_module_backward_hook = register_module_full_backward_hook


def register_module_parameter_registration_hook(hook: _Hook) -> RemovableHandle:
    """Calls `hook(module, name, parameter)` whenever one is added. A result replaces it."""
    return add_hook(on_registration["_parameters"], hook)


def register_module_buffer_registration_hook(hook: _Hook) -> RemovableHandle:
    """Calls `hook(module, name, buffer)` whenever one is added. A result replaces it."""
    return add_hook(on_registration["_buffers"], hook)


def register_module_module_registration_hook(hook: _Hook) -> RemovableHandle:
    """Calls `hook(module, name, submodule)` whenever one is added. A result replaces it."""
    return add_hook(on_registration["_modules"], hook)
