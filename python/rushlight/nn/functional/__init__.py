"""The layers and losses of neural networks, as functions.

Where an operator's schema is already PyTorch's signature, the name here is that operator itself.
"""

from types import FunctionType as _FunctionType

from ..._missing import missing_name_hook as _missing_name_hook
from ..._tensor import Tensor
from ._activation import *
from ._attention import *
from ._ctc import *
from ._dropout import *
from ._embedding import *
from ._linear import *
from ._loss import *
from ._margin_loss import *
from ._normalization import *
from ._pooling import *
from ._vision import *

__getattr__ = _missing_name_hook(__name__)

# A pickled layer names its activation by this module, as PyTorch's does.
for _name, _function in list(globals().items()):
    if isinstance(_function, _FunctionType) and not _name.startswith("_"):
        _function.__module__ = __name__
