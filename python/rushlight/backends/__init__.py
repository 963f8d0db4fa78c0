"""The switches that scripts set for GPU libraries. They keep their values and affect nothing on the CPU."""

from .._missing import missing_name_hook
from . import cuda, cudnn, mps

__all__ = ["cuda", "cudnn", "mps"]
__getattr__ = missing_name_hook(__name__)
