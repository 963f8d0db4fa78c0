"""Checks derivatives against finite differences."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Callable

from .. import _C
from .._creation import zeros_like
from .._dtypes import float64
from .._sampling import rand_like
from ..random import Generator
from ._engine import grad

if TYPE_CHECKING:
    from .._tensor import Tensor


class GradcheckError(RuntimeError):
    """A derivative disagrees with finite differences."""


def _tensors(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, (tuple, list)) else (value,)


def _needs_grad(value: Any) -> bool:
    return isinstance(value, _C.TensorBase) and value.requires_grad


def _positions(tensor: Tensor) -> Iterator[tuple[int, ...]]:
    return itertools.product(*map(range, tensor.shape))


def _flat(tensor: Tensor) -> list[float]:
    return tensor.detach().reshape(-1).tolist()


def _numerical_columns(evaluate: Callable[[], list[Tensor]], source: Tensor, eps: float) -> list[list[float]]:
    """For each element of `source`, the derivative of every element of every output."""
    columns, data = [], source.data
    for position in _positions(source):
        original, sides = data[position].item(), []
        try:
            for shift in (eps, -eps):
                data[position] = original + shift
                sides.append([value for output in evaluate() for value in _flat(output)])
        finally:
            data[position] = original
        columns.append([(above - below) / (2 * eps) for above, below in zip(*sides)])
    return columns


def _analytical_row(output: Tensor, position: tuple[int, ...], source: Tensor) -> list[float]:
    if not output.requires_grad:
        return [0.0] * source.numel()
    seed = zeros_like(output)
    seed[position] = 1
    return _flat(grad(output, source, seed, retain_graph=True, materialize_grads=True)[0])


def gradcheck(
    func: Callable[..., Any],
    inputs: Any,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
) -> bool:
    """Whether `func`'s Jacobian at `inputs`, which should be float64, agrees with central differences."""
    arguments = _tensors(inputs)
    sources = {index: value for index, value in enumerate(arguments) if _needs_grad(value)}
    if not sources:
        raise ValueError("gradcheck: no input requires grad")
    if any(source.dtype is not float64 for source in sources.values()):
        warnings.warn(
            "gradcheck: finite differences are likely to fail unless inputs are float64", stacklevel=2
        )

    def evaluate() -> list[Any]:
        results = _tensors(func(*arguments))
        return [each for each in results if isinstance(each, _C.TensorBase) and each.dtype.is_floating_point]

    for index, source in sources.items():
        columns = _numerical_columns(evaluate, source, eps)
        elements = [(n, out, position) for n, out in enumerate(evaluate()) for position in _positions(out)]
        for row, (number, output, position) in enumerate(elements):
            for where, column, derived in zip(
                _positions(source), columns, _analytical_row(output, position, source)
            ):
                if abs(derived - column[row]) <= atol + rtol * abs(column[row]):
                    continue
                if not raise_exception:
                    return False
                raise GradcheckError(
                    f"gradcheck: the derivative of output {number} at {list(position)} with respect to input "
                    f"{index} at {list(where)} is {derived}, but finite differences give {column[row]}"
                )
    return True


def gradgradcheck(func: Callable[..., Any], inputs: Any, grad_outputs: Any = None, **options: Any) -> bool:
    """Like `gradcheck`, for the derivative of `func`'s gradient."""
    arguments = _tensors(inputs)

    def outputs_of(*values: Any) -> list[Tensor]:
        return [output for output in _tensors(func(*values)) if _needs_grad(output)]

    if grad_outputs is None:
        generator = Generator()
        grad_outputs = [
            rand_like(out, generator=generator, requires_grad=True) for out in outputs_of(*arguments)
        ]

    def gradient(*values: Any) -> tuple[Tensor, ...]:
        own, seeds = values[: len(arguments)], values[len(arguments) :]
        sources = [value for value in own if _needs_grad(value)]
        return grad(outputs_of(*own), sources, seeds, create_graph=True, allow_unused=True)

    return gradcheck(gradient, (*arguments, *_tensors(grad_outputs)), **options)
