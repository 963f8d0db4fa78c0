"""Which part of a tensor each rank of a mesh holds."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from ..._tensor import Tensor
from ...autograd import Function
from .._calls import Call
from ..device_mesh import DeviceMesh


class Placement:
    """How a tensor lies along one dimension of a mesh."""

    def is_shard(self, dim: int | None = None) -> bool:
        """Whether it is divided, along `dim` if that is given."""
        return isinstance(self, Shard) and dim in (None, self.dim)

    def is_replicate(self) -> bool:
        """Whether each rank has all of it."""
        return isinstance(self, Replicate)

    def is_partial(self, reduce_op: str | None = None) -> bool:
        """Never: a reduction gives its whole result at once."""
        return False

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(repr(self))

    def __repr__(self) -> str:
        return f"Shard(dim={self.dim})" if isinstance(self, Shard) else "Replicate()"


class Replicate(Placement):
    """Each rank has all of it."""


class Shard(Placement):
    """Each rank has a run of `dim`, as `chunk` gives them. The last may be short or empty."""

    def __init__(self, dim: int) -> None:
        self.dim = dim


def chunk_of(length: int, count: int, index: int) -> tuple[int, int]:
    """Its start and length."""
    longest = -(-length // count)
    start = min(longest * index, length)
    return start, min(longest, length - start)


class Layout(NamedTuple):
    mesh: DeviceMesh
    placements: tuple[Placement, ...]
    shape: tuple[int, ...]

    @staticmethod
    def checked(
        caller: str, mesh: Any, placements: Sequence[Placement] | None, shape: Sequence[int]
    ) -> Layout:
        if not isinstance(mesh, DeviceMesh):
            raise TypeError(f"{caller}: device_mesh must be a DeviceMesh, as init_device_mesh gives")
        given: list[Placement] = [Replicate()] * mesh.ndim if placements is None else list(placements)
        if len(given) != mesh.ndim or not all(isinstance(each, (Shard, Replicate)) for each in given):
            raise ValueError(
                f"{caller}: give Shard or Replicate for each of {mesh.ndim} mesh dimensions, not {given}"
            )
        for index, each in enumerate(given):
            if isinstance(each, Shard):
                if not -len(shape) <= each.dim < len(shape):
                    raise ValueError(f"{caller}: shape {list(shape)} has no dimension {each.dim} to shard")
                given[index] = Shard(each.dim % len(shape))
        return Layout(mesh, tuple(given), tuple(shape))

    def cuts(self) -> list[tuple[int, int]]:
        """Each dimension of the mesh that divides the tensor, and the dimension that it divides."""
        return [(axis, each.dim) for axis, each in enumerate(self.placements) if isinstance(each, Shard)]

    def replicated(self, shape: Sequence[int]) -> Layout:
        return Layout(self.mesh, (Replicate(),) * self.mesh.ndim, tuple(shape))

    def region(self, cut_count: int | None = None) -> tuple[list[int], list[int]]:
        """The offsets and sizes of this rank's part, after all cuts or the first few."""
        offsets, sizes = [0] * len(self.shape), list(self.shape)
        for axis, dim in self.cuts()[:cut_count]:
            start, sizes[dim] = chunk_of(sizes[dim], self.mesh.size(axis), self.mesh.get_local_rank(axis))
            offsets[dim] += start
        return offsets, sizes

    def part_of(self, whole: Tensor) -> Tensor:
        """A view, of a tensor that broadcasts to the shape."""
        whole, (offsets, sizes) = whole.expand(self.shape), self.region()
        for dim in {dim for _, dim in self.cuts()}:
            whole = whole.narrow(dim, offsets[dim], sizes[dim])
        return whole

    def joined(self, part: Tensor) -> Tensor:
        """The whole, from every rank's part."""
        for done, (axis, dim) in reversed(list(enumerate(self.cuts()))):
            length, rows = self.region(done)[1][dim], part.movedim(dim, 0)
            run = chunk_of(length, self.mesh.size(axis), 0)[1] * rows.shape[1:].numel()
            call = Call(self.mesh.get_group(axis), "all_gather", [rows], runs=[run])
            part = call.result((length, *rows.shape[1:])).movedim(0, dim).contiguous()
        return part


class Rearranged(Function):
    """Joins parts or takes one. All ranks have one and the same gradient for the whole."""

    @staticmethod
    def forward(ctx: Any, tensor: Tensor, layout: Layout, joins: bool) -> Tensor:
        ctx.inverse = layout, not joins
        return layout.joined(tensor) if joins else layout.part_of(tensor).clone()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        return Rearranged.apply(gradient, *ctx.inverse), None, None
