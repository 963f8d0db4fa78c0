"""The base class of layers and networks."""

from __future__ import annotations

import builtins
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, Callable, TypeVar

from ... import _dtypes, _shapes
from ..._creation import empty_like
from ..._device import resolve_gpu
from ..._grad_mode import no_grad
from ..._hooks import RemovableHandle, add_flagged_hook, add_hook
from ..._tensor import Tensor, parse_destination
from .. import _state_dicts
from .._forward_hooks import call_with_hooks
from .._global_hooks import *  # noqa: F403
from .._global_hooks import call_hook_keys, on_registration
from .._registry import Registry
from .._state_dicts import _EXTRA_STATE_KEY_SUFFIX, _IncompatibleKeys  # noqa: F401  Libraries import these.
from ..parameter import Buffer, Parameter, is_lazy

__all__ = ["Module"]

_Self = TypeVar("_Self", bound="Module")
_Hook = Callable[..., Any]
_REGISTRIES = ("_parameters", "_buffers", "_modules")
_HOOK_TABLES = (
    "_forward_pre_hooks",
    "_forward_pre_hooks_with_kwargs",
    "_forward_hooks",
    "_forward_hooks_with_kwargs",
    "_forward_hooks_always_called",
    "_backward_pre_hooks",
    "_backward_hooks",
    "_state_dict_pre_hooks",
    "_state_dict_hooks",
    "_load_state_dict_pre_hooks",
    "_load_state_dict_post_hooks",
)


class _WrappedHook:
    """A hook that runs before loading. Pickles name this class and its attributes."""

    def __init__(self, hook: _Hook, with_module: bool) -> None:
        self.hook, self.with_module = hook, with_module


def _addindent(s_: str, numSpaces: int) -> str:
    """Indents all lines but the first."""
    return s_.replace("\n", "\n" + " " * numSpaces)


