"""Directions for PyTorch's bytecode tracer. `compile` runs the Python as it is, so it needs none of them."""

from __future__ import annotations

from typing import Any, Callable

from .. import _C, compiler
from ..compiler import explain, is_compiling

__all__ = [
    "BackendCompilerFailed",
    "OptimizedModule",
    "TorchDynamoException",
    "Unsupported",
    "allow_in_graph",
    "assume_constant_result",
    "cudagraph_mark_step_begin",
    "disable",
    "disallow_in_graph",
    "explain",
    "graph_break",
    "is_compile_supported",
    "is_compiling",
    "is_dynamo_compiling",
    "is_dynamo_supported",
    "is_exporting",
    "list_backends",
    "mark_static_address",
    "nested_compile_region",
    "optimize",
    "reset",
    "set_logs",
    "substitute_in_graph",
]

OptimizedModule = compiler._CompiledModule
is_dynamo_compiling = is_compiling


class TorchDynamoException(RuntimeError):
    """Never raised, but programs catch it."""


class Unsupported(TorchDynamoException):
    """Never raised, but programs catch it."""


class BackendCompilerFailed(TorchDynamoException):
    """Never raised, but programs catch it."""


def disable(fn: Any = None, recursive: bool = True, *, reason: str | None = None) -> Any:
    """Gives the function unchanged: its Python always runs, and its results are the same when recorded."""
    return disable if fn is None else fn


def allow_in_graph(fn: Any) -> Any:
    """Gives the function unchanged."""
    return fn


assume_constant_result = disallow_in_graph = nested_compile_region = allow_in_graph


def substitute_in_graph(original_fn: Any, **options: Any) -> Callable[[Any], Any]:
    """A decorator that changes nothing: the original always runs."""
    return allow_in_graph


def optimize(backend: str = "inductor", *, nopython: bool = False, dynamic: bool | None = None) -> Any:
    """The older spelling of `compile` as a decorator."""
    return compiler.compile(backend=backend, fullgraph=nopython, dynamic=dynamic)


def reset() -> None:
    """Does nothing, since no plan can go stale."""


graph_break = cudagraph_mark_step_begin = reset


def mark_static_address(t: Any, guard: bool = False) -> None:
    """Does nothing, since plans hold no addresses."""


def set_logs(**levels: Any) -> None:
    """Does nothing. RUSHLIGHT_TRACE turns on Rushlight's own logs."""


def is_exporting() -> bool:
    """Whether `torch.export` is tracing."""
    if not _C.is_tracing():
        return False
    from .._jit import state

    return state.active().is_for_export


def is_compile_supported(device_type: str = "cpu") -> bool:
    """Whether `compile` works on this kind of device."""
    return device_type == "cpu"


is_dynamo_supported = is_compile_supported


def list_backends(exclude_tags: Any = ()) -> list[str]:
    """The values of `backend` that `compile` accepts."""
    return sorted(name for name in compiler._BACKENDS if name)
