"""Modules as functions of their parameters and buffers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from .. import _C
from .._tensor import Tensor
from ..nn.modules.batchnorm import _BatchNorm
from ..nn.modules.module import Module

_ABSENT = object()


def _merged(given: Any) -> dict[str, Any]:
    parts = [given] if isinstance(given, Mapping) else given
    if not isinstance(parts, Sequence) or not all(isinstance(part, Mapping) for part in parts):
        raise ValueError(
            f"functional_call: expected a dict of tensors or a list of such, not {type(given).__name__}"
        )
    merged: dict[str, Any] = {}
    for part in parts:
        repeated = sorted(merged.keys() & part.keys())
        if repeated:
            raise ValueError(f"functional_call: {repeated} appear in several of the dicts")
        merged.update(part)
    for name, value in merged.items():
        if value is not None and not isinstance(value, Tensor):
            raise TypeError(f"functional_call: {name!r} must be a tensor, not {type(value).__name__}")
    return merged


def _members(module: Module) -> Iterator[tuple[str, Tensor]]:
    yield from module.named_parameters(remove_duplicate=False)
    yield from module.named_buffers(remove_duplicate=False)


def _with_ties(members: dict[str, Tensor], given: dict[str, Any]) -> dict[str, Any]:
    """Gives the same replacement to every name of one tensor."""
    chosen: dict[int, str] = {}
    for name in given.keys() & members.keys():
        other = chosen.setdefault(id(members[name]), name)
        if given[other] is not given[name]:
            raise ValueError(
                f"functional_call: {sorted((name, other))} are tied, but were given different values; "
                "pass one of them, or tie_weights=False"
            )
    return {name: given[chosen[id(old)]] for name, old in members.items() if id(old) in chosen} | given


def _place_of(module: Module, path: str) -> tuple[dict[str, Any], str]:
    """The dict that holds the tensor at a dotted path, and its key there."""
    prefix, _, name = path.rpartition(".")
    owner = module.get_submodule(prefix)
    for table in (owner._parameters, owner._buffers):
        if name in table:
            return table, name
    present = getattr(owner, name, None)
    if present is not None and not isinstance(present, Tensor):
        raise TypeError(f"functional_call: {path!r} names a {type(present).__name__}, not a tensor")
    return vars(owner), name


def functional_call(
    module: Module,
    parameter_and_buffer_dicts: Any,
    args: Any = None,
    kwargs: dict[str, Any] | None = None,
    *,
    tie_weights: bool = True,
    strict: bool = False,
) -> Any:
    """Calls `module` with some of its parameters and buffers replaced, by name, for that call alone.

    With `tie_weights`, a tensor that has several names is replaced under all. With `strict`, the names must
    be exactly the module's.
    """
    given = _merged(parameter_and_buffer_dicts)
    members = dict(_members(module)) if tie_weights or strict else {}
    if tie_weights:
        given = _with_ties(members, given)
    if strict and given.keys() != members.keys():
        raise RuntimeError(
            f"functional_call: Unexpected key(s): {sorted(given.keys() - members.keys())}. "
            f"Missing key(s): {sorted(members.keys() - given.keys())}."
        )
    replaced = []
    try:
        for path, tensor in given.items():
            table, name = _place_of(module, path)
            replaced.append((path, table, name, table.get(name, _ABSENT)))
            table[name] = tensor
        return module(
            *(() if args is None else args if isinstance(args, tuple) else (args,)), **(kwargs or {})
        )
    finally:
        for path, table, name, original in reversed(replaced):
            # What the module assigned to one of these names goes to the caller's dict.
            current = table.get(name)
            if current is not given[path] and isinstance(parameter_and_buffer_dicts, dict):
                parameter_and_buffer_dicts[path] = current
            if original is _ABSENT:
                table.pop(name, None)
            else:
                table[name] = original


def stack_module_state(models: Sequence[Module]) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """The parameters and the buffers of several like modules, each stacked for `vmap` into a new leaf."""
    if len(models) == 0:
        raise RuntimeError("stack_module_state: expected at least one model")
    if len({(type(model), model.training) for model in models}) > 1:
        raise RuntimeError("stack_module_state: the models must be of one class, and all training or none")

    def stacked(tables: list[dict[str, Any]]) -> dict[str, Tensor]:
        result = {}
        for name, first in tables[0].items():
            if any(table[name].requires_grad != first.requires_grad for table in tables):
                raise RuntimeError(f"stack_module_state: {name!r} must require grad in all models or in none")
            parts = [table[name].detach() for table in tables]
            result[name] = _C.operators["stack"](parts).requires_grad_(first.requires_grad)
        return result

    parameters = stacked([dict(model.named_parameters()) for model in models])
    return parameters, stacked([dict(model.named_buffers()) for model in models])


def replace_all_batch_norm_modules_(root: Module) -> Module:
    """Stops every batch norm in `root` from keeping running statistics, which `vmap` cannot update."""
    for module in root.modules():
        if isinstance(module, _BatchNorm) and module.track_running_stats:
            module.running_mean = module.running_var = module.num_batches_tracked = None
            module.track_running_stats = False
    return root
