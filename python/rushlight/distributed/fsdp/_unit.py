"""The parameters that one module gathers for its forward pass, and again for its backward pass.

Two nodes of the tape stand between the shards and the whole parameters. The later one starts to average the
gradients. The earlier one, made while the module before was about to run, waits for them; so the tape's own
order gives the call that module's backward pass to finish in.
"""

from __future__ import annotations

import functools
from typing import Any

from ... import _C
from ..._creation import zeros
from ..._tensor import Tensor
from ...autograd import Function
from ...nn.modules.module import Module
from ...utils._pytree import tree_leaves, tree_map_only
from .._tracing import is_traced_dry, keep_up_with, never_replay
from ..device_mesh import DeviceMesh
from ..tensor._dtensor import wrap
from ._policies import MixedPrecisionPolicy
from ._transfers import Averaging, Gathering


def _cast(tensor: Tensor, dtype: Any) -> Tensor:
    return tensor.to(dtype) if dtype is not None and tensor.is_floating_point() else tensor


def _tensors_in(value: Any) -> list[Tensor]:
    """Results are often dataclasses, which are leaves of a tree."""
    found = []
    for leaf in tree_leaves(value):
        if isinstance(leaf, Tensor):
            found.append(leaf)
        elif hasattr(leaf, "__dataclass_fields__") or isinstance(leaf, dict):
            found += _tensors_in(list((leaf if isinstance(leaf, dict) else vars(leaf)).values()))
    return found


class _FromShards(Function):
    @staticmethod
    def forward(ctx: Any, averagings: list[Averaging], *shards: Tensor) -> Tensor:
        ctx.averagings, ctx.dtypes = averagings, [shard.dtype for shard in shards]
        return zeros((), device=shards[0].device)

    @staticmethod
    def backward(ctx: Any, token: Tensor) -> Any:
        means = ctx.averagings.pop().finish() if ctx.averagings else {}
        return None, *(
            means[place].to(dtype) if place in means else None for place, dtype in enumerate(ctx.dtypes)
        )


class _ToWholes(Function):
    @staticmethod
    def forward(ctx: Any, visit: Visit, averagings: list[Averaging], ends_visit: bool, token: Tensor) -> Any:
        ctx.visit, ctx.averagings, ctx.ends_visit = visit, averagings, ends_visit
        ctx.token_type = {"dtype": token.dtype, "device": token.device}
        ctx.set_materialize_grads(False)
        wholes = tuple(whole.detach() for whole in visit.wholes())
        shards = visit.unit.shards()
        ctx.mark_non_differentiable(
            *(whole for whole, shard in zip(wholes, shards) if not shard.requires_grad)
        )
        return wholes

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> Any:
        if _C.is_grad_enabled():
            raise NotImplementedError("fully_shard: Rushlight cannot differentiate a sharded module twice")
        if ctx.ends_visit:
            ctx.visit.end()
        ctx.averagings[:] = ctx.visit.unit.average(gradients)
        return None, None, None, zeros((), **ctx.token_type)


