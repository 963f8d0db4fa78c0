"""The names that annotations take from `torch.types` and `torch.jit.annotations`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Optional, Union

from .._device import device
from .._dtypes import dtype
from .._shapes import Size, layout
from .._tensor import Tensor

Number = Union[int, float, bool]
Device = Optional[Union[device, str, int]]
_size = Union[Size, list[int], tuple[int, ...]]
_TensorOrTensors = Union[Tensor, Sequence[Tensor]]
_device, _dtype, _layout, _int, _float, _bool = device, dtype, layout, int, float, bool
List, Dict, Tuple = list, dict, tuple
BroadcastingList1: Any = Sequence
BroadcastingList2 = BroadcastingList3 = BroadcastingList1
