"""The layers. Each file's `__all__` lists its own."""

from . import lazy, utils
from .activation import *
from .adaptive import *
from .batchnorm import *
from .channelshuffle import *
from .container import *
from .conv import *
from .distance import *
from .dropout import *
from .flatten import *
from .fold import *
from .instancenorm import *
from .linear import *
from .loss import *
from .module import *
from .normalization import *
from .padding import *
from .pixelshuffle import *
from .pooling import *
from .rnn import *
from .sparse import *
from .transformer import *
from .upsampling import *

# Classes only: as `nn.utils`, this folder's `utils` would hide the real one.
__all__ = [name for name, value in globals().items() if isinstance(value, type)]
