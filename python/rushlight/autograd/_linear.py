"""The linear maps between inputs and outputs on the tape: backwards, forwards, and as whole matrices."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from .. import _C
from .._creation import arange, zeros
from .._grad_mode import enable_grad
from ._engine import grad

if TYPE_CHECKING:
    from .._tensor import Tensor


class _Tangents(threading.local):
    sought = 0  # How many forward derivatives will be taken of what is being computed.
    transposing = False  # Whether this backward pass is made only to be transposed.


tangents = _Tangents()


class seeking_tangents:
    """Says that a `Pushforward` may be made of what is computed meanwhile."""

    def __enter__(self) -> None:
        tangents.sought += 1

    def __exit__(self, *exception: object) -> None:
        tangents.sought -= 1


def pull_back(
    outputs: Sequence[Any],
    inputs: Sequence[Any],
    seeds: Sequence[Any],
    retain_graph: bool,
    create_graph: bool,
) -> Sequence[Any]:
    """The gradient of each input, or None. An output that is None or has no history adds nothing."""
    used = [(out, seed) for out, seed in zip(outputs, seeds) if out is not None and out.requires_grad]
    if not used or not inputs:
        return [None] * len(inputs)
    outputs, seeds = zip(*used)
    return grad(outputs, inputs, seeds, retain_graph, create_graph, allow_unused=True)


class Pushforward:
    """A forward derivative. The backward pass is linear in its seeds, so its own backward pass is this."""

    def __init__(self, outputs: Sequence[Tensor], inputs: Sequence[Tensor]) -> None:
        self._seeds = [
            zeros(out.shape, dtype=out.dtype, device=out.device, requires_grad=True)
            if out.requires_grad
            else None
            for out in outputs
        ]
        was_transposing, tangents.transposing = tangents.transposing, True
        try:
            with enable_grad():
                self._gradients = pull_back(outputs, inputs, self._seeds, True, True)
        finally:
            tangents.transposing = was_transposing
        _C.retire(self._seeds)

    def __call__(self, directions: Sequence[Tensor], create_graph: bool) -> list[Any]:
        """The tangent of each output, or None, from that of each input."""
        seeds = [seed for seed in self._seeds if seed is not None]
        found = iter(pull_back(self._gradients, seeds, directions, True, create_graph))
        return [None if seed is None else next(found) for seed in self._seeds]


def basis_for(tensors: Sequence[Tensor]) -> list[Tensor]:
    """An identity matrix with a column for each element of `tensors`, split and shaped like them."""
    if any(tensor.is_complex() for tensor in tensors):
        raise RuntimeError("a Jacobian needs real inputs and outputs; convert complex ones with view_as_real")
    total, start, parts = sum(tensor.numel() for tensor in tensors), 0, []
    for tensor in tensors:
        ones = (
            arange(total, device=tensor.device)
            .unsqueeze(1)
            .eq(arange(start, start + tensor.numel(), device=tensor.device))
        )
        parts.append(ones.to(tensor.dtype).view(total, *tensor.shape))
        start += tensor.numel()
    return parts


def blocks_of(
    images: Sequence[Tensor], outputs: Sequence[Tensor], inputs: Sequence[Tensor], by_rows: bool
) -> list[list[Tensor]]:
    """A Jacobian's block for each output and input, from the images of `basis_for(outputs or inputs)`."""
    spanned = outputs if by_rows else inputs
    pieces = [image.split([tensor.numel() for tensor in spanned]) for image in images]
    return [
        [
            (pieces[column][row] if by_rows else pieces[row][column].movedim(0, -1)).reshape(
                (*output.shape, *input.shape)
            )
            for column, input in enumerate(inputs)
        ]
        for row, output in enumerate(outputs)
    ]
