"""`compile`, and what it has been doing."""

from __future__ import annotations

import functools
from typing import Any, Callable

from . import _C
from ._diagnostics import RecompileWarning, Site, explain, recompiles
from ._missing import missing_name_hook
from .nn.modules.module import Module

__all__ = ["RecompileWarning", "backend_stats", "compile", "explain", "is_compiling", "recompiles", "stats"]
__getattr__ = missing_name_hook(__name__)

# These choose among PyTorch's ways of reaching the same results. Rushlight has one way.
_MODES = (None, "default", "lite", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs")
_BACKENDS = (None, "inductor", "eager", "aot_eager", "cudagraphs", "rushlight")


def _recording(function: Callable[..., Any], fullgraph: bool, dynamic: bool) -> Callable[..., Any]:
    call_compiled, site = _C.call_compiled, Site.of(function)

    def compiled(*args: Any, **kwargs: Any) -> Any:
        return call_compiled(function, args, kwargs, fullgraph, dynamic, site.handle)

    return site.mark(functools.wraps(function)(compiled))


class _CompiledModule(Module):
    """Runs a module under `compile`. Its attributes are the module's; its keys start with `_orig_mod.`."""

    _orig_mod: Module

    def __init__(self, module: Module, fullgraph: bool, dynamic: bool) -> None:
        super().__init__()
        self._settings = fullgraph, dynamic
        self._orig_mod = module

    @functools.cached_property
    def _compile_site(self) -> Site:
        return Site.of(self._orig_mod)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        fullgraph, dynamic = self._settings
        return _C.call_compiled(self._orig_mod, args, kwargs, fullgraph, dynamic, self._compile_site.handle)

    def _owns(self, name: str) -> bool:
        return name in vars(self) or "_orig_mod" not in vars(self)

    @property
    def training(self) -> bool:
        return self._orig_mod.training

    @training.setter
    def training(self, mode: bool) -> None:
        if "_orig_mod" in vars(self):
            self._orig_mod.training = mode

    def __getattr__(self, name: str) -> Any:
        # Special names stay here: the module's `__deepcopy__`, for one, would drop this wrapper.
        if self._owns(name) or name.startswith("__"):
            return self._find_member(name)
        return getattr(self._orig_mod, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if self._owns(name) or name == "forward":
            super().__setattr__(name, value)
        else:
            setattr(self._orig_mod, name, value)

    def __delattr__(self, name: str) -> None:
        if self._owns(name):
            super().__delattr__(name)
        else:
            delattr(self._orig_mod, name)

    def __len__(self) -> int:
        return len(self._orig_mod)

    def __bool__(self) -> bool:
        return bool(self._orig_mod)

    def _get_name(self) -> str:
        return "OptimizedModule"


def compile(
    model: Callable[..., Any] | None = None,
    *,
    fullgraph: bool = False,
    dynamic: bool | None = None,
    backend: str | None = None,
    mode: str | None = None,
    options: dict[str, Any] | None = None,
    disable: bool = False,
) -> Any:
    """Makes a function or module run as fused kernels. It also decorates functions and Module classes.

    The Python runs on every call, but its operators are only recorded, and run together at the end.
    `fullgraph` makes it an error to need a value earlier, as `item()` and `print` do.
    Sizes are run-time inputs, unless `dynamic=False` builds a plan for each.
    """
    if backend not in _BACKENDS:
        raise NotImplementedError(
            f"compile: Rushlight has its own compiler and cannot use backend={backend!r}"
        )
    if mode not in _MODES:
        raise RuntimeError(f"compile: mode must be one of {list(_MODES[1:])}, not {mode!r}")
    if model is None:
        return functools.partial(compile, fullgraph=fullgraph, dynamic=dynamic, disable=disable)
    if not callable(model):
        raise TypeError(f"compile: expected a function or a module, not {type(model).__name__}")
    if disable:
        return model
    settings = bool(fullgraph), dynamic is None or bool(dynamic)
    if isinstance(model, Module):
        return _CompiledModule(model, *settings)
    if isinstance(model, type):
        if not issubclass(model, Module):
            raise TypeError(f"compile: {model.__name__} is a class but not a Module; decorate its methods")
        model.forward = _recording(model.forward, *settings)  # type: ignore[method-assign]
        return model
    return _recording(model, *settings)


def is_compiling() -> bool:
    """Whether this code is running inside a compiled call."""
    return _C.is_recording()


def stats() -> dict[str, Any]:
    """Running totals for this process: `compiles`, `kernels`, `breaks`, `cache_hits`, `compile_seconds`."""
    return _C.stats()


def backend_stats() -> dict[str, Any]:
    """What real PyTorch's `torch.compile(backend="rushlight")` has done in this process.

    The totals are `graphs`, `segments`, `operators` and `compile_seconds`. `fallbacks` gives the reason for
    each operator that runs in PyTorch.
    """
    from ._torch_backend import report

    return report.stats()
