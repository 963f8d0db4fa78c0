"""`fully_shard`, and the methods that it gives a module."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any, Callable, NoReturn, cast

from ..._compat.placeholders import placeholder
from ..._gpu.platforms import platform_of
from ...nn.modules.module import Module
from .._groups import get_world_size, is_initialized, member_of
from .._world import init_process_group
from ..device_mesh import DeviceMesh, init_device_mesh
from ..tensor import DTensor, Replicate, Shard, distribute_tensor
from ._policies import CPUOffloadPolicy, MixedPrecisionPolicy, OffloadPolicy
from ._unit import Unit


class FSDPModule:
    """What a module also becomes when `fully_shard` takes it."""

    _fsdp_unit: Unit

    def _units(self: Any, recurse: bool) -> list[Unit]:
        modules = self.modules() if recurse else [self]
        return [module._fsdp_unit for module in modules if isinstance(module, FSDPModule)]

    def unshard(self, async_op: bool = False) -> Any:
        """Puts copies of this module's own whole parameters in it, until `reshard` or a call that trains."""
        self._fsdp_unit.pin()
        return _Unsharded() if async_op else None

    def reshard(self) -> None:
        """Frees the gathered parameters, and puts the shards back."""
        self._fsdp_unit.unpin()

    def set_requires_gradient_sync(self, requires_gradient_sync: bool, *, recurse: bool = True) -> None:
        """While this is off, each rank adds up its whole gradients, and a later pass averages them all."""
        for unit in self._units(recurse):
            unit.set_syncs(requires_gradient_sync)

    def set_reshard_after_forward(self, reshard_after_forward: bool, recurse: bool = True) -> None:
        """Changes the setting of `fully_shard`."""
        for unit in self._units(recurse):
            unit.reshards = bool(reshard_after_forward)

    def set_gradient_divide_factor(self, factor: float) -> None:
        """Divides the sum of the ranks' gradients by this, in place of their number."""
        self._fsdp_unit.divisor = factor

    set_reduce_scatter_divide_factor = set_gradient_divide_factor

    def _ignore_tuning(self, *args: Any, **kwargs: Any) -> None:
        """Accepted and ignored: it cannot change a result."""

    set_is_last_backward = set_reshard_after_backward = set_unshard_in_backward = _ignore_tuning
    set_modules_to_forward_prefetch = set_modules_to_backward_prefetch = _ignore_tuning
    set_force_sum_reduction_for_comms = set_post_optim_event = set_requires_all_reduce = _ignore_tuning
    set_all_reduce_hook = staticmethod(placeholder("FSDPModule.set_all_reduce_hook"))
    set_custom_all_gather = staticmethod(placeholder("FSDPModule.set_custom_all_gather"))
    set_custom_reduce_scatter = staticmethod(placeholder("FSDPModule.set_custom_reduce_scatter"))

    def __deepcopy__(self, memo: Any) -> NoReturn:
        raise AssertionError("a sharded module cannot be copied; copy it first, or use its state_dict()")


class _Unsharded:
    def wait(self) -> None:
        """The parameters are there already."""


@functools.cache
def _sharded_class(kind: type) -> type:
    return type(f"FSDP{kind.__name__}", (FSDPModule, kind), {"__module__": kind.__module__})


def _own_modules(module: Module, prefix: str = "") -> Iterator[tuple[str, Module]]:
    """All but those that an earlier call has taken."""
    yield prefix, module
    for name, child in module.named_children():
        if not isinstance(child, FSDPModule):
            yield from _own_modules(child, f"{prefix}{name}.")


def _default_mesh(module: Module) -> DeviceMesh:
    if not is_initialized():
        init_process_group()
    kinds = {parameter.device.type for parameter in module.parameters()} - {"cpu", "meta"}
    prefers_gpu = member_of(None)._engines.get("cuda") == "nccl" and platform_of("cuda").devices
    return init_device_mesh(kinds.pop() if kinds else "cuda" if prefers_gpu else "cpu", (get_world_size(),))


