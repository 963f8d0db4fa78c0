"""Runs a module's backward hooks, by putting a step on the tape on each side of its forward."""

from __future__ import annotations

from typing import Any, Callable

from .._tensor import Tensor
from ..autograd.function import Function

_Gradients = tuple[Any, ...]


class _Tap(Function):
    """Passes tensors through, and on the way back hands all their gradients to a callback at once."""

    @staticmethod
    def forward(ctx: Any, callback: Callable[[_Gradients], _Gradients], *tensors: Tensor) -> Any:
        ctx.callback = callback
        ctx.set_materialize_grads(False)
        return tensors

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> Any:
        return (None, *ctx.callback(gradients))


def _tap(values: tuple[Any, ...], callback: Callable[[_Gradients], _Gradients]) -> tuple[Any, ...] | None:
    """`callback` sees a gradient or None for each value. Gives None if no value needs a gradient."""
    places = [
        index for index, value in enumerate(values) if isinstance(value, Tensor) and value.requires_grad
    ]
    count = len(values)

    def spread(gradients: _Gradients) -> _Gradients:
        found = dict(zip(places, gradients))
        replaced = callback(tuple(found.get(index) for index in range(count)))
        return tuple(replaced[index] for index in places)

    if not places:
        return None
    tapped = dict(zip(places, _Tap.apply(spread, *(values[index] for index in places))))
    return tuple(tapped.get(index, value) for index, value in enumerate(values))


def _replace(gradients: _Gradients, result: Any) -> _Gradients:
    if result is None:
        return gradients
    if len(result) != len(gradients):
        raise RuntimeError(f"a backward hook returned {len(result)} gradients in place of {len(gradients)}")
    return tuple(result)


class BackwardHooks:
    """The backward hooks of one call of a module."""

    def __init__(self, module: Any, before: list[Any], after: list[Any]) -> None:
        self._module, self._before, self._after = module, before, after
        self._grad_outputs: _Gradients = ()
        self._untapped_inputs: int | None = None

    def tap_inputs(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        tapped = _tap(args, self._on_inputs)
        if tapped is None:
            self._untapped_inputs = len(args)
        return args if tapped is None else tapped

    def tap_outputs(self, result: Any) -> Any:
        tapped = _tap(result if isinstance(result, tuple) else (result,), self._on_outputs)
        if tapped is None:
            return result
        if not isinstance(result, tuple):
            return tapped[0]
        return getattr(result, "_make", type(result))(tapped)

    def _on_outputs(self, gradients: _Gradients) -> _Gradients:
        for hook in self._before:
            gradients = _replace(gradients, hook(self._module, gradients))
        self._grad_outputs = gradients
        if self._untapped_inputs is not None:  # The tape never reaches the inputs.
            self._on_inputs((None,) * self._untapped_inputs)
        return gradients

    def _on_inputs(self, gradients: _Gradients) -> _Gradients:
        grad_outputs, self._grad_outputs = self._grad_outputs, ()
        for hook in self._after if grad_outputs else ():
            gradients = _replace(gradients, hook(self._module, gradients, grad_outputs))
        return gradients
