"""Checks derivatives against finite differences."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Callable

from .. import _C
from .._complex import from_pairs, to_pairs
from .._creation import zeros_like
from .._dtypes import float64
from .._sampling import rand_like
from ..random import Generator
from ._engine import grad
from ._linear import Pushforward, basis_for, seeking_tangents

if TYPE_CHECKING:
    from .._tensor import Tensor


class GradcheckError(RuntimeError):
    """A derivative disagrees with finite differences."""


def _tensors(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, (tuple, list)) else (value,)


def _needs_grad(value: Any) -> bool:
    return isinstance(value, _C.TensorBase) and value.requires_grad


def _as_real(tensor: Any) -> Tensor:
    return to_pairs(tensor) if tensor.is_complex() else tensor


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


def _rows_one_by_one(output: Tensor, source: Tensor) -> list[Tensor]:
    return [_gradient(output, source, seed) for seed in basis_for([output])[0]]


def _rows_batched(output: Tensor, source: Tensor) -> list[Tensor]:
    return list(_gradient(output, source, basis_for([output])[0], is_grads_batched=True))


def _gradient(output: Tensor, source: Tensor, seed: Tensor, **options: bool) -> Tensor:
    return grad(output, source, seed, retain_graph=True, materialize_grads=True, **options)[0]


def _rows_forwards(output: Tensor, source: Tensor) -> list[Tensor]:
    push = Pushforward([output], [source])
    found = (push([direction], False)[0] for direction in basis_for([source])[0])
    columns = [(zeros_like(output) if each is None else each).reshape(-1) for each in found]
    return list(_C.operators["stack"](columns, 1))


def _first_mismatch(
    rows_of: Callable[..., list[Tensor]],
    outputs: list[Tensor],
    source: Tensor,
    columns: list[list[float]],
    tolerances: tuple[float, float],
) -> str | None:
    (atol, rtol), estimates = tolerances, zip(*columns)
    for number, output in enumerate(outputs):
        is_constant = not (output.requires_grad and source.numel())
        rows = [zeros_like(source)] * output.numel() if is_constant else rows_of(output, source)
        for position, row, expected in zip(_positions(output), rows, estimates):
            for where, derived, estimate in zip(_positions(source), _flat(row), expected):
                if not abs(derived - estimate) <= atol + rtol * abs(estimate):
                    return (
                        f"the derivative of output {number} at {list(position)} with respect to the element "
                        f"at {list(where)} is {derived}, but finite differences give {estimate}"
                    )
    return None


def gradcheck(
    func: Callable[..., Any],
    inputs: Any,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
    nondet_tol: float = 0.0,
    check_undefined_grad: bool = True,
    check_grad_dtypes: bool = False,
    check_batched_grad: bool = False,
    check_batched_forward_grad: bool = False,
    check_forward_ad: bool = False,
    check_backward_ad: bool = True,
    fast_mode: bool = False,
    masked: bool | None = None,
) -> bool:
    """Whether `func`'s Jacobian at `inputs`, which should be float64, agrees with central differences.

    It is taken backwards, and on request also for all rows at once, or forwards. Every element is checked.
    """
    given = _tensors(inputs)
    arguments = [_as_real(value) if _needs_grad(value) else value for value in given]
    sources = {index: value for index, value in enumerate(arguments) if _needs_grad(value)}
    if not sources:
        raise ValueError("gradcheck: no input requires grad")
    if any(source.dtype is not float64 for source in sources.values()):
        warnings.warn(
            "gradcheck: finite differences are likely to fail unless inputs are float64", stacklevel=2
        )

    def evaluate() -> list[Any]:
        with seeking_tangents():
            results = _tensors(func(*(x if x is old else from_pairs(x) for x, old in zip(arguments, given))))
        tensors = [_as_real(each) for each in results if isinstance(each, _C.TensorBase)]
        return [each for each in tensors if each.is_floating_point()]

    ways = {
        _rows_one_by_one: check_backward_ad,
        _rows_batched: check_batched_grad,
        _rows_forwards: check_forward_ad,
    }
    for index, source in sources.items():
        columns = _numerical_columns(evaluate, source, eps)
        for rows_of in filter(ways.get, ways):
            mismatch = _first_mismatch(rows_of, evaluate(), source, columns, (atol, rtol))
            if mismatch and raise_exception:
                raise GradcheckError(f"gradcheck: Jacobian mismatch for input {index}: {mismatch}")
            if mismatch:
                return False
    return True


def gradgradcheck(
    func: Callable[..., Any],
    inputs: Any,
    grad_outputs: Any = None,
    *,
    gen_non_contig_grad_outputs: bool = False,
    check_fwd_over_rev: bool = False,
    check_rev_over_rev: bool = True,
    **options: Any,
) -> bool:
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

    return gradcheck(
        gradient,
        (*arguments, *_tensors(grad_outputs)),
        check_forward_ad=check_fwd_over_rev,
        check_backward_ad=check_rev_over_rev,
        **options,
    )
