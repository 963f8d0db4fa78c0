"""`export` itself: `jit`'s trace, on inputs that are marked as `dynamic_shapes` says."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any, Callable

from .. import _C
from .._creation import arange, full
from .._diagnostics import Site
from .._dtypes import float64
from .._gpu.draws import DeviceDraws
from .._grad_mode import no_grad
from .._jit import marks, numbers, state
from .._jit.live import LiveState
from .._jit.trace import Trace
from .._tensor import Tensor
from ..nn.modules.module import Module
from ..nn.parameter import is_lazy
from . import _trees
from ._attributes import Attributes
from ._calling import Convention, ExampleCall
from ._coverage import Coverage
from ._sizes import FIXED, Extent, InputSizes
from .exported_program import ExportedProgram

_KERNEL_DRAWS = ("_uniform", "_normal", "_exponential", "_integers", "_permutation")


class _ExportedState(LiveState):
    def _use_generator(self, method: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        """A file holds no generator. Kernels expand keys instead, as they do on a GPU."""
        name = method.__name__
        if name == "_key":
            return self._core.add_key()
        if name in _KERNEL_DRAWS:
            return getattr(DeviceDraws(args[0], _C.creation_place()), name)(*args[1:], **kwargs)
        raise NotImplementedError(
            f"export: the module uses a generator's {name.lstrip('_')}, which cannot be exported; do that "
            "outside, and pass in what it draws"
        )

    def _set_on_module(self, assign: Callable[..., Any], args: Any, kwargs: Any) -> None:
        assign(*args, **kwargs)  # `Attributes` sees to it.


class _ExportTrace(Trace):
    is_for_export = True

    def __init__(self) -> None:
        super().__init__()
        self.live = _ExportedState(self.core)
        self.core.undo_writes()


def _named_tensors(root: Any) -> list[tuple[str, str, Tensor]]:
    """Each name, role and tensor. Whatever else the trace uses becomes a constant."""
    found = []
    for path, module in root.named_modules(remove_duplicate=False) if isinstance(root, Module) else ():
        for name, tensor in (*module._parameters.items(), *module._buffers.items()):
            if is_lazy(tensor):
                raise RuntimeError(f"export: {name} has no shape yet; call the lazy module once first")
            if tensor is None or tensor.is_complex():
                continue
            if name in module._parameters:
                role = "parameter" if tensor.requires_grad else "frozen"
            else:
                role = "constant" if name in module._non_persistent_buffers_set else "buffer"
            found.append((f"{path}.{name}".lstrip("."), role, tensor))
    return found


def _own_copy(value: Any) -> Tensor:
    if not isinstance(value, Tensor):
        return full((), value, dtype=float64 if isinstance(numbers.hint(value), float) else None)
    return _C.operators["_copy"](value.detach())


class _Exporter:
    def __init__(self, module: Callable[..., Any], call: ExampleCall, sizes: InputSizes) -> None:
        self._module, self._call, self._sizes = module, call, sizes
        self._site, self._tensors = Site.of(module, traces=True), _named_tensors(module)
        self._traces: list[tuple[_C.JitEntry, list[int]]] = []
        self._result: _trees.Tree = []
        self._output_names: list[str] = []
        self.dropped_attributes: dict[str, None] = {}

    def __len__(self) -> int:
        return len(self._traces)

    def misfit(self, values: list[int]) -> str | None:
        return self._graph.misfit(values)

    def add(self, values: list[int]) -> None:
        """Traces the module at these values of the named sizes."""
        # State that is made once, such as a table in a cache, is there the second time.
        for _ in range(2):
            trace = _ExportTrace()
            inputs = {
                name: self._input(name, tensor, shape, values)
                for (name, tensor), shape in zip(self._call.leaves, self._sizes.shapes)
            }
            entry = trace.run(self._flat_function(trace.core), (), inputs, True, self._site)[0].entry
            if trace.lasting_state is None:
                break
        else:
            reason = (
                str(trace.lasting_state)
                .replace("the call before", "the module")
                .replace("a replay", "a program")
            )
            raise NotImplementedError(f"export: {reason}")
        # The most general comes first, since a refusal quotes its guards.
        traces = sorted([*self._traces, (entry, values)], key=lambda each: sum(size < 2 for size in each[1]))
        self._graph, self._values = _C.convert_traces(
            [size[:3] for size in self._sizes.named],
            zip(inputs, self._sizes.shapes),
            self._output_names,
            self._tensors,
            traces,
        )
        self._traces = traces

    def _input(self, name: str, example: Tensor, shape: list[Extent], values: list[int]) -> Tensor:
        if type(example.detach()) is not Tensor or example.is_meta:
            raise NotImplementedError(f"export: {name} must be a plain tensor with real values")
        tensor = example.detach()
        for dim, extent in enumerate(shape):
            if extent.at(values) == tensor.size(dim):
                continue
            if tensor.size(dim) == 0:
                raise RuntimeError(f"export: the example's {name} is empty; give it some elements")
            tensor = tensor.index_select(
                dim, arange(extent.at(values), device=tensor.device) % tensor.size(dim)
            )
        tensor = _own_copy(tensor)
        lowest, highest = [size.low for size in self._sizes.named], [size.high for size in self._sizes.named]
        for dim, extent in enumerate(shape):
            if extent.size == FIXED:
                marks.mark_static(tensor, dim)
            elif tensor.size(dim) < 2:  # Such a size hides the order of dimensions in memory from the trace.
                marks.mark_dynamic(tensor, dim, min=tensor.size(dim), max=tensor.size(dim))
            else:
                marks.mark_dynamic(tensor, dim, min=extent.at(lowest), max=extent.at(highest))
        return tensor

    def _flat_function(self, core: _C.Trace) -> Callable[..., Any]:
        def flat(**inputs: Tensor) -> tuple[Tensor, ...]:
            args, kwargs = self._call.arguments_with(list(inputs.values()))
            attributes = Attributes(self._module)
            leaves: list[tuple[str, Any]] = []
            try:
                result = _trees.describe(self._module(*args, **kwargs), "output", leaves)
                outputs = tuple(_own_copy(leaf) for _, leaf in leaves)
                self.dropped_attributes.update(dict.fromkeys(attributes.turn_into_writes(core)))
            finally:
                attributes.restore()
            if self._traces and repr(result) != repr(self._result):
                raise RuntimeError("export: the form of the module's result depends on the sizes")
            self._result, self._output_names = result, [name.removeprefix("output.") for name, _ in leaves]
            return outputs

        return flat

    def program(self) -> ExportedProgram:
        # It runs on one device, though the module may have kept some numbers on the CPU.
        weights = self._graph.weights_of(self._values)
        device = next((tensor.device for tensor in (*dict(self._call.leaves).values(), *weights)), None)
        tensors = self._graph.tensors_of([weight.to(device) for weight in weights])
        call, is_training = self._call, bool(getattr(self._module, "training", False))
        convention = Convention(call.positional, call.rest, call.trees, self._result, is_training)
        return ExportedProgram(self._graph, tensors, convention)


def export(
    mod: Callable[..., Any],
    args: tuple[Any, ...] = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    dynamic_shapes: Any = None,
    strict: bool = False,
    preserve_module_call_signature: tuple[str, ...] = (),
    prefer_deferred_runtime_asserts_over_guards: bool = False,
) -> ExportedProgram:
    """Traces a module or function on example arguments, into a program that needs no Python.

    `dynamic_shapes` mirrors the arguments, and gives a `Dim` to each dimension that may vary. All other
    sizes, and all arguments but tensors, are fixed. The program shares the module's weights.
    """
    if not callable(mod) or isinstance(mod, type):
        raise TypeError(f"export: expected a module or a function, not {mod!r}")
    if not isinstance(args, tuple):
        raise TypeError(
            f"export: the example arguments must be in a tuple, as in (x,), not a {type(args).__name__}"
        )
    if preserve_module_call_signature:
        raise NotImplementedError("export: Rushlight lacks preserve_module_call_signature, and unflatten")
    if _C.is_recording() or _C.is_transforming():
        raise RuntimeError(
            "export: it cannot run inside compile, jit, export or a transform; call it outside"
        )
    call = ExampleCall(mod, args, kwargs or {})
    sizes = InputSizes(call, dynamic_shapes)
    exporter = _Exporter(mod, call, sizes)
    coverage = Coverage(sizes.named, exporter)
    with state.lock, no_grad():
        exporter.add([size.example for size in sizes.named])
        coverage.ensure()
    if coverage.gaps:
        warnings.warn(f"export: the program will refuse {coverage.gaps[0]}", stacklevel=2)
    if exporter.dropped_attributes:
        warnings.warn(
            f"export: the module assigns {', '.join(exporter.dropped_attributes)}, but the program will "
            "not, so each call will act as this one did; keep any state in buffers",
            stacklevel=2,
        )
    return exporter.program()