def _sharded(name: str, parameter: Any, mesh: DeviceMesh) -> Any:
    """A parameter that two modules share gets one shard, even if they are taken one after the other."""
    if isinstance(parameter, DTensor):
        raise NotImplementedError(f"fully_shard: {name} is a DTensor already, and Rushlight shards only once")
    if parameter.ndim == 0 or parameter.is_complex():
        raise ValueError(
            f"fully_shard: {name} is complex or has no dimension; make it real, and of shape (1,)"
        )
    if "_shard" not in vars(parameter):
        placements = [*[Replicate()] * (mesh.ndim - 1), Shard(0)]
        shard = distribute_tensor(parameter, mesh, placements, src_data_rank=None)
        parameter._shard = shard._as_parameter(parameter.requires_grad)
    return parameter._shard


def fully_shard(
    module: Any,
    *,
    mesh: DeviceMesh | None = None,
    reshard_after_forward: bool | int | None = None,
    shard_placement_fn: Callable[[Any], Any] | None = None,
    mp_policy: MixedPrecisionPolicy = MixedPrecisionPolicy(),  # noqa: B008
    offload_policy: OffloadPolicy = OffloadPolicy(),  # noqa: B008
    ignored_params: Any = None,
) -> Any:
    """Leaves each rank a part of the module's parameters, which are gathered whenever it is called.

    Call it on each large layer and then on the whole model, on every rank, before making the optimizer.
    With a mesh of two dimensions, the second shards and the first holds copies.
    """
    if isinstance(module, list):
        options = {name: value for name, value in locals().items() if name != "module"}
        for each in module:
            fully_shard(each, **options)
        return module
    if not isinstance(module, Module) or type(module).forward is Module.forward:
        raise ValueError(f"fully_shard: expected a module that has a forward, not {type(module).__name__}")
    if isinstance(module, FSDPModule):
        raise AssertionError(f"fully_shard: this {type(module).__name__} is sharded already")
    mesh = _default_mesh(module) if mesh is None else mesh
    if mesh.ndim not in (1, 2):
        raise ValueError(f"fully_shard: the mesh must have 1 or 2 dimensions, unlike {mesh}")
    if isinstance(offload_policy, CPUOffloadPolicy) and mesh.device_type != "cpu":
        raise NotImplementedError("fully_shard: Rushlight lacks CPUOffloadPolicy; shard over more ranks")
    members: dict[Any, tuple[str, list[tuple[Module, str]]]] = {}
    for prefix, owner in _own_modules(module):
        for name, parameter in owner._parameters.items():
            if parameter is not None and not any(parameter is each for each in ignored_params or ()):
                members.setdefault(parameter, (prefix + name, []))[1].append((owner, name))
                if shard_placement_fn and shard_placement_fn(parameter) not in (None, Shard(0)):
                    raise NotImplementedError(
                        f"fully_shard: Rushlight shards only dimension 0, also of {name}"
                    )
    shards = [_sharded(name, parameter, mesh) for parameter, (name, _) in members.items()]
    for shard, (_, owners) in zip(shards, members.values()):
        for owner, name in owners:
            owner._parameters[name] = shard
    for _, owner in _own_modules(module):
        for name, buffer in owner._buffers.items():
            if buffer is not None and buffer.device.type not in (mesh.device_type, "meta"):
                owner._buffers[name] = buffer.to(mesh.device_type)
    reshards = None if reshard_after_forward is None else bool(reshard_after_forward)
    unit = Unit(mesh, dict(members.values()), mp_policy, reshards, FSDPModule._units(module, True))
    module.__class__ = _sharded_class(cast(Any, type(module)))
    module._fsdp_unit = unit
    module.register_forward_pre_hook(unit.before_forward, prepend=True, with_kwargs=True)
    module.register_forward_hook(unit.after_forward, always_call=True)
    module.register_state_dict_pre_hook(unit.unpin)
    module.register_load_state_dict_pre_hook(unit.unpin)
    return module


def register_fsdp_forward_method(module: Module, method_name: str) -> None:
    """Has another method gather the parameters, as `forward` does."""
    if not isinstance(module, FSDPModule):
        return
    method, unit = getattr(module, method_name), module._fsdp_unit

    @functools.wraps(method)
    def call(*args: Any, **kwargs: Any) -> Any:
        result = None
        try:
            args, kwargs = unit.before_forward(module, args, kwargs) or (args, kwargs)
            result = method(*args, **kwargs)
        finally:
            converted = unit.after_forward(module, args, result)
        return result if converted is None else converted

    setattr(module, method_name, call)
