"""Jacobians, Hessians and their products with vectors, of functions of tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Callable

from .. import _C
from .._creation import ones_like, zeros, zeros_like
from .._grad_mode import enable_grad
from .._tensor import Tensor
from ..func import vmap
from ._linear import Pushforward, basis_for, blocks_of, pull_back, seeking_tangents

__all__ = ["hessian", "hvp", "jacobian", "jvp", "vhp", "vjp"]


def _tensors(name: str, what: str, value: Any) -> tuple[Tensor, ...]:
    values = value if isinstance(value, tuple) else (value,)
    for each in values:
        if not isinstance(each, Tensor):
            raise TypeError(
                f"{name}: {what} must be a tensor or a tuple of tensors, but has a {type(each).__name__}"
            )
    return values


def _like(model: Any, values: Sequence[Any]) -> Any:
    """A tuple if `model` is one, or else the only value."""
    return tuple(values) if isinstance(model, tuple) else values[0]


class _Call:
    """A function called on tensors of its own, which require grad."""

    def __init__(
        self, name: str, func: Callable[..., Any], inputs: Any, create_graph: bool, strict: bool
    ) -> None:
        self.name, self.create_graph, self.strict = name, create_graph, strict
        with enable_grad(), seeking_tangents():
            self.inputs = [
                each[...] if create_graph and each.requires_grad else each.detach().requires_grad_()
                for each in _tensors(name, "inputs", inputs)
            ]
            self.result = func(*self.inputs)
        self.outputs: Sequence[Tensor] = _tensors(name, "the function's result", self.result)

    def value(self, result: Any) -> Any:
        return _like(
            result, [each if self.create_graph else each.detach() for each in _tensors("", "", result)]
        )

    def vectors(self, v: Any, models: Sequence[Tensor]) -> Sequence[Tensor]:
        if v is None:
            if len(models) != 1 or models[0].numel() != 1:
                raise RuntimeError(f"{self.name}: v may be left out only where it would be a single number")
            return [ones_like(models[0])]
        vectors = _tensors(self.name, "v", v)
        given, expected = ([list(each.shape) for each in some] for some in (vectors, models))
        if given != expected:
            raise RuntimeError(f"{self.name}: v must have the shapes {expected}, but has {given}")
        return vectors

    def filled(self, found: Sequence[Any], models: Sequence[Tensor]) -> list[Tensor]:
        if self.strict and any(each is None for each in found):
            raise RuntimeError(
                f"{self.name}: an output is independent of an input, which strict=True does not allow"
            )
        return [zeros_like(model) if each is None else each for each, model in zip(found, models)]

    def pull(self, seeds: Sequence[Any], outputs: Sequence[Tensor] | None = None) -> list[Tensor]:
        found = pull_back(outputs or self.outputs, self.inputs, seeds, True, self.create_graph)
        return self.filled(found, self.inputs)

    def push(self, directions: Sequence[Tensor]) -> list[Tensor]:
        return self.filled(
            Pushforward(self.outputs, self.inputs)(directions, self.create_graph), self.outputs
        )

    def differentiate(self) -> None:
        """Makes the gradient of the scalar result the outputs."""
        if not isinstance(self.result, Tensor) or self.result.numel() != 1:
            raise RuntimeError(f"{self.name}: the function must return one tensor with a single element")
        self.outputs = self.filled(pull_back(self.outputs, self.inputs, [None], True, True), self.inputs)

    def rows_of(self, output: Tensor) -> list[Tensor]:
        """One backward pass for each element, which works whatever the pass does with its data."""
        rows = []
        for index in range(output.numel()):
            seed = zeros(output.numel(), dtype=output.dtype, device=output.device)
            seed[index] = 1
            rows.append(self.pull([seed.view(output.shape)], [output]))
        if not rows:
            return [each.new_zeros((0, *each.shape)) for each in self.inputs]
        return [_C.operators["stack"](parts) for parts in zip(*rows)]

    def jacobian(self, vectorize: bool, strategy: str) -> list[list[Tensor]]:
        if strategy not in ("reverse-mode", "forward-mode"):
            raise AssertionError(
                f"{self.name}: the strategy is 'reverse-mode' or 'forward-mode', not {strategy!r}"
            )
        if vectorize and self.strict:
            raise RuntimeError(f"{self.name}: strict=True does not go with vectorize=True")
        with enable_grad():
            if strategy == "forward-mode":
                return blocks_of(vmap(self.push)(basis_for(self.inputs)), self.outputs, self.inputs, False)
            if vectorize:
                return blocks_of(vmap(self.pull)(basis_for(self.outputs)), self.outputs, self.inputs, True)
            return [
                blocks_of(self.rows_of(output), [output], self.inputs, True)[0] for output in self.outputs
            ]


def vjp(
    func: Callable[..., Any], inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False
) -> tuple[Any, Any]:
    """`func(*inputs)`, and `v` times its Jacobian. `strict` refuses an output that ignores an input."""
    call = _Call("vjp", func, inputs, create_graph, strict)
    return call.value(call.result), _like(inputs, call.pull(call.vectors(v, call.outputs)))


def jvp(
    func: Callable[..., Any], inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False
) -> tuple[Any, Any]:
    """`func(*inputs)`, and its Jacobian times `v`."""
    call = _Call("jvp", func, inputs, create_graph, strict)
    return call.value(call.result), _like(call.result, call.push(call.vectors(v, call.inputs)))


def vhp(
    func: Callable[..., Any], inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False
) -> tuple[Any, Any]:
    """The scalar `func(*inputs)`, and `v` times its Hessian."""
    call = _Call("vhp", func, inputs, create_graph, strict)
    call.differentiate()
    return call.value(call.result), _like(inputs, call.pull(call.vectors(v, call.inputs)))


def hvp(
    func: Callable[..., Any], inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False
) -> tuple[Any, Any]:
    """The scalar `func(*inputs)`, and its Hessian times `v`."""
    call = _Call("hvp", func, inputs, create_graph, strict)
    call.differentiate()
    return call.value(call.result), _like(inputs, call.push(call.vectors(v, call.inputs)))


def jacobian(
    func: Callable[..., Any],
    inputs: Any,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    strategy: str = "reverse-mode",
) -> Any:
    """The derivative of each output with respect to each input. `vectorize` computes all rows at once."""
    call = _Call("jacobian", func, inputs, create_graph, strict)
    return _like(call.result, [_like(inputs, row) for row in call.jacobian(vectorize, strategy)])


def hessian(
    func: Callable[..., Any],
    inputs: Any,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    outer_jacobian_strategy: str = "reverse-mode",
) -> Any:
    """The second derivatives of the scalar `func(*inputs)`, for each pair of inputs."""
    call = _Call("hessian", func, inputs, create_graph, strict)
    call.differentiate()
    return _like(inputs, [_like(inputs, row) for row in call.jacobian(vectorize, outer_jacobian_strategy)])
