"""The class of complex tensors, which hides the last dimension of the real tensor that it is."""

from __future__ import annotations

import builtins
from collections.abc import Sequence
from functools import cache
from typing import Any, Callable

from .. import _C
from .._dtypes import complex_of
from .._shapes import Size
from .._tensor import Tensor
from . import dispatch

_base: Any = _C.TensorBase


def wrap(pairs: Tensor) -> Any:
    """The complex view of a real tensor."""
    return _C.view_as_class(pairs, ComplexTensor)


def pairs_of(z: Tensor) -> Tensor:
    """The real view of a complex tensor."""
    return _C.view_as_class(z, Tensor)


def _as_numbers(pairs: Any, rank: int) -> Any:
    return [_as_numbers(row, rank - 1) for row in pairs] if rank else complex(*pairs)


def _require_complex(name: str, value: Any) -> None:
    if not isinstance(value, ComplexTensor):
        raise RuntimeError(f"the {name} of a complex tensor must be a complex tensor too")


def _refused(name: str) -> Callable[..., Any]:
    def refuse(self: Tensor, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{name}: Rushlight does not support this for complex tensors")

    return refuse


class ComplexTensor(Tensor):
    """A tensor of complex64 or complex128."""

    _real_class: type[Tensor] = Tensor  # The class that files name.

    @classmethod
    def _dispatch(cls, func: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return dispatch(func, args, kwargs)

    @property
    def dtype(self) -> Any:
        return complex_of(_base.dtype.__get__(self))

    @property
    def shape(self) -> Size:
        return _base.shape.__get__(self)[:-1]

    @property
    def ndim(self) -> builtins.int:  # type: ignore[override]
        return _base.dim(self) - 1

    @property
    def data(self) -> Tensor:
        return _base.__new__(ComplexTensor, _base.data.__get__(self))

    @data.setter
    def data(self, value: Tensor) -> None:
        _require_complex("data", value)
        _base.data.__set__(self, pairs_of(value))

    @property
    def grad(self) -> Any:
        pairs = _base.grad.__get__(self)
        return pairs if pairs is None or isinstance(pairs, ComplexTensor) else wrap(pairs)

    @grad.setter
    def grad(self, value: Tensor | None) -> None:
        if value is not None:
            _require_complex("grad", value)
        _base.grad.__set__(self, value)

    @grad.deleter
    def grad(self) -> None:
        self.grad = None

    def dim(self) -> builtins.int:
        return self.ndim

    def numel(self) -> builtins.int:
        return _base.numel(self) // 2

    def size(self, dim: builtins.int | None = None) -> Any:
        return self.shape if dim is None else self.real.size(dim)

    def stride(self, dim: builtins.int | None = None) -> Any:
        steps = self.real.stride(dim)
        return tuple(step // 2 for step in steps) if dim is None else steps // 2

    def storage_offset(self) -> builtins.int:
        return _base.storage_offset(self) // 2

    def item(self) -> complex:
        return complex(self.real.item(), self.imag.item())

    def tolist(self) -> Any:
        return _as_numbers(_base.tolist(self), self.ndim)

    def numpy(self, *, force: builtins.bool = False) -> Any:
        return pairs_of(self).numpy(force=force).view(self.dtype._name)[..., 0]

    def register_hook(self, hook: Callable[[Tensor], Tensor | None]) -> Any:
        def on_pairs(gradient: Tensor) -> Tensor | None:
            return hook(wrap(gradient))

        return super().register_hook(on_pairs)

    def _is_dense(self, order: Sequence[builtins.int] | None = None) -> builtins.bool:
        return _base._is_dense(self, None if order is None else (*order, len(order)))

    def __len__(self) -> builtins.int:
        return len(self.real)

    def __bool__(self) -> builtins.bool:
        return bool(self != 0)

    def __float__(self) -> builtins.float:
        number = self.item()
        if number.imag != 0:
            raise RuntimeError(f"{number} is not a real number; take its real part or its magnitude")
        return number.real

    def __int__(self) -> builtins.int:
        return int(float(self))

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return (
            _unpickle_v1,
            (self._real_class, pairs_of(self).detach(), self.requires_grad),
            vars(self) or None,
        )

    set_ = _refused("set_")
    __dlpack__ = _refused("__dlpack__")


@cache
def complex_class(kind: type[Tensor]) -> type[Tensor]:
    """The class that stands for a subclass of Tensor, such as Parameter, when its elements are complex."""
    if kind is Tensor or issubclass(kind, ComplexTensor):
        return ComplexTensor if kind is Tensor else kind
    members = {"_real_class": kind, "__module__": kind.__module__}
    return type(kind.__name__, (ComplexTensor, kind), members)


def _unpickle_v1(kind: Any, pairs: Tensor, requires_grad: bool) -> Tensor:
    """Saved pickles name this function, so a new format needs a new one beside it."""
    result = _base.__new__(complex_class(kind), pairs)
    result.requires_grad = requires_grad
    result._restored()
    return result


def make_complex(leaf: Tensor, value: Tensor) -> None:
    """Gives a real leaf complex elements. It stays the object that optimizers and tied layers hold."""
    leaf.data = pairs_of(value)
    _C.set_tensor_class(leaf, complex_class(type(leaf)))  # type: ignore[arg-type]
