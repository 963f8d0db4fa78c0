"""What the complex forms of the operators share: their table, and the two parts of an operand."""

from __future__ import annotations

from typing import Any, Callable, TypeVar

from .._creation import full
from .._dtypes import dtype
from .._tensor import Tensor
from .functions import complex_result_type
from .tensor import ComplexTensor, pairs_of

Form = TypeVar("Form", bound=Callable[..., Any])

# Each operator's complex form, which takes the operator's own arguments.
FORMS: dict[str, Callable[..., Any]] = {}


def form_of(*names: str) -> Callable[[Form], Form]:
    """Registers a function as the complex form of these operators."""

    def register(form: Form) -> Form:
        FORMS.update(dict.fromkeys(names, form))
        return form

    return register


def split(value: Any, kind: dtype) -> tuple[Any, Any]:
    """The real and imaginary parts of a tensor or number, in the precision of the complex dtype `kind`."""
    if isinstance(value, ComplexTensor):
        pairs = pairs_of(value)._to_dtype(kind.to_real())
        return pairs.select(-1, 0), pairs.select(-1, 1)
    if isinstance(value, Tensor):
        real = value._to_dtype(kind.to_real())
        return real, real.new_zeros(()).expand(real.shape)
    return (value.real, value.imag) if isinstance(value, complex) else (value, 0.0)


def split_all(*operands: Any) -> list[Tensor]:
    """The parts of each operand in turn, all as tensors of the precision that arithmetic on them has."""
    kind = complex_result_type(*operands)
    parts = [part for operand in operands for part in split(operand, kind)]
    device = next((part.device for part in parts if isinstance(part, Tensor) and not part.is_cpu), "cpu")
    options = {"dtype": kind.to_real(), "device": device}
    return [part if isinstance(part, Tensor) else full((), part, **options) for part in parts]


def require_dtype(function: str, first: Tensor, *others: Tensor | None) -> None:
    """Products promote nothing."""
    for other in others:
        if other is not None and other.dtype is not first.dtype:
            raise RuntimeError(
                f"{function}: the operands are {first.dtype} and {other.dtype}; convert one with .to()"
            )
