"""Helpers for tests of tensor code."""

from .._missing import missing_name_hook
from ._comparison import assert_allclose, assert_close
from ._creation import make_tensor

__all__ = ["assert_allclose", "assert_close", "make_tensor"]
__getattr__ = missing_name_hook(__name__)
