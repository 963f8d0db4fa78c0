"""Collectives through which gradients flow."""

from ..._missing import missing_name_hook
from . import functional
from .functional import *

__getattr__ = missing_name_hook(__name__)
