"""Complex tensors. Each is a real tensor with a last dimension of 2, and its operators are composed from real
ones, so kernels, compiling and autograd need know nothing of them.

Only `functions` is imported with the package. The rest waits for the first complex value.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Callable

if TYPE_CHECKING:
    from .._tensor import Tensor


def from_pairs(pairs: Tensor) -> Tensor:
    """The complex view of a float32 or float64 tensor whose last dimension holds the two parts."""
    from .tensor import wrap

    return wrap(pairs)


def dispatch(func: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Calls an operator that was given a complex tensor, number or dtype."""
    from .operators import call

    return call(func, args, kwargs)
