"""Automatic differentiation."""

from .._grad_mode import enable_grad, inference_mode, no_grad, set_grad_enabled
from .._missing import missing_name_hook
from . import graph
from ._engine import backward, grad
from ._gradcheck import GradcheckError, gradcheck, gradgradcheck
from .anomaly_mode import detect_anomaly, set_detect_anomaly
from .function import Function
from .variable import Variable

__all__ = [
    "Function",
    "GradcheckError",
    "Variable",
    "backward",
    "detect_anomaly",
    "enable_grad",
    "grad",
    "gradcheck",
    "gradgradcheck",
    "graph",
    "inference_mode",
    "no_grad",
    "set_detect_anomaly",
    "set_grad_enabled",
]
_LAZY = [
    "forward_ad",
    "functional",
    "grad_mode",
    "profiler",
]
__getattr__ = missing_name_hook(__name__, _LAZY)