def _join(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


def _reset_gradients(parameters: Iterable[Tensor], set_to_none: bool) -> None:
    """What `zero_grad` does, on modules and optimizers."""
    if set_to_none:
        for parameter in parameters:
            parameter.grad = None
        return
    for parameter in parameters:
        if parameter.grad is not None:
            parameter.grad.detach_().zero_()


class Module:
    """A layer or network. Subclasses assign parameters and submodules in `__init__`, and define `forward`."""

    training: bool
    _parameters: dict[str, Any]
    _buffers: dict[str, Any]
    _modules: dict[str, Any]
    _non_persistent_buffers_set: set[str]

    _version = 1  # Stored with a state dict, so that a subclass can tell older ones.
    call_super_init = False
    T_destination = TypeVar("T_destination", bound=dict[str, Any])

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if (args or kwargs) and not self.call_super_init:
            raise TypeError(f"{type(self).__name__}() got arguments, but no __init__ takes them")
        self._reset_tables()
        if self.call_super_init:
            super().__init__(*args, **kwargs)

    def _reset_tables(self) -> None:
        attributes = vars(self)
        attributes.update({name: Registry(self) for name in _REGISTRIES})
        attributes.update({name: OrderedDict() for name in _HOOK_TABLES})
        attributes.update(training=True, _non_persistent_buffers_set=set())
        attributes.update(_is_full_backward_hook=None, _compiled_call_impl=None)

    # Calling.

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """The computation. Call the module itself, so that hooks run."""
        raise NotImplementedError(f"{type(self).__name__} does not define forward")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self._compiled_call_impl is not None:
            return self._compiled_call_impl(self, *args, **kwargs)
        if (
            self._forward_hooks
            or self._forward_pre_hooks
            or self._backward_hooks
            or self._backward_pre_hooks
            or call_hook_keys
        ):
            return call_with_hooks(self, args, kwargs)
        return self.forward(*args, **kwargs) if kwargs else self.forward(*args)

    def _call_impl(self, /, *args: Any, **kwargs: Any) -> Any:
        return call_with_hooks(self, args, kwargs)

    def compile(self, **options: Any) -> None:
        """Compiles this module's calls in place, so that its keys stay as they are. See `compile`."""
        from ...compiler import compile

        vars(self)["_compiled_call_impl"] = compile(type(self)._call_impl, **options)

    # Hooks.

    def register_forward_pre_hook(
        self, hook: _Hook, *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        """Calls `hook(module, args)` before `forward`. A result replaces the arguments."""
        return add_flagged_hook(
            self._forward_pre_hooks, hook, prepend, (self._forward_pre_hooks_with_kwargs, with_kwargs)
        )

    def register_forward_hook(
        self, hook: _Hook, *, prepend: bool = False, with_kwargs: bool = False, always_call: bool = False
    ) -> RemovableHandle:
        """Calls `hook(module, args, output)` after `forward`. A result replaces the output."""
        flags = (
            (self._forward_hooks_with_kwargs, with_kwargs),
            (self._forward_hooks_always_called, always_call),
        )
        return add_flagged_hook(self._forward_hooks, hook, prepend, *flags)

    def register_full_backward_pre_hook(self, hook: _Hook, prepend: bool = False) -> RemovableHandle:
        """Calls `hook(module, grad_output)` before the module's backward. A result replaces `grad_output`."""
        return add_hook(self._backward_pre_hooks, hook, prepend)

    def register_full_backward_hook(self, hook: _Hook, prepend: bool = False) -> RemovableHandle:
        """Calls `hook(module, grad_input, grad_output)` after it. A result replaces `grad_input`."""
        self._is_full_backward_hook = True
        return add_hook(self._backward_hooks, hook, prepend)

    register_backward_hook = register_full_backward_hook

    def register_state_dict_pre_hook(self, hook: _Hook) -> RemovableHandle:
        """Calls `hook(module, prefix, keep_vars)` before `state_dict` reads this module."""
        return add_hook(self._state_dict_pre_hooks, hook)

    def register_state_dict_post_hook(self, hook: _Hook) -> RemovableHandle:
        """Calls `hook(module, state_dict, prefix, local_metadata)` after `state_dict` reads this module."""
        return add_hook(self._state_dict_hooks, hook)

    _register_state_dict_hook = register_state_dict_post_hook

    def register_load_state_dict_pre_hook(self, hook: _Hook) -> RemovableHandle:
        """Calls `hook` with the module and the arguments of `_load_from_state_dict`, before loading."""
        return self._register_load_state_dict_pre_hook(hook, with_module=True)

    def _register_load_state_dict_pre_hook(self, hook: _Hook, with_module: bool = False) -> RemovableHandle:
        return add_hook(self._load_state_dict_pre_hooks, _WrappedHook(hook, with_module))

    def register_load_state_dict_post_hook(self, hook: _Hook) -> RemovableHandle:
        """Calls `hook(module, incompatible_keys)` after loading. It may edit the lists of keys."""
        return add_hook(self._load_state_dict_post_hooks, hook)

    # Members.

    def _register(self, registry: str, name: str, value: Any, kind: builtins.type) -> None:
        members = vars(self).get(registry)
        if members is None:
            raise AttributeError(f"{type(self).__name__}: call super().__init__() before assigning {name!r}")
        if not isinstance(name, str):
            raise TypeError(f"the name of a {kind.__name__} must be a str, not {type(name).__name__}")
        if not name or "." in name:
            raise KeyError(
                f"the name of a {kind.__name__} must be non-empty and have no '.', unlike {name!r}"
            )
        if value is not None and not isinstance(value, kind):
            raise TypeError(f"{name!r} must be a {kind.__name__} or None, not {type(value).__name__}")
        if name not in members and hasattr(self, name):
            raise KeyError(f"{type(self).__name__} already has an attribute {name!r}")
        for hook in on_registration[registry].values():
            if (replacement := hook(self, name, value)) is not None:
                value = replacement
        members[name] = value

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Adds a parameter, or a place for one."""
        self._register("_parameters", name, param, Parameter)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Adds a tensor that is state but is not trained. `state_dict` holds it if it is persistent."""
        self._register("_buffers", name, tensor, Tensor)
        if tensor is not None:
            tensor._mark_static()
        if persistent:
            self._non_persistent_buffers_set.discard(name)
        else:
            self._non_persistent_buffers_set.add(name)

    def add_module(self, name: str, module: Module | None) -> None:
        """Adds a submodule."""
        self._register("_modules", name, module, Module)

    register_module = add_module

    def _registry_of(self, name: str) -> str | None:
        attributes = vars(self)
        for registry in _REGISTRIES:
            if name in attributes.get(registry, ()):
                return registry
        return None

    def _find_member(self, name: str) -> Any:
        registry = self._registry_of(name)
        if registry is None:
            raise AttributeError(f"'{type(self).__name__}' object has no attribute '{name}'")
        return vars(self)[registry][name]

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        # Members are ordinary attributes, and merely having a `__getattr__` doubles the cost of reading any.
        # So it appears only once a subclass has its own, which may well call `super().__getattr__`.
        if hasattr(cls, "__getattr__") and not cls.__module__.startswith("rushlight."):
            Module.__getattr__ = Module._find_member  # type: ignore[method-assign]

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    def __setattr__(self, name: str, value: Any) -> None:
        registry = self._registry_of(name)
        if isinstance(value, Parameter) or registry == "_parameters":
            self._assign("_parameters", name, value, Parameter)
        elif isinstance(value, Module) or registry == "_modules":
            self._assign("_modules", name, value, Module)
        elif registry != "_buffers" and isinstance(value, Buffer):
            vars(self).pop(name, None)
            self.register_buffer(name, value, value.persistent)  # type: ignore[arg-type, attr-defined]
        elif registry == "_buffers":
            # Not marked static: a buffer that is replaced, such as a cache, may change its size.
            self._assign("_buffers", name, value, Tensor)
        elif name in _REGISTRIES:
            members = dict(value)
            attributes = vars(self)
            for stale in attributes.get(name, ()):
                attributes.pop(stale, None)
            attributes[name] = Registry(self, members)
        else:
            object.__setattr__(self, name, value)

    def _assign(self, registry: str, name: str, value: Any, kind: builtins.type) -> None:
        attributes = vars(self)
        if registry in attributes and name not in attributes[registry]:
            if name in attributes:
                Module.__delattr__(self, name)
            if kind is Module and hasattr(type(self), name):  # The class's attribute is only a default.
                attributes[registry][name] = None
        self._register(registry, name, value, kind)

    def __delattr__(self, name: str) -> None:
        registry = self._registry_of(name)
        if registry is None:
            object.__delattr__(self, name)
        else:
            del vars(self)[registry][name]
            self._non_persistent_buffers_set.discard(name)

    def __getstate__(self) -> dict[str, Any]:
        attributes = vars(self)
        state = {name: value for name, value in attributes.items() if self._registry_of(name) is None}
        state.pop("_compiled_call_impl", None)
        return {**state, **{registry: dict(attributes[registry]) for registry in _REGISTRIES}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        attributes = vars(self)
        self._reset_tables()  # Older pickles lack some.
        attributes.update(state)
        attributes.update({registry: Registry(self, state[registry]) for registry in _REGISTRIES})
        self._mark_static()

    def _mark_static(self) -> None:
        for tensor in (*self._parameters.values(), *self._buffers.values()):
            if tensor is not None:
                tensor._mark_static()

    def __dir__(self) -> list[str]:
        return sorted(name for name in super().__dir__() if not name[0].isdigit())

    def get_submodule(self, target: str) -> Module:
        """The submodule at a dotted path."""
        module = self
        for name in target.split(".") if target else ():
            module = getattr(module, name)
            if not isinstance(module, Module):
                raise AttributeError(f"{name!r} in {target!r} is not a module")
        return module

    def set_submodule(self, target: str, module: Module, strict: bool = False) -> None:
        """Puts a module at a dotted path. With `strict`, one must be there already."""
        path, _, name = target.rpartition(".")
        parent = self.get_submodule(path)
        if strict or hasattr(parent, name):
            parent.get_submodule(name)
        parent.add_module(name, module)

    def _get_member(self, target: str, registry: str) -> Any:
        path, _, name = target.rpartition(".")
        member = getattr(self.get_submodule(path), registry).get(name)
        if member is None:
            raise AttributeError(f"{target!r} is not among the {registry[1:]} of {self._get_name()}")
        return member

    def get_parameter(self, target: str) -> Parameter:
        """The parameter at a dotted path."""
        return self._get_member(target, "_parameters")

    def get_buffer(self, target: str) -> Tensor:
        """The buffer at a dotted path."""
        return self._get_member(target, "_buffers")

    # Traversal. What is shared appears once.

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """The direct submodules, with their names."""
        return self._named_members(lambda module: module._modules.items(), recurse=False)

    def children(self) -> Iterator[Module]:
        """The direct submodules."""
        return (module for _, module in self.named_children())

    def named_modules(
        self, memo: set[Module] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Module]]:
        """This module and all beneath it, with their dotted paths."""
        memo = set() if memo is None else memo
        if self in memo:
            return
        if remove_duplicate:
            memo.add(self)
        yield prefix, self
        for name, child in self._modules.items():
            if child is not None:
                yield from child.named_modules(memo, _join(prefix, name), remove_duplicate)

    def modules(self) -> Iterator[Module]:
        """This module and all beneath it."""
        return (module for _, module in self.named_modules())

    def _named_members(
        self,
        get_members_fn: Callable[[Module], Iterable[tuple[str, Any]]],
        prefix: str = "",
        recurse: bool = True,
        remove_duplicate: bool = True,
    ) -> Iterator[tuple[str, Any]]:
        seen = set()
        owners = self.named_modules(None, prefix, remove_duplicate) if recurse else [(prefix, self)]
        for path, module in owners:
            for name, member in get_members_fn(module):
                if member is not None and member not in seen:
                    if remove_duplicate:
                        seen.add(member)
                    yield _join(path, name), member

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """The parameters, with their dotted paths."""
        return self._named_members(
            lambda module: module._parameters.items(), prefix, recurse, remove_duplicate
        )

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        """The parameters, as an optimizer takes them."""
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """The buffers, with their dotted paths."""
        return self._named_members(lambda module: module._buffers.items(), prefix, recurse, remove_duplicate)

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        """The buffers."""
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def apply(self: _Self, fn: Callable[[Module], Any]) -> _Self:
        """Calls `fn` on every module, children first."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    # Modes.

    def train(self: _Self, mode: bool = True) -> _Self:
        """Sets `training`, which dropout and batch norm follow, here and in all submodules."""
        if not isinstance(mode, bool):
            raise ValueError(f"train: mode must be a bool, not {type(mode).__name__}")
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self: _Self) -> _Self:
        """The same as `train(False)`."""
        return self.train(False)

    def requires_grad_(self: _Self, requires_grad: bool = True) -> _Self:
        """Freezes or thaws all parameters."""
        for parameter in self.parameters():
            parameter.requires_grad_(requires_grad)
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Forgets the parameters' gradients, or sets them to zero."""
        _reset_gradients(self.parameters(), set_to_none)

    # Conversions. Parameters keep their identity, so ties and optimizers stay valid.

    def _apply(self: _Self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> _Self:
        for child in self.children() if recurse else ():
            child._apply(fn)
        with no_grad():
            for parameter in self._parameters.values():
                if parameter is not None and (converted := fn(parameter)) is not parameter:
                    gradient, parameter.grad = parameter.grad, None
                    if converted.is_complex() and not parameter.is_complex():
                        from ..._complex.tensor import make_complex

                        make_complex(parameter, converted)
                    else:
                        parameter.data = converted
                    parameter.grad = None if gradient is None else fn(gradient)
        for name, buffer in self._buffers.items():
            if is_lazy(buffer):
                buffer.data = fn(buffer)
            elif buffer is not None:
                self._buffers[name] = fn(buffer)
        self._mark_static()
        return self

    def to(
        self: _Self,
        *args: Any,
        device: Any = None,
        dtype: Any = None,
        non_blocking: bool = False,
        memory_format: _shapes.memory_format | None = None,
    ) -> _Self:
        """Converts parameters and buffers in place. Integers stay so, as do complex numbers."""
        device, dtype, _ = parse_destination(args, device, dtype)
        if dtype is not None and not (dtype.is_floating_point or dtype.is_complex):
            raise TypeError(f"Module.to: expected a floating-point or complex dtype, not {dtype}")

        def convert(tensor: Tensor) -> Tensor:
            applies = tensor.is_floating_point() or (tensor.is_complex() and dtype and dtype.is_complex)
            return tensor.to(
                device=device,
                dtype=dtype if applies else None,
                memory_format=memory_format if tensor.ndim in (4, 5) else None,
            )

        return self._apply(convert)

    def type(self: _Self, dst_type: Any) -> _Self:
        """Converts all parameters and buffers, integer ones too."""
        return self._apply(lambda tensor: tensor.type(dst_type))

    def to_empty(self: _Self, *, device: Any, recurse: bool = True) -> _Self:
        """Gives parameters and buffers new memory on a device, without copying their elements."""
        return self._apply(lambda tensor: empty_like(tensor, device=device), recurse)

    def share_memory(self: _Self) -> _Self:
        """Moves parameters and buffers to memory that other processes can share."""
        return self._apply(lambda tensor: tensor.share_memory_())

    def cpu(self: _Self) -> _Self:
        """Moves to the CPU."""
        return self.to("cpu")

    def cuda(self: _Self, device: Any = None) -> _Self:
        """Moves to a `cuda` device; by default, the current one."""
        return self.to(resolve_gpu("cuda", device))

    def float(self: _Self) -> _Self:
        """Converts to float32."""
        return self.to(_dtypes.float32)

    def double(self: _Self) -> _Self:
        """Converts to float64."""
        return self.to(_dtypes.float64)

    def half(self: _Self) -> _Self:
        """Converts to float16."""
        return self.to(_dtypes.float16)

    def bfloat16(self: _Self) -> _Self:
        """Converts to bfloat16."""
        return self.to(_dtypes.bfloat16)

    # Saving and loading.

    get_extra_state = _state_dicts.get_extra_state
    set_extra_state = _state_dicts.set_extra_state
    _own_state = _state_dicts._own_state
    _save_to_state_dict = _state_dicts._save_to_state_dict
    state_dict = _state_dicts.state_dict
    _load_tensor = _state_dicts._load_tensor
    _load_from_state_dict = _state_dicts._load_from_state_dict
    load_state_dict = _state_dicts.load_state_dict

    # Printing.

    def _get_name(self) -> str:
        return type(self).__name__

    def extra_repr(self) -> str:
        """The settings that `repr` shows between the parentheses."""
        return ""

    def _describe_children(self) -> list[str]:
        return [f"({name}): {child!r}" for name, child in self._modules.items()]

    def __repr__(self) -> str:
        settings, children = self.extra_repr().splitlines(), self._describe_children()
        if not children and len(settings) <= 1:
            return f"{self._get_name()}({''.join(settings)})"
        body = _addindent("\n".join(settings + children), 2)
        return f"{self._get_name()}(\n  {body}\n)"
