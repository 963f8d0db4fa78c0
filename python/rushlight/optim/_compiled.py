"""What the built-in optimizers share."""

from __future__ import annotations

from collections import UserDict
from collections.abc import Iterable
from typing import Any, Callable, cast

from .._complex import from_pairs, to_pairs
from .._creation import scalar_tensor, zeros_like
from .._fused import run_fused
from .._grad_mode import enable_grad
from .._tensor import Tensor
from .optimizer import Optimizer

Group = dict[str, Any]
# Each parameter that has a gradient, with that gradient and its state.
Entries = list[tuple[Tensor, Tensor, dict[str, Any]]]

_NON_NEGATIVE = (
    "lr",
    "eps",
    "weight_decay",
    "momentum",
    "alpha",
    "rho",
    "lr_decay",
    "momentum_decay",
    "initial_accumulator_value",
)
_SCALAR_BUFFERS = ("mu_product", "eta", "mu")


class _StateAsPairs(UserDict[str, Any]):
    """Shows a complex parameter's state as real tensors."""

    def __init__(self, state: dict[str, Any]) -> None:
        self.data = state

    def __getitem__(self, name: str) -> Any:
        value = self.data[name]
        return to_pairs(value) if isinstance(value, Tensor) and value.is_complex() else value

    def __setitem__(self, name: str, value: Any) -> None:
        self.data[name] = from_pairs(value) if isinstance(value, Tensor) and value.ndim else value


class _StateAsParts(UserDict[str, Any]):
    """Shows a sharded parameter's state as this rank's parts."""

    def __init__(self, state: dict[str, Any]) -> None:
        self.data = state

    def __getitem__(self, name: str) -> Any:
        value = self.data[name]
        return value.to_local() if hasattr(value, "to_local") else value


class CompiledOptimizer(Optimizer):
    """Records the update of every parameter, and runs them as one plan.

    A count of steps is a Python int, because reading a tensor would end the record. `state_dict` gives it as
    the tensor that PyTorch expects.
    """

    _is_elementwise = True  # Each rank can then update its part of a sharded parameter alone.

    def __init__(self, params: Iterable[Any], **defaults: Any) -> None:
        for setting in _NON_NEGATIVE:
            if not isinstance(value := defaults.get(setting, 0), (tuple, list)) and not value >= 0:
                raise ValueError(
                    f"{type(self).__name__}: {setting} must not be negative, but is {defaults[setting]}"
                )
        betas = defaults.get("betas", (0, 0))
        if len(betas) != 2 or not all(0 <= beta < 1 for beta in betas):
            raise ValueError(f"{type(self).__name__}: betas must be two numbers from 0 up to 1, not {betas}")
        if defaults.get("differentiable"):
            raise NotImplementedError(
                f"{type(self).__name__}: Rushlight does not support differentiable=True"
            )
        super().__init__(params, defaults)

    def _buffer_names(self, group: Group) -> tuple[str, ...]:
        """The state that each parameter needs."""
        raise NotImplementedError

    def _buffer_shape(self, name: str, parameter: Tensor) -> tuple[int, ...]:
        return () if name in _SCALAR_BUFFERS else parameter.shape

    def _new_buffer(self, name: str, parameter: Tensor, group: Group) -> Tensor:
        shape = self._buffer_shape(name, parameter)
        return zeros_like(parameter) if shape == parameter.shape else parameter.new_zeros(shape)

    def _start(self, state: dict[str, Any]) -> None:
        """Called on a parameter's empty state, before its buffers are made."""
        state["step"] = 0

    def _update(self, group: Group, entries: Entries) -> None:
        raise NotImplementedError

    def _entries(self, group: Group) -> Entries:
        """State is made here, outside the record, so that the first step uses the same plan as the rest."""
        entries, names = [], self._buffer_names(group)
        for parameter in group["params"]:
            gradient = parameter.grad
            if gradient is None:
                continue
            state = self.state[parameter] if names else {}
            for name in names:
                if state.get(name) is None:
                    self._add_buffer(state, name, parameter, group)
            if parameter.is_complex():  # The two parts are optimized as separate numbers.
                entries.append((to_pairs(parameter), to_pairs(gradient), cast(Any, _StateAsPairs(state))))
            elif self._is_elementwise and hasattr(parameter, "to_local"):
                entries.append((parameter.to_local(), gradient.to_local(), cast(Any, _StateAsParts(state))))
            else:
                entries.append((parameter, gradient, state))
        return entries

    def _add_buffer(self, state: dict[str, Any], name: str, parameter: Tensor, group: Group) -> None:
        if all(value is None for value in state.values()):
            self._start(state)
        if parameter.is_complex():  # Both parts start at the initial value.
            _StateAsPairs(state)[name] = self._new_buffer(name, to_pairs(parameter.detach()), group)
        else:
            state[name] = self._new_buffer(name, parameter, group)

    def _update_all(self, work: list[tuple[Group, Entries]]) -> None:
        for group, entries in work:
            self._update(group, entries)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = None
        if closure is not None:
            with enable_grad():
                loss = closure()
        work = [(group, self._entries(group)) for group in self.param_groups]
        # A program may have put its own tensors there, to share the counts between processes.
        shared = [
            (state, count)
            for state in self.state.values()
            if type(state) is dict
            and type(count := state.get("step", 0)) is not int
            and isinstance(count, Tensor)
        ]
        try:
            for state, count in shared:
                state["step"] = int(count)
            run_fused(self._update_all, work)
        finally:
            for state, count in shared:
                state["step"] = count.fill_(state["step"])
        return loss

    def _saved_state(self, state: Any) -> Any:
        return (
            {**state, "step": scalar_tensor(float(state["step"]), device="cpu")} if "step" in state else state
        )

    def _restore_state(self, saved: dict[str, Any], parameter: Tensor) -> dict[str, Any]:
        state = super()._restore_state(saved, parameter)
        for name, value in state.items():
            if name == "step":
                state[name] = int(value)
            elif name in _SCALAR_BUFFERS:
                state[name] = scalar_tensor(float(saved[name]), device=parameter.device)
            elif isinstance(value, Tensor) and value.shape != self._buffer_shape(name, parameter):
                raise ValueError(
                    f"load_state_dict: the saved {name} has shape {list(value.shape)}, "
                    f"but its parameter {list(parameter.shape)}"
                )
        return state


def descent_direction(parameter: Tensor, gradient: Tensor, maximize: bool, weight_decay: float) -> Tensor:
    """The gradient, negated to maximize, plus the L2 penalty's."""
    if maximize:
        gradient = -gradient
    return gradient.add(parameter, alpha=weight_decay) if weight_decay else gradient


def advance_moments(
    parameter: Tensor, gradient: Tensor, state: dict[str, Any], group: Group
) -> tuple[Tensor, Tensor, Tensor]:
    """Applies the weight decay, and gives the direction of descent with its running mean and mean square."""
    (beta1, beta2), decay = group["betas"], group["weight_decay"]
    if decay and group["decoupled_weight_decay"]:
        parameter.mul_(1 - group["lr"] * decay)
        decay = 0
    direction = descent_direction(parameter, gradient, group["maximize"], decay)
    mean = state["exp_avg"].lerp_(direction, 1 - beta1)
    return direction, mean, state["exp_avg_sq"].mul_(beta2).addcmul_(direction, direction, value=1 - beta2)
