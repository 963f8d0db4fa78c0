"""The extension. It is private: the package's modules build the public API on it."""

from collections.abc import Sequence
from typing import Any, Callable

from ._operators import TensorMethods

# Every operator and view function by name, private ones too. `__text_signature__` and `__doc__` are set.
operators: dict[str, Callable[..., Any]]
# The names that belong in the `rushlight` namespace.
function_names: tuple[str, ...]
# In the order of their codes.
dtype_names: tuple[str, ...]

class OutOfMemoryError(RuntimeError): ...
class InternalError(RuntimeError): ...
class _LinAlgError(RuntimeError): ...

class Node:
    """A step of the tape, as `grad_fn` shows it."""

    def name(self) -> str: ...
    def _edges(self) -> tuple[tuple[Any, int], ...]: ...
    def _leaf(self) -> Any: ...
    def _metadata(self) -> dict[Any, Any]: ...
    def _add_prehook(self, hook: Callable[..., Any], /) -> int: ...
    def _add_hook(self, hook: Callable[..., Any], /) -> int: ...
    def _remove_hook(self, key: int, /) -> None: ...

class TensorBase(TensorMethods):
    """Has every operator that is a method, the arithmetic and comparison protocols, indexing, and `len`."""

    shape: Any
    ndim: int
    dtype: Any
    requires_grad: bool
    grad: Any
    data: Any
    grad_fn: Node | None
    is_leaf: bool
    is_meta: bool
    retains_grad: bool
    _version: int

    def __new__(cls, source: TensorBase) -> Any:
        """A new leaf that shares `source`'s memory and needs no gradient."""
    def size(self, dim: int | None = None) -> Any: ...
    def stride(self, dim: int | None = None) -> Any: ...
    def dim(self) -> int: ...
    def numel(self) -> int: ...
    def storage_offset(self) -> int: ...
    def item(self) -> Any: ...
    def tolist(self) -> Any: ...
    def data_ptr(self) -> int:
        """Also marks the memory as reachable from outside, which `compile` then respects."""
    def retain_grad(self) -> None: ...
    def detach_(self) -> Any: ...
    def _is_dense(self, order: Sequence[int] | None = None) -> bool:
        """Whether the dimensions lie densely in this order, outermost first; by default, row-major."""
    def _is_view(self) -> bool: ...
    def _storage_id(self) -> int: ...
    def _tobytes(self) -> bytes:
        """The elements in row-major order."""
    def _mark_static(self) -> None:
        """Makes its sizes constants in compiled plans. Parameters call this."""
    def _add_hook(self, hook: Callable[[Any], Any]) -> int: ...
    def _remove_hook(self, key: int) -> None: ...
    def __getattr__(self, name: str) -> Any: ...
    def __getitem__(self, index: Any) -> Any: ...
    def __setitem__(self, index: Any, value: Any) -> None: ...
    def __len__(self) -> int: ...

class Generator:
    """PyTorch's CPU random stream."""

    def manual_seed(self, seed: int) -> Any: ...
    def initial_seed(self) -> int: ...
    def _get_state(self) -> bytes: ...
    def _set_state(self, state: bytes) -> None: ...
    # Each of these gives a new contiguous tensor.
    def _uniform(self, size: Sequence[int], dtype: Any, low: float, high: float) -> Any: ...
    def _normal(self, size: Sequence[int], dtype: Any, mean: float, std: float, contiguous: bool) -> Any:
        """PyTorch draws differently when the tensor to fill is not contiguous."""
    def _integers(self, size: Sequence[int], dtype: Any, low: int, high: int) -> Any: ...
    def _exponential(self, size: Sequence[int], dtype: Any, rate: float) -> Any: ...
    def _permutation(self, count: int) -> Any: ...
    def _key(self) -> int:
        """64 random bits as a signed integer, for a kernel that draws from Philox."""

def register_types(
    tensor: type,
    size: type,
    dtypes: Sequence[Any],
    named_results: Callable[[str, tuple[str, ...]], Callable[[tuple[Any, ...]], Any]],
) -> None:
    """Names the classes that results are made of, once, before any other call.

    `tensor` derives from TensorBase and `size` from tuple; `dtypes` follow `dtype_names`.
    `named_results(operator, fields)` gives what turns a plain tuple into that operator's result.
    """

def get_default_dtype() -> Any: ...
def set_default_dtype(dtype: Any) -> None: ...
def result_type(a: Any, b: Any) -> Any: ...
def promote_types(a: Any, b: Any) -> Any: ...
def empty(size: Sequence[int], dtype: Any) -> Any: ...
def from_data(data: Any, dtype: Any | None) -> Any:
    """Copies a number, or nested sequences of numbers and tensors."""

def from_buffer(buffer: Any, dtype: Any, size: Sequence[int], offset: int) -> Any:
    """Copies row-major elements from a bytes-like object, starting `offset` bytes in."""

def from_address(address: int, dtype: Any, size: Sequence[int], strides: Sequence[int], owner: Any) -> Any:
    """Shares memory that `owner` keeps alive. Strides count elements and are not negative."""

def borrow_bytes(buffer: Any, offset: int, count: int) -> Any:
    """A uint8 tensor that shares part of a writable buffer."""

def reinterpret(source: Any, dtype: Any, size: Sequence[int], strides: Sequence[int], offset: int) -> Any:
    """Any tensor on `source`'s storage, with no history. Strides and the offset count elements of `dtype`."""

def lend(tensor: Any) -> tuple[int, Any]:
    """The first element's address, and an object that keeps the memory alive and exposed while it lives."""

def peek_address(tensor: Any) -> int:
    """The first element's address, for code that only compares it or reads through it at once."""

