"""Training in several processes and on several machines. See docs/distributed.md."""

from .._missing import missing_name_hook
from ._backends import *
from ._collectives import *
from ._errors import *
from ._groups import *
from ._objects import *
from ._pairs import *
from ._reductions import ReduceOp
from ._stores import *
from ._work import Work
from ._world import *

reduce_op = ReduceOp

_LAZY = "checkpoint device_mesh fsdp launch nn run tensor _functional_collectives _reducer.GradBucket"
__getattr__ = missing_name_hook(
    __name__, [*_LAZY.split(), "device_mesh.DeviceMesh", "device_mesh.init_device_mesh"]
)
