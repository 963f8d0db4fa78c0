"""Optimizers. Each step is compiled, so that a parameter's whole update is one pass over memory.

`foreach`, `fused` and `capturable` choose among PyTorch's implementations, and change nothing here.
"""

from .._missing import missing_name_hook
from . import lr_scheduler
from .adadelta import Adadelta
from .adam import Adam, AdamW
from .optimizer import Optimizer
from .rmsprop import RMSprop
from .sgd import SGD

__all__ = ["SGD", "Adadelta", "Adam", "AdamW", "Optimizer", "RMSprop", "lr_scheduler"]
__getattr__ = missing_name_hook(__name__)
