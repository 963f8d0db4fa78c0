"""Whole Jacobians, as a `vmap` of `vjp` or `jvp` over the standard basis."""

from __future__ import annotations

from typing import Any, Callable

from .._tensor import Tensor
from ..autograd._linear import basis_for, blocks_of, seeking_tangents
from ..utils._pytree import tree_unflatten
from ._derivatives import ArgNums, Evaluation, focused
from ._vmap import named_after, vmap


def _assembled(call: Evaluation, blocks: list[list[Tensor]], argnums: ArgNums) -> Any:
    """For each output, in the structure of the outputs, the blocks in the structure of the inputs."""
    rows = [tree_unflatten(row, call.input_structure) for row in blocks]
    jacobian = tree_unflatten(
        rows if isinstance(argnums, tuple) else [row[0] for row in rows], call.output_structure
    )
    return (jacobian, *call.aux) if call.aux else jacobian


def jacrev(
    func: Callable[..., Any], argnums: ArgNums = 0, *, has_aux: bool = False, chunk_size: int | None = None
) -> Callable[..., Any]:
    """The function that gives `func`'s Jacobian, row by row. It suits functions with few outputs.

    With `chunk_size`, only that many rows are computed at a time.
    """
    if chunk_size is not None and chunk_size <= 0:
        raise ValueError(f"jacrev: chunk_size must be None or positive, not {chunk_size}")

    @named_after(func)
    def jacobian(*args: Any, **kwargs: Any) -> Any:
        call = Evaluation("jacrev", *focused("jacrev", func, argnums, args, kwargs), has_aux)
        rows = vmap(call.pull_back, randomness="same", chunk_size=chunk_size)(basis_for(call.outputs))
        return _assembled(call, blocks_of(rows, call.outputs, call.inputs, by_rows=True), argnums)

    return jacobian


def jacfwd(
    func: Callable[..., Any], argnums: ArgNums = 0, has_aux: bool = False, *, randomness: str = "error"
) -> Callable[..., Any]:
    """The function that gives `func`'s Jacobian, column by column. It suits functions with few inputs.

    `func` runs once, so all columns share any random numbers that it draws.
    """
    if randomness not in ("error", "same"):
        raise NotImplementedError(
            f"jacfwd: Rushlight supports randomness 'error' and 'same', not {randomness!r}"
        )

    @named_after(func)
    def jacobian(*args: Any, **kwargs: Any) -> Any:
        with seeking_tangents():
            call = Evaluation("jacfwd", *focused("jacfwd", func, argnums, args, kwargs), has_aux)
        columns = vmap(call.pushforward())(basis_for(call.inputs))
        return _assembled(call, blocks_of(columns, call.outputs, call.inputs, by_rows=False), argnums)

    return jacobian


def hessian(func: Callable[..., Any], argnums: ArgNums = 0) -> Callable[..., Any]:
    """The function that gives `func`'s second derivatives."""
    return jacrev(jacrev(func, argnums), argnums)
