"""The functions that checkpoints name to rebuild their tensors. A file chooses their arguments."""

from __future__ import annotations

from typing import Any, Callable

import rushlight

from . import _C, _dtypes
from ._complex.tensor import ComplexTensor, complex_class
from ._missing import missing_name_hook
from ._shapes import MAX_RANK
from ._tensor import Tensor, _rebuild
from .nn.parameter import Parameter
from .storage import TypedStorage, is_storage

__getattr__ = missing_name_hook(__name__)


def _are_sizes(values: Any) -> bool:
    return isinstance(values, (tuple, list)) and all(
        type(each) is int and 0 <= each < 2**62 for each in values
    )


def _real_dtype(dtype: Any) -> _dtypes.dtype:
    """The dtype of the memory: a complex number is two real ones."""
    if not isinstance(dtype, _dtypes.dtype):
        raise TypeError(f"a tensor's dtype is a {type(dtype).__name__}")
    return _dtypes.resolve_dtype(dtype).to_real()


def _tensor_on(memory: Tensor, dtype: _dtypes.dtype, offset: int, size: Any, stride: Any) -> Tensor:
    if not (_are_sizes(size) and _are_sizes(stride) and _are_sizes([offset]) and len(size) == len(stride)):
        raise ValueError("a tensor's shape, strides and offset are not all sizes, or do not match")
    if len(size) > MAX_RANK:
        raise ValueError(f"a tensor has {len(size)} dimensions, over the limit of {MAX_RANK}")
    real = _real_dtype(dtype)
    if dtype.is_complex:
        offset, size, stride = 2 * offset, (*size, 2), (*(2 * step for step in stride), 1)
    try:
        tensor = _C.reinterpret(memory, real, size, stride, offset)
    except RuntimeError as error:
        raise ValueError(str(error)) from None
    return _rebuild(ComplexTensor, tensor, False) if dtype.is_complex else tensor


def _rebuild_tensor_v3(
    storage: Any,
    storage_offset: int,
    size: Any,
    stride: Any,
    requires_grad: bool,
    backward_hooks: Any,
    dtype: _dtypes.dtype,
    metadata: dict[str, bool] | None = None,
) -> Tensor:
    if not is_storage(storage):
        raise TypeError(f"a tensor's storage is a {type(storage).__name__}")
    memory = storage.untyped()._tensor
    # PyTorch stores a negated or conjugated view as the original and a flag.
    for change in [name for name in ("neg", "conj") if dict.get(metadata or {}, name) is True]:
        whole = _tensor_on(memory, dtype, 0, [storage.nbytes() // dtype.itemsize], [1])
        whole = getattr(whole, change)().clone()
        memory = rushlight.view_as_real(whole) if dtype.is_complex else whole
    return _tensor_on(memory, dtype, storage_offset, size, stride).requires_grad_(requires_grad is True)


def _rebuild_tensor_v2(
    storage: TypedStorage,
    storage_offset: int,
    size: Any,
    stride: Any,
    requires_grad: bool = False,
    backward_hooks: Any = None,
    metadata: dict[str, bool] | None = None,
) -> Tensor:
    dtype = getattr(storage, "dtype", _dtypes.uint8)
    return _rebuild_tensor_v3(storage, storage_offset, size, stride, requires_grad, None, dtype, metadata)


def _rebuild_tensor(storage: TypedStorage, storage_offset: int, size: Any, stride: Any) -> Tensor:
    return _rebuild_tensor_v2(storage, storage_offset, size, stride)


def _rebuild_meta_tensor_no_storage(
    dtype: _dtypes.dtype, size: Any, stride: Any, requires_grad: bool
) -> Tensor:
    if not (_are_sizes(size) and _are_sizes(stride)):
        raise ValueError("a tensor's shape and strides are not all sizes")
    span = 0 if 0 in size else 1 + sum((length - 1) * step for length, step in zip(size, stride))
    memory = rushlight.empty(span * (1 + dtype.is_complex), dtype=_real_dtype(dtype), device="meta")
    return _tensor_on(memory, dtype, 0, size, stride).requires_grad_(requires_grad is True)


def _rebuild_device_tensor_from_cpu_tensor(
    data: Tensor, dtype: Any, device: Any, requires_grad: bool
) -> Tensor:
    """From a device whose tensors have no storage, such as XLA's. It stays on the CPU."""
    return Tensor.detach(data).requires_grad_(requires_grad is True)


def _rebuild_parameter(data: Tensor, requires_grad: bool, backward_hooks: Any = None) -> Parameter:
    return Parameter(data, requires_grad is True)


def _set_state(target: Any, state: Any) -> Any:
    """Gives an object its pickled state: a dict, or that and another for its slots."""
    if hasattr(type(target), "__setstate__"):
        type(target).__setstate__(target, state)
        return target
    attributes, slots = state if type(state) is tuple else (state, None)
    if attributes is not None:
        vars(target).update(dict.items(attributes))
    for name, value in dict.items({} if slots is None else slots):
        setattr(target, name, value)
    return target


def _rebuild_parameter_with_state(
    data: Tensor, requires_grad: bool, backward_hooks: Any, state: Any
) -> Parameter:
    return _set_state(_rebuild_parameter(data, requires_grad), state)


_TENSOR_MAKERS: tuple[Callable[..., Tensor], ...] = (
    _rebuild_tensor,
    _rebuild_tensor_v2,
    _rebuild_tensor_v3,
    _rebuild_meta_tensor_no_storage,
    _rebuild_device_tensor_from_cpu_tensor,
)


def _rebuild_from_type_v2(func: Callable[..., Tensor], new_type: Any, args: Any, state: Any) -> Tensor:
    """A tensor with attributes, or of a subclass."""
    if not any(func is maker for maker in _TENSOR_MAKERS) or type(args) is not tuple:
        raise TypeError("a tensor is not made by any of the functions for that")
    if not issubclass(new_type, Tensor):
        raise TypeError(f"a tensor's class is {new_type.__name__}")
    tensor = func(*args)
    new_type = complex_class(new_type) if tensor.is_complex() else new_type
    return _set_state(
        tensor if new_type is Tensor else _rebuild(new_type, tensor, tensor.requires_grad), state
    )


def _flatten_dense_tensors(tensors: Any) -> Tensor:
    return _C.operators["cat"]([each.reshape(-1) for each in tensors])


def _unflatten_dense_tensors(flat: Tensor, tensors: Any) -> tuple[Tensor, ...]:
    parts = flat.split([each.numel() for each in tensors])
    return tuple(part.view(each.shape) for part, each in zip(parts, tensors))
