"""XLA's devices, with the same functions as `cuda`; and `stablehlo`, which gives a function as text."""

from . import _C
from ._gpu.functions import names_for
from ._missing import missing_name_hook
from ._xla.lowering import StableHlo as StableHlo
from ._xla.lowering import stablehlo as stablehlo


def stats() -> dict[str, int]:
    """How many executables XLA has `compiled` in this process, and how many were `loaded` from the caches."""
    return dict(zip(("compiled", "loaded"), _C.count_executables()))


globals().update(names_for("xla"))
__getattr__ = missing_name_hook(__name__)
