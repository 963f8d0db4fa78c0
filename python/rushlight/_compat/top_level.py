"""Switches and private helpers that programs take from `torch` itself."""

from __future__ import annotations

import importlib
from typing import Any

from .. import _C, _dtypes, _shapes
from .._device import device, get_default_device
from .._gpu.platforms import accelerator_type
from .._tensor import Tensor
from .namespaces import classes, ops

__all__ = [
    "_assert",
    "_assert_async",
    "_check_tensor_all",
    "_check_tensor_all_with",
    "_check_with",
    "_shape_as_tensor",
    "_softmax_backward_data",
    "are_deterministic_algorithms_enabled",
    "classes",
    "get_device_module",
    "get_num_interop_threads",
    "is_deterministic_algorithms_warn_only_enabled",
    "legacy_contiguous_format",
    "ops",
    "set_default_tensor_type",
    "set_flush_denormal",
    "set_num_interop_threads",
    "set_warn_always",
    "sparse_coo",
    "sparse_csr",
    "typename",
    "use_deterministic_algorithms",
]

sparse_coo, sparse_csr = _shapes.layout("sparse_coo"), _shapes.layout("sparse_csr")
legacy_contiguous_format = _shapes.contiguous_format
_asked = {"deterministic": False, "warn_only": False}


def use_deterministic_algorithms(mode: bool, *, warn_only: bool = False) -> None:
    """Has GPUs add scattered values in order. The CPU's results always repeat, for one number of threads."""
    _C.set_deterministic(mode)
    _asked.update(deterministic=mode, warn_only=warn_only)


def are_deterministic_algorithms_enabled() -> bool:
    """What `use_deterministic_algorithms` was last told."""
    return _asked["deterministic"]


def is_deterministic_algorithms_warn_only_enabled() -> bool:
    """What `use_deterministic_algorithms` was last told."""
    return _asked["warn_only"]


def set_warn_always(b: bool) -> None:
    """Does nothing: Python's filters decide which warnings repeat."""


def set_flush_denormal(mode: bool) -> bool:
    """False, the answer where tiny numbers cannot be flushed to zero."""
    return False


def set_num_interop_threads(count: int) -> None:
    """Does nothing, since operators run one at a time."""


def get_num_interop_threads() -> int:
    """1, since operators run one at a time."""
    return 1


def set_default_tensor_type(t: Any) -> None:
    """The older spelling of `set_default_dtype`. It takes a type such as `DoubleTensor`, or its name."""
    if getattr(t, "_device_type", "cpu") != "cpu":
        raise TypeError("set_default_tensor_type: for a GPU, use set_default_dtype and set_default_device")
    name = t if isinstance(t, str) else _dtypes.TENSOR_TYPE_NAMES.get(getattr(t, "dtype", None))  # type: ignore[arg-type]
    for kind, known in _dtypes.TENSOR_TYPE_NAMES.items():
        if known == name:
            return _dtypes.set_default_dtype(kind)
    raise TypeError(f"set_default_tensor_type: Rushlight has no tensor type {t!r}; use torch.FloatTensor")


def get_device_module(device_: Any = None, /) -> Any:
    """The module, such as `torch.cpu`, that manages a device."""
    kind = device(device_ or accelerator_type() or get_default_device()).type
    return importlib.import_module(f"rushlight.{'cpu' if kind == 'meta' else kind}")


def typename(obj: Any) -> str:
    """The full name of a tensor's type, of a class or function, or of any other object's class."""
    if isinstance(obj, Tensor):
        return obj.type()
    named = obj if hasattr(obj, "__qualname__") else type(obj)
    return f"{named.__module__}.{named.__qualname__}".removeprefix("builtins.")


def _check_with(error_type: type[Exception], cond: Any, message: Any = None) -> None:
    from .._jit.symbolic import require

    require(cond.item() != 0 if isinstance(cond, Tensor) else cond, error_type, message)


def _assert_async(input: Tensor, message: Any = None) -> None:
    _check_with(RuntimeError, input, message)


def _assert(condition: Any, message: str) -> None:
    _check_with(AssertionError, condition, message)


def _check_tensor_all_with(error_type: type[Exception], cond: Tensor, message: Any = None) -> None:
    _check_with(error_type, cond.all(), message)


def _check_tensor_all(cond: Tensor, message: Any = None) -> None:
    _check_with(RuntimeError, cond.all(), message)


def _shape_as_tensor(input: Tensor) -> Tensor:
    return input.new_tensor(input.shape, dtype=_dtypes.int64, device="cpu")


def _softmax_backward_data(grad_output: Tensor, output: Tensor, dim: int, input_dtype: Any) -> Tensor:
    return (output * (grad_output - (grad_output * output).sum(dim, keepdim=True))).to(input_dtype)
