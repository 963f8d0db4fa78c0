"""The Tensor class: what Python adds to the operators that the extension provides."""

from __future__ import annotations

import builtins
import copy
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Callable

from . import (
    _C,
    _creation,
    _dlpack,
    _dtypes,
    _numpy,
    _sampling,
    _shapes,
    _storage_bytes,
    _subclasses,
    storage,
)
from ._device import CPU, META, device_at, placed_like, resolve_device, resolve_gpu
from ._hooks import RemovableHandle
from ._printing import tensor_text
from ._results import named_results
from ._shapes import Size, contiguous_format, order_of_format, preserve_format
from .autograd._engine import backward
from .autograd.graph import _register_post_accumulate_grad_hook

_new_leaf = _C.TensorBase.__new__
_DTYPES_BY_TYPE_NAME = {name: kind for kind, name in _dtypes.TENSOR_TYPE_NAMES.items()}


def _conversion(kind: _dtypes.dtype) -> Callable[..., Tensor]:
    def convert(self: Tensor, memory_format: _shapes.memory_format = preserve_format) -> Tensor:
        if memory_format is preserve_format:
            return self._to_dtype(kind)
        return self.to(kind, memory_format=memory_format)

    convert.__doc__ = f"This tensor as {kind._name}."
    return convert


def parse_destination(args: tuple[Any, ...], device: Any, dtype: Any) -> tuple[Any, Any, builtins.bool]:
    """Reads the arguments of `to`: the device or None, the dtype or None, and a positional `copy`."""
    flags = []
    for argument in args:
        if isinstance(argument, (_dtypes.dtype, type)):
            dtype = argument
        elif isinstance(argument, Tensor):
            device, dtype = argument.device, argument.dtype
        elif isinstance(argument, builtins.bool):
            flags.append(argument)
        elif argument is not None:
            device = argument
    device = None if device is None else resolve_device(device)
    return device, None if dtype is None else _dtypes.resolve_dtype(dtype), flags[1:] == [True]


