"""The markers of TorchScript, fx and ONNX. Marked code runs as the plain Python that it is."""

from __future__ import annotations

import contextlib
import typing
from typing import Any, Callable, Final

from ..nn.modules.module import Module

__all__ = [
    "Attribute",
    "Final",
    "RecursiveScriptModule",
    "ScriptFunction",
    "ScriptModule",
    "TracerWarning",
    "_overload",
    "_overload_method",
    "_script_if_tracing",
    "annotate",
    "export",
    "ignore",
    "interface",
    "is_scripting",
    "is_tracing",
    "isinstance",
    "optimized_execution",
    "script",
    "script_if_tracing",
    "script_method",
    "unused",
]


class ScriptModule(Module):
    """A module whose methods run as Python."""


class RecursiveScriptModule(ScriptModule):
    """What `script` makes in PyTorch. Here nothing is one."""


class ScriptFunction:
    """What `script` makes in PyTorch. Here nothing is one."""


class TracerWarning(Warning):
    """Never issued, but programs filter it."""


def script(obj: Any, optimize: Any = None, *, example_inputs: Any = None) -> Any:
    """Gives the function, class or module itself. Use `compile` for speed."""
    return obj


export = interface = script_if_tracing = script_method = unused = wrap = script
_overload = _overload_method = _script_if_tracing = script


def ignore(drop: Any = False, **options: Any) -> Any:
    """Gives the function itself, with or without arguments of its own."""
    return drop if callable(drop) or hasattr(drop, "__get__") else script


def parse_args(*descriptors: str) -> Callable[[Any], Any]:
    """A decorator for an ONNX rule, which never runs."""
    return script


def register_custom_op_symbolic(symbolic_name: str, symbolic_fn: Any, opset_version: int) -> None:
    """Accepts an ONNX rule, which never runs."""


def is_scripting() -> bool:
    """False, since code always runs as Python."""
    return False


is_tracing = is_fx_tracing = is_in_onnx_export = is_scripting


def annotate(the_type: Any, the_value: Any) -> Any:
    """Gives the value."""
    return the_value


def Attribute(value: Any, type: Any) -> Any:
    """Gives the value."""
    return value


def optimized_execution(should_optimize: bool) -> contextlib.AbstractContextManager[None]:
    """A context that changes nothing."""
    return contextlib.nullcontext()


def _matches(obj: Any, target_type: Any) -> bool:
    """Like `isinstance`, but it also checks the contents of `List[int]` and the like."""
    origin, parts = typing.get_origin(target_type), typing.get_args(target_type)
    if type(target_type) is tuple or origin is typing.Union:
        return any(_matches(obj, part) for part in parts or target_type)
    if origin is None:
        return target_type is Any or issubclass(type(obj), target_type)
    if not issubclass(type(obj), origin):
        return False
    if origin is dict:
        return all(_matches(key, parts[0]) and _matches(value, parts[1]) for key, value in obj.items())
    if origin is tuple and parts[-1] is not ...:
        return len(obj) == len(parts) and all(map(_matches, obj, parts))
    return all(_matches(item, parts[0]) for item in obj)


isinstance = _matches
