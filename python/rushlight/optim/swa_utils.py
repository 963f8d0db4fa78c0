"""Averages of a model's weights over its training."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Sequence
from typing import Any, Callable

from .._creation import tensor
from .._fused import run_fused
from .._grad_mode import no_grad
from .._tensor import Tensor
from ..nn.modules.batchnorm import _BatchNorm
from ..nn.modules.module import Module
from .lr_scheduler import LRScheduler, _half_cosine, _per_group
from .optimizer import Optimizer

__all__ = [
    "SWALR",
    "AveragedModel",
    "get_ema_avg_fn",
    "get_ema_multi_avg_fn",
    "get_swa_avg_fn",
    "get_swa_multi_avg_fn",
    "update_bn",
]

_Average = Callable[[Tensor, Tensor, Any], Tensor]
_Update = Callable[[Sequence[Tensor], Sequence[Tensor], Any], None]


def get_ema_avg_fn(decay: float = 0.999) -> _Average:
    """A function of an average, a new value and a count, which gives the exponential moving average."""
    if not 0 <= decay <= 1:
        raise ValueError(f"decay must lie between 0 and 1, but is {decay}")
    return lambda average, value, count: decay * average + (1 - decay) * value


def get_swa_avg_fn() -> _Average:
    """A function of an average, a new value and a count, which gives the plain average."""
    return lambda average, value, count: average + (value - average) / (count + 1)


def _for_lists(combine: _Average) -> _Update:
    @no_grad()
    def update(averages: Sequence[Tensor], values: Sequence[Tensor], count: Any) -> None:
        for average, value in zip(averages, values):
            average.copy_(combine(average, value, count))

    return update


def get_ema_multi_avg_fn(decay: float = 0.999) -> _Update:
    """As `get_ema_avg_fn`, for lists of tensors and in place."""
    return _for_lists(get_ema_avg_fn(decay))


def get_swa_multi_avg_fn() -> _Update:
    """As `get_swa_avg_fn`, for lists of tensors and in place."""
    return _for_lists(get_swa_avg_fn())


class AveragedModel(Module):
    """A copy of a model that holds the average of its parameters, and with `use_buffers` of its buffers."""

    def __init__(
        self,
        model: Module,
        device: Any = None,
        avg_fn: _Average | None = None,
        multi_avg_fn: _Update | None = None,
        use_buffers: bool = False,
    ) -> None:
        super().__init__()
        if avg_fn is not None and multi_avg_fn is not None:
            raise AssertionError("AveragedModel: give avg_fn or multi_avg_fn, not both")
        self.module = copy.deepcopy(model).to(device)
        self.register_buffer("n_averaged", tensor(0, device=device))
        self.avg_fn, self.multi_avg_fn, self.use_buffers = avg_fn, multi_avg_fn, use_buffers

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.module(*args, **kwargs)

    def _averaged(self, model: Module) -> list[Tensor]:
        return [
            each.detach() for each in (*model.parameters(), *(model.buffers() if self.use_buffers else ()))
        ]

    @no_grad()
    def update_parameters(self, model: Module) -> None:
        """Takes the model's present values into the average."""
        from .._jit import cond  # It imports this package.

        start = _for_lists(lambda average, value, count: value)
        update = self.multi_avg_fn or _for_lists(self.avg_fn or get_swa_avg_fn())
        operands = self._averaged(self.module), self._averaged(model), self.n_averaged

        def run(function: _Update) -> None:
            run_fused(function, *operands)

        cond(self.n_averaged == 0, lambda: run(start), lambda: run(update))
        for ours, theirs in () if self.use_buffers else zip(self.module.buffers(), model.buffers()):
            ours.copy_(theirs)
        self.n_averaged.add_(1)


@no_grad()
def update_bn(loader: Iterable[Any], model: Module, device: Any = None) -> None:
    """Sets the running statistics of the model's batch norms to their averages over the loader's inputs."""
    momenta = {layer: layer.momentum for layer in model.modules() if isinstance(layer, _BatchNorm)}
    if not momenta:
        return
    was_training = model.training
    try:
        for layer in momenta:
            layer.reset_running_stats()
            layer.momentum = None
        model.train()
        for batch in loader:
            input = batch[0] if isinstance(batch, (list, tuple)) else batch
            model(input if device is None else input.to(device))
    finally:
        for layer, momentum in momenta.items():
            layer.momentum = momentum
        model.train(was_training)


class SWALR(LRScheduler):
    """Moves the rate to `swa_lr` in `anneal_epochs` steps, and keeps it there."""

    def __init__(
        self,
        optimizer: Optimizer,
        swa_lr: Any,
        anneal_epochs: int = 10,
        anneal_strategy: str = "cos",
        last_epoch: int = -1,
    ) -> None:
        if (
            anneal_strategy not in ("cos", "linear")
            or not isinstance(anneal_epochs, int)
            or anneal_epochs < 0
        ):
            raise ValueError(
                f"SWALR: needs a count of epochs and 'cos' or 'linear', not {anneal_epochs} and "
                f"{anneal_strategy!r}"
            )
        for group, rate in zip(optimizer.param_groups, _per_group(optimizer, "swa_lr", swa_lr)):
            group["swa_lr"] = rate
        self.anneal_epochs, self._anneal_strategy = anneal_epochs, anneal_strategy
        super().__init__(optimizer, last_epoch)

    def _left(self, step: int) -> float:
        """The share of the way that remains."""
        progress = min(max(step / self.anneal_epochs, 0), 1) if self.anneal_epochs else 1
        return _half_cosine(progress) if self._anneal_strategy == "cos" else 1 - progress

    def get_lr(self) -> list[float]:
        before = self._left(self._step_count - 2)
        ratio = self._left(self._step_count - 1) / before if before else 0
        return [
            group["swa_lr"] + (rate - group["swa_lr"]) * ratio
            for group, rate in zip(self.optimizer.param_groups, self._rates())
        ]
