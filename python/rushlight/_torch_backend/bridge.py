"""Lets the extension use PyTorch's memory and threads. Importing this joins the two."""

from __future__ import annotations

import ctypes

import torch

from .. import _C, _dtypes
from .._dlpack import _code_of

DTYPES = {getattr(torch, name): _dtypes.BY_NAME[name] for name in _C.dtype_names}


def _join() -> None:
    # Its extension module is loaded already, and leads to the library that has its stable C interface.
    library = ctypes.CDLL(torch._C.__file__)
    try:
        exchange = torch.Tensor.__dlpack_c_exchange_api__
        functions = library.torch_parallel_for, library.torch_get_num_threads
    except AttributeError as error:
        raise RuntimeError(
            f"the rushlight backend needs C interfaces that PyTorch {torch.__version__} lacks; use 2.14"
        ) from error
    addresses = [ctypes.cast(function, ctypes.c_void_p).value or 0 for function in functions]
    codes = [_code_of(dtype) for dtype in DTYPES.values()]
    _C.join_pytorch(torch.Tensor, exchange, addresses[0], addresses[1], codes)


_join()
