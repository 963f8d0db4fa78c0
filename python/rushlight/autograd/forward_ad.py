"""Forward derivatives, as tangents that go with tensors. They are worked out from the tape when asked for."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

from .. import _C
from .._grad_mode import enable_grad
from .._tensor import Tensor
from ._engine import passes
from ._linear import Pushforward, seeking_tangents

__all__ = ["UnpackedDualTensor", "dual_level", "make_dual", "unpack_dual"]

_levels: list[list[tuple[Tensor, Tensor]]] = []  # The duals of the open level, each with its tangent.


class UnpackedDualTensor(NamedTuple):
    """A tensor's value, and its tangent or None."""

    primal: Tensor
    tangent: Tensor | None


@contextlib.contextmanager
def dual_level() -> Iterator[int]:
    """The context in which tensors carry tangents. Gradients are recorded within it."""
    if _levels:
        raise RuntimeError("dual_level: levels cannot be nested; use func.jvp, which can")
    _levels.append([])
    passes.carry_tangents = True
    try:
        with enable_grad(), seeking_tangents():
            yield 0
    finally:
        _levels.pop()
        passes.carry_tangents = False


def make_dual(tensor: Tensor, tangent: Tensor, *, level: int | None = None) -> Tensor:
    """A view of `tensor` that has this tangent."""
    if not _levels:
        raise RuntimeError("make_dual: call it inside `with dual_level():`")
    if not (tensor.is_floating_point() and tangent.is_floating_point()):
        raise ValueError(f"make_dual: needs floating-point tensors, not {tensor.dtype} and {tangent.dtype}")
    if tangent.shape != tensor.shape:
        raise RuntimeError(
            f"make_dual: the tangent has shape {list(tangent.shape)}, not {list(tensor.shape)}"
        )
    with enable_grad():
        dual = tensor[...] if tensor.requires_grad else tensor.detach().requires_grad_()
    _C.retire((dual,))
    _levels[0].append((dual, tangent))
    return dual


def unpack_dual(tensor: Tensor, *, level: int | None = None) -> UnpackedDualTensor:
    """A tensor's value and its tangent, which is None if it does not depend on any dual."""
    if not (_levels and _levels[0] and tensor.requires_grad):
        return UnpackedDualTensor(tensor, None)
    duals, tangents = zip(*_levels[0])
    tangent = Pushforward([tensor], duals)(tangents, True)[0]
    if tangent is not None and not _C.is_watched((tangent,)):
        tangent = tangent.detach()
    return UnpackedDualTensor(tensor if _C.is_watched((tensor,)) else tensor.detach(), tangent)
