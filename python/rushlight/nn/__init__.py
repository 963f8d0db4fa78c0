"""Layers, losses and initialisers."""

from .._missing import missing_name_hook as _missing_name_hook
from . import functional, init, utils
from .modules import *
from .parallel import DataParallel
from .parameter import Buffer, Parameter, UninitializedBuffer, UninitializedParameter

__getattr__ = _missing_name_hook(__name__, ("_reduction", "common_types", "grad"))