def to_dlpack(tensor: Any, type_code: int, versioned: bool) -> Any: ...
def from_dlpack(capsule: Any, dtype_of: Callable[[int, int, int], Any]) -> tuple[Any, bool]:
    """A tensor, and whether its memory is read-only. `dtype_of` takes the code, the bits and the lanes."""

def call_on_meta(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """During the call, `empty` and operators that take no tensor give meta tensors on this thread."""

def is_creating_meta() -> bool: ...
def read_file(descriptor: int, offset: int, dtype: Any, size: Sequence[int]) -> Any:
    """Reads row-major elements from an open file straight into a new tensor."""

def storage_nbytes(tensor: Any) -> int: ...
def read_storage(tensor: Any, begin: int, nbytes: int) -> bytes:
    """Copies part of the tensor's storage, which stays private to the library."""

def write_storage(tensor: Any, begin: int, buffer: Any) -> None:
    """Fills part of the storage of a tensor that nothing has used yet."""

def map_file(descriptor: int, nbytes: int, shared: bool) -> Any:
    """The start of an open file, mapped as a uint8 tensor. Writes reach the file only if it is `shared`."""

def storage_part(mapped: Any, begin: int, dtype: Any, count: int) -> Any:
    """A vector on part of a mapped file, with a storage of its own."""

def share_storage(tensor: Any, descriptor: int) -> None:
    """Moves the tensor's storage, and so all its views, into a shared mapping of a file as large."""

def shared_memory_of(tensor: Any) -> tuple[int, int] | None:
    """The descriptor of the shared file that holds the tensor's storage, and the storage's offset in it."""

def is_grad_enabled() -> bool: ...
def set_grad_enabled(enabled: bool) -> None: ...
def run_backward(
    outputs: Sequence[Any],
    gradients: Sequence[Any | None],
    retain_graph: bool,
    create_graph: bool,
    inputs: Sequence[Any],
    accumulate: bool,
) -> tuple[Any, ...]:
    """With `accumulate`, adds into `.grad` of `inputs`, or of every leaf if there are none.

    Otherwise returns the gradient of each input, or None where it is unused.
    """

def attach_function(
    name: str,
    backward: Callable[..., Sequence[Any | None]],
    inputs: Sequence[Any | None],
    outputs: Sequence[Any | None],
    dirty: Sequence[bool],
    saved: Sequence[Any | None],
) -> tuple[Any, ...]:
    """Puts an `autograd.Function` on the tape, after its forward ran without gradients.

    None stands for an input that is no tensor, or an output that is not differentiable. `dirty` marks the
    outputs that are inputs changed in place. Returns the outputs to hand to the caller (None for None).
    The tape calls `backward(saved_tensors, gradients)` with two tuples, after checking versions; a gradient
    that never arrived is None. It expects a gradient or None for each input.
    """

def call_compiled(
    function: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    fullgraph: bool,
    dynamic: bool,
    before_run: Callable[[int], None] | None = None,
    site: object = None,
) -> Any:
    """Calls `function` while recording operators, then runs the record, also if it raised.

    `before_run(pending_bytes)` lets an interpreter without reference counts collect dead tensors first.
    """

def watch(package: str, files: list[str], receiver: Callable[[Any, Any, Any], None]) -> None:
    """Starts diagnostics. Events number the user's `files`, which are those outside `package`.

    `receiver(function, args, kwargs)` is called after a compiled call, if `take_events` has any.
    """

def new_site(name: str, traces: bool) -> object: ...
def take_events(with_totals: bool) -> bytes: ...
def set_logging(is_on: bool) -> None: ...
def set_explaining(is_on: bool) -> bool: ...
def tensor_identity(tensor: Any) -> tuple[int, ...]:
    """The address of its first element, and its sizes. Nothing is run or exposed."""

def start_profiling(arguments: bool, memory: bool, stack: bool) -> None: ...
def stop_profiling() -> bytes: ...
def is_recording() -> bool: ...
def stats() -> dict[str, Any]: ...
def describe_last_plan() -> str: ...
def get_num_threads() -> int: ...
def set_num_threads(count: int) -> None: ...
def memory_stats() -> dict[str, int]:
    """Bytes `in_use` and `cached`, and `total_allocated`, which never falls."""

def empty_cache() -> None: ...

# Subclasses that override operators.

_disabled_torch_function_impl: Any

def set_override_handler(handler: Callable[..., Any], /) -> None: ...
def add_overriding_class(cls: type, can_be_silenced: bool, /) -> None: ...
def enable_subclasses(enabled: bool, /) -> bool: ...
def _is_torch_function_enabled() -> bool: ...
def view_as_class(tensor: Any, cls: type, /) -> Any: ...

# Function transforms, autocast, and the tape's hooks.

def sample_of(batch: Any, level: int, /) -> Any: ...
def level_of(value: Any, /) -> int: ...
def batch_of(sample: Any, /) -> Any: ...
def retire(leaves: Sequence[Any], /) -> None: ...
def is_watched(tensors: Sequence[Any], /) -> bool: ...
def get_autocast() -> tuple[bool, Any]: ...
def set_autocast(enabled: bool, dtype: Any, /) -> None: ...
def add_accumulation_hook(leaf: Any, hook: Callable[..., Any], /) -> int: ...
def set_node_classes(named: Callable[[str], type], /) -> None: ...
def watch_nodes(note: Callable[..., Any] | None, check: Callable[..., Any] | None, /) -> None: ...
def push_saved_tensor_hooks(pack: Callable[..., Any], unpack: Callable[..., Any], /) -> None: ...
def pop_saved_tensor_hooks() -> None: ...
