"""Schedules for the learning rate. Call a scheduler's `step` after the optimizer's.

Most scale whatever rate they find, so that several can act on one optimizer.
"""

from __future__ import annotations

import math
import types
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, Callable

from .._missing import missing_name_hook
from .._tensor import Tensor
from .optimizer import Optimizer

__all__ = [
    "ChainedScheduler",
    "ConstantLR",
    "CosineAnnealingLR",
    "CosineAnnealingWarmRestarts",
    "CyclicLR",
    "ExponentialLR",
    "LRScheduler",
    "LambdaLR",
    "LinearLR",
    "MultiStepLR",
    "MultiplicativeLR",
    "OneCycleLR",
    "PolynomialLR",
    "ReduceLROnPlateau",
    "SequentialLR",
    "StepLR",
]
__getattr__ = missing_name_hook(__name__)


def _groups(optimizer: Optimizer) -> list[dict[str, Any]]:
    if not isinstance(optimizer, Optimizer):
        raise TypeError(f"a scheduler needs an optimizer, not {type(optimizer).__name__}")
    return optimizer.param_groups


def _per_group(optimizer: Optimizer, name: str, value: Any) -> list[Any]:
    count = len(_groups(optimizer))
    if not isinstance(value, (list, tuple)):
        return [value] * count
    if len(value) != count:
        raise ValueError(f"{name} has {len(value)} values, but the optimizer has {count} groups")
    return list(value)


def _half_cosine(progress: float) -> float:
    """Falls from 1 to 0 as `progress` goes from 0 to 1."""
    return (1 + math.cos(math.pi * progress)) / 2


class LRScheduler:
    """The base class. Subclasses define `get_lr`, which gives each group's rate for step `last_epoch`."""

    _get_lr_called_within_step = True  # Subclasses copied from PyTorch's warn unless this is set.

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        for index, group in enumerate(_groups(optimizer)):
            if last_epoch == -1:
                group.setdefault("initial_lr", float(group["lr"]))
            elif "initial_lr" not in group:
                raise KeyError(f"group {index} has no initial_lr: load the optimizer's state before resuming")
        self.optimizer = optimizer
        self.base_lrs = [group["initial_lr"] for group in optimizer.param_groups]
        self.last_epoch = last_epoch
        self._step_count = 0
        self._initial_step()

    def _initial_step(self) -> None:
        self._is_initial = True
        self.step()
        self._is_initial = False

    def _rates(self) -> list[float]:
        return [float(group["lr"]) for group in self.optimizer.param_groups]

    def _set_rates(self, rates: Sequence[float]) -> None:
        for group, rate in zip(self.optimizer.param_groups, rates):
            if isinstance(group["lr"], Tensor):
                group["lr"].fill_(rate)
            else:
                group["lr"] = rate
        self._last_lr = list(rates)

    def get_lr(self) -> list[float]:
        """Computes each group's rate."""
        raise NotImplementedError(f"{type(self).__name__} does not define get_lr")

    def get_last_lr(self) -> list[float]:
        """The rates that the latest step set."""
        return self._last_lr

    def step(self, epoch: Any = None) -> None:
        """Moves one step along the schedule, or to `epoch`."""
        self._step_count += 1
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self._set_rates(self.get_lr() if epoch is None else self._get_closed_form_lr())

    def _get_closed_form_lr(self) -> list[float]:
        """The rates at `last_epoch`, whatever steps came before."""
        return self.get_lr()

    def _restart(self) -> None:
        """Begins again from the base rates, when a `SequentialLR` reaches this scheduler."""
        self._set_rates(self.base_lrs)
        self.last_epoch = -1
        self._initial_step()

    def state_dict(self) -> dict[str, Any]:
        """Everything but the optimizer, whose own state holds the current rates."""
        return {name: value for name, value in vars(self).items() if name != "optimizer"}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Takes back what `state_dict` gave."""
        vars(self).update(state_dict)


_LRScheduler = LRScheduler  # The name that older programs subclass.


class _Scaling(LRScheduler):
    """Multiplies the current rates by a factor at each step."""

    def _factor(self, step: int) -> float:
        raise NotImplementedError

    def _scale(self, step: float) -> float:
        """The product of all factors up to `step`."""
        raise NotImplementedError

    def _get_closed_form_lr(self) -> list[float]:
        return [base * self._scale(self.last_epoch) for base in self.base_lrs]

    def get_lr(self) -> list[float]:
        resuming = self._is_initial and self.last_epoch > 0  # The optimizer's rates are already this step's.
        factor = 1.0 if resuming else self._factor(self.last_epoch)
        return [rate * factor for rate in self._rates()]


class StepLR(_Scaling):
    """Multiplies the rate by `gamma` every `step_size` steps."""

    def __init__(
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self, step: int) -> float:
        return self.gamma if step and step % self.step_size == 0 else 1.0

    def _scale(self, step: float) -> float:
        return self.gamma ** (step // self.step_size)


class MultiStepLR(_Scaling):
    """Multiplies the rate by `gamma` at each milestone."""

    def __init__(
        self, optimizer: Optimizer, milestones: Iterable[int], gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self.milestones, self.gamma = Counter(milestones), gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self, step: int) -> float:
        return self.gamma ** self.milestones.get(step, 0)

    def _scale(self, step: float) -> float:
        return self.gamma ** sum(count for at, count in self.milestones.items() if at <= step)


class ExponentialLR(_Scaling):
    """Multiplies the rate by `gamma` at every step."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self, step: int) -> float:
        return self.gamma if step else 1.0

    def _scale(self, step: float) -> float:
        return self.gamma**step


