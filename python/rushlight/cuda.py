"""NVIDIA's and AMD's GPUs. Its functions are the methods in `_gpu/functions.py`."""

from ._gpu.functions import names_for
from ._missing import missing_name_hook

globals().update(names_for("cuda"))
__getattr__ = missing_name_hook(__name__)
