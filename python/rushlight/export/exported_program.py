"""A traced program with its weights, and the module that runs it."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from typing import Any, Callable, NamedTuple, NoReturn

from .. import _C
from .._creation import empty
from .._dtypes import float32
from .._missing import missing_name_hook
from .._tensor import Tensor
from ..nn.modules.module import Module
from ..nn.parameter import Parameter
from ..random import default_generator
from . import _trees
from ._calling import Convention

__all__ = ["ExportedProgram"]
__getattr__ = missing_name_hook(__name__)

_PARAMETER_ROLES = ("parameter", "frozen")


class SizeRange(NamedTuple):
    lower: int
    upper: int


def _with_roles(graph: _C.ExportedGraph, tensors: Sequence[Tensor]) -> list[Tensor]:
    """Makes parameters of those that were. Tied ones stay tied."""
    parameters = {
        id(tensor): Parameter(tensor, role == "parameter" and tensor.is_floating_point())
        for (_, role), tensor in zip(graph.roles(), tensors)
        if role in _PARAMETER_ROLES
    }
    return [
        parameters[id(tensor)] if role in _PARAMETER_ROLES else tensor
        for (_, role), tensor in zip(graph.roles(), tensors)
    ]


class _Runner:
    """The part of an exported module that never changes, which its copies share."""

    def __init__(self, graph: _C.ExportedGraph, convention: Convention) -> None:
        self.graph, self.convention, self.draws = graph, convention, graph.draws()
        self._getters = [operator.attrgetter(name) for name, _ in graph.roles()]

    def tensors_of(self, module: Module) -> list[Tensor]:
        return [get(module) for get in self._getters]

    def __deepcopy__(self, memo: Any) -> _Runner:
        return self

    def __reduce__(self) -> NoReturn:
        raise TypeError("an exported program cannot be pickled; use export.save and export.load")


class ExportedModule(Module):
    """Runs an exported program, on any number of threads at once. Its weights are read in each call."""

    def __init__(self, runner: _Runner, tensors: Sequence[Tensor]) -> None:
        super().__init__()
        self._exported_runner, self.training = runner, runner.convention.training
        self._take_exported(tensors)

    def _take_exported(self, tensors: Sequence[Tensor]) -> None:
        for (path, role), tensor in zip(self._exported_runner.graph.roles(), tensors):
            *parents, name = path.split(".")
            owner: Any = self
            for parent in parents:
                if parent not in owner._modules:
                    owner.add_module(parent, Module())
                owner = owner._modules[parent]
            if role in _PARAMETER_ROLES:
                owner.register_parameter(name, tensor)
            else:
                owner.register_buffer(name, tensor, persistent=role == "buffer")

    def forward(self, /, *args: Any, **kwargs: Any) -> Any:
        runner = self._exported_runner
        inputs = runner.convention.tensors_in(args, kwargs)
        seed = default_generator._key() if runner.draws else 0
        outputs = runner.graph.run(inputs, runner.tensors_of(self), seed)
        return _trees.build(runner.convention.result, iter(outputs))

    def train(self, mode: bool = True) -> ExportedModule:
        """The mode is the one that was traced, and cannot change."""
        if mode != self.training:
            raise NotImplementedError(
                f"an exported program's mode is fixed; call {'train' if mode else 'eval'}() before export"
            )
        return self

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> ExportedModule:
        # Whole blocks of memory move, so that tensors which overlap still do.
        runner = self._exported_runner
        tensors = runner.tensors_of(self)
        if any(
            fn(empty(0, dtype=kind)).dtype != kind for kind in {each.dtype for each in tensors} or [float32]
        ):
            raise NotImplementedError(
                "an exported program cannot change its dtypes; convert the module before export"
            )
        moved = runner.graph.tensors_of([fn(weight) for weight in runner.graph.weights_of(tensors)])
        self._take_exported(_with_roles(runner.graph, moved))
        return self


def _lacking(name: str) -> Any:
    def refuse(self: Any) -> NoReturn:
        raise NotImplementedError(
            f"Rushlight lacks ExportedProgram.{name}; print the program to see its graph"
        )

    return property(refuse)


class ExportedProgram:
    """What `export` and `load` give: a graph, its guards and its weights. `module()` runs it."""

    def __init__(self, graph: _C.ExportedGraph, tensors: Sequence[Tensor], convention: Convention) -> None:
        self._runner, self._roles = _Runner(graph, convention), dict(graph.roles())
        if len(self._roles) != len(tensors):
            raise RuntimeError("the exported program is damaged: two of its tensors have one name")
        self.state_dict: dict[str, Tensor] = {}
        self.constants: dict[str, Tensor] = {}
        for (name, role), tensor in zip(self._roles.items(), _with_roles(graph, tensors)):
            (self.constants if role == "constant" else self.state_dict)[name] = tensor
        self.range_constraints = {name: SizeRange(low, high) for name, low, high in graph.sizes()}
        self.input_names, self.output_names = graph.names()

    def _tensors(self) -> list[Tensor]:
        return [
            (self.constants if role == "constant" else self.state_dict)[name]
            for name, role in self._roles.items()
        ]

    def module(self, check_guards: bool = True) -> ExportedModule:
        """A module that shares this program's weights. Guards are always checked."""
        try:
            return ExportedModule(self._runner, self._tensors())
        except KeyError as error:
            raise RuntimeError(
                f"exported program: a tensor is missing, or has an unusable name: {error}"
            ) from None

    def named_parameters(self) -> Iterator[tuple[str, Tensor]]:
        return (
            (name, self.state_dict[name]) for name, role in self._roles.items() if role in _PARAMETER_ROLES
        )

    def named_buffers(self) -> Iterator[tuple[str, Tensor]]:
        return ((name, self.state_dict[name]) for name, role in self._roles.items() if role == "buffer")

    def parameters(self) -> Iterator[Tensor]:
        return (tensor for _, tensor in self.named_parameters())

    def buffers(self) -> Iterator[Tensor]:
        return (tensor for _, tensor in self.named_buffers())

    def run_decompositions(self, decomp_table: Any = None) -> ExportedProgram:
        """Gives the program itself, whose operators are decomposed when it runs."""
        if decomp_table:
            raise NotImplementedError("Rushlight lacks custom decompositions of an exported program")
        return self

    graph, graph_module, graph_signature, example_inputs = map(
        _lacking, ("graph", "graph_module", "graph_signature", "example_inputs")
    )

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise RuntimeError("an ExportedProgram cannot be called; call its module() instead")

    def __str__(self) -> str:
        return self._runner.graph.listing()
