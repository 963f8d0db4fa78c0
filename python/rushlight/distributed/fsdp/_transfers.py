"""The two calls of a sharded module. Rank i has the i-th run of each parameter's first dimension."""

from __future__ import annotations

import math
import zlib
from collections.abc import Sequence
from typing import Any

from ..._tensor import Tensor
from .._calls import Call, by_kind
from .._reductions import ReduceOp
from ..device_mesh import DeviceMesh
from ..tensor._placements import chunk_of


def _runs(shapes: Sequence[Sequence[int]], count: int) -> list[int]:
    return [chunk_of(shape[0], count, 0)[1] * math.prod(shape[1:]) for shape in shapes]


def _tag(names: Sequence[str]) -> int:
    """Ranks that mean different parameters of equal sizes must not match."""
    return zlib.crc32(" ".join(names).encode()) >> 1


def _take(call: Call, shapes: Sequence[Sequence[int]], runs: Sequence[int]) -> list[Tensor]:
    call.wait()
    taken, offset, row = [], 0, sum(runs)
    for index, (shape, run) in enumerate(zip(shapes, runs)):
        taken.append(
            call.take(shape, offset, run=run, stride=row, is_last=index == len(runs) - 1, is_fixed=True)
        )
        taken[-1]._mark_static()
        offset += run
    return taken


class Gathering:
    """Whole parameters that are on their way."""

    def __init__(
        self, mesh: DeviceMesh, parts: Sequence[Tensor], shapes: Sequence[Any], names: Sequence[str]
    ) -> None:
        group, self._calls = mesh.get_group(-1), []
        for indices in by_kind(parts):
            own = [shapes[index] for index in indices]
            runs, tag = _runs(own, group.size()), _tag([names[index] for index in indices])
            call = Call(group, "all_gather", [parts[index] for index in indices], runs=runs, tag=tag)
            self._calls.append((call, indices, own, runs))

    def finish(self) -> list[Tensor]:
        wholes: dict[int, Tensor] = {}
        for call, indices, shapes, runs in self._calls:
            wholes.update(zip(indices, _take(call, shapes, runs)))
        return [wholes[index] for index in sorted(wholes)]

    def abandon(self) -> None:
        for call, *_ in self._calls:
            call.wait()
            call.take_all([])


class Averaging:
    """This rank's parts of the mean gradients, on their way. `divisor` replaces the number of ranks."""

    def __init__(
        self, mesh: DeviceMesh, gradients: dict[int, Tensor], names: Sequence[str], divisor: float | None
    ) -> None:
        group, self._mesh, self._calls = mesh.get_group(-1), mesh, []
        places, given = list(gradients), list(gradients.values())
        for indices in by_kind(given):
            sent = [given[index] for index in indices]
            # A sum of narrow numbers could overflow, so they are divided first.
            divides_first = divisor is not None or sent[0].itemsize <= 2
            reduction = ReduceOp.SUM if divides_first else ReduceOp.AVG
            sent = [each / (divisor or mesh.size()) for each in sent] if divides_first else sent
            runs, own = (
                _runs([each.shape for each in sent], group.size()),
                [places[index] for index in indices],
            )
            tag = _tag([names[place] for place in own])
            call = Call(
                group, "reduce_scatter", sent, reduction=reduction, rows=group.size(), runs=runs, tag=tag
            )
            shapes = [
                (chunk_of(len(each), group.size(), group.rank())[1], *map(int, each.shape[1:]))
                for each in sent
            ]
            self._calls.append((call, own, shapes, runs, reduction))

    def finish(self) -> dict[int, Tensor]:
        means: dict[int, Tensor] = {}
        for call, places, shapes, runs, reduction in self._calls:
            parts = _take(call, shapes, runs)
            if self._mesh.ndim == 2:
                across = Call(self._mesh.get_group(0), "all_reduce", parts, reduction=reduction)
                parts = _take(across, shapes, [math.prod(shape) for shape in shapes])
            means.update(zip(places, parts))
        return means
