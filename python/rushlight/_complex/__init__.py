"""Complex tensors. Each is a real tensor with a last dimension of 2, and its operators are composed from real
ones, so kernels, compiling and autograd need know nothing of them.

Only `functions` is imported with the package. The rest waits for the first complex value.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Callable

from .. import _C

if TYPE_CHECKING:
    from .._tensor import Tensor


def from_pairs(pairs: Tensor) -> Tensor:
    """The complex view of a float32 or float64 tensor whose last dimension holds the two parts."""
    from .tensor import wrap

    return wrap(pairs)


def to_pairs(z: Tensor) -> Tensor:
    """The reverse of `from_pairs`."""
    from .tensor import pairs_of

    return pairs_of(z)


def leaf_from_pairs(pairs: Tensor) -> Tensor:
    """As `from_pairs`, for a tensor that was just made. The result is no view."""
    from .tensor import ComplexTensor

    return _C.TensorBase.__new__(ComplexTensor, pairs)


def restored(value: Any, kind: Any) -> Any:
    """A tensor, or None, that the extension handed back for one of the dtype `kind`. It knows only pairs."""
    is_bare = value is not None and kind is not None and kind.is_complex and not value.is_complex()
    return from_pairs(value) if is_bare else value


def holds_complex(data: Any) -> bool:
    """Whether nested sequences hold a complex number or tensor."""
    pending, seen = [data], set()
    while pending:
        item = pending.pop()
        if isinstance(item, complex) or "complex" in str(getattr(item, "dtype", "")):
            return True
        if isinstance(item, (list, tuple)) and id(item) not in seen:
            seen.add(id(item))
            pending.extend(item)
    return False


def from_data(data: Any, kind: Any) -> Tensor:
    """Copies nested numbers as complex ones, of the dtype `kind` unless that is None."""
    from . import conversions

    return conversions.from_data(data, kind)


def class_for(kind: Any, data: Any) -> Any:
    """The class to use for an instance of `kind`, a subclass of Tensor, that holds `data`."""
    if not (isinstance(data, _C.TensorBase) and data.dtype.is_complex):
        return kind
    from .tensor import complex_class

    return complex_class(kind)


def dispatch(func: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Calls an operator that was given a complex tensor, number or dtype."""
    from .operators import call

    return call(func, args, kwargs)
