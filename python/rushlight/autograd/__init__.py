"""Automatic differentiation."""

from .._grad_mode import enable_grad, inference_mode, no_grad, set_grad_enabled
from .._missing import missing_name_hook
from ._engine import backward, grad
from ._gradcheck import GradcheckError, gradcheck, gradgradcheck
from .function import Function

__all__ = [
    "Function",
    "GradcheckError",
    "backward",
    "enable_grad",
    "grad",
    "gradcheck",
    "gradgradcheck",
    "inference_mode",
    "no_grad",
    "set_grad_enabled",
]
__getattr__ = missing_name_hook(__name__, ["profiler"])