class ConstantLR(_Scaling):
    """Scales the rate by `factor` for the first `total_iters` steps."""

    def __init__(
        self, optimizer: Optimizer, factor: float = 1 / 3, total_iters: int = 5, last_epoch: int = -1
    ) -> None:
        if not 0 <= factor <= 1:
            raise ValueError(f"ConstantLR: factor must lie between 0 and 1, but is {factor}")
        self.factor, self.total_iters = factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _factor(self, step: int) -> float:
        if step == 0:
            return self.factor
        return 1 / self.factor if step == self.total_iters else 1.0

    def _scale(self, step: float) -> float:
        return self.factor if step < self.total_iters else 1.0


class LinearLR(_Scaling):
    """Scales the rate by a factor that goes from `start_factor` to `end_factor` in `total_iters` steps."""

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        if not (0 < start_factor <= 1 and 0 <= end_factor <= 1):
            raise ValueError(
                f"LinearLR: start_factor={start_factor} must lie in (0, 1], "
                f"and end_factor={end_factor} in [0, 1]"
            )
        self.start_factor, self.end_factor, self.total_iters = start_factor, end_factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _scale(self, step: float) -> float:
        return (
            self.start_factor
            + (self.end_factor - self.start_factor) * min(step, self.total_iters) / self.total_iters
        )

    def _factor(self, step: int) -> float:
        if step == 0:
            return self.start_factor
        return self._scale(step) / self._scale(step - 1) if step <= self.total_iters else 1.0


class PolynomialLR(_Scaling):
    """Scales the rate by `(1 - step / total_iters) ** power`."""

    def __init__(
        self, optimizer: Optimizer, total_iters: int = 5, power: float = 1.0, last_epoch: int = -1
    ) -> None:
        self.total_iters, self.power = total_iters, power
        super().__init__(optimizer, last_epoch)

    def _factor(self, step: int) -> float:
        left = self.total_iters - step
        return (left / (left + 1)) ** self.power if step and left >= 0 else 1.0

    def _scale(self, step: float) -> float:
        return (1 - min(step, self.total_iters) / self.total_iters) ** self.power


class _FromFunctions(LRScheduler):
    def __init__(self, optimizer: Optimizer, lr_lambda: Any, last_epoch: int = -1) -> None:
        self.lr_lambdas = _per_group(optimizer, "lr_lambda", lr_lambda)
        super().__init__(optimizer, last_epoch)

    def state_dict(self) -> dict[str, Any]:
        # A function cannot be saved, but a callable object's attributes can.
        saved = [
            None if isinstance(fn, types.FunctionType) else dict(getattr(fn, "__dict__", ()))
            for fn in self.lr_lambdas
        ]
        return {**super().state_dict(), "lr_lambdas": saved}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict({**state_dict, "lr_lambdas": self.lr_lambdas})
        for function, attributes in zip(self.lr_lambdas, state_dict["lr_lambdas"]):
            if attributes:
                vars(function).update(attributes)


class LambdaLR(_FromFunctions):
    """Sets the rate to the initial one times `lr_lambda(step)`. A list gives each group its own function."""

    def get_lr(self) -> list[float]:
        return [base * function(self.last_epoch) for base, function in zip(self.base_lrs, self.lr_lambdas)]


