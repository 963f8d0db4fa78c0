"""Calls a module that has hooks."""

from __future__ import annotations

from typing import Any, Callable, NamedTuple

from .. import _C
from . import _global_hooks as shared
from ._backward_hooks import BackwardHooks


class _ForwardHook(NamedTuple):
    hook: Callable[..., Any]
    with_kwargs: bool
    always_call: bool

    def run(self, module: Any, args: Any, kwargs: Any, result: Any) -> Any:
        changed = (
            self.hook(module, args, kwargs, result) if self.with_kwargs else self.hook(module, args, result)
        )
        return result if changed is None else changed


def _forward_hooks(module: Any) -> list[_ForwardHook]:
    return [
        _ForwardHook(hook, key in with_kwargs, key in always_called)
        for hooks, with_kwargs, always_called in (
            (shared._global_forward_hooks, shared.with_kwargs_keys, shared.always_called_keys),
            (module._forward_hooks, module._forward_hooks_with_kwargs, module._forward_hooks_always_called),
        )
        for key, hook in hooks.items()
    ]


def _run_pre_hooks(module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, Any]:
    hooks = [(hook, False) for hook in shared._global_forward_pre_hooks.values()]
    hooks += [
        (hook, key in module._forward_pre_hooks_with_kwargs)
        for key, hook in module._forward_pre_hooks.items()
    ]
    for hook, with_kwargs in hooks:
        changed = hook(module, args, kwargs) if with_kwargs else hook(module, args)
        if changed is None:
            continue
        if not with_kwargs:
            args = changed if isinstance(changed, tuple) else (changed,)
        elif isinstance(changed, tuple) and len(changed) == 2:
            args, kwargs = changed
        else:
            raise RuntimeError("a forward pre-hook with kwargs must return None or (args, kwargs)")
    return args, kwargs


def call_with_hooks(module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Runs `forward` between the global hooks and the module's own."""
    result, waiting = None, _forward_hooks(module)
    try:
        args, kwargs = _run_pre_hooks(module, args, kwargs)
        before = [*shared._global_backward_pre_hooks.values(), *module._backward_pre_hooks.values()]
        after = [*shared._global_backward_hooks.values(), *module._backward_hooks.values()]
        backward = (
            BackwardHooks(module, before, after) if (before or after) and _C.is_grad_enabled() else None
        )
        if backward is not None:
            args = backward.tap_inputs(args)
        result = module.forward(*args, **kwargs)
        waiting = _forward_hooks(module)
        while waiting:
            result = waiting.pop(0).run(module, args, kwargs, result)
    except Exception:
        for entry in waiting:
            if entry.always_call:
                entry.run(module, args, kwargs, result)
        raise
    return result if backward is None else backward.tap_outputs(result)
