"""The base class of optimizers: groups of parameters, their state, and saving both."""

from __future__ import annotations

import copy
import warnings
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, Callable

from .._tensor import Tensor
from ..nn.modules.module import Module, _reset_gradients

__all__ = ["Optimizer"]


def _restore(value: Any, parameter: Tensor) -> Any:
    """A copy of saved state, whose floating-point tensors take the parameter's dtype."""
    if isinstance(value, Tensor):
        return value.detach().to(parameter.dtype if value.is_floating_point() else value.dtype, copy=True)
    if isinstance(value, dict):
        return {key: _restore(item, parameter) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_restore(item, parameter) for item in value)
    return copy.deepcopy(value)


class Optimizer:
    """Subclasses pass their default settings to `__init__`, and define `step`.

    `params` holds tensors, pairs of a name and a tensor, or dicts that each give a group its own settings.
    """

    def __init__(self, params: Iterable[Any], defaults: dict[str, Any]) -> None:
        name = type(self).__name__
        if isinstance(params, Tensor):
            raise TypeError(f"{name}: expected an iterable of tensors or dicts; put the tensor in a list")
        if isinstance(params, Module) and not isinstance(params, Iterable):
            raise TypeError(f"{name}: expected the module's parameters; pass module.parameters()")
        self.defaults = defaults
        self.state: dict[Any, Any] = defaultdict(dict)
        self.param_groups: list[dict[str, Any]] = []
        groups = list(params)
        if not groups:
            raise ValueError(f"{name}: the list of parameters is empty")
        for group in groups if isinstance(groups[0], dict) else [{"params": groups}]:
            self.add_param_group(group)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        """Adds parameters, with settings that fall back on the optimizer's."""
        name = type(self).__name__
        if not isinstance(param_group, dict):
            raise TypeError(f"{name}: a parameter group must be a dict, not {type(param_group).__name__}")
        given = param_group["params"]
        if isinstance(given, set):
            raise TypeError(f"{name}: a set of parameters changes its order between runs; use a list")
        members = [given] if isinstance(given, Tensor) else list(given)
        if members and all(isinstance(member, tuple) for member in members):
            param_group["param_names"] = [label for label, _ in members]
            members = [member for _, member in members]
        for member in members:
            if not isinstance(member, Tensor):
                raise TypeError(
                    f"{name}: expected tensors, such as module.parameters(), not {type(member).__name__}"
                )
            if not (member.is_leaf or member.retains_grad):
                raise ValueError(f"{name}: cannot optimize a tensor that is not a leaf; detach() it first")
        if len(set(members)) < len(members):
            warnings.warn(
                f"{name}: a parameter appears twice in a group, so it is updated twice", stacklevel=3
            )
        if not set(members).isdisjoint(self._parameters()):
            raise ValueError(f"{name}: a parameter appears in more than one group")
        param_group["params"] = members
        for setting, default in self.defaults.items():
            param_group.setdefault(setting, default)
        self.param_groups.append(param_group)

    def _parameters(self) -> list[Tensor]:
        return [parameter for group in self.param_groups for parameter in group["params"]]

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Updates the parameters. A `closure` first computes the gradients, and its loss is returned."""
        raise NotImplementedError(f"{type(self).__name__} does not define step")

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Forgets the parameters' gradients, or sets them to zero."""
        for group in self.param_groups:
            _reset_gradients(group["params"], set_to_none)

    def state_dict(self) -> dict[str, Any]:
        """The settings and the state, with each parameter replaced by its position."""
        positions: dict[Any, int] = {}
        for position, parameter in enumerate(self._parameters()):
            positions.setdefault(parameter, position)
        return {
            "state": {positions.get(key, key): state for key, state in self.state.items()},
            "param_groups": [
                {
                    **{key: value for key, value in group.items() if key != "params"},
                    "params": [positions[p] for p in group["params"]],
                }
                for group in self.param_groups
            ],
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Takes the settings and a copy of the state that `state_dict` gave."""
        saved_groups = state_dict["param_groups"]
        saved_sizes, sizes = (
            [len(group["params"]) for group in each] for each in (saved_groups, self.param_groups)
        )
        if saved_sizes != sizes:
            raise ValueError(
                f"load_state_dict: the saved groups hold {saved_sizes} parameters, but these {sizes}"
            )
        owners = dict(zip((key for group in saved_groups for key in group["params"]), self._parameters()))
        state: dict[Any, Any] = defaultdict(dict)
        for key, saved in state_dict["state"].items():
            if key in owners:
                state[owners[key]] = self._restore_state(saved, owners[key])
            else:
                state[key] = saved
        self.state = state
        self.param_groups = [
            {**group, **copy.deepcopy(saved), "params": group["params"]}
            for saved, group in zip(saved_groups, self.param_groups)
        ]

    def _restore_state(self, saved: dict[str, Any], parameter: Tensor) -> dict[str, Any]:
        # A count of steps would not survive conversion to a narrow dtype.
        return {
            key: copy.deepcopy(value) if key == "step" else _restore(value, parameter)
            for key, value in saved.items()
        }

    def __getstate__(self) -> dict[str, Any]:
        return {"defaults": self.defaults, "state": self.state, "param_groups": self.param_groups}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)

    def __repr__(self) -> str:
        text = f"{type(self).__name__} ("
        for index, group in enumerate(self.param_groups):
            text += f"\nParameter Group {index}\n"
            text += "".join(f"    {key}: {group[key]}\n" for key in sorted(group) if key != "params")
        return text + ")"
