"""Dividing a model's parameters, gradients and optimizer state among ranks."""

from ..._missing import missing_name_hook
from ._module import FSDPModule, fully_shard, register_fsdp_forward_method
from ._policies import CPUOffloadPolicy, MixedPrecisionPolicy, OffloadPolicy

__all__ = [
    "CPUOffloadPolicy",
    "FSDPModule",
    "MixedPrecisionPolicy",
    "OffloadPolicy",
    "fully_shard",
    "register_fsdp_forward_method",
]
__getattr__ = missing_name_hook(__name__)