class Visit:
    """One call of a unit's module, and the backward pass through it."""

    def __init__(self, unit: Unit) -> None:
        self.unit = unit
        self.previous: Visit | None = None  # Its backward pass comes next.
        self._gathering: Gathering | None = None
        self._wholes: list[Tensor] | None = None
        self._token: tuple[list[Averaging], Tensor] | None = None

    def prefetch(self) -> None:
        if self._wholes is None and self._gathering is None:
            self._gathering = self.unit.gather()

    def prepare_tape(self) -> None:
        shards = self.unit.shards()
        if self._token is None and _C.is_grad_enabled() and any(shard.requires_grad for shard in shards):
            averagings: list[Averaging] = []
            self._token = averagings, _FromShards.apply(averagings, *shards)

    def wholes(self) -> list[Tensor]:
        """With no history."""
        if self._wholes is None:
            gathering, self._gathering = self._gathering or self.unit.gather(), None
            self._wholes = gathering.finish()
        return self._wholes

    def whole(self, index: int) -> Tensor:
        return self.wholes()[index]

    def install(self, ends_visit: bool) -> None:
        """Puts whole parameters in the modules."""
        self.prepare_tape()
        token, self._token = self._token, None
        is_taped = _C.is_grad_enabled()
        wholes = (
            _ToWholes.apply(self, token[0], ends_visit, token[1]) if token and is_taped else self.wholes()
        )
        self.unit.install(self, wholes)

    def let_go(self) -> None:
        """Frees the whole parameters, unless the tape holds them."""
        gathering, self._gathering, self._wholes, self._token = self._gathering, None, None, None
        if gathering is not None:
            gathering.abandon()

    def begin_backward(self, gradient: Tensor) -> None:
        if self.unit.installed is self:
            return
        _C.queue_callback(self.end)
        if self.unit._root is self.unit:
            _C.queue_callback(self.unit.average_held)
        self.prefetch()
        if self.previous is not None:
            _C.queue_callback(self.previous.end)
            self.previous.prefetch()
        # A checkpoint inside the module runs a part of it again.
        was_enabled = _C.is_grad_enabled()
        _C.set_grad_enabled(True)
        try:
            self.install(ends_visit=False)
        finally:
            _C.set_grad_enabled(was_enabled)

    def end(self, gradient: Tensor | None = None) -> None:
        if self.unit.installed is self:
            self.unit.uninstall()
        self.let_go()