class Tensor(_C.TensorBase):
    """A strided array of numbers of one dtype, which can record its gradient."""

    layout = _shapes.strided
    is_mps = is_xpu = is_nested = is_quantized = is_sparse = False
    is_ipu = is_maia = is_mkldnn = is_mtia = is_sparse_csr = is_vulkan = False
    name = None
    __array_priority__ = 1000  # NumPy's numbers and arrays then leave mixed arithmetic to the tensor.

    def __new__(cls, *args: Any, device: Any = None) -> Any:
        """`Tensor(2, 3)` is uninitialised and `Tensor([1, 2])` copies; both take the default dtype."""
        if len(args) == 1 and isinstance(args[0], Tensor):
            return args[0].view(args[0].shape) if cls is Tensor else _new_leaf(cls, args[0])
        return _new_leaf(cls, _creation.from_sizes_or_data(args, _C.get_default_dtype(), device))

    # Subclasses.

    __init_subclass__ = classmethod(_subclasses.prepare_subclass)
    __torch_function__ = classmethod(_subclasses.keep_class)
    _make_subclass = staticmethod(_subclasses.make_subclass)
    as_subclass = _subclasses.as_subclass

    # Properties.

    @property
    def device(self) -> Any:
        """Where the elements are: `meta` if there are none."""
        return device_at(self._place)

    @property
    def is_cpu(self) -> builtins.bool:
        """Whether the device is the CPU."""
        return self._place == 0

    @property
    def is_cuda(self) -> builtins.bool:
        """Whether the device is one of NVIDIA's or AMD's, as `cuda`."""
        return self.device.type == "cuda"

    @property
    def is_xla(self) -> builtins.bool:
        """Whether it is on an XLA device."""
        return self.device.type == "xla"

    @property
    def itemsize(self) -> builtins.int:
        """The bytes in one element."""
        return self.dtype.itemsize

    @property
    def nbytes(self) -> builtins.int:
        """The bytes in all the elements."""
        return self.numel() * self.dtype.itemsize

    @property
    def T(self) -> Tensor:
        """A view with the dimensions reversed."""
        return self.permute(tuple(reversed(range(self.ndim))))

    @property
    def mT(self) -> Tensor:
        """A view with the last two dimensions swapped."""
        if self.ndim < 2:
            raise RuntimeError(f"mT: expected a matrix or a batch of them, not shape {list(self.shape)}")
        return self.transpose(-2, -1)

    def element_size(self) -> builtins.int:
        """The bytes in one element."""
        return self.dtype.itemsize

    def ndimension(self) -> builtins.int:
        """The number of dimensions."""
        return self.ndim

    def nelement(self) -> builtins.int:
        """The number of elements."""
        return self.numel()

    def is_floating_point(self) -> builtins.bool:
        """Whether the dtype is a floating-point one."""
        return self.dtype.is_floating_point

    def is_complex(self) -> builtins.bool:
        """Whether the dtype is a complex one."""
        return self.dtype.is_complex

    def is_signed(self) -> builtins.bool:
        """Whether the dtype holds negative numbers."""
        return self.dtype.is_signed

    def get_device(self) -> builtins.int:
        """The index of the device, which is -1 for the CPU."""
        return self.device.index if self._place > 0 else -1

    # Layout.

    def is_contiguous(self, memory_format: _shapes.memory_format = contiguous_format) -> builtins.bool:
        """Whether the elements lie densely in this format."""
        if memory_format is contiguous_format or memory_format is preserve_format:
            return self._is_dense()
        if _shapes.CHANNELS_LAST_RANKS.get(memory_format, self.ndim) != self.ndim:
            return False
        return self._is_dense(order_of_format(memory_format, self.ndim))

    def contiguous(self, memory_format: _shapes.memory_format = contiguous_format) -> Tensor:
        """This tensor if it lies densely in this format, or else a copy that does."""
        if memory_format is contiguous_format:
            return self._contiguous()
        return self._contiguous(order_of_format(memory_format, self.ndim))

    def clone(self, *, memory_format: _shapes.memory_format | None = preserve_format) -> Tensor:
        """A copy, through which gradients flow."""
        if memory_format is preserve_format or memory_format is None:
            return self._clone()
        return self._clone(order_of_format(memory_format, self.ndim))

    set_ = storage.set_
    data_ptr = storage.data_ptr
    is_set_to = storage.is_set_to
    untyped_storage = storage.untyped_storage
    storage = storage.typed_storage
    __dlpack__ = _dlpack.export
    __dlpack_device__ = _dlpack.device_of

    def view_as(self, other: Tensor) -> Tensor:
        """A view with `other`'s shape."""
        return self.view(other.shape)

    def reshape_as(self, other: Tensor) -> Tensor:
        """The same elements in `other`'s shape."""
        return self.reshape(other.shape)

    def expand_as(self, other: Tensor) -> Tensor:
        """A view broadcast to `other`'s shape."""
        return self.expand(other.shape)

    # Memory.

    is_shared = _storage_bytes.is_shared
    share_memory_ = _storage_bytes.share_memory_

    def pin_memory(self, device: Any = None) -> Tensor:
        """A copy that a GPU can read while the host goes on. With no GPU, this tensor."""
        return _creation.pinned(self, device)

    def is_pinned(self, device: Any = None) -> builtins.bool:
        """Whether the memory is pinned for a GPU."""
        return _C.is_pinned(self)

    def record_stream(self, stream: Any) -> None:
        """Keeps the memory from reuse until this stream is done with it. Operators see to that themselves."""
        _C.note_stream_use(self, stream._key)

    # Conversions.

    def to(
        self,
        *args: Any,
        device: Any = None,
        dtype: Any = None,
        non_blocking: builtins.bool = False,
        copy: builtins.bool = False,
        memory_format: _shapes.memory_format | None = preserve_format,
    ) -> Tensor:
        """Converts to a dtype, a device, or those of another tensor. Gives `self` if nothing changes."""
        device, dtype, positional_copy = parse_destination(args, device, dtype)
        result = self if device is None else _creation.moved(self, device, non_blocking)
        result = result if dtype is None else result._to_dtype(dtype)
        if (copy or positional_copy) and result is self:
            return self.clone(memory_format=memory_format)
        if memory_format is preserve_format or memory_format is None:
            return result
        return result.contiguous(memory_format)

    def type(self, dtype: Any = None, non_blocking: builtins.bool = False) -> Any:
        """Converts to a dtype or a type such as `FloatTensor`. With no argument, names this tensor's type."""
        if dtype is None:
            name = _dtypes.TENSOR_TYPE_NAMES[self.dtype]
            return name.replace(".", f".{self.device.type}.") if self._place > 0 else name
        if isinstance(dtype, str):
            package, *place, name = dtype.split(".") if "." in dtype else ("", dtype)
            if f"{package}.{name}" not in _DTYPES_BY_TYPE_NAME or place not in (
                [],
                ["cuda"],
                ["opencl"],
                ["xla"],
            ):
                raise ValueError(f"type: Rushlight has no tensor type {dtype!r}")
            dtype = tensor_type(name, _DTYPES_BY_TYPE_NAME[f"{package}.{name}"], *place)
        if not isinstance(dtype, _TensorType):
            return self._to_dtype(_dtypes.resolve_dtype(getattr(dtype, "dtype", dtype)))
        stays = self.is_meta or self.device.type == dtype._device_type
        return self.to(None if stays else dtype._device_type, dtype.dtype)

    def type_as(self, other: Tensor) -> Tensor:
        """This tensor in `other`'s dtype, and on its device."""
        return _creation.moved(self, other.device)._to_dtype(other.dtype)

    def cpu(self, memory_format: _shapes.memory_format = preserve_format) -> Tensor:
        """This tensor on the CPU."""
        return self.to(CPU, memory_format=memory_format)

    def cuda(
        self,
        device: Any = None,
        non_blocking: builtins.bool = False,
        memory_format: _shapes.memory_format = preserve_format,
    ) -> Tensor:
        """This tensor on a `cuda` device; by default, the current one."""
        return self.to(resolve_gpu("cuda", device), non_blocking=non_blocking, memory_format=memory_format)

    bool = _conversion(_dtypes.bool_)
    byte = _conversion(_dtypes.uint8)
    char = _conversion(_dtypes.int8)
    short = _conversion(_dtypes.int16)
    int = _conversion(_dtypes.int32)
    long = _conversion(_dtypes.int64)
    half = _conversion(_dtypes.float16)
    bfloat16 = _conversion(_dtypes.bfloat16)
    float = _conversion(_dtypes.float32)
    double = _conversion(_dtypes.float64)

    def numpy(self, *, force: builtins.bool = False) -> Any:
        """A NumPy array that shares this tensor's memory. `force` detaches it and copies it to the CPU."""
        if self.requires_grad and not force and _C.is_grad_enabled():
            raise RuntimeError("numpy: this tensor requires grad; use tensor.detach().numpy()")
        return _numpy.to_numpy(self.detach().cpu() if force and self._place > 0 else self)

    def __array__(self, dtype: Any = None, copy: builtins.bool | None = None) -> Any:
        array = self.numpy()
        if copy is False and dtype is not None and array.dtype != dtype:
            raise ValueError(f"a tensor of {self.dtype} cannot become an array of {dtype} without a copy")
        return array.astype(array.dtype if dtype is None else dtype, copy=builtins.bool(copy))

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: builtins.bool = False) -> Tensor:
        return _numpy.from_numpy(array)

    # New tensors that take this one's dtype.

    def new(self, *args: Any, device: Any = None) -> Tensor:
        """An uninitialised tensor of these sizes, or a copy of this data."""
        return _creation.from_sizes_or_data(args, self.dtype, device or self.device)

    @placed_like
    def new_tensor(self, data: Any, *, dtype: Any = None, **options: Any) -> Tensor:
        """Like `tensor`, in this tensor's dtype by default."""
        return _creation.tensor(data, dtype=dtype or self.dtype, **options)

    @placed_like
    def new_empty(self, *sizes: Any, dtype: Any = None, **options: Any) -> Tensor:
        """Like `empty`, in this tensor's dtype by default."""
        return _creation.empty(*sizes, dtype=dtype or self.dtype, **options)

    @placed_like
    def new_zeros(self, *sizes: Any, dtype: Any = None, **options: Any) -> Tensor:
        """Like `zeros`, in this tensor's dtype by default."""
        return _creation.zeros(*sizes, dtype=dtype or self.dtype, **options)

    @placed_like
    def new_ones(self, *sizes: Any, dtype: Any = None, **options: Any) -> Tensor:
        """Like `ones`, in this tensor's dtype by default."""
        return _creation.ones(*sizes, dtype=dtype or self.dtype, **options)

    @placed_like
    def new_full(
        self, size: Sequence[builtins.int], fill_value: Any, *, dtype: Any = None, **options: Any
    ) -> Tensor:
        """Like `full`, in this tensor's dtype by default."""
        return _creation.full(size, fill_value, dtype=dtype or self.dtype, **options)

    # Random values.

    uniform_ = _sampling.uniform_
    normal_ = _sampling.normal_
    random_ = _sampling.random_
    exponential_ = _sampling.exponential_
    bernoulli_ = _sampling.bernoulli_
    bernoulli = _sampling.bernoulli
    multinomial = _sampling.multinomial

    # Autograd.

    def requires_grad_(self, requires_grad: builtins.bool = True) -> Tensor:
        """Sets whether gradients are recorded for this leaf."""
        if not (requires_grad and self.requires_grad):
            self.requires_grad = requires_grad
        return self

    def backward(
        self,
        gradient: Tensor | None = None,
        retain_graph: builtins.bool | None = None,
        create_graph: builtins.bool = False,
        inputs: Any = None,
    ) -> None:
        """Adds this tensor's gradient with respect to each leaf into the leaf's `grad`."""
        backward((self,), (gradient,), retain_graph, create_graph, inputs=inputs)

    def register_hook(self, hook: Callable[[Tensor], Tensor | None]) -> RemovableHandle:
        """Calls `hook(gradient)` whenever this tensor's gradient is computed. A result replaces it."""
        if not self.requires_grad:
            raise RuntimeError("register_hook: this tensor does not require grad")
        return RemovableHandle(self, self._add_hook(hook), Tensor._remove_hook)

    register_post_accumulate_grad_hook = _register_post_accumulate_grad_hook

    # Python's protocols.

    def __repr__(self) -> str:
        return tensor_text(self)

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if self.ndim == 0 else object.__format__(self, spec)

    def __iter__(self) -> Iterator[Tensor]:
        if self.ndim == 0:
            raise TypeError("cannot iterate over a 0-d tensor; use item()")
        return iter(self.unbind(0))

    def __reversed__(self) -> Tensor:
        return self.flip(0) if self.ndim else self

    def __contains__(self, element: Any) -> builtins.bool:
        return (element == self).any().item()

    def __copy__(self) -> Tensor:
        result = _rebuild(type(self), self, self.requires_grad)
        vars(result).update(vars(self))
        return result

    def __deepcopy__(self, memo: dict[builtins.int, Any]) -> Tensor:
        if not self.is_leaf:
            raise RuntimeError("deepcopy: this tensor has a grad_fn; copy tensor.detach(), or use clone()")
        result = memo[id(self)] = _rebuild(type(self), _deep_copy_of(self, memo), self.requires_grad)
        if self.grad is not None and type(self) is Tensor:  # A parameter's copy starts with no gradient.
            result.grad = copy.deepcopy(self.grad, memo)
        vars(result).update(copy.deepcopy(vars(self), memo))
        return result

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        if self.is_meta:
            layout = self.dtype, tuple(self.shape), self.stride()
            return _unpickle_meta_v1, (type(self), *layout, self.requires_grad), vars(self) or None
        order = _shapes.order_of_strides(self.stride())
        stored = self.detach().permute(order)
        contents = stored._tobytes(), self.dtype, tuple(stored.shape), order
        if self._place > 0:
            return (
                _unpickle_on_gpu_v1,
                (self.device, type(self), *contents, self.requires_grad),
                vars(self) or None,
            )
        return _unpickle_v1, (type(self), *contents, self.requires_grad), vars(self) or None

    def _restored(self) -> None:
        """Called on a copy, which skips the constructor."""

    if TYPE_CHECKING:  # The extension provides these.

        def _operator(self, other: Any) -> Tensor: ...
        def __neg__(self) -> Tensor: ...
        def __pos__(self) -> Tensor: ...
        def __abs__(self) -> Tensor: ...
        def __invert__(self) -> Tensor: ...
        def __eq__(self, other: Any) -> Tensor: ...  # type: ignore[override]
        def __ne__(self, other: Any) -> Tensor: ...  # type: ignore[override]
        def __hash__(self) -> builtins.int: ...
        def __int__(self) -> builtins.int: ...
        def __float__(self) -> builtins.float: ...
        def __index__(self) -> builtins.int: ...

        __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = _operator
        __floordiv__ = __mod__ = __pow__ = __rpow__ = __matmul__ = __and__ = __or__ = __xor__ = _operator
        __lt__ = __le__ = __gt__ = __ge__ = __lshift__ = __rshift__ = __rfloordiv__ = __rmod__ = _operator
        __rand__ = __ror__ = __rxor__ = __rmatmul__ = _operator


