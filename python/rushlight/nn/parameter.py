"""Tensors that a module registers when they are assigned to its attributes."""

from __future__ import annotations

from typing import Any

from .. import _C
from .._complex import class_for
from .._creation import empty
from .._subclasses import DisableTorchFunctionSubclass
from .._tensor import Tensor

__all__ = ["Buffer", "Parameter", "UninitializedBuffer", "UninitializedParameter", "is_lazy"]


class Parameter(Tensor):
    """A tensor that is trained. It shares `data`'s memory, and its sizes are constants in compiled plans."""

    __torch_function__ = _C._disabled_torch_function_impl

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True) -> Any:
        if data is not None and not isinstance(data, Tensor):
            raise TypeError(f"Parameter: data must be a tensor, not {type(data).__name__}")
        data = empty(0) if data is None else data
        if hasattr(data, "_as_parameter"):  # A DTensor.
            return data._as_parameter(requires_grad)
        parameter = _C.TensorBase.__new__(class_for(cls, data), data)
        parameter.requires_grad = requires_grad
        parameter._mark_static()
        return parameter

    def _restored(self) -> None:
        self._mark_static()

    def __repr__(self) -> str:
        return "Parameter containing:\n" + super().__repr__()


class _Marked(type):
    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, Tensor) and getattr(instance, "_is_buffer", False)


class Buffer(metaclass=_Marked):
    """Gives a plain tensor that shares `data`'s memory, which a module registers as a buffer."""

    def __new__(cls, data: Tensor | None = None, *, persistent: bool = True) -> Any:
        buffer = empty(0) if data is None else data.detach().requires_grad_(data.requires_grad)
        vars(buffer).update(_is_buffer=True, persistent=persistent)
        return buffer


class UninitializedTensorMixin:
    """A tensor whose shape is not yet known. Operators refuse it until `materialize` is called."""

    cls_to_become: type[Tensor]
    _ALLOWED = frozenset(
        (
            "to",
            "_to_dtype",
            "type",
            "size",
            "dim",
            "is_floating_point",
            "is_complex",
            "__hash__",
            "__get__",
            "__set__",
        )
    )

    def materialize(self: Any, shape: Any, device: Any = None, dtype: Any = None) -> None:
        """Turns this very object into an ordinary tensor of `shape`, whose elements are not set."""
        _C.set_tensor_class(self, self.cls_to_become)
        self.data = empty(shape, device=device or self.device, dtype=dtype or self.dtype)
        self._mark_static()

    @property
    def shape(self) -> Any:
        raise RuntimeError(f"{self!r} has no shape yet: call the lazy module once, or load its state dict")

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func.__name__ not in cls._ALLOWED:
            raise ValueError(
                f"{func.__name__}: got an {cls.__name__}; call the lazy module once, or load its state dict"
            )
        with DisableTorchFunctionSubclass():
            return func(*args, **(kwargs or {}))

    def __reduce_ex__(self: Any, protocol: Any) -> tuple[Any, ...]:
        return type(self), (self.requires_grad, self.device, self.dtype)

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        kind, arguments = self.__reduce_ex__(None)
        return kind(*arguments)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"


class UninitializedParameter(UninitializedTensorMixin, Parameter):
    """A parameter that gets its shape from a lazy module's first input."""

    cls_to_become = Parameter

    def __new__(cls, requires_grad: bool = True, device: Any = None, dtype: Any = None) -> Any:
        return Parameter.__new__(cls, empty(0, device=device, dtype=dtype), requires_grad)


class UninitializedBuffer(UninitializedTensorMixin, Tensor):
    """A buffer that gets its shape from a lazy module's first input."""

    cls_to_become = Tensor

    def __new__(
        cls, requires_grad: bool = False, device: Any = None, dtype: Any = None, persistent: bool = True
    ) -> Any:
        buffer = _C.TensorBase.__new__(cls, empty(0, device=device, dtype=dtype))
        buffer.requires_grad = requires_grad
        vars(buffer).update(_is_buffer=True, persistent=persistent)
        return buffer


def is_lazy(param: Any) -> bool:
    """Whether this parameter or buffer has no shape yet."""
    return isinstance(param, UninitializedTensorMixin)