class Unit:
    """`owners` has, for each parameter, the modules that hold it and its names in them."""

    def __init__(
        self,
        mesh: DeviceMesh,
        owners: dict[str, list[tuple[Module, str]]],
        policy: MixedPrecisionPolicy,
        reshards: bool | None,
        nested: list[Unit],
    ) -> None:
        self.mesh, self._policy, self.reshards = mesh, policy, reshards
        self._names, self._owners = list(owners), list(owners.values())
        self._root, self._order = self, [self, *nested]
        for unit in nested:
            unit._root, unit._order = self, []
        self._syncs, self._is_holding = True, False
        self.divisor: float | None = None
        self.installed: Visit | None = None
        self._pinned: list[int] | None = None  # After `unshard`: the shards' versions then.
        self._shards: list[Any] = []
        self._held: dict[int, Tensor] = {}  # Whole gradients, while averaging is off.
        self._calls: list[tuple[Visit, bool]] = []
        # Of the root, during its call: visits that have begun to gather, and the one that ended last.
        self._coming: dict[Unit, Visit] = {}
        self._last: Visit | None = None

    def shards(self) -> list[Any]:
        """Read each time, since loading a state dict may replace them."""
        return (
            self._shards
            if self.installed
            else [owners[0][0]._parameters[owners[0][1]] for owners in self._owners]
        )

    def gather(self) -> Gathering:
        shards = self.shards()
        for name, shard in zip(self._names, shards):
            if shard is None or not hasattr(shard, "to_local") or shard.is_meta:
                raise RuntimeError(
                    f"fully_shard: the parameter {name} has no sharded values; after the meta device call "
                    "to_empty(), and load whole tensors with set_model_state_dict"
                )
        parts = [_cast(_C.TensorBase.__new__(Tensor, shard), self._policy.param_dtype) for shard in shards]
        return Gathering(self.mesh, parts, [shard.shape for shard in shards], self._names)

    def set_syncs(self, syncs: bool) -> None:
        keep_up_with(self, "_syncs")
        self._syncs = syncs

    def average(self, gradients: Any) -> list[Averaging]:
        # The backward pass of a jitted call is replayed with no Python, so it cannot hold gradients back.
        syncs = self._syncs or is_traced_dry()
        if self._held and is_traced_dry():
            raise NotImplementedError("a sharded module holds gradients from outside jit; average them first")
        if self._held:
            never_replay("a sharded module holds gradients, as set_requires_gradient_sync asked")
        totals, self._held = self._held, {}
        for place, gradient in enumerate(gradients):
            if gradient is not None:
                gradient = _cast(gradient, self._policy.reduce_dtype)
                totals[place] = totals[place] + gradient if place in totals else gradient
        self._held = {} if syncs else totals
        self._is_holding = bool(self._held)
        ordered = dict(sorted(totals.items()))
        return [Averaging(self.mesh, ordered, self._names, self.divisor)] if syncs and totals else []

    def average_held(self) -> None:
        """For the modules that the last of several backward passes did not reach."""
        for unit in self._root._order:
            for averaging in unit.average(()) if unit._held else ():
                shards = unit.shards()
                for place, mean in averaging.finish().items():
                    mean, earlier = (
                        wrap(mean.to(shards[place].dtype), shards[place]._layout),
                        shards[place].grad,
                    )
                    shards[place].grad = mean if earlier is None else earlier.add_(mean)

    def _versions(self) -> list[int]:
        return [shard._version for shard in self.shards()]

    def pin(self) -> None:
        if self._pinned not in (None, self._versions()):
            self.unpin()
        if not self.installed:
            visit = Visit(self)
            self.install(visit, visit.wholes())
            self._pinned = self._versions()

    def unpin(self, *hook_arguments: Any) -> None:
        if self._pinned is not None and self.installed:
            self.installed.end()
        self._pinned = None

    def _put(self, parameters: Any) -> None:
        for owners, parameter in zip(self._owners, parameters):
            for module, name in owners:
                module._parameters[name] = parameter

    def install(self, visit: Visit, wholes: Any) -> None:
        self._shards, self.installed = self.shards(), visit
        self._put(wholes)

    def uninstall(self) -> None:
        if self.installed:
            self._put(self._shards)
        self.installed, self._shards = None, []

    def _frees_early(self) -> bool:
        """The root's backward pass comes at once, so by default it keeps its parameters."""
        return self._root is not self if self.reshards is None else self.reshards

    def _prefetch_next(self) -> None:
        """Modules are usually called in the order of their definition. All ranks make the same guess."""
        root = self._root
        following = root._order[root._order.index(self) + 1 :][:1]
        for unit in following if root._calls else ():
            if unit not in root._coming and not unit.installed:
                root._coming[unit] = visit = Visit(unit)
                visit.prefetch()
                visit.prepare_tape()

    def _prepare_call(self) -> None:
        for unit in self._order if _C.is_tracing() and _C.is_grad_enabled() else ():
            keep_up_with(unit, "_syncs", "_is_holding")
        if self._pinned is not None:
            self.unpin() if _C.is_grad_enabled() else self.pin()
        elif self.installed:
            self.installed.end()  # Its backward pass failed.

    def before_forward(self, module: Module, args: Any, kwargs: Any) -> Any:
        if not self._calls and not _C.is_in_backward():
            self._prepare_call()
        is_repeat = bool(self._calls or self.installed)
        visit = self.installed or self._root._coming.pop(self, None) or Visit(self)
        self._calls.append((visit, is_repeat))
        if not is_repeat:
            visit.prefetch()
            self._prefetch_next()
            visit.install(ends_visit=True)
            if self._frees_early():
                for index, whole in enumerate(visit.wholes()):
                    _C.set_refill(whole, functools.partial(visit.whole, index))
            for tensor in _tensors_in((args, kwargs)) if _C.is_grad_enabled() else ():
                if tensor.grad_fn is not None:  # Frozen parameters have no node to end the visit.
                    tensor.register_hook(visit.end)
                    break
        if self._policy.cast_forward_inputs and self._policy.param_dtype is not None:
            return tree_map_only(Tensor, lambda each: _cast(each, self._policy.param_dtype), (args, kwargs))
        return None

    def after_forward(self, module: Module, args: Any, result: Any) -> Any:
        if not self._calls:  # An earlier hook failed.
            return None
        (visit, is_repeat), root = self._calls.pop(), self._root
        if not is_repeat:
            self.uninstall()
            taped = (
                [each for each in _tensors_in(result) if each.grad_fn is not None]
                if _C.is_grad_enabled()
                else []
            )
            if not taped or self._frees_early():
                visit.let_go()
            for tensor in taped:
                tensor.register_hook(visit.begin_backward)
            if taped and (root is self or root._calls):
                visit.previous, root._last = root._last, visit
        if root is self and not self._calls:
            self._last = None
            while self._coming:
                self._coming.popitem()[1].let_go()
        if self._policy.output_dtype is None:
            return None
        return tree_map_only(Tensor, lambda each: _cast(each, self._policy.output_dtype), result)
