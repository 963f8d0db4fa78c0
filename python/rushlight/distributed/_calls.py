"""One call among ranks, as the two operators that a plan can hold."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import count
from typing import Any

from .. import _C
from .._complex import from_pairs, to_pairs
from .._tensor import Tensor
from ._groups import ProcessGroup

_start, _finish = _C.operators["_start_collective"], _C.operators["_finish_collective"]


class Call:
    """Starts with a copy of `tensors`, which have one dtype and device.

    Its buffer is `rows` rows, each with a run of every tensor; a run that its tensor cannot fill ends in
    zeros. `counts` are the elements that an all-to-all sends to each rank, and then those that it receives.
    """

    def __init__(
        self,
        group: ProcessGroup,
        kind: str,
        tensors: Sequence[Tensor],
        *,
        reduction: int = 0,
        root: int = 0,
        tag: int = 0,
        rows: int = 1,
        runs: Sequence[int] | None = None,
        counts: Sequence[int] = (),
    ) -> None:
        self._channel = channel = group._channel_for(tensors[0].device)
        channel.report()
        if runs is None:
            runs = [tensor.numel() // rows for tensor in tensors]
        self._width = 2 if tensors[0].is_complex() else 1
        given = [tensor.detach() if self._width == 1 else to_pairs(tensor.detach()) for tensor in tensors]
        self._dtype = given[0].dtype
        # The lowest free number, so that each step of a loop uses the same ones. No two threads get one.
        claim = object()
        self._slot = next(slot for slot in count() if channel.slots.setdefault(slot, claim) is claim)
        sizes = (size * self._width for size in (*runs, *counts))
        settings = [channel.number, self._slot, int(reduction), root, tag, rows, *sizes]
        try:
            self._receipt = _start(given, kind, settings)
        except BaseException:
            del channel.slots[self._slot]
            raise

    def is_done(self) -> bool:
        return _C.is_collective_done(self._channel.number, self._slot)

    def block(self, seconds: float = 0.0) -> int:
        """Waits now, letting other threads run, and gives the sender's place if it is a receive."""
        return _C.await_collective(self._channel.number, self._slot, seconds)

    def wait(self) -> None:
        """Under `compile`, the plan waits where it takes the result."""
        if not _C.is_recording():
            self.block()

    def take(
        self,
        shape: Sequence[Any],
        offset: int = 0,
        *,
        run: int | None = None,
        stride: int = 0,
        is_last: bool = True,
        is_fixed: bool = False,
    ) -> Tensor:
        """A part of the result: runs of `run` elements, `stride` apart. A fixed shape is a constant."""
        width, slot = self._width, self._slot
        run = math.prod(shape) if run is None else run
        settings = [self._channel.number, slot, offset * width, run * width, stride * width, int(is_last)]
        pair = (2,) if width == 2 else ()
        sizes = ((), (*shape, *pair)) if is_fixed else (tuple(shape), pair)
        result = _finish(self._receipt, *sizes, self._dtype, settings)
        if is_last:
            del self._channel.slots[slot]
            self._receipt = None
        return result if width == 1 else from_pairs(result)

    def take_all(self, shapes: Sequence[Sequence[Any]]) -> list[Tensor]:
        """The whole result, as consecutive parts."""
        parts, offset = [], 0
        for index, shape in enumerate(shapes):
            parts.append(self.take(shape, offset, is_last=index == len(shapes) - 1))
            offset += math.prod(shape)
        if not shapes:
            self.take((0,))
        return parts

    def write_to(self, tensors: Sequence[Tensor]) -> None:
        """As in PyTorch, the tape does not see the writes."""
        for tensor, part in zip(tensors, self.take_all([tensor.shape for tensor in tensors])):
            tensor.data.copy_(part)

    def result(self, shape: Sequence[Any]) -> Tensor:
        self.wait()
        return self.take(shape)


def by_kind(tensors: Sequence[Tensor]) -> list[list[int]]:
    """The indices of those that can share a call."""
    groups: dict[Any, list[int]] = {}
    for index, tensor in enumerate(tensors):
        groups.setdefault((tensor.dtype, tensor.device), []).append(index)
    return list(groups.values())
