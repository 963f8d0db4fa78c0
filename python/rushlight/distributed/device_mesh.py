"""Ranks laid out as an array, with a group along each dimension."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from .._creation import arange, as_tensor
from .._dtypes import int32
from .._missing import missing_name_hook
from .._tensor import Tensor
from ._groups import ProcessGroup, get_rank, get_world_size, is_initialized, member_of
from ._world import get_node_local_rank, init_process_group, new_group

__all__ = ["DeviceMesh", "init_device_mesh"]
__getattr__ = missing_name_hook(__name__)


def _join_job(device_type: str) -> None:
    if not isinstance(device_type, str) or not device_type.isalpha():
        raise ValueError(
            f"DeviceMesh: device_type must be a name such as 'cpu' or 'cuda', not {device_type!r}"
        )
    if not is_initialized():
        init_process_group()
    if device_type == "cuda":
        from .. import cuda

        functions: Any = cuda
        if functions.current_device() == 0:  # The program has probably not chosen one.
            functions.set_device(get_node_local_rank(get_rank()) % functions.device_count())


class DeviceMesh:
    """`mesh` holds ranks. Its members make it together."""

    def __init__(
        self,
        device_type: str,
        mesh: Any,
        *,
        mesh_dim_names: Sequence[str] | None = None,
        _groups: list[ProcessGroup] | None = None,
    ) -> None:
        if _groups is None:
            _join_job(device_type)
        self.device_type, self.mesh = device_type, as_tensor(mesh, device="cpu").to(int32)
        self.mesh_dim_names = None if mesh_dim_names is None else tuple(mesh_dim_names)
        self.shape, self.ndim = tuple(self.mesh.shape), self.mesh.ndim
        ranks = self.mesh.flatten().tolist()
        if len(set(ranks)) < len(ranks) or not all(0 <= rank < get_world_size() for rank in ranks):
            raise RuntimeError(
                f"DeviceMesh: {ranks} must be distinct ranks of the {get_world_size()} there are"
            )
        if self.mesh_dim_names is not None and len(set(self.mesh_dim_names)) != self.ndim:
            raise RuntimeError(f"DeviceMesh: {self.ndim} dimensions need as many names, not {mesh_dim_names}")
        self._key = device_type, self.shape, tuple(ranks)
        found = (self.mesh == get_rank()).nonzero().tolist()
        self._coordinate: list[int] | None = found[0] if found else None
        lines = [self._through([dim]).tolist() for dim in range(self.ndim if found else 0)]
        world = member_of(None)
        self._groups = _groups or [
            world if line == world._ranks else new_group(line, sort_ranks=False) for line in lines
        ]

    @staticmethod
    def from_group(
        group: Any, device_type: str, mesh: Any = None, *, mesh_dim_names: Sequence[str] | None = None
    ) -> DeviceMesh:
        """The mesh of a group, or of a group for each dimension of `mesh`."""
        groups = list(map(member_of, group if isinstance(group, list) else [group]))
        ranks = groups[0]._ranks if mesh is None else mesh
        return DeviceMesh(device_type, ranks, mesh_dim_names=mesh_dim_names, _groups=groups)

    def _own_coordinate(self) -> list[int]:
        if self._coordinate is None:
            raise RuntimeError(f"rank {get_rank()} is not in {self}")
        return self._coordinate

    def _through(self, dims: Sequence[int]) -> Tensor:
        """The ranks that differ from this one only in these dimensions."""
        places = enumerate(self._own_coordinate())
        return self.mesh[tuple(slice(None) if dim in dims else place for dim, place in places)]

    def _dim_of(self, mesh_dim: int | str | None) -> int:
        if mesh_dim is None and self.ndim > 1:
            raise RuntimeError(f"this mesh has {self.ndim} dimensions; name one with mesh_dim")
        if not isinstance(mesh_dim, str):
            return range(self.ndim)[mesh_dim or 0]
        if mesh_dim not in (self.mesh_dim_names or ()):
            raise KeyError(f"this mesh has no dimension {mesh_dim!r}; its names are {self.mesh_dim_names}")
        return (self.mesh_dim_names or ()).index(mesh_dim)

    def __getitem__(self, mesh_dim_names: str | tuple[str, ...]) -> DeviceMesh:
        """The part along these dimensions that holds this rank."""
        names = (mesh_dim_names,) if isinstance(mesh_dim_names, str) else mesh_dim_names
        dims = list(map(self._dim_of, names))
        if dims != sorted(set(dims)):
            raise KeyError(f"the dimensions {names} must be in the order of {self.mesh_dim_names}")
        groups = [self.get_group(dim) for dim in dims]
        return DeviceMesh(self.device_type, self._through(dims), mesh_dim_names=names, _groups=groups)

    def get_group(self, mesh_dim: int | str | None = None) -> ProcessGroup:
        """This rank's group along a dimension."""
        self._own_coordinate()
        return self._groups[self._dim_of(mesh_dim)]

    def get_all_groups(self) -> list[ProcessGroup]:
        """This rank's group along each dimension."""
        return list(self._groups)

    def get_coordinate(self) -> tuple[int, ...] | None:
        """This rank's place in the mesh, if it has one."""
        return None if self._coordinate is None else tuple(self._coordinate)

    def get_local_rank(self, mesh_dim: int | str | None = None) -> int:
        """This rank's place along a dimension."""
        return self._own_coordinate()[self._dim_of(mesh_dim)]

    def get_rank(self) -> int:
        """This rank in the default group."""
        return get_rank()

    def size(self, mesh_dim: int | None = None) -> int:
        """The number of ranks, in all or along a dimension."""
        return math.prod(self.shape) if mesh_dim is None else self.shape[mesh_dim]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, DeviceMesh) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __deepcopy__(self, memo: Any) -> DeviceMesh:
        return self

    def __repr__(self) -> str:
        names = f", mesh_dim_names={self.mesh_dim_names}" if self.mesh_dim_names else ""
        return f"DeviceMesh({self.device_type!r}, {self.mesh.tolist()}{names})"


def init_device_mesh(
    device_type: str, mesh_shape: Sequence[int], *, mesh_dim_names: Sequence[str] | None = None
) -> DeviceMesh:
    """Lays all ranks out in this shape. It joins the job first, if need be."""
    _join_job(device_type)
    ranks = arange(math.prod(mesh_shape), device="cpu").view(tuple(mesh_shape))
    return DeviceMesh(device_type, ranks, mesh_dim_names=mesh_dim_names)
