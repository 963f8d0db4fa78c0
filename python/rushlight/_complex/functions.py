"""The public functions that make complex tensors or take them apart. Most also accept real ones."""

from __future__ import annotations

import builtins
import math
from typing import Any

from .. import _C
from .._delivery import deliver
from .._dtypes import complex_of, dtype, float32, float64, get_default_dtype
from .._functions.reshaping import broadcast_tensors
from .._functions.support import require_tensors
from .._tensor import Tensor, _conversion
from ..amp.autocast_mode import _in_float32
from . import from_pairs

_METHODS = ["adjoint", "angle", "conj", "conj_physical", "is_conj", "isreal", "resolve_conj", "resolve_neg"]
__all__ = [
    "complex",
    "imag",
    "polar",
    "promote_types",
    "real",
    "result_type",
    "view_as_complex",
    "view_as_real",
    *_METHODS,
]

_ops = _C.operators


@_in_float32
def view_as_complex(input: Tensor) -> Tensor:
    """A complex view of a tensor whose last dimension holds a real and an imaginary part."""
    if input.dtype not in (float32, float64):
        raise RuntimeError(f"view_as_complex: input must be float32 or float64, not {input.dtype}")
    if input.ndim == 0 or input.size(-1) != 2:
        raise RuntimeError(f"view_as_complex: the last dimension must have size 2, in {list(input.shape)}")
    # While operators are recorded, the layout is the compiler's to choose.
    if not _C.is_recording() and input.numel():
        *outer, inner = input.stride()
        is_odd = any(step % 2 for step, size in zip(outer, input.shape) if size > 1)
        if inner != 1 or is_odd or input.storage_offset() % 2:
            raise RuntimeError(
                "view_as_complex: the last stride must be 1, and the other strides and the offset even, "
                f"not {input.stride()} and {input.storage_offset()}; call contiguous() or clone() first"
            )
    return from_pairs(input)


def view_as_real(input: Tensor) -> Tensor:
    """A real view of a complex tensor, with a new last dimension for the two parts."""
    if not input.is_complex():
        raise RuntimeError(f"view_as_real: input must be complex, not {input.dtype}")
    return _C.view_as_class(input, Tensor)


def _require_parts(function: str, first: Tensor, second: Tensor, out: Tensor | None) -> None:
    require_tensors(function, first, second)
    if out is not None and out.dtype is not complex_of(first.dtype):
        raise RuntimeError(f"{function}: out must be {complex_of(first.dtype)}, not {out.dtype}")
    if first.dtype is not second.dtype or first.dtype not in (float32, float64):
        raise RuntimeError(
            f"{function}: needs two float32 or two float64 tensors, not {first.dtype} and {second.dtype}"
        )


def joined(real: Tensor, imag: Tensor) -> Tensor:
    """`complex` without its checks."""
    parts = (real, imag) if real.shape == imag.shape else broadcast_tensors(real, imag)
    return from_pairs(_ops["stack"](parts, -1))


