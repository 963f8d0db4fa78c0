"""A hand-written Function under `vmap`, where the samples and their batches each have a tape."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Callable

from .. import _C
from .._batching import Level, innermost_level, level_of


def apply_vmap_rule(rule: Callable[..., Any], level: Level, args: tuple[Any, ...]) -> Any:
    """Calls a Function's own `vmap` on the batches, and gives its results as samples."""
    from ..utils._pytree import _broadcast_to_and_flatten, tree_flatten, tree_unflatten

    in_dims = tuple(0 if level.holds(arg) else None for arg in args)
    with level.left():
        given = rule(level, in_dims, *level.unwrapped(args))
    if not (isinstance(given, tuple) and len(given) == 2):
        raise RuntimeError("a Function's vmap must return a pair: the output, and its out_dims")
    results, structure = tree_flatten(given[0])
    dims = _broadcast_to_and_flatten(given[1], structure)
    if dims is None:
        raise RuntimeError(f"a Function's vmap returned out_dims={given[1]}, which does not match its output")
    return tree_unflatten([level.sample(each, dim) for each, dim in zip(results, dims)], structure)


def _for_batches(
    backward: Callable[..., Any], level: Level, inputs: Sequence[Any], saved: Sequence[Any]
) -> Callable[..., Any]:
    """`backward`, mapped over the samples. What they share gets the sum of their gradients."""
    is_mapped, was_mapped = [level.holds(each) for each in inputs], [level.holds(each) for each in saved]

    def mapped(batches: tuple[Any, ...], gradients: tuple[Any, ...]) -> tuple[Any, ...]:
        # The old level also suits any samples that `ctx` holds, but it cannot go inside a later one.
        is_overtaken = any(level_of(each) > level.number for each in (*batches, *gradients))
        with Level.fresh(level.batch_size, level.randomness) if is_overtaken else level as now:
            found = backward(
                tuple(now.sample(each) if flag else each for each, flag in zip(batches, was_mapped)),
                tuple(None if each is None else now.sample(each) for each in gradients),
            )
        return tuple(
            None if each is None else now.batch(each) if flag else now.batch(each).sum(0)
            for each, flag in zip(found, is_mapped)
        )

    return mapped


def attach_on_every_tape(
    name: str,
    backward: Callable[..., Any],
    inputs: Sequence[Any],
    outputs: Sequence[Any],
    dirty: Sequence[bool],
    saved: Sequence[Any],
) -> Any:
    """`_C.attach_function`, which for samples is first done to their batches."""
    level = innermost_level((*inputs, *outputs))
    if level and any(each is not None and each.requires_grad for each in level.unwrapped(inputs)):
        batches = attach_on_every_tape(
            name,
            _for_batches(backward, level, inputs, saved),
            level.unwrapped(inputs),
            [None if each is None else level.batch(each) for each in outputs],
            dirty,
            level.unwrapped(saved),
        )
        renewed = {
            id(old): level.sample(batch)
            for old, batch, is_dirty in zip(outputs, batches, dirty)
            if old is not None and not is_dirty
        }
        outputs = [renewed.get(id(each), each) for each in outputs]
        saved = [
            each if any(each is given for given in inputs) else renewed.get(id(each), each) for each in saved
        ]
    return _C.attach_function(name, backward, inputs, outputs, dirty, saved)
