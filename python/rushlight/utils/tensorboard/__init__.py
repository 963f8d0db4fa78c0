"""Writing logs that TensorBoard shows. It needs no other package."""

from ..._missing import missing_name_hook
from .writer import SummaryWriter

__all__ = ["SummaryWriter"]
__getattr__ = missing_name_hook(__name__)
