"""The attributes that PyTorch's tensors have and ours lack, so that using one says so.

A `__getattr__` would cover any name, but would slow every method call down.
"""

from __future__ import annotations

from typing import Any, NoReturn

from .._tensor import Tensor

_NAMES = """
    ccol_indices chalf coalesce col_indices const_data_ptr crow_indices dequantize grad_dtype hash_tensor
    index indices int_repr ipu is_coalesced map2_ module_load mtia output_nr q_per_channel_axis
    q_per_channel_scales q_per_channel_zero_points q_scale q_zero_point qscheme record_stream
    resize_as_sparse_ row_indices slice_inverse smm sparse_mask sparse_resize_ sparse_resize_and_clear_
    sspaddmm storage_type
    to_mkldnn to_padded_tensor to_sparse to_sparse_bsc to_sparse_bsr to_sparse_coo to_sparse_csc
    to_sparse_csr values xpu
"""


class Lacking:
    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, instance: Any, owner: Any = None) -> NoReturn:
        raise AttributeError(f"Rushlight does not have 'torch.Tensor.{self._name}'")


for _name in _NAMES.split():
    if not hasattr(Tensor, _name):
        setattr(Tensor, _name, Lacking(_name))
