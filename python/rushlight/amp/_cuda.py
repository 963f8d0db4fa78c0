"""What `cuda.amp` offers."""

from .._dtypes import float16
from ._legacy import names_for

_names = names_for("cuda", float16)
globals().update(_names)
__all__ = list(_names)
