"""What the built-in optimizers share."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Callable

from .._creation import scalar_tensor, zeros_like
from .._fused import run_fused
from .._grad_mode import enable_grad
from .._tensor import Tensor
from .optimizer import Optimizer

Group = dict[str, Any]
# Each parameter that has a gradient, with that gradient and its state.
Entries = list[tuple[Tensor, Tensor, dict[str, Any]]]

_NON_NEGATIVE = ("lr", "eps", "weight_decay", "momentum", "alpha", "rho")


class CompiledOptimizer(Optimizer):
    """Records the update of every parameter, and runs them as one plan.

    A count of steps is a Python int, because reading a tensor would end the record. `state_dict` gives it as
    the tensor that PyTorch expects.
    """

    def __init__(self, params: Iterable[Any], **defaults: Any) -> None:
        for setting in _NON_NEGATIVE:
            if not defaults.get(setting, 0) >= 0:
                raise ValueError(
                    f"{type(self).__name__}: {setting} must not be negative, but is {defaults[setting]}"
                )
        if defaults["differentiable"]:
            raise NotImplementedError(
                f"{type(self).__name__}: Rushlight does not support differentiable=True"
            )
        super().__init__(params, defaults)

    def _buffer_names(self, group: Group) -> tuple[str, ...]:
        """The state that each parameter needs, which starts as zeros."""
        raise NotImplementedError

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
                    self._add_buffer(state, name, parameter)
            entries.append((parameter, gradient, state))
        return entries

    def _add_buffer(self, state: dict[str, Any], name: str, parameter: Tensor) -> None:
        if all(value is None for value in state.values()):
            self._start(state)
        state[name] = zeros_like(parameter)

    def _update_all(self, work: list[tuple[Group, Entries]]) -> None:
        for group, entries in work:
            self._update(group, entries)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = None
        if closure is not None:
            with enable_grad():
                loss = closure()
        run_fused(self._update_all, [(group, self._entries(group)) for group in self.param_groups])
        return loss

    def state_dict(self) -> dict[str, Any]:
        saved = super().state_dict()
        saved["state"] = {
            key: {**state, "step": scalar_tensor(state["step"])} if "step" in state else state
            for key, state in saved["state"].items()
        }
        return saved

    def _restore_state(self, saved: dict[str, Any], parameter: Tensor) -> dict[str, Any]:
        state = super()._restore_state(saved, parameter)
        for name, value in state.items():
            if name == "step":
                state[name] = int(value)
            elif isinstance(value, Tensor) and value.shape != parameter.shape:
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
