"""The base class of optimizers: groups of parameters, their state, and saving both."""

from __future__ import annotations

import copy
import functools
import warnings
from collections import OrderedDict, defaultdict
from collections.abc import Iterable
from typing import Any, Callable, Union

from .._grad_mode import set_grad_enabled
from .._hooks import RemovableHandle, add_hook
from .._tensor import Tensor
from ..nn.modules.module import Module, _reset_gradients

__all__ = ["Optimizer", "register_optimizer_step_post_hook", "register_optimizer_step_pre_hook"]

ParamsT = Union[Iterable[Tensor], Iterable[dict[str, Any]], Iterable[tuple[str, Tensor]]]
StateDict = dict[str, Any]
_Hook = Callable[..., Any]
_global_pre_hooks: OrderedDict[int, _Hook] = OrderedDict()
_global_post_hooks: OrderedDict[int, _Hook] = OrderedDict()


class _RequiredParameter:
    def __repr__(self) -> str:
        return "<required parameter>"


required = _RequiredParameter()  # A default that makes each group give its own value.


def register_optimizer_step_pre_hook(hook: _Hook) -> RemovableHandle:
    """As `Optimizer.register_step_pre_hook`, for every optimizer."""
    return add_hook(_global_pre_hooks, hook)


def register_optimizer_step_post_hook(hook: _Hook) -> RemovableHandle:
    """As `Optimizer.register_step_post_hook`, for every optimizer."""
    return add_hook(_global_post_hooks, hook)


def _with_hooks(step: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(step)
    def hooked(*args: Any, **kwargs: Any) -> Any:
        optimizer = args[0]
        if type(optimizer).step is not hooked:  # A subclass's step is calling, and has run the hooks.
            return step(*args, **kwargs)
        for hook in (*_global_pre_hooks.values(), *optimizer._hook_table("step_pre").values()):
            if (changed := hook(optimizer, args, kwargs)) is not None:
                args, kwargs = changed
        result = step(*args, **kwargs)
        for hook in (*optimizer._hook_table("step_post").values(), *_global_post_hooks.values()):
            hook(optimizer, args, kwargs)
        return result

    hooked.hooked = True  # type: ignore[attr-defined]
    return hooked


def _use_grad_for_differentiable(func: Callable[..., Any]) -> Callable[..., Any]:
    """Libraries decorate their `step` with this."""

    @functools.wraps(func)
    def step(self: Optimizer, *args: Any, **kwargs: Any) -> Any:
        with set_grad_enabled(self.defaults["differentiable"]):
            return func(self, *args, **kwargs)

    return step


def _default_to_fused_or_foreach(
    params: Any, differentiable: bool, use_fused: bool = False
) -> tuple[bool, bool]:
    """Libraries ask this. On the CPU, PyTorch chooses neither."""
    return False, False


def _restore(value: Any, parameter: Tensor) -> Any:
    """A copy of saved state on the parameter's device. Floating-point tensors also take its dtype."""
    if isinstance(value, Tensor):
        dtype = parameter.dtype if value.is_floating_point() else value.dtype
        return value.detach().to(parameter.device, dtype, copy=True)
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
        self._prepare_hooks()
        self.state: dict[Any, Any] = defaultdict(dict)
        self.param_groups: list[dict[str, Any]] = []
        groups = list(params)
        if not groups:
            raise ValueError(f"{name}: the list of parameters is empty")
        for group in groups if isinstance(groups[0], dict) else [{"params": groups}]:
            self.add_param_group(group)

    def _prepare_hooks(self) -> None:
        if not hasattr(type(self).step, "hooked"):
            type(self).step = _with_hooks(type(self).step)  # type: ignore[method-assign]

    def _hook_table(self, event: str) -> OrderedDict[int, _Hook]:
        return vars(self).setdefault(f"_optimizer_{event}_hooks", OrderedDict())

    def _passed_through(self, event: str, state_dict: StateDict) -> StateDict:
        for hook in self._hook_table(event).values():
            if (changed := hook(self, state_dict)) is not None:
                state_dict = changed
        return state_dict

    def register_step_pre_hook(self, hook: _Hook) -> RemovableHandle:
        """Calls `hook(optimizer, args, kwargs)` before each step. A result replaces `(args, kwargs)`."""
        return add_hook(self._hook_table("step_pre"), hook)

    def register_step_post_hook(self, hook: _Hook) -> RemovableHandle:
        """Calls `hook(optimizer, args, kwargs)` after each step."""
        return add_hook(self._hook_table("step_post"), hook)

    def register_state_dict_pre_hook(self, hook: _Hook, prepend: bool = False) -> RemovableHandle:
        """Calls `hook(optimizer)` before `state_dict`."""
        return add_hook(self._hook_table("state_dict_pre"), hook, prepend)

    def register_state_dict_post_hook(self, hook: _Hook, prepend: bool = False) -> RemovableHandle:
        """Calls `hook(optimizer, state_dict)` after `state_dict`. A result replaces it."""
        return add_hook(self._hook_table("state_dict_post"), hook, prepend)

    def register_load_state_dict_pre_hook(self, hook: _Hook, prepend: bool = False) -> RemovableHandle:
        """Calls `hook(optimizer, state_dict)` before loading. A result replaces it."""
        return add_hook(self._hook_table("load_state_dict_pre"), hook, prepend)

    def register_load_state_dict_post_hook(self, hook: _Hook, prepend: bool = False) -> RemovableHandle:
        """Calls `hook(optimizer)` after loading."""
        return add_hook(self._hook_table("load_state_dict_post"), hook, prepend)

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
            if param_group.setdefault(setting, default) is required:
                raise ValueError(f"{name}: a parameter group gives no {setting}, and there is no default")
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
        for hook in self._hook_table("state_dict_pre").values():
            hook(self)
        positions: dict[Any, int] = {}
        for position, parameter in enumerate(self._parameters()):
            positions.setdefault(parameter, position)
        saved = {
            "state": {positions.get(key, key): self._saved_state(state) for key, state in self.state.items()},
            "param_groups": [
                {
                    **{key: value for key, value in group.items() if key != "params"},
                    "params": [positions[p] for p in group["params"]],
                }
                for group in self.param_groups
            ],
        }
        return self._passed_through("state_dict_post", saved)

    def _saved_state(self, state: Any) -> Any:
        return state

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Takes the settings and a copy of the state that `state_dict` gave."""
        state_dict = self._passed_through("load_state_dict_pre", dict(state_dict))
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
        groups = [
            {**group, **copy.deepcopy(saved), "params": group["params"]}
            for saved, group in zip(saved_groups, self.param_groups)
        ]
        self.__setstate__({"state": state, "param_groups": groups})  # Subclasses upgrade old state there.
        for hook in self._hook_table("load_state_dict_post").values():
            hook(self)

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
        self._prepare_hooks()

    def __repr__(self) -> str:
        text = f"{type(self).__name__} ("
        for index, group in enumerate(self.param_groups):
            text += f"\nParameter Group {index}\n"
            text += "".join(f"    {key}: {group[key]}\n" for key in sorted(group) if key != "params")
        return text + ")"