class MultiplicativeLR(_FromFunctions):
    """Multiplies the rate by `lr_lambda(step)` at every step."""

    def get_lr(self) -> list[float]:
        if self._is_initial:
            return self._rates()
        return [rate * function(self.last_epoch) for rate, function in zip(self._rates(), self.lr_lambdas)]


class CosineAnnealingLR(LRScheduler):
    """Lowers the rate to `eta_min` along half a cosine of `T_max` steps. After that it rises again."""

    def __init__(self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1) -> None:
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        if self._is_initial:
            return self._rates()
        step, floor = self.last_epoch, self.eta_min
        height = _half_cosine(step / self.T_max)
        if (step - 1) % (
            2 * self.T_max
        ) == self.T_max:  # Leaving the bottom, where there is nothing to scale.
            return [rate + (base - floor) * height for rate, base in zip(self._rates(), self.base_lrs)]
        ratio = height / _half_cosine((step - 1) / self.T_max)
        return [floor + (rate - floor) * ratio for rate in self._rates()]

    def _get_closed_form_lr(self) -> list[float]:
        height = _half_cosine(self.last_epoch / self.T_max)
        return [self.eta_min + (base - self.eta_min) * height for base in self.base_lrs]


class CosineAnnealingWarmRestarts(LRScheduler):
    """Repeats half a cosine down to `eta_min`: in `T_0` steps, then in `T_mult` times as many."""

    def __init__(
        self, optimizer: Optimizer, T_0: int, T_mult: int = 1, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        if not (isinstance(T_0, int) and isinstance(T_mult, int) and T_0 > 0 and T_mult > 0):
            raise ValueError(
                f"CosineAnnealingWarmRestarts: T_0={T_0} and T_mult={T_mult} must be positive ints"
            )
        self.T_0, self.T_mult, self.eta_min = T_0, T_mult, eta_min
        self.T_i = T_0
        self.T_cur: float = last_epoch
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return [
            self.eta_min + (base - self.eta_min) * _half_cosine(self.T_cur / self.T_i)
            for base in self.base_lrs
        ]

    def step(self, epoch: Any = None) -> None:
        """Moves one step on, or to `epoch`, which may be fractional."""
        if epoch is None:
            self.T_cur += 1
            self.last_epoch += 1
        elif epoch < 0:
            raise ValueError(f"CosineAnnealingWarmRestarts: epoch must not be negative, but is {epoch}")
        else:
            self.T_cur, self.T_i, self.last_epoch = epoch, self.T_0, math.floor(epoch)
        if self.T_mult == 1:
            self.T_cur %= self.T_i
        while self.T_cur >= self.T_i:
            self.T_cur, self.T_i = self.T_cur - self.T_i, self.T_i * self.T_mult
        self._set_rates(self.get_lr())

    def _restart(self) -> None:
        self.step(0)


def _require_momentum(scheduler: LRScheduler, optimizer: Optimizer) -> None:
    if not {"betas", "momentum"} & _groups(optimizer)[0].keys():
        raise ValueError(
            f"{type(scheduler).__name__}: this optimizer has no momentum; pass cycle_momentum=False"
        )


def _set_momentum(group: dict[str, Any], momentum: float) -> None:
    group.update({"betas": (momentum, *group["betas"][1:])} if "betas" in group else {"momentum": momentum})


class CyclicLR(LRScheduler):
    """Moves the rate from `base_lr` to `max_lr` and back, again and again, and momentum the other way."""

    def __init__(
        self,
        optimizer: Optimizer,
        base_lr: Any,
        max_lr: Any,
        step_size_up: int = 2000,
        step_size_down: int | None = None,
        mode: str = "triangular",
        gamma: float = 1.0,
        scale_fn: Callable[[float], float] | None = None,
        scale_mode: str = "cycle",
        cycle_momentum: bool = True,
        base_momentum: Any = 0.8,
        max_momentum: Any = 0.9,
        last_epoch: int = -1,
    ) -> None:
        if scale_fn is None and mode not in ("triangular", "triangular2", "exp_range"):
            raise ValueError(
                f"CyclicLR: mode must be 'triangular', 'triangular2' or 'exp_range', not {mode!r}"
            )
        if cycle_momentum:
            _require_momentum(self, optimizer)
        self.total_size = float(step_size_up + (step_size_up if step_size_down is None else step_size_down))
        self.step_ratio, self.mode, self.gamma = step_size_up / self.total_size, mode, gamma
        self._scale_fn_custom, self.scale_mode, self.cycle_momentum = scale_fn, scale_mode, cycle_momentum
        self.max_lrs = _per_group(optimizer, "max_lr", max_lr)
        self.base_momentums = _per_group(optimizer, "base_momentum", base_momentum)
        self.max_momentums = _per_group(optimizer, "max_momentum", max_momentum)
        rates = _per_group(optimizer, "base_lr", base_lr)
        if last_epoch == -1:
            self.optimizer = optimizer
            self._set_rates(rates)
        super().__init__(optimizer, last_epoch)
        self.base_lrs = rates

    def _height(self) -> float:
        """From 0 at the base to 1 at the first top."""
        cycle, progress = divmod(self.last_epoch / self.total_size, 1)
        rising = progress <= self.step_ratio
        height = progress / self.step_ratio if rising else (1 - progress) / (1 - self.step_ratio)
        if self._scale_fn_custom is not None:
            return height * self._scale_fn_custom(
                int(cycle) + 1 if self.scale_mode == "cycle" else self.last_epoch
            )
        if self.mode == "exp_range":
            return height * self.gamma**self.last_epoch
        return height * 0.5**cycle if self.mode == "triangular2" else height

    def get_lr(self) -> list[float]:
        height, groups = self._height(), self.optimizer.param_groups if self.cycle_momentum else ()
        for group, low, high in zip(groups, self.base_momentums, self.max_momentums):
            _set_momentum(group, high - (high - low) * height)
        return [low + (high - low) * height for low, high in zip(self.base_lrs, self.max_lrs)]

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "_scale_fn_custom": None}  # A function cannot be saved.

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict({**state_dict, "_scale_fn_custom": self._scale_fn_custom})


