"""Tensors whose elements are divided among ranks, as `fully_shard` leaves parameters."""

from ..._missing import missing_name_hook
from ..device_mesh import DeviceMesh, init_device_mesh
from ._dtensor import DTensor, distribute_tensor
from ._placements import Placement, Replicate, Shard

__all__ = [
    "DTensor",
    "DeviceMesh",
    "Placement",
    "Replicate",
    "Shard",
    "distribute_tensor",
    "init_device_mesh",
]
__getattr__ = missing_name_hook(__name__)
