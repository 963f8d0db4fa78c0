"""Collectives that return new tensors. A group may also be a flat mesh, or a mesh and a dimension."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .. import _C
from .._missing import missing_name_hook
from .._tensor import Tensor
from ._groups import ProcessGroup, get_global_rank, member_of
from ._reductions import ReduceOp
from .device_mesh import DeviceMesh
from .nn import functional

__getattr__ = missing_name_hook(__name__)


def _group_for(group: Any) -> ProcessGroup:
    if isinstance(group, tuple) and isinstance(group[0], DeviceMesh):
        return group[0].get_group(group[1])
    if isinstance(group, list) and group == member_of(None)._ranks:
        group = None
    return group.get_group() if isinstance(group, DeviceMesh) else member_of(group)


def _reduction(name: str) -> ReduceOp:
    if name.upper() not in ReduceOp.__members__:
        raise ValueError(f"reduceOp must be a name such as 'sum', 'avg' or 'max', not {name!r}")
    return ReduceOp[name.upper()]


def wait_tensor(tensor: Tensor) -> Tensor:
    """The tensor itself: results need no waiting."""
    return tensor


def all_reduce(self: Tensor, reduceOp: str, group: Any, tag: str = "") -> Tensor:
    """The combination of all ranks' tensors."""
    return functional.all_reduce(self, _reduction(reduceOp), _group_for(group))


def broadcast(self: Tensor, src: int, group: Any, tag: str = "") -> Tensor:
    """The tensor of the rank at the place `src`."""
    found = _group_for(group)
    return functional.broadcast(self, get_global_rank(found, src), found)


def all_gather_tensor(self: Tensor, gather_dim: int, group: Any, tag: str = "") -> Tensor:
    """All ranks' tensors, joined along a dimension."""
    return _C.operators["cat"](list(functional._gather_stacked(self, _group_for(group))), gather_dim)


def reduce_scatter_tensor(self: Tensor, reduceOp: str, scatter_dim: int, group: Any, tag: str = "") -> Tensor:
    """This rank's equal part, along a dimension, of the combination of all ranks' tensors."""
    found, dim = _group_for(group), scatter_dim % self.ndim
    parts = self.unflatten(dim, (found.size(), -1)).movedim(dim, 0)
    return functional._reduce_stacked(parts, _reduction(reduceOp), found)


def all_to_all_single(
    self: Tensor,
    output_split_sizes: Sequence[int] | None,
    input_split_sizes: Sequence[int] | None,
    group: Any,
    tag: str = "",
) -> Tensor:
    """The runs of the first dimension that all ranks have for this one."""
    output = self.new_empty((sum(output_split_sizes or [len(self)]), *self.shape[1:]))
    return functional.all_to_all_single(
        output, self, output_split_sizes, input_split_sizes, _group_for(group)
    )


all_gather_single = all_gather_tensor_autograd = all_gather_tensor
reduce_scatter_single = reduce_scatter_tensor_autograd = reduce_scatter_tensor
all_to_all_single_autograd = all_to_all_single
