"""PyTorch's programming model on one small compiler that is fast enough to be always on."""

from math import e, inf, nan, pi
from typing import TYPE_CHECKING as _TYPE_CHECKING

from . import _C

# Importing this registers Tensor with the extension, which must happen before any tensor is made.
from ._tensor import TENSOR_TYPES as _TENSOR_TYPES
from ._tensor import Tensor, clone, is_complex, is_floating_point, is_tensor, numel

# isort: split
from . import _missing, _pickled_operators, _pypy, _subclasses
from ._buffers import asarray, frombuffer
from ._C import (
    OutOfMemoryError,
    get_num_threads,
    is_grad_enabled,
    set_num_threads,
)
from ._compat.alias import alias_as_torch
from ._creation import (
    arange,
    as_tensor,
    empty,
    empty_like,
    eye,
    full,
    full_like,
    linspace,
    logspace,
    ones,
    ones_like,
    scalar_tensor,
    tensor,
    zeros,
    zeros_like,
)
from ._device import device, get_default_device, set_default_device
from ._dlpack import from_dlpack, to_dlpack
from ._dtypes import (
    bfloat16,
    can_cast,
    complex64,
    complex128,
    dtype,
    finfo,
    float16,
    float32,
    float64,
    get_default_dtype,
    get_float32_matmul_precision,
    iinfo,
    int8,
    int16,
    int32,
    int64,
    set_default_dtype,
    set_float32_matmul_precision,
    uint8,
)
from ._dtypes import bool_ as bool
from ._grad_mode import enable_grad, inference_mode, is_inference_mode_enabled, no_grad, set_grad_enabled
from ._named_dtypes import *
from ._numpy import from_numpy
from ._printing import set_printoptions
from ._sampling import (
    bernoulli,
    multinomial,
    normal,
    rand,
    rand_like,
    randint,
    randint_like,
    randn,
    randn_like,
    randperm,
)
from ._shapes import (
    Size,
    channels_last,
    channels_last_3d,
    contiguous_format,
    layout,
    memory_format,
    preserve_format,
    strided,
)
from .random import (
    Generator,
    default_generator,
    get_rng_state,
    initial_seed,
    manual_seed,
    seed,
    set_rng_state,
)
from .storage import TypedStorage, UntypedStorage, is_storage

__version__ = "0.1.0"

# Subpackages that are imported when first named, which keeps `import rushlight` quick.
_LAZY = [
    "_gpu.streams.Event",
    "_gpu.streams.Stream",
    "_utils",
    "accelerator",
    "cuda",
    "distributed",
    "distributions",
    "export",
    "fft",
    "func",
    "func.vmap",
    "futures",
    "hub",
    "functional",
    "jit",
    "masked",
    "multiprocessing",
    "opencl",
    "overrides",
    "profiler",
    "return_types",
    "serialization",
    "serialization.load",
    "serialization.save",
    "signal",
    "testing",
    "utils",
    "xla",
]
_LAZY += [
    f"_jit.{name}"
    for names in (
        "SymBool SymFloat SymInt StaleTraceError GuardOnDataDependentSymNode cond while_loop",
        "mark_dynamic mark_static mark_unbacked",
        "sym_float sym_int sym_ite sym_max sym_min sym_not sym_sqrt sym_sum",
        "sym_constrain_range sym_constrain_range_for_size _constrain_as_size _assert_scalar _sym_sqrt",
        "_check _check_index _check_is_size _check_not_implemented _check_type _check_value",
    )
    for name in names.split()
]
__getattr__ = _missing.missing_name_hook(__name__, _LAZY)
for _module in (_C, _subclasses):  # Libraries look in PyTorch's private modules of the same names.
    vars(_module)["__getattr__"] = _missing.missing_name_hook(_module.__name__)

OutOfMemoryError.__doc__ = "A tensor needs more memory than there is."
short, int, long = int16, int32, int64
half, float, double = float16, float32, float64
cfloat, cdouble = complex64, complex128
newaxis = None

globals().update({kind.__name__: kind for kind in _TENSOR_TYPES})
globals().update({name: _C.operators[name] for name in _C.function_names if name not in globals()})

# What follows builds on the names above.
from . import _diagnostics, _functions, autograd, compiler, linalg, nn, optim, random, safetensors, special
from ._complex.functions import *
from ._counts import *
from ._matrices import *
from ._signals import *
from .amp import GradScaler, autocast
from .amp._state import *
from .autograd.anomaly_mode import is_anomaly_check_nan_enabled, is_anomaly_enabled, set_anomaly_enabled
from .compiler import compile, explain
from .special import polygamma

_functions.add_to(globals())
_diagnostics.start()
if _TYPE_CHECKING:
    from ._operators import *
