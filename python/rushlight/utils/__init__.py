"""Tools around training. Each submodule is imported when it is first named."""

from .._missing import missing_name_hook

_LAZY = [
    "_pytree",
    "checkpoint",
    "data",
    "dlpack",
    "model_zoo",
    "tensorboard",
]
__getattr__ = missing_name_hook(__name__, _LAZY)
