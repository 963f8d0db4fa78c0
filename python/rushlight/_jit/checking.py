"""The checking mode: what a replay would do is compared with what the Python does."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from typing import Any, Callable

from .. import _C
from .._dtypes import finfo
from .._grad_mode import no_grad
from ..nn.modules.module import Module
from . import patterns
from .trace import Traced

_SIMPLE = (bool, int, float, str, type(None))
_MOST_ITEMS = 64


class StaleTraceError(RuntimeError):
    """Python state that `jit` froze has changed what a function does."""


StaleTraceError.__module__ = "rushlight"


def _values_in(name: str, value: Any, depth: int) -> Iterator[tuple[str, Any]]:
    if type(value) in _SIMPLE:
        yield name, value
    elif isinstance(value, _C.TensorBase):
        yield name, f"the tensor at {id(value):#x}"
    elif depth > 0 and type(value) in (dict, list, tuple) and len(value) <= _MOST_ITEMS:
        for key, item in value.items() if type(value) is dict else enumerate(value):
            yield from _values_in(f"{name}[{key!r}]", item, depth - 1)
    elif depth > 0 and not inspect.ismodule(value) and not inspect.isroutine(value):
        for key, item in list(getattr(value, "__dict__", {}).items())[:_MOST_ITEMS]:
            if not key.startswith("_"):
                yield from _values_in(
                    f"{name}.{key}",
                    item,
                    depth if isinstance(item, Module) and name.count(".") < 8 else depth - 1,
                )


def python_state(function: Any) -> dict[str, Any]:
    """The plain values that a function can easily reach. They serve only to name the likely cause."""
    roots = {"self": function if isinstance(function, Module) else getattr(function, "__self__", None)}
    code = getattr(function, "__code__", None)
    if code is not None:
        roots.update(
            {name: function.__globals__[name] for name in code.co_names if name in function.__globals__}
        )
        for name, cell in zip(code.co_freevars, function.__closure__ or ()):
            try:
                roots[name] = cell.cell_contents
            except ValueError:  # It is not assigned yet.
                continue
    return {path: value for name, root in roots.items() for path, value in _values_in(name, root, 2)}


def _tensor_difference(replayed: Any, real: Any) -> str | None:
    if replayed.shape != real.shape or replayed.dtype != real.dtype:
        return f"is {real.dtype} {list(real.shape)}, not {replayed.dtype} {list(replayed.shape)}"
    differs = replayed != real
    if real.dtype.is_floating_point and real.numel():
        # The two may be fused differently, and so sum in another order.
        ours, theirs = replayed.double(), real.double()
        scale = theirs.nan_to_num(0.0, 0.0, 0.0).abs().max()
        slack = min(32 * finfo(real.dtype).eps, 0.02) * scale
        differs &= ~((ours - theirs).abs() <= slack) & ~(ours.isnan() & theirs.isnan())
    if not differs.any():
        return None
    return f"holds {real[differs][0].item()} where the replay has {replayed[differs][0].item()}"


def _difference(name: str, replayed: Any, real: Any) -> str | None:
    if isinstance(replayed, _C.TensorBase) and isinstance(real, _C.TensorBase):
        found = _tensor_difference(replayed, real)
        return found and f"{name} {found}"
    ours, theirs = patterns.parts_of(replayed), patterns.parts_of(real)
    if ours is None or theirs is None:
        is_opaque = patterns.constant(real)[0] == patterns.IDENTICAL and real is not None
        is_same = type(replayed) is type(real) and (is_opaque or repr(replayed) == repr(real))
        return (
            None
            if is_same or (type(real) in _SIMPLE and replayed == real)
            else f"{name} is {real!r}, not {replayed!r}"
        )
    if list(ours.names) != list(theirs.names):
        return f"{name} has the items {list(theirs.names)}, not {list(ours.names)}"
    found_all = map(_difference, (name + suffix for suffix in ours.names), ours.children, theirs.children)
    return next(filter(None, found_all), None)


def call_both(
    function: Any,
    traced: Traced,
    seen: dict[str, Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    call_python: Callable[..., Any],
) -> Any:
    """Gives the Python's result, whose effects alone are kept. `seen` is the state when it was traced."""
    streams = {generator: generator._get_state() for generator in traced.generators}
    try:
        replayed, values, gradients = traced.entry.rehearse(args, kwargs)
    finally:
        for generator, state in streams.items():
            generator._set_state(state)
    now = python_state(function)
    result = call_python(args, kwargs)

    def described(tensor: Any) -> str:
        return f"the tensor of shape {list(tensor.shape)} that the call changes"

    with no_grad():
        pairs = [
            ("the result", replayed, result),
            *((described(tensor), value, tensor) for tensor, value in values),
            *((f"the gradient of {described(tensor)}", value, tensor.grad) for tensor, value in gradients),
        ]
        difference = next(filter(None, (_difference(*pair) for pair in pairs)), None)
    if difference is None:
        return result
    changed = [
        f"{name} from {seen[name]!r} to {now[name]!r}"
        for name in seen
        if repr(now.get(name, seen[name])) != repr(seen[name])
    ]
    suspects = f" Changed since the trace: {'; '.join(changed[:6])}." if changed else ""
    code = getattr(function, "__code__", None)
    name = (
        f"{function.__qualname__} ({code.co_filename}:{code.co_firstlineno})"
        if code
        else type(function).__name__
    )
    raise StaleTraceError(
        f"jit: the trace of {name} is stale: {difference}. It depends on Python state that tracing froze."
        f"{suspects} Pass that state as an argument, keep it in a tensor, or use compile."
    )
