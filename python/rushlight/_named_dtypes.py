"""Dtypes that exist only by name, for libraries that list them. No tensor can have one."""

from __future__ import annotations

from ._dtypes import dtype

__all__ = [
    "chalf",
    "complex32",
    "float4_e2m1fn_x2",
    "float8_e4m3fn",
    "float8_e4m3fnuz",
    "float8_e5m2",
    "float8_e5m2fnuz",
    "float8_e8m0fnu",
    "qint8",
    "qint32",
    "quint8",
    "uint16",
    "uint32",
    "uint64",
]


class UnsupportedDtype(dtype):
    """The name and limits of a dtype that Rushlight lacks."""

    def __init__(self, name: str, itemsize: int) -> None:
        super().__init__(name, itemsize)
        self.is_signed = "uint" not in name and name != "float8_e8m0fnu"


def _float8(name: str, eps: float, largest: float, tiny: float) -> UnsupportedDtype:
    kind = UnsupportedDtype(name, 1)
    least = -largest if kind.is_signed else tiny
    limits = {"eps": eps, "max": largest, "min": least, "tiny": tiny, "smallest_normal": tiny}
    vars(kind)["_limits"] = {"dtype": name, "bits": 8, "resolution": 1.0, **limits}
    return kind


chalf = complex32 = UnsupportedDtype("complex32", 4)
uint16 = UnsupportedDtype("uint16", 2)
uint32 = UnsupportedDtype("uint32", 4)
uint64 = UnsupportedDtype("uint64", 8)
qint8 = UnsupportedDtype("qint8", 1)
quint8 = UnsupportedDtype("quint8", 1)
qint32 = UnsupportedDtype("qint32", 4)
float4_e2m1fn_x2 = UnsupportedDtype("float4_e2m1fn_x2", 1)
float8_e4m3fn = _float8("float8_e4m3fn", 2.0**-3, 448.0, 2.0**-6)
float8_e4m3fnuz = _float8("float8_e4m3fnuz", 2.0**-3, 240.0, 2.0**-7)
float8_e5m2 = _float8("float8_e5m2", 2.0**-2, 57344.0, 2.0**-14)
float8_e5m2fnuz = _float8("float8_e5m2fnuz", 2.0**-3, 57344.0, 2.0**-15)
float8_e8m0fnu = _float8("float8_e8m0fnu", 1.0, 2.0**127, 2.0**-127)
