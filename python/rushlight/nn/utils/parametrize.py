"""Tensors of a module that other modules compute whenever they are read."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Iterator, Sequence
from typing import Any

from ..._grad_mode import no_grad
from ..._tensor import Tensor
from ..modules.container import ModuleDict, ModuleList
from ..modules.module import Module
from ..parameter import Parameter

__all__ = [
    "ParametrizationList",
    "cached",
    "is_parametrized",
    "register_parametrization",
    "remove_parametrizations",
    "type_before_parametrizations",
]

_caches: list[dict[Module, Tensor]] = []


@contextlib.contextmanager
def cached() -> Iterator[None]:
    """A block in which each parametrized tensor is computed once."""
    _caches.append(_caches[-1] if _caches else {})
    try:
        yield
    finally:
        _caches.pop()


def _register(module: Module, name: str, tensor: Tensor) -> None:
    (module.register_parameter if isinstance(tensor, Parameter) else module.register_buffer)(name, tensor)  # type: ignore[arg-type]


def _require_like(result: Any, original: Tensor) -> None:
    if not isinstance(result, Tensor) or (result.shape, result.dtype) != (original.shape, original.dtype):
        raise ValueError(
            f"a parametrization must give a {original.dtype} tensor of shape "
            f"{list(original.shape)}; or pass unsafe=True"
        )


class ParametrizationList(ModuleList):
    """The chain of modules that computes one tensor, and the `original` tensors that it starts from."""

    def __init__(self, modules: Sequence[Module], original: Tensor, unsafe: bool = False) -> None:
        super().__init__(modules)
        self.unsafe, like = unsafe, original.detach()
        start = self._preimage(original, required=False)
        self.is_tensor = isinstance(start, Tensor)
        self.ntensors = 1 if self.is_tensor else len(start)
        if self.is_tensor:
            original.data = start.detach()  # An optimizer may already hold this very parameter.
            _register(self, "original", original)
        else:
            for name, tensor in zip(self._names(), start):
                tensor = Parameter(tensor) if isinstance(original, Parameter) else tensor
                _register(self, name, tensor.requires_grad_(original.requires_grad))
        if not unsafe:
            _require_like(self(), like)

    def _names(self) -> list[str]:
        return ["original"] if self.is_tensor else [f"original{index}" for index in range(self.ntensors)]

    @no_grad()
    def _preimage(self, value: Any, required: bool) -> Any:
        for module in reversed(self):
            if hasattr(module, "right_inverse"):
                with contextlib.nullcontext() if required else contextlib.suppress(NotImplementedError):
                    value = module.right_inverse(value)
            elif required:
                raise RuntimeError(
                    f"cannot assign to this tensor: {type(module).__name__} has no right_inverse"
                )
        return value

    def right_inverse(self, value: Tensor) -> None:
        """Sets the originals so that the chain gives `value`."""
        start = self._preimage(value, required=True)
        tensors = [start] if isinstance(start, Tensor) else start
        if len(tensors) != self.ntensors:
            raise ValueError(f"right_inverse gave {len(tensors)} tensors in place of {self.ntensors}")
        for name, tensor in zip(self._names(), tensors):
            getattr(self, name).data = tensor.detach()

    def forward(self) -> Tensor:
        values = [getattr(self, name) for name in self._names()]
        for module in self:
            values = [module(*values)]
        return values[0]


def _computed(name: str) -> property:
    def read(module: Module) -> Tensor:
        chain = module.parametrizations[name]
        if not _caches:
            return chain()
        if chain not in _caches[-1]:
            _caches[-1][chain] = chain()
        return _caches[-1][chain]

    return property(read, lambda module, value: module.parametrizations[name].right_inverse(value))


def _refuse_pickling(module: Module, protocol: Any) -> Any:
    raise RuntimeError("a parametrized module cannot be pickled; save its state_dict()")


def _deep_copy(module: Module, memo: dict[int, Any]) -> Module:
    # The properties live in the class, so a copy needs one of its own.
    kind = type(module)
    result: Module = object.__new__(type(kind.__name__, kind.__bases__, dict(vars(kind))))
    memo[id(module)] = result
    result.__setstate__(copy.deepcopy(module.__getstate__(), memo))
    return result


def register_parametrization(
    module: Module, tensor_name: str, parametrization: Module, *, unsafe: bool = False
) -> Module:
    """Makes `module.tensor_name` the result of `parametrization` on what it was."""
    parametrization.train(module.training)
    if is_parametrized(module, tensor_name):
        if not unsafe:
            current = getattr(module, tensor_name)
            _require_like(parametrization(current), current)
        module.parametrizations[tensor_name].append(parametrization)
        return module
    if tensor_name not in module._parameters and tensor_name not in module._buffers:
        raise ValueError(f"{type(module).__name__} has no parameter or buffer {tensor_name!r}")
    chain = ParametrizationList([parametrization], getattr(module, tensor_name), unsafe)
    delattr(module, tensor_name)
    if not is_parametrized(module):
        methods = {"__reduce_ex__": _refuse_pickling, "__deepcopy__": _deep_copy}
        module.__class__ = type(f"Parametrized{type(module).__name__}", (type(module),), methods)
        module.parametrizations = ModuleDict()
    setattr(type(module), tensor_name, _computed(tensor_name))
    module.parametrizations[tensor_name] = chain
    return module


def is_parametrized(module: Module, tensor_name: str | None = None) -> bool:
    """Whether this tensor is computed, or any if none is named."""
    chains = getattr(module, "parametrizations", None)
    return isinstance(chains, ModuleDict) and (
        len(chains) > 0 if tensor_name is None else tensor_name in chains
    )


def remove_parametrizations(module: Module, tensor_name: str, leave_parametrized: bool = True) -> Module:
    """Makes the tensor an ordinary one again, with its computed value or else its original."""
    if not is_parametrized(module, tensor_name):
        raise ValueError(f"{tensor_name!r} of {type(module).__name__} is not parametrized")
    chain = module.parametrizations[tensor_name]
    if chain.is_tensor:
        tensor = chain.original
        if leave_parametrized:
            tensor.data = chain().detach()
    elif leave_parametrized:
        tensor = chain()
        tensor = Parameter(tensor, tensor.requires_grad) if isinstance(chain.original0, Parameter) else tensor
    else:
        raise ValueError(f"{tensor_name!r} has several originals, so leave_parametrized must be True")
    delattr(type(module), tensor_name)
    del module.parametrizations[tensor_name]
    if not module.parametrizations:
        del module.parametrizations
        module.__class__ = type(module).__bases__[0]
    _register(module, tensor_name, tensor)
    return module


def type_before_parametrizations(module: Module) -> type:
    """The module's class, without the one that holds its computed tensors."""
    return type(module).__bases__[0] if is_parametrized(module) else type(module)