def _deep_copy_of(tensor: Tensor, memo: dict[Any, Any]) -> Tensor:
    """The copies of tensors that share a storage share one too. As in PyTorch, a parameter's stands alone."""
    source = tensor.detach()
    if type(tensor) is not Tensor or source.is_meta or source.numel() == 0:
        return source._clone()
    key = source._storage_id(), source.dtype
    if key not in memo:
        whole = source.as_strided((_C.storage_nbytes(source) // source.element_size(),), (1,), 0)
        memo[key] = whole._clone(), whole  # While the original lives, no other storage gets its id.
    return memo[key][0].as_strided(source.shape, source.stride(), source.storage_offset()).detach()


def _rebuild(kind: type[Tensor], source: Tensor, requires_grad: bool) -> Tensor:
    result = _new_leaf(kind, source)
    result.requires_grad = requires_grad
    result._restored()
    return result


def _unpickle_v1(
    kind: type[Tensor],
    data: bytes,
    dtype: _dtypes.dtype,
    size: Sequence[int],
    order: Sequence[int],
    requires_grad: bool,
) -> Tensor:
    """Saved pickles name this function, so a new format needs a new one beside it."""
    stored = _C.from_buffer(data, dtype, size, 0)
    return _rebuild(kind, stored.permute(_shapes.inverse_order(order)), requires_grad)


def _unpickle_on_gpu_v1(device: Any, kind: type[Tensor], *contents: Any) -> Tensor:
    on_cpu = _unpickle_v1(Tensor, *contents)
    return _rebuild(kind, on_cpu.detach().to(device), on_cpu.requires_grad)


def _unpickle_meta_v1(
    kind: type[Tensor], dtype: _dtypes.dtype, size: Sequence[int], stride: Sequence[int], requires_grad: bool
) -> Tensor:
    span = 1 + sum((length - 1) * step for length, step in zip(size, stride)) if all(size) else 0
    return _rebuild(
        kind, _creation.empty(span, dtype=dtype, device=META).as_strided(size, stride), requires_grad
    )


class _TensorType(type):
    """Calling one of these classes makes a tensor, and `isinstance` compares dtypes and device types."""

    dtype: _dtypes.dtype
    _device_type: str

    def __call__(cls, *args: Any, device: Any = None) -> Tensor:
        return _creation.from_sizes_or_data(args, cls.dtype, cls._device_type if device is None else device)

    def __instancecheck__(cls, instance: Any) -> bool:
        if not isinstance(instance, Tensor) or instance.dtype is not cls.dtype:
            return False
        return cls._device_type == ("cpu" if instance.is_meta else instance.device.type)


def tensor_type(name: str, kind: _dtypes.dtype, device_type: str = "cpu") -> _TensorType:
    """A class such as `FloatTensor`."""
    doc = f"Makes a {kind._name} tensor from sizes or from data."
    module = "rushlight" if device_type == "cpu" else f"rushlight.{device_type}"
    members = {"dtype": kind, "_device_type": device_type, "is_cuda": device_type == "cuda"}
    return _TensorType(name, (), {**members, "__module__": module, "__doc__": doc})


# FloatTensor, LongTensor and the rest.
TENSOR_TYPES = [
    tensor_type(name.partition(".")[2], kind)
    for name, kind in _DTYPES_BY_TYPE_NAME.items()
    if not kind.is_complex
]


def is_tensor(obj: Any) -> bool:
    """Whether `obj` is a tensor."""
    return isinstance(obj, Tensor)


def is_floating_point(input: Tensor) -> bool:
    """Whether the tensor's dtype is a floating-point one."""
    return input.is_floating_point()


def is_complex(input: Tensor) -> bool:
    """Whether the tensor's dtype is a complex one."""
    return input.is_complex()


def numel(input: Tensor) -> int:
    """The number of elements."""
    return input.numel()


def clone(input: Tensor, *, memory_format: _shapes.memory_format | None = preserve_format) -> Tensor:
    """A copy, through which gradients flow."""
    return input.clone(memory_format=memory_format)


_C.register_types(Tensor, Size, [_dtypes.BY_NAME[name] for name in _C.dtype_names], named_results)