def complex(real: Tensor, imag: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The complex numbers with these real and imaginary parts."""
    _require_parts("complex", real, imag, out)
    return deliver(joined(real, imag), out)


@_in_float32
def polar(abs: Tensor, angle: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The complex numbers with these magnitudes and angles."""
    _require_parts("polar", abs, angle, out)
    return deliver(joined(abs * angle.cos(), abs * angle.sin()), out)


def real(input: Tensor) -> Tensor:
    """A view of the real parts."""
    return view_as_real(input).select(-1, 0) if input.is_complex() else input


def imag(input: Tensor) -> Tensor:
    """A view of the imaginary parts."""
    if not input.is_complex():
        raise RuntimeError(f"imag: a tensor of {input.dtype} has no imaginary part")
    return view_as_real(input).select(-1, 1)


def conj(input: Tensor) -> Tensor:
    """The complex conjugates, as a new tensor. A real tensor is returned as it is."""
    return joined(real(input), -imag(input)) if input.is_complex() else input


def conj_physical(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The same as `conj`."""
    return deliver(conj(input), out)


def conj_physical_(input: Tensor) -> Tensor:
    """Conjugates the tensor in place."""
    return input.copy_(conj(input)) if input.is_complex() else input


def is_conj(input: Tensor) -> bool:
    """Whether a conjugation is still to be applied, which it never is."""
    return False


def resolve_conj(input: Tensor) -> Tensor:
    """`input`, since conjugation is never put off."""
    return input


def resolve_neg(input: Tensor) -> Tensor:
    """`input`, since negation is never put off."""
    return input


def adjoint(input: Tensor) -> Tensor:
    """The conjugate, with the last two dimensions swapped."""
    return conj(input).mT if input.ndim else conj(input)


def _matrix_adjoint(input: Tensor) -> Tensor:
    """The conjugate transpose of a matrix."""
    if input.ndim not in (0, 2):
        raise RuntimeError(f"H: expected a matrix, not shape {list(input.shape)}; use mH for a batch")
    return adjoint(input)


def angle(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Each number's angle from the positive real axis, from -pi to pi."""
    if input.is_complex():
        return deliver(imag(input).atan2(real(input)), out)
    x = input if input.is_floating_point() else input.to(get_default_dtype())
    # The sign keeps NaN's place and gives the zero gradient.
    return deliver((x.sign().clamp(max=0).abs() * math.pi).masked_fill(x.isnan(), math.nan), out)


def isreal(input: Tensor) -> Tensor:
    """Whether each imaginary part is zero."""
    return imag(input) == 0 if input.is_complex() else input.new_ones(input.shape, dtype=builtins.bool)


def promote_types(type1: dtype, type2: dtype) -> dtype:
    """The smallest dtype that is of no lower kind or size than either."""
    if not (getattr(type1, "is_complex", False) or getattr(type2, "is_complex", False)):
        return _C.promote_types(type1, type2)
    return complex_of(_C.promote_types(type1.to_real(), type2.to_real()))


def _precedence(value: Any) -> tuple[int, dtype | None]:
    """A tensor outranks a 0-d one, which outranks a number. Integers have no say in the precision."""
    if isinstance(value, Tensor):
        kind = value.dtype.to_real()
        return (2 if value.ndim else 1, kind) if kind.is_floating_point else (-1, None)
    return (0, get_default_dtype()) if isinstance(value, (float, builtins.complex)) else (-1, None)


def is_complex_value(value: Any) -> bool:
    """Whether this is a complex tensor or number."""
    return value.is_complex() if isinstance(value, Tensor) else isinstance(value, builtins.complex)


def complex_result_type(*operands: Any) -> dtype:
    """The dtype of arithmetic on operands of which one is complex."""
    ranked = [_precedence(operand) for operand in operands]
    highest = max(rank for rank, _ in ranked)
    return complex_of(float64 if (highest, float64) in ranked else float32)


def result_type(tensor1: Any, tensor2: Any) -> dtype:
    """The dtype that arithmetic on these tensors or numbers gives."""
    if is_complex_value(tensor1) or is_complex_value(tensor2):
        return complex_result_type(tensor1, tensor2)
    return _C.result_type(tensor1, tensor2)


def _part_property(part: Any) -> property:
    def assign(self: Tensor, value: Any) -> None:
        part(self)[...] = value

    return property(part, assign)


_MEMBERS = {
    **{name: globals()[name] for name in _METHODS},
    "real": _part_property(real),
    "imag": _part_property(imag),
    "H": property(_matrix_adjoint),
    "mH": property(adjoint),
    "conj_physical_": conj_physical_,
    "cfloat": _conversion(complex_of(float32)),
    "cdouble": _conversion(complex_of(float64)),
    "__complex__": lambda self: builtins.complex(self.item()),
}
for _name, _member in _MEMBERS.items():
    setattr(Tensor, _name, _member)
