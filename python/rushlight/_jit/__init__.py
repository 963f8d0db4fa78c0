"""`jit`, and the symbolic numbers and control flow that go with it. It is loaded when first named."""

from .control_flow import cond, while_loop
from .function import StaleTraceError, jit
from .marks import mark_dynamic, mark_static, mark_unbacked, maybe_mark_dynamic
from .numbers import SymBool, SymFloat, SymInt
from .places import GuardOnDataDependentSymNode
from .symbolic import *
from .symbolic import __all__ as _SYMBOLIC

__all__ = [
    "GuardOnDataDependentSymNode",
    "StaleTraceError",
    "SymBool",
    "SymFloat",
    "SymInt",
    "cond",
    "jit",
    "mark_dynamic",
    "mark_static",
    "mark_unbacked",
    "maybe_mark_dynamic",
    "while_loop",
]
__all__ += _SYMBOLIC
