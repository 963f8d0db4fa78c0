"""OpenCL's devices, with the same functions as `cuda`."""

from ._gpu.functions import names_for
from ._missing import missing_name_hook

globals().update(names_for("opencl"))
__getattr__ = missing_name_hook(__name__)