class OneCycleLR(LRScheduler):
    """Raises the rate to `max_lr`, then lowers it far below its start, while momentum moves the other way."""

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: Any,
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: Any = 0.85,
        max_momentum: Any = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        self.total_steps = (epochs or 0) * (steps_per_epoch or 0) if total_steps is None else total_steps
        if self.total_steps <= 0:
            raise ValueError("OneCycleLR: give a positive total_steps, or epochs and steps_per_epoch")
        if not 0 <= pct_start <= 1:
            raise ValueError(f"OneCycleLR: pct_start must lie between 0 and 1, but is {pct_start}")
        if anneal_strategy not in ("cos", "linear"):
            raise ValueError(
                f"OneCycleLR: anneal_strategy must be 'cos' or 'linear', not {anneal_strategy!r}"
            )
        given = {"max_lr": max_lr, "base_momentum": base_momentum, "max_momentum": max_momentum}
        if cycle_momentum:
            _require_momentum(self, optimizer)
        self.cycle_momentum, self._anneal_func_type = cycle_momentum, anneal_strategy
        # The turning points: a step, and the keys of a group that hold its rate and momentum there.
        top = pct_start * self.total_steps - 1
        self._turns = [(0.0, "initial_lr", "max_momentum"), (top, "max_lr", "base_momentum")]
        if three_phase:
            self._turns.append((2 * top, "initial_lr", "max_momentum"))
        self._turns.append((self.total_steps - 1, "min_lr", "max_momentum"))
        if last_epoch == -1:
            for name, value in given.items():
                for group, each in zip(optimizer.param_groups, _per_group(optimizer, name, value)):
                    group[name] = each
            for group in optimizer.param_groups:
                group["initial_lr"] = group["max_lr"] / div_factor
                group["min_lr"] = group["initial_lr"] / final_div_factor
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        step, turns = self.last_epoch, self._turns
        if step > self.total_steps:
            raise ValueError(f"OneCycleLR: stepped {step} times, but total_steps is {self.total_steps}")
        phase = next((n for n in range(1, len(turns)) if step <= turns[n][0]), len(turns) - 1)
        (start, first_rate, first_momentum), (end, last_rate, last_momentum) = turns[phase - 1 : phase + 1]
        progress = (step - start) / (end - start) if end != start else 1.0
        weight = _half_cosine(progress) if self._anneal_func_type == "cos" else 1 - progress

        def blend(group: dict[str, Any], first: str, last: str) -> float:
            return group[last] + (group[first] - group[last]) * weight

        for group in self.optimizer.param_groups if self.cycle_momentum else ():
            _set_momentum(group, blend(group, first_momentum, last_momentum))
        return [blend(group, first_rate, last_rate) for group in self.optimizer.param_groups]


