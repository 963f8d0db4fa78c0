"""What scripts ask about accelerators of any make. Rushlight has a back end only for the CPU."""

from ._missing import missing_name_hook
from .cuda import device_count, is_available

__all__ = ["current_accelerator", "device_count", "is_available"]
__getattr__ = missing_name_hook(__name__)


def current_accelerator(check_available: bool = False) -> None:
    """The accelerator's device, or None if there is none."""
