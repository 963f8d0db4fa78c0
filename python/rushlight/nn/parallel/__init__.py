"""Running a module on several devices."""

from ..._missing import missing_name_hook
from .data_parallel import DataParallel, data_parallel
from .distributed import DistributedDataParallel

__all__ = ["DataParallel", "DistributedDataParallel", "data_parallel"]
__getattr__ = missing_name_hook(__name__)
