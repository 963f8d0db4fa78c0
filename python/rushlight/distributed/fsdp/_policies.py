"""The settings of `fully_shard`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class MixedPrecisionPolicy:
    """The dtypes in which parameters are gathered and used, gradients are averaged, and results are given."""

    param_dtype: Any = None
    reduce_dtype: Any = None
    output_dtype: Any = None
    cast_forward_inputs: bool = True


@dataclass
class OffloadPolicy:
    """Shards stay on their device."""


@dataclass
class CPUOffloadPolicy(OffloadPolicy):
    """Shards stay on the CPU. Rushlight takes it only for a model that is there anyway."""

    pin_memory: bool = True
