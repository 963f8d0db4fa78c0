"""The state of a model and its optimizers, under names that do not depend on wrappers or on ranks."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

from ..._creation import empty, zeros_like
from ..._missing import missing_name_hook
from ..._tensor import Tensor
from ...compiler import _CompiledModule
from ...nn.modules.module import Module
from ...nn.parallel import DistributedDataParallel
from ...optim.optimizer import Optimizer
from ...utils._pytree import tree_map, tree_map_only
from .._collectives import broadcast
from .._groups import get_rank, is_initialized, member_of
from .._objects import broadcast_object_list
from ..tensor import DTensor, distribute_tensor

__all__ = [
    "StateDictOptions",
    "get_model_state_dict",
    "get_optimizer_state_dict",
    "get_state_dict",
    "set_model_state_dict",
    "set_optimizer_state_dict",
    "set_state_dict",
]
__getattr__ = missing_name_hook(__name__)


@dataclass
class StateDictOptions:
    """With `full_state_dict` tensors are whole; with `cpu_offload` too, only rank 0 gets any."""

    full_state_dict: bool = False
    cpu_offload: bool = False
    ignore_frozen_params: bool = False
    keep_submodule_prefixes: bool = True
    strict: bool = True
    broadcast_from_rank0: bool = False
    flatten_optimizer_state_dict: bool = False

    def __post_init__(self) -> None:
        if self.flatten_optimizer_state_dict:
            raise NotImplementedError("Rushlight lacks flatten_optimizer_state_dict; leave it False")


@dataclass
class _Stored:
    """Stands for a tensor that rank 0 will send."""

    shape: tuple[int, ...]
    dtype: Any


def _plain_name(model: Any, key: str) -> str:
    kept, module = [], model
    for step in key.split("."):
        if not (isinstance(module, (DistributedDataParallel, _CompiledModule)) and step in module._modules):
            kept.append(step)
        module = getattr(module, "_modules", {}).get(step)
    return ".".join(kept)


def _given_out(state: dict[str, Any], options: StateDictOptions) -> dict[str, Any]:
    keeps = not (options.full_state_dict and options.cpu_offload and is_initialized() and get_rank() > 0)

    def convert(tensor: Tensor) -> Any:
        whole = tensor.full_tensor() if options.full_state_dict and isinstance(tensor, DTensor) else tensor
        return None if not keeps else whole.cpu() if options.cpu_offload else whole

    converted = tree_map_only(Tensor, convert, state)
    return converted if keeps else {}


class _Source:
    """A state to load, of which perhaps only rank 0 has the tensors. It sends them one at a time."""

    def __init__(self, state: Any, options: StateDictOptions) -> None:
        self._is_sent = options.broadcast_from_rank0 and is_initialized()
        self.state = state
        if self._is_sent:
            outline = [tree_map_only(Tensor, lambda each: _Stored(tuple(each.shape), each.dtype), state)]
            broadcast_object_list(outline, 0)
            self.state = state if get_rank() == 0 else outline[0]

    def taken(self, value: Any, like: Any) -> Any:
        """The value on this rank, divided as `like` is if it has its shape."""
        if self._is_sent and isinstance(value, (Tensor, _Stored)):
            device = member_of(None)._own_device()
            value = (
                value.to(device)
                if isinstance(value, Tensor)
                else empty(value.shape, dtype=value.dtype, device=device)
            )
            broadcast(value, 0)
        is_whole = isinstance(value, Tensor) and not isinstance(value, DTensor)
        if is_whole and isinstance(like, DTensor) and value.shape == like.shape:
            return distribute_tensor(value, like.device_mesh, like.placements, src_data_rank=None)
        return value


def get_model_state_dict(model: Module, *, options: StateDictOptions | None = None) -> dict[str, Any]:
    """The model's state dict, without the prefixes that wrappers add."""
    options = options or StateDictOptions()
    frozen = {key for key, each in model.named_parameters(remove_duplicate=False) if not each.requires_grad}
    skipped = frozen if options.ignore_frozen_params else ()
    state = {
        _plain_name(model, key): value for key, value in model.state_dict().items() if key not in skipped
    }
    return _given_out(state, options)


