"""What `cpu.amp` offers."""

from .._dtypes import bfloat16
from ._legacy import names_for

_names = names_for("cpu", bfloat16)
globals().update(_names)
__all__ = list(_names)
