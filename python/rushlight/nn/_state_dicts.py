"""The methods by which a module gives and takes its state dict."""

from __future__ import annotations

import warnings
from collections import OrderedDict
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from .._grad_mode import no_grad
from .._tensor import Tensor
from . import _state_errors
from .parameter import Parameter, is_lazy

if TYPE_CHECKING:
    from .modules.module import Module

_EXTRA_STATE_KEY_SUFFIX = "_extra_state"


class _IncompatibleKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        if not self.missing_keys and not self.unexpected_keys:
            return "<All keys matched successfully>"
        return f"_IncompatibleKeys(missing_keys={self.missing_keys}, unexpected_keys={self.unexpected_keys})"


def get_extra_state(self: Module) -> Any:
    """A subclass defines this to put any object in its state dict."""
    raise RuntimeError(f"{type(self).__name__} does not define get_extra_state")


def set_extra_state(self: Module, state: Any) -> None:
    """A subclass defines this to take back what `get_extra_state` gave."""
    raise RuntimeError(f"{type(self).__name__} does not define set_extra_state")


def _own_state(self: Module) -> dict[str, Tensor]:
    skipped = self._non_persistent_buffers_set
    members = {**self._parameters, **self._buffers}
    return {name: tensor for name, tensor in members.items() if tensor is not None and name not in skipped}


def _save_to_state_dict(self: Module, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
    for name, tensor in self._own_state().items():
        destination[prefix + name] = tensor if keep_vars or is_lazy(tensor) else tensor.detach()
    if type(self).get_extra_state is not get_extra_state:
        destination[prefix + _EXTRA_STATE_KEY_SUFFIX] = self.get_extra_state()


def state_dict(
    self: Module, destination: dict[str, Any] | None = None, prefix: str = "", keep_vars: bool = False
) -> dict[str, Any]:
    """The parameters and persistent buffers by dotted path. They share memory with the module."""
    state: Any = destination
    if state is None:
        state = OrderedDict()
        state._metadata = OrderedDict()
    metadata = {"version": self._version}
    getattr(state, "_metadata", {})[prefix[:-1]] = metadata
    for hook in self._state_dict_pre_hooks.values():
        hook(self, prefix, keep_vars)
    self._save_to_state_dict(state, prefix, keep_vars)
    for name, child in self._modules.items():
        if child is not None:
            child.state_dict(destination=state, prefix=f"{prefix}{name}.", keep_vars=keep_vars)
    for hook in self._state_dict_hooks.values():
        if (replacement := hook(self, state, prefix, metadata)) is not None:
            state = replacement
    return state


def _load_tensor(self: Module, name: str, value: Tensor, assign: bool) -> None:
    current = getattr(self, name)
    if not assign:
        with no_grad():
            current.copy_(value)
    elif name not in self._parameters:
        setattr(self, name, value)
    elif isinstance(value, Parameter):
        setattr(self, name, value.requires_grad_(current.requires_grad))
    else:
        setattr(self, name, Parameter(value, current.requires_grad))


def _load_from_state_dict(
    self: Module,
    state_dict: dict[str, Any],
    prefix: str,
    local_metadata: dict[str, Any],
    strict: bool,
    missing_keys: list[str],
    unexpected_keys: list[str],
    error_msgs: list[str],
) -> None:
    """Loads this module's own tensors. Subclasses extend it to read older checkpoints."""
    arguments = state_dict, prefix, local_metadata, strict, missing_keys, unexpected_keys, error_msgs
    for entry in list(self._load_state_dict_pre_hooks.values()):
        entry.hook(*((self, *arguments) if entry.with_module else arguments))
    own, assign = self._own_state(), local_metadata.get("assign_to_params_buffers", False)
    for name, current in own.items():
        key = prefix + name
        if key not in state_dict:
            missing_keys.append(key)
        elif not isinstance(value := state_dict[key], Tensor):
            error_msgs.append(f"{key} must be a tensor, but the checkpoint has {type(value).__name__}.")
        elif is_lazy(value) and is_lazy(current):
            continue
        elif current.ndim == 0 and value.shape == (1,):  # Early PyTorch had no 0-d tensors.
            self._load_tensor(name, value[0], assign)
        elif value.shape != current.shape:
            error_msgs.append(
                f"size mismatch for {key}: the checkpoint has {list(value.shape)} "
                f"and the module {list(current.shape)}."
            )
        else:
            self._load_tensor(name, value, assign)
    self._mark_static()
    known = set(own)
    if type(self).set_extra_state is not set_extra_state:
        known.add(_EXTRA_STATE_KEY_SUFFIX)
        if (key := prefix + _EXTRA_STATE_KEY_SUFFIX) in state_dict:
            self.set_extra_state(state_dict[key])
        else:
            missing_keys.append(key)
    for key in state_dict:
        first, dot, _ = key[len(prefix) :].partition(".")
        if key.startswith(prefix) and (self._modules.get(first) is None if dot else first not in known):
            unexpected_keys.append(key)


def load_state_dict(
    self: Module, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
) -> _IncompatibleKeys:
    """Copies tensors from a state dict, or with `assign` adopts them. `strict` demands the same keys."""
    if not isinstance(state_dict, Mapping):
        raise TypeError(f"load_state_dict: expected a dict of tensors, not {type(state_dict).__name__}")
    keys = _IncompatibleKeys([], [])
    errors: list[str] = []
    all_metadata = getattr(state_dict, "_metadata", None) or {}

    def load(module: Module, state: dict[str, Any], prefix: str) -> None:
        metadata = {**all_metadata.get(prefix[:-1], {}), "assign_to_params_buffers": assign}
        module._load_from_state_dict(state, prefix, metadata, True, *keys, errors)
        for name, child in module._modules.items():
            if child is not None:
                path = f"{prefix}{name}."
                load(child, {key: value for key, value in state.items() if key.startswith(path)}, path)
        for hook in module._load_state_dict_post_hooks.values():
            hook(module, keys)

    load(self, dict(state_dict), "")
    cause = _state_errors.likely_cause(state_dict, *keys)
    if strict:
        lists = zip(("Missing", "Unexpected"), keys)
        errors[:0] = [_state_errors.list_keys(kind, names) for kind, names in lists if names]
    if errors:
        lines = "\n\t".join([*errors, cause] if cause else errors)
        raise RuntimeError(f"Error(s) in loading state_dict for {self._get_name()}:\n\t{lines}")
    if cause and len(keys.unexpected_keys) == len(state_dict):
        warnings.warn(f"load_state_dict loaded nothing. {cause}", stacklevel=2)
    return keys