def set_model_state_dict(
    model: Module, model_state_dict: dict[str, Any], *, options: StateDictOptions | None = None
) -> Any:
    """Loads what `get_model_state_dict` gave. Whole tensors are divided as the model's are."""
    options = options or StateDictOptions()
    source, own = _Source(model_state_dict, options), model.state_dict()
    keys = {_plain_name(model, key): key for key in own}
    state = {
        keys.get(name, name): source.taken(value, own.get(keys.get(name, name)))
        for name, value in source.state.items()
    }
    is_empty = any(isinstance(value, Tensor) and value.is_meta for value in own.values())
    return model.load_state_dict(state, options.strict, assign=is_empty)


def _listed(optimizers: Any) -> list[Optimizer]:
    return [optimizers] if isinstance(optimizers, Optimizer) else list(optimizers)


def _make_state(optimizer: Optimizer) -> None:
    """Loading is in place, so the state must exist. A step at a rate of 0 makes it, as in PyTorch."""
    parameters = optimizer._parameters()
    if optimizer.state or any(parameter.grad is not None for parameter in parameters):
        return
    for parameter in parameters:
        parameter.grad = zeros_like(parameter) if parameter.requires_grad else None
    rates = [(group, group["lr"]) for group in optimizer.param_groups if "lr" in group]
    try:
        for group, rate in rates:
            group["lr"] = rate * 0
        optimizer.step()
    finally:
        for group, rate in rates:
            group["lr"] = rate
        optimizer.zero_grad()


def _names_for(model: Module, optimizer: Optimizer) -> list[str]:
    names: dict[Tensor, str] = {
        parameter: _plain_name(model, key) for key, parameter in model.named_parameters()
    }
    if not all(parameter in names for parameter in optimizer._parameters()):
        raise ValueError("the optimizer has a parameter that the model lacks; make it after fully_shard")
    return [names[parameter] for parameter in optimizer._parameters()]


def get_optimizer_state_dict(
    model: Module, optimizers: Optimizer | Iterable[Optimizer], *, options: StateDictOptions | None = None
) -> dict[str, Any]:
    """The optimizers' state dicts as one, with each parameter under its name."""
    state, groups = {}, []
    for optimizer in _listed(optimizers):
        _make_state(optimizer)
        names, own = _names_for(model, optimizer), optimizer.state_dict()
        state.update({names[place]: entry for place, entry in own["state"].items()})
        groups += [
            {**group, "params": [names[place] for place in group["params"]]} for group in own["param_groups"]
        ]
    return _given_out({"state": state, "param_groups": groups}, options or StateDictOptions())


def set_optimizer_state_dict(
    model: Module,
    optimizers: Optimizer | Iterable[Optimizer],
    optim_state_dict: dict[str, Any],
    *,
    options: StateDictOptions | None = None,
) -> None:
    """Loads what `get_optimizer_state_dict` gave."""
    source = _Source(optim_state_dict, options or StateDictOptions())
    for optimizer in _listed(optimizers):
        names, state, groups = _names_for(model, optimizer), {}, []
        for place, (name, parameter) in enumerate(zip(names, optimizer._parameters())):
            if name in source.state["state"]:
                state[place] = tree_map(partial(source.taken, like=parameter), source.state["state"][name])
        for group in optimizer.state_dict()["param_groups"]:
            own = {names[place] for place in group["params"]}
            saved = [each for each in source.state["param_groups"] if own & set(each["params"])]
            if own and len(saved) != 1:
                raise ValueError(
                    f"set_optimizer_state_dict: no one saved group has {sorted(own)[:3]} and the rest"
                )
            groups.append(
                {
                    **tree_map(lambda value: source.taken(value, None), saved[0] if own else group),
                    "params": group["params"],
                }
            )
        optimizer.load_state_dict({"state": state, "param_groups": groups})


def get_state_dict(
    model: Module, optimizers: Optimizer | Iterable[Optimizer], *, options: StateDictOptions | None = None
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The state of the model, and that of its optimizers."""
    return get_model_state_dict(model, options=options), get_optimizer_state_dict(
        model, optimizers, options=options
    )


def set_state_dict(
    model: Module,
    optimizers: Optimizer | Iterable[Optimizer],
    *,
    model_state_dict: dict[str, Any],
    optim_state_dict: dict[str, Any],
    options: StateDictOptions | None = None,
) -> Any:
    """Loads what `get_state_dict` gave."""
    set_optimizer_state_dict(model, optimizers, optim_state_dict, options=options)
    return set_model_state_dict(model, model_state_dict, options=options)
