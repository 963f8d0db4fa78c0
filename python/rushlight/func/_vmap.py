"""`vmap`: runs a function once, on tensors that each stand for all the samples of a batch."""

from __future__ import annotations

import functools
from typing import Any, Callable

from .. import _C
from .._batching import Level
from .._tensor import Tensor
from ..random import default_states, restore_states
from ..utils._pytree import TreeSpec, _broadcast_to_and_flatten, tree_flatten, tree_unflatten


def named_after(function: Callable[..., Any]) -> Callable[..., Any]:
    """`functools.wraps`, without copying the attributes of a module or of a compiled function."""
    return functools.wraps(function, updated=())


def _input_dims(in_dims: Any, leaves: list[Any], structure: TreeSpec) -> list[int | None]:
    """The dimension, from 0, over which each leaf of the arguments is mapped."""
    if not isinstance(in_dims, (int, tuple)):
        raise ValueError(
            f"vmap: in_dims must be an int or a tuple with an entry for each argument, not {in_dims}"
        )
    dims = _broadcast_to_and_flatten(in_dims, structure)
    if dims is None:
        raise ValueError(
            f"vmap: in_dims={in_dims} does not match the structure of the arguments, {structure}"
        )
    for index, (leaf, dim) in enumerate(zip(leaves, dims)):
        if dim is None:
            continue
        if not isinstance(dim, int):
            raise ValueError(f"vmap: each entry of in_dims must be an int or None, not {dim!r}")
        if not isinstance(leaf, Tensor):
            raise ValueError(f"vmap: cannot map over a {type(leaf).__name__}; give it None in in_dims")
        if not -leaf.ndim <= dim < leaf.ndim:
            raise ValueError(
                f"vmap: in_dims asks for dimension {dim} of a tensor of shape {list(leaf.shape)}"
            )
        dims[index] = dim % leaf.ndim
    return dims


def _batch_size(leaves: list[Any], dims: list[int | None]) -> int:
    sizes = [leaf.size(dim) for leaf, dim in zip(leaves, dims) if dim is not None]
    if not sizes:
        raise ValueError("vmap: there is no tensor to map over; pass one, with an int in in_dims")
    if any(size != sizes[0] for size in sizes):
        raise ValueError(f"vmap: the mapped dimensions must have the same size, but have {sizes}")
    return sizes[0]


def _output_dims(out_dims: Any, result: Any, structure: TreeSpec) -> list[int | None]:
    is_single = isinstance(result, Tensor) and isinstance(out_dims, tuple) and len(out_dims) == 1
    dims = _broadcast_to_and_flatten(out_dims[0] if is_single else out_dims, structure)
    if dims is None or not all(dim is None or isinstance(dim, int) for dim in dims):
        raise ValueError(
            f"vmap: out_dims={out_dims} must be ints or None that match the results, {structure}"
        )
    return dims


def _stacked(level: Level, result: Any, dim: int | None) -> Any:
    if dim is None:
        if level.holds(result):
            raise ValueError("vmap: a result differs between samples, so its out_dims cannot be None")
        return result
    if not isinstance(result, Tensor):
        raise ValueError(
            f"vmap: the function must return tensors, not {type(result).__name__}, unless out_dims is None"
        )
    return level.batch(result).movedim(0, dim) if dim else level.batch(result)


def _chunks(leaves: list[Any], dims: list[int | None], count: int, chunk_size: int) -> list[list[Any]]:
    return [
        [
            leaf if dim is None else leaf.narrow(dim, start, min(chunk_size, count - start))
            for leaf, dim in zip(leaves, dims)
        ]
        for start in range(0, count, chunk_size)
    ]


def vmap(
    func: Callable[..., Any],
    in_dims: Any = 0,
    out_dims: Any = 0,
    randomness: str = "error",
    *,
    chunk_size: int | None = None,
) -> Callable[..., Any]:
    """Makes a function of one sample into a function of a batch.

    `in_dims` says which dimension of each positional argument holds the samples, or None if they share it.
    `out_dims` says where that dimension goes in each result. `randomness` is 'error', 'same' or 'different'.
    With `chunk_size`, only that many samples are computed at a time.
    """
    if randomness not in ("error", "same", "different"):
        raise RuntimeError(f"vmap: randomness must be 'error', 'different' or 'same', not {randomness!r}")
    if chunk_size is not None and chunk_size <= 0:
        raise ValueError(f"vmap: chunk_size must be None or positive, not {chunk_size}")

    @named_after(func)
    def mapped(*args: Any, **kwargs: Any) -> Any:
        leaves, structure = tree_flatten(args)
        dims = _input_dims(in_dims, leaves, structure)
        count = _batch_size(leaves, dims)

        def run(batches: list[Any]) -> tuple[list[Any], list[int | None], TreeSpec]:
            with Level.fresh(_batch_size(batches, dims), randomness) as level:
                samples = [level.sample(batch, dim) for batch, dim in zip(batches, dims)]
                result = _C.call_transformed(func, tuple(tree_unflatten(samples, structure)), kwargs)
            results, returned = tree_flatten(result)
            places = _output_dims(out_dims, result, returned)
            return [_stacked(level, each, dim) for each, dim in zip(results, places)], places, returned

        if chunk_size is None or count <= chunk_size:
            results, _, returned = run(leaves)
            return tree_unflatten(results, returned)
        state, runs = default_states(), []
        for chunk in _chunks(leaves, dims, count, chunk_size):
            if randomness == "same":
                restore_states(state)
            runs.append(run(chunk))
        _, places, returned = runs[0]
        columns = zip(*(results for results, _, _ in runs))
        joined = [
            parts[0] if dim is None else _C.operators["cat"](parts, dim)
            for parts, dim in zip(columns, places)
        ]
        return tree_unflatten(joined, returned)

    return mapped
