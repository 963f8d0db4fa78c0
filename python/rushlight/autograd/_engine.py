"""The two ways to run the tape: into `.grad`, or into returned tensors."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING, Any

from .. import _C
from .._batching import Level
from .._complex import restored, to_pairs
from .._creation import zeros_like
from .._dtypes import complex64, complex128

if TYPE_CHECKING:
    from .._tensor import Tensor


class _Passes(threading.local):
    is_partial = False  # Whether the running pass is for some inputs only.
    carry_tangents = False  # Within a `dual_level`, where tangents follow whatever is on the tape.


passes = _Passes()


def _run(outputs: Any, seeds: Any, retain: bool, create_graph: bool, targets: Any, accumulates: bool) -> Any:
    outer, passes.is_partial = passes.is_partial, bool(targets)
    if passes.carry_tangents:
        retain = create_graph = True
    try:
        return _C.run_backward(outputs, seeds, retain, create_graph, targets, accumulates)
    finally:
        passes.is_partial = outer


def _as_tuple(value: Any) -> tuple[Any, ...]:
    return (value,) if isinstance(value, _C.TensorBase) else tuple(value)


def _seeds(function: str, outputs: tuple[Tensor, ...], gradients: Any) -> tuple[Tensor | None, ...]:
    """Checks the gradients that start the pass. None stands for the 1 of a scalar output."""
    seeds = (None,) * len(outputs) if gradients is None else _as_tuple(gradients)
    if len(seeds) != len(outputs):
        raise RuntimeError(f"{function}: got {len(seeds)} gradients for {len(outputs)} outputs")
    for output, seed in zip(outputs, seeds):
        if output.requires_grad and output.is_complex() != (
            getattr(seed, "dtype", None) in (complex64, complex128)
        ):
            raise RuntimeError(
                f"{function}: the output is {output.dtype}; a complex output needs a complex gradient, "
                "a real one a real gradient, and a loss must be real"
            )
        if seed is None:
            if output.requires_grad and output.numel() != 1:
                raise RuntimeError(
                    f"{function}: the output has shape {list(output.shape)}, not a scalar's; "
                    "reduce it with sum() or mean(), or pass its gradient"
                )
        elif not isinstance(seed, _C.TensorBase):
            raise TypeError(f"{function}: a gradient must be a tensor or None, not {type(seed).__name__}")
        elif seed.shape != output.shape:
            raise RuntimeError(
                f"{function}: a gradient has shape {list(seed.shape)} but its output {list(output.shape)}"
            )
    # The tape knows only pairs, and may hand a seed back as the gradient of a real input.
    return tuple(
        to_pairs(seed) if seed is not None and output.is_complex() else seed
        for output, seed in zip(outputs, seeds)
    )


def _targets(function: str, inputs: Any) -> tuple[Tensor, ...]:
    targets = _as_tuple(inputs)
    if not targets:
        raise RuntimeError(f"{function}: inputs must not be empty")
    return targets


def backward(
    tensors: Any,
    grad_tensors: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    inputs: Any = None,
) -> None:
    """Adds the gradients of `tensors` into the `grad` of `inputs`, or of every leaf."""
    outputs = _as_tuple(tensors)
    seeds = _seeds("backward", outputs, grad_tensors)
    targets = () if inputs is None else _targets("backward", inputs)
    retain = create_graph if retain_graph is None else retain_graph
    if any(map(_C.level_of, (*outputs, *seeds))):
        raise RuntimeError("backward: `grad` cannot differ between the samples of a vmap; use func.grad")
    _run(outputs, seeds, retain, create_graph, targets, True)


def grad(
    outputs: Any,
    inputs: Any,
    grad_outputs: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool | None = None,
    is_grads_batched: bool = False,
    materialize_grads: bool = False,
) -> tuple[Any, ...]:
    """Returns the gradients of `outputs` with respect to `inputs`, and leaves every `grad` alone."""
    if is_grads_batched:
        batches = () if grad_outputs is None else _as_tuple(grad_outputs)
        sizes = [each.shape[:1] if isinstance(each, _C.TensorBase) else () for each in batches]
        if not sizes or not sizes[0] or any(size != sizes[0] for size in sizes):
            raise RuntimeError(
                "grad: with is_grads_batched, grad_outputs must have one first dimension in common"
            )
        with Level.fresh(batches[0].size(0), "same") as level:
            samples = [level.sample(each) for each in batches]
            found = grad(
                outputs,
                inputs,
                samples,
                retain_graph,
                create_graph,
                True,
                allow_unused,
                False,
                materialize_grads,
            )
        return tuple(None if each is None else level.batch(each) for each in found)
    if materialize_grads and allow_unused is False:
        raise ValueError("grad: materialize_grads=True contradicts allow_unused=False")
    outputs, targets = _as_tuple(outputs), _targets("grad", inputs)
    retain = create_graph if retain_graph is None else retain_graph
    found = _run(outputs, _seeds("grad", outputs, grad_outputs), retain, create_graph, targets, False)
    found = tuple(restored(gradient, target.dtype) for gradient, target in zip(found, targets))
    if materialize_grads:
        return tuple(
            zeros_like(target, requires_grad=create_graph) if gradient is None else gradient
            for target, gradient in zip(targets, found)
        )
    for index, gradient in enumerate(found):
        if gradient is None and not allow_unused:
            raise RuntimeError(
                f"grad: the outputs do not depend on input {index}; pass allow_unused=True to get None for it"
            )
    return found
