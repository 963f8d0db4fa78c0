"""The switches that scripts set for GPU libraries. They keep their values and affect nothing on the CPU."""

from types import SimpleNamespace

from ._missing import missing_name_hook
from .cuda import is_available as _unavailable

__getattr__ = missing_name_hook(__name__)

cuda = SimpleNamespace(is_built=_unavailable, matmul=SimpleNamespace(allow_tf32=False))
cudnn = SimpleNamespace(
    is_available=_unavailable, enabled=True, allow_tf32=True, benchmark=False, deterministic=False
)
mps = SimpleNamespace(is_available=_unavailable, is_built=_unavailable)
