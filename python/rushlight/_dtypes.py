"""Element types and their limits."""

from __future__ import annotations

from typing import Any

from . import _C


class dtype:
    """The type of a tensor's elements."""

    __slots__ = ("_name", "is_complex", "is_floating_point", "is_signed", "itemsize")

    def __init__(self, name: str, itemsize: int) -> None:
        self._name = name
        self.itemsize = itemsize
        self.is_complex = "complex" in name
        self.is_floating_point = "float" in name
        self.is_signed = name not in ("bool", "uint8")

    def to_real(self) -> dtype:
        """The dtype of a complex dtype's parts; any other dtype itself."""
        return float32 if self is complex64 else float64 if self is complex128 else self

    def to_complex(self) -> dtype:
        """The complex dtype whose parts hold this floating one."""
        if not (self.is_floating_point or self.is_complex):
            raise RuntimeError(f"to_complex: {self} is not a floating-point dtype")
        return complex_of(self)

    def __repr__(self) -> str:
        # Programs parse this text, so it carries PyTorch's prefix.
        return f"torch.{self._name}"

    def __reduce__(self) -> str:
        return "bool_" if self is bool_ else self._name


bool_ = dtype("bool", 1)
uint8 = dtype("uint8", 1)
int8 = dtype("int8", 1)
int16 = dtype("int16", 2)
int32 = dtype("int32", 4)
int64 = dtype("int64", 8)
float16 = dtype("float16", 2)
bfloat16 = dtype("bfloat16", 2)
float32 = dtype("float32", 4)
float64 = dtype("float64", 8)
# The extension does not know these two; see the package `_complex`.
complex64 = dtype("complex64", 8)
complex128 = dtype("complex128", 16)

BY_NAME = {
    kind._name: kind
    for kind in (bool_, uint8, int8, int16, int32, int64, float16, bfloat16, float32, float64)
}
_PYTHON_TYPES: dict[type, dtype] = {bool: bool_, int: int64, float: float64, complex: complex128}

# What `Tensor.type()` calls each dtype.
TENSOR_TYPE_NAMES = {
    bool_: "torch.BoolTensor",
    uint8: "torch.ByteTensor",
    int8: "torch.CharTensor",
    int16: "torch.ShortTensor",
    int32: "torch.IntTensor",
    int64: "torch.LongTensor",
    float16: "torch.HalfTensor",
    bfloat16: "torch.BFloat16Tensor",
    float32: "torch.FloatTensor",
    float64: "torch.DoubleTensor",
    complex64: "torch.ComplexFloatTensor",
    complex128: "torch.ComplexDoubleTensor",
}


def complex_of(kind: dtype) -> dtype:
    """The smallest complex dtype of at least this precision."""
    return complex128 if kind is float64 or kind is complex128 else complex64


def resolve_dtype(given: Any, fallback: dtype | None = None) -> dtype:
    """Reads a `dtype=` argument. None means `fallback`, or else the default dtype."""
    if given is None:
        return fallback or get_default_dtype()
    if type(given) is dtype:
        return given
    if isinstance(given, dtype):
        raise NotImplementedError(f"Rushlight has the name {given}, but no tensors of that dtype")
    if isinstance(given, type) and given in _PYTHON_TYPES:
        return _PYTHON_TYPES[given]
    raise TypeError(f"dtype must be one of Rushlight's dtypes, such as torch.float32, not {given!r}")


def get_default_dtype() -> dtype:
    """The dtype that Python floats and creation functions take by default."""
    return _C.get_default_dtype()


def set_default_dtype(d: dtype) -> None:
    """Sets the dtype that Python floats and creation functions take by default."""
    if not isinstance(d, dtype) or not d.is_floating_point:
        raise TypeError(f"set_default_dtype: the default must be a floating-point dtype, not {d!r}")
    _C.set_default_dtype(d)


def get_float32_matmul_precision() -> str:
    """Products of float32 matrices always keep full precision."""
    return "highest"


def set_float32_matmul_precision(precision: str) -> None:
    """Permits products of lower precision. Rushlight does not use the permission."""
    if precision not in ("highest", "high", "medium"):
        raise ValueError(f"the precision must be 'highest', 'high' or 'medium', not {precision!r}")


def can_cast(from_: dtype, to: dtype) -> bool:
    """Whether a result of type `from_` may be written into a tensor of type `to`."""
    if from_.is_complex or to.is_complex:
        return to.is_complex
    if from_.is_floating_point:
        return to.is_floating_point
    return from_ is bool_ or to is not bool_


# Fraction bits, largest exponent, and decimal digits.
_FLOAT_FORMATS = {float16: (10, 15, 3), bfloat16: (7, 127, 2), float32: (23, 127, 6), float64: (52, 1023, 15)}


class finfo:
    """The limits of a floating-point dtype."""

    def __init__(self, type: Any = None) -> None:
        if hasattr(type, "_limits"):  # A dtype that exists only by name.
            vars(self).update(type._limits)
            return
        kind = resolve_dtype(type).to_real()
        if not kind.is_floating_point:
            raise TypeError(f"finfo: {kind} is not a floating-point dtype; use iinfo for integers")
        fraction_bits, largest_exponent, digits = _FLOAT_FORMATS[kind]
        self.dtype = kind._name
        self.bits = 8 * kind.itemsize
        self.eps = 2.0**-fraction_bits
        self.max = (2 - self.eps) * 2.0**largest_exponent
        self.min = -self.max
        self.tiny = self.smallest_normal = 2.0 ** (1 - largest_exponent)
        self.resolution = float(f"1e-{digits}")

    def __repr__(self) -> str:
        fields = ("resolution", "min", "max", "eps", "smallest_normal", "tiny")
        limits = ", ".join(f"{field}={getattr(self, field):g}" for field in fields)
        return f"finfo({limits}, dtype={self.dtype})"


class iinfo:
    """The limits of an integer dtype."""

    def __init__(self, type: Any) -> None:
        kind = type if isinstance(type, dtype) else resolve_dtype(type)
        if kind.is_floating_point or kind.is_complex or kind is bool_:
            raise TypeError(f"iinfo: {kind} is not an integer dtype; use finfo for floats")
        self.dtype = kind._name
        self.bits = 8 * kind.itemsize
        self.min = -(1 << self.bits - 1) if kind.is_signed else 0
        self.max = self.min + (1 << self.bits) - 1

    def __repr__(self) -> str:
        return f"iinfo(min={self.min:g}, max={self.max:g}, dtype={self.dtype})"