class ReduceLROnPlateau(LRScheduler):
    """Multiplies the rate by `factor` when a metric has not improved for more than `patience` steps."""

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: Any = 0,
        eps: float = 1e-8,
    ) -> None:
        if factor >= 1:
            raise ValueError(f"ReduceLROnPlateau: factor must be less than 1, but is {factor}")
        if mode not in ("min", "max") or threshold_mode not in ("rel", "abs"):
            raise ValueError(
                "ReduceLROnPlateau: mode must be 'min' or 'max', and threshold_mode 'rel' or 'abs'"
            )
        self.optimizer, self.min_lrs = optimizer, _per_group(optimizer, "min_lr", min_lr)
        self.mode, self.factor, self.patience, self.cooldown, self.eps = mode, factor, patience, cooldown, eps
        self.threshold, self.threshold_mode = threshold, threshold_mode
        self.best = math.inf if mode == "min" else -math.inf
        self.last_epoch = self.num_bad_epochs = self.cooldown_counter = 0
        self._last_lr = self._rates()

    def _improves(self, metric: float) -> bool:
        margin = -self.threshold if self.mode == "min" else self.threshold
        target = self.best * (1 + margin) if self.threshold_mode == "rel" else self.best + margin
        return metric < target if self.mode == "min" else metric > target

    def step(self, metrics: Any, epoch: Any = None) -> None:  # type: ignore[override]
        """Takes the latest value of the metric."""
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self.num_bad_epochs += 1
        if self._improves(float(metrics)):
            self.best, self.num_bad_epochs = float(metrics), 0
        if self.cooldown_counter > 0:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown_counter - 1, 0
        rates = self._rates()
        if self.num_bad_epochs > self.patience:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
            floors = self.min_lrs + self.min_lrs[-1:] * len(rates)  # Groups may have been added since.
            lowered = [max(rate * self.factor, floor) for rate, floor in zip(rates, floors)]
            rates = [new if old - new > self.eps else old for old, new in zip(rates, lowered)]
        self._set_rates(rates)


class _Composite(LRScheduler):
    def __init__(self, optimizer: Optimizer | None, schedulers: Sequence[LRScheduler]) -> None:
        name = type(self).__name__
        if not schedulers:
            raise ValueError(f"{name}: the list of schedulers is empty")
        self.optimizer = optimizer or schedulers[0].optimizer
        if any(scheduler.optimizer is not self.optimizer for scheduler in schedulers):
            raise ValueError(f"{name}: the schedulers must all belong to one optimizer")
        if any(isinstance(scheduler, ReduceLROnPlateau) for scheduler in schedulers):
            raise ValueError(f"{name}: cannot hold a ReduceLROnPlateau, whose step needs a metric")
        self._schedulers = list(schedulers)

    def get_last_lr(self) -> list[float]:
        return self._rates()

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "_schedulers": [each.state_dict() for each in self._schedulers]}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict({**state_dict, "_schedulers": self._schedulers})
        for scheduler, state in zip(self._schedulers, state_dict["_schedulers"]):
            scheduler.load_state_dict(state)


class SequentialLR(_Composite):
    """Follows one scheduler after another, changing at the milestones."""

    def __init__(
        self,
        optimizer: Optimizer,
        schedulers: Sequence[LRScheduler],
        milestones: Sequence[int],
        last_epoch: int = -1,
    ) -> None:
        super().__init__(optimizer, schedulers)
        if len(milestones) != len(schedulers) - 1:
            raise ValueError(
                f"SequentialLR: {len(schedulers)} schedulers need {len(schedulers) - 1} milestones"
            )
        self._milestones = list(milestones)
        self._restart()  # Undoes what constructing the later schedulers did to the rates.
        self.last_epoch = last_epoch + 1

    def _restart(self) -> None:
        self.last_epoch = 0
        self._schedulers[0]._restart()

    def step(self) -> None:  # type: ignore[override]
        """Moves one step along the schedule."""
        self.last_epoch += 1
        current = self._schedulers[bisect_right(self._milestones, self.last_epoch)]
        if self.last_epoch in self._milestones:
            current._restart()
        else:
            current.step()


class ChainedScheduler(_Composite):
    """Steps several schedulers at once, so that their effects multiply."""

    def __init__(self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None = None) -> None:
        super().__init__(optimizer, schedulers)

    def _restart(self) -> None:
        self._set_rates([group["initial_lr"] for group in self.optimizer.param_groups])
        for scheduler in self._schedulers:
            scheduler.last_epoch = -1
            scheduler._initial_step()

    def step(self) -> None:  # type: ignore[override]
        """Steps each scheduler in turn."""
        for scheduler in self._schedulers:
            scheduler.step()
