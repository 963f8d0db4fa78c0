"""Training copies of one module in several processes."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, Callable, NoReturn

from ... import _C
from ..._device import resolve_gpu
from ..._tensor import Tensor
from ..modules.module import Module
from ..parameter import is_lazy

_MEBIBYTE = 1 << 20
_IGNORED = "_ddp_params_and_buffers_to_ignore"


def _describe(name: str, tensor: Tensor) -> str:
    return f"{name} as {tensor.dtype}{list(tensor.shape)}{'' if tensor.requires_grad else ', frozen'}"


class DistributedDataParallel(Module):
    """Gives each rank the first rank's weights, and averages their gradients during each backward pass.

    A parameter that a rank does not use counts as zero there, whatever `find_unused_parameters` says.
    """

    def __init__(
        self,
        module: Module,
        device_ids: Sequence[Any] | None = None,
        output_device: Any = None,
        dim: int = 0,
        broadcast_buffers: bool | None = None,
        init_sync: bool = True,
        process_group: Any = None,
        bucket_cap_mb: float | None = None,
        find_unused_parameters: bool = False,
        check_reduction: bool = False,
        gradient_as_bucket_view: bool = False,
        static_graph: bool = False,
        delay_all_reduce_named_params: Any = None,
        param_to_hook_all_reduce: Any = None,
        mixed_precision: Any = None,
        device_mesh: Any = None,
        skip_all_reduce_unused_params: bool = False,
        bucket_cap_mb_list: Sequence[float] | None = None,
        batched_grad_copy: bool = False,
        forward_sync_buffers: bool | None = None,
    ) -> None:
        from ...distributed._groups import member_of

        super().__init__()
        if mixed_precision is not None:
            raise NotImplementedError(
                "DistributedDataParallel: Rushlight lacks mixed_precision; use autocast"
            )
        self.process_group = member_of(process_group if device_mesh is None else device_mesh.get_group())
        self.module, self.dim, self.output_device = module, dim, output_device
        self.parameters_to_ignore = set(getattr(module, _IGNORED, ()))
        self.device = self._checked_device(device_ids)
        self.device_type = self.device.type
        self.device_ids = [self.device.index] if device_ids else None
        syncs_buffers = broadcast_buffers if forward_sync_buffers is None else forward_sync_buffers
        self.broadcast_buffers = syncs_buffers is None or syncs_buffers
        self.find_unused_parameters, self.static_graph = find_unused_parameters, static_graph
        self.gradient_as_bucket_view = gradient_as_bucket_view
        self.require_backward_grad_sync = self.require_forward_param_sync = True
        # A small first bucket gets the network going early.
        limits = bucket_cap_mb_list or ([1, 25] if bucket_cap_mb is None else [bucket_cap_mb])
        self._bucket_limits = [limit * _MEBIBYTE for limit in limits]
        self.bucket_bytes_cap = int(self._bucket_limits[-1])
        if init_sync:
            self._start_alike(broadcast_buffers is not False or forward_sync_buffers is not None)
        self._make_reducer()

    def _members(self, named: Iterator[tuple[str, Any]]) -> dict[str, Tensor]:
        return {name: tensor for name, tensor in named if name not in self.parameters_to_ignore}

    def _checked_device(self, device_ids: Sequence[Any] | None) -> Any:
        parameters = list(self._members(self.module.named_parameters()).values())
        if not any(parameter.requires_grad for parameter in parameters):
            raise RuntimeError("DistributedDataParallel: no parameter requires grad; use the module itself")
        if any(is_lazy(parameter) or hasattr(parameter, "to_local") for parameter in parameters):
            raise RuntimeError(
                "DistributedDataParallel: a parameter is sharded, or has no shape yet; call a lazy module "
                "once first, and do not wrap one that fully_shard has taken"
            )
        device = parameters[0].device
        if device_ids and (
            len(device_ids) > 1 or device.type == "cpu" or resolve_gpu(device.type, device_ids[0]) != device
        ):
            raise ValueError(
                f"DistributedDataParallel: device_ids is {device_ids}, but the module is on {device}; name "
                "its one GPU, or pass None"
            )
        return device

    def _start_alike(self, with_buffers: bool) -> None:
        from ...distributed import all_gather_object
        from ...distributed._reducer import copy_from_first_rank

        group, parameters = self.process_group, self._members(self.module.named_parameters())
        listings: list[Any] = [None] * group.size()
        all_gather_object(listings, [_describe(*entry) for entry in parameters.items()], group)
        for rank, listing in zip(group._ranks, listings):
            for first, other in zip([*listings[0], "nothing more"], [*listing, "nothing more"]):
                if first.partition(" as ")[2] != other.partition(" as ")[2]:
                    raise RuntimeError(
                        f"DistributedDataParallel: rank {group._ranks[0]} has {first} where rank {rank} has "
                        f"{other}; build the same module on every rank"
                    )
        buffers = self._members(self.module.named_buffers()) if with_buffers else {}
        copy_from_first_rank([*parameters.values(), *buffers.values()], group)

    def _make_reducer(self) -> None:
        from ...distributed._reducer import Reducer

        parameters = self._members(self.module.named_parameters()).values()
        trained = [parameter for parameter in parameters if parameter.requires_grad]
        self.reducer = Reducer(trained, self.process_group, self._bucket_limits)
        self._has_buffers = bool(self._members(self.module.named_buffers()))

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        from ...distributed._reducer import copy_from_first_rank
        from ...distributed._tracing import keep_up_with

        keep_up_with(self, "require_backward_grad_sync")
        will_average = _C.is_grad_enabled() and self.require_backward_grad_sync
        if self.broadcast_buffers and self._has_buffers:
            keep_up_with(self, "require_forward_param_sync")
            if self.require_forward_param_sync and self.process_group.size() > 1:
                buffers = self._members(self.module.named_buffers())
                copy_from_first_rank(list(buffers.values()), self.process_group)
        vars(self)["require_forward_param_sync"] = will_average
        if will_average:
            self.reducer.arm()
        if self.device_ids:
            from ...utils._pytree import tree_map_only

            inputs, kwargs = tree_map_only(Tensor, lambda each: each.to(self.device), (inputs, kwargs))
        return self.module(*inputs, **kwargs)

    @contextlib.contextmanager
    def no_sync(self) -> Iterator[None]:
        """The gradients of forward passes in this context stay local, until a later pass averages them."""
        from ...distributed._tracing import keep_up_with

        keep_up_with(self, "require_backward_grad_sync")
        outer, self.require_backward_grad_sync = self.require_backward_grad_sync, False
        try:
            yield
        finally:
            self.require_backward_grad_sync = outer

    def register_comm_hook(self, state: Any, hook: Callable[[Any, Any], Any]) -> None:
        """Has `hook(state, bucket)` give a future of each bucket's gradients, in place of their average."""
        if self.reducer.hook is not None:
            raise RuntimeError("register_comm_hook: this module has a hook already")
        self.reducer.hook = lambda bucket: hook(state, bucket)

    def join(self, *args: Any, **kwargs: Any) -> NoReturn:
        """Raises an error."""
        raise NotImplementedError(
            "DistributedDataParallel: Rushlight lacks join(); give every rank as many batches, as "
            "DistributedSampler does"
        )

    def _set_static_graph(self) -> None:
        self.static_graph = True

    @staticmethod
    def _set_params_and_buffers_to_ignore_for_model(
        module: Module, params_and_buffers_to_ignore: Any
    ) -> None:
        setattr(module, _IGNORED, params_and_buffers_to_ignore)

    def __getstate__(self) -> dict[str, Any]:
        from ...distributed import GroupMember

        if self.process_group is not GroupMember.WORLD:
            raise RuntimeError(
                "DistributedDataParallel: only one on the default group can be copied; copy .module"
            )
        return {**super().__getstate__(), "process_group": None, "reducer": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        from ...distributed._groups import member_of

        super().__setstate__(state)
        self.process_group = member_of(None)
        self._make_reducer()
