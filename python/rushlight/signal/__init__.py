"""Signal processing."""

from .. import _missing
from . import windows

__all__ = ["windows"]
__getattr__ = _missing.missing_name_hook(__name__)
