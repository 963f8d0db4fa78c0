"""The functions that PyTorch also offers under this name. Layers' functions are in `nn.functional`."""

from . import _missing
from ._C import operators as _operators
from ._functions.combining import block_diag, cartesian_prod
from ._functions.counting import unique, unique_consecutive
from ._functions.products import chain_matmul, einsum, tensordot
from ._functions.reshaping import (
    atleast_1d,
    atleast_2d,
    atleast_3d,
    broadcast_shapes,
    broadcast_tensors,
    meshgrid,
)
from ._functions.selecting import unravel_index
from ._tensor import Tensor
from .nn import functional as F

cdist, norm, split = (_operators[name] for name in ("cdist", "norm", "split"))

__all__ = [
    "F",
    "Tensor",
    "atleast_1d",
    "atleast_2d",
    "atleast_3d",
    "block_diag",
    "broadcast_shapes",
    "broadcast_tensors",
    "cartesian_prod",
    "cdist",
    "chain_matmul",
    "einsum",
    "meshgrid",
    "norm",
    "split",
    "tensordot",
    "unique",
    "unique_consecutive",
    "unravel_index",
]
__getattr__ = _missing.missing_name_hook(__name__)
