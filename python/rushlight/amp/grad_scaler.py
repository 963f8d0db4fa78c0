"""Scaling of the loss, so that small gradients survive in float16."""

from __future__ import annotations

import warnings
from typing import Any

from .. import _C
from .._creation import full, zeros
from .._dtypes import bool_, float16, float32, int32
from .._gpu.platforms import platform_of
from .._grad_mode import no_grad
from .._tensor import Tensor

__all__ = ["GradScaler"]


class GradScaler:
    """Multiplies losses by a scale, skips the steps whose gradients overflow, and adapts the scale.

    For 'cuda' it warns and does nothing if there is no such device.
    """

    def __init__(
        self,
        device: str = "cuda",
        init_scale: float = 65536.0,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        if enabled and str(device).startswith("cuda") and not platform_of("cuda").devices:
            warnings.warn("GradScaler is enabled, but CUDA is not available. Disabling.", stacklevel=2)
            enabled = False
        if enabled and not (growth_factor > 1 and backoff_factor < 1):
            raise AssertionError(
                f"GradScaler: growth_factor must exceed 1 and backoff_factor be below 1, but they are "
                f"{growth_factor} and {backoff_factor}"
            )
        self._enabled = enabled
        self._growth_factor, self._backoff_factor = growth_factor, backoff_factor
        self._growth_interval = growth_interval
        # These are tensors, changed in place, so that a compiled step has nothing to go stale.
        self._scale = full((), init_scale, dtype=float32, device="cpu")
        self._growth_tracker = zeros((), dtype=int32, device="cpu")
        # For each optimizer since the last update: whether its gradients overflowed, and whether it stepped.
        self._overflows: dict[int, Tensor] = {}
        self._stepped: set[int] = set()

    def scale(self, outputs: Any) -> Any:
        """A tensor, or each of a list or tuple of them, times the scale."""
        if not self._enabled:
            return outputs
        if isinstance(outputs, (list, tuple)):
            return type(outputs)(self.scale(each) for each in outputs)
        if not isinstance(outputs, Tensor):
            raise ValueError(f"GradScaler.scale: expected tensors, not {type(outputs).__name__}")
        if self._scale.is_cpu and not outputs.is_meta:
            self._scale, self._growth_tracker = (
                self._scale.to(outputs.device),
                self._growth_tracker.to(outputs.device),
            )
        return outputs * self._scale.to(
            outputs.device, copy=True
        )  # The tape may keep it until after an update.

    @no_grad()
    def unscale_(self, optimizer: Any) -> None:
        """Divides the optimizer's gradients by the scale, as clipping needs. Otherwise `step` does it."""
        if not self._enabled:
            return
        if id(optimizer) in self._overflows:
            earlier = "step" if id(optimizer) in self._stepped else "unscale_"
            raise RuntimeError(
                f"unscale_(): {earlier}() has already been called on this optimizer since the last update()"
            )
        gradients = [
            p.grad for group in optimizer.param_groups for p in group["params"] if p.grad is not None
        ]
        if any(gradient.dtype is float16 for gradient in gradients):
            raise ValueError("Attempting to unscale FP16 gradients; keep the parameters in float32")
        factor, overflows = self._scale.double().reciprocal().float(), self._scale.new_zeros((), dtype=bool_)
        for gradient in gradients:
            overflows = overflows | ~gradient.isfinite().all().to(overflows.device)
            gradient.mul_(factor.to(gradient.device))
        self._overflows[id(optimizer)] = overflows

    def step(self, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        """Unscales the gradients, and calls `optimizer.step` unless one is infinite or NaN."""
        if not self._enabled:
            return optimizer.step(*args, **kwargs)
        if "closure" in kwargs:
            raise RuntimeError("GradScaler.step: a closure is not supported")
        if id(optimizer) in self._stepped:
            raise RuntimeError("step() has already been called on this optimizer since the last update()")
        if id(optimizer) not in self._overflows:
            self.unscale_(optimizer)
        self._stepped.add(id(optimizer))
        if _C.is_tracing():
            from .._jit import state

            state.give_up("GradScaler.step lets data decide whether the optimizer steps; call it outside jit")
        return None if self._overflows[id(optimizer)] else optimizer.step(*args, **kwargs)

    @no_grad()
    def update(self, new_scale: float | Tensor | None = None) -> None:
        """Ends an iteration: shrinks the scale after an overflow, and grows it after enough without."""
        if not self._enabled:
            return
        if new_scale is not None:
            self._scale.copy_(new_scale.reshape(()) if isinstance(new_scale, Tensor) else new_scale)
        elif not self._overflows:
            raise AssertionError("GradScaler.update: no gradients were checked; call step() first")
        else:
            failed = sum(self._overflows.values(), self._scale.new_zeros((), dtype=int32)) > 0
            streak = (self._growth_tracker + 1).where(~failed, 0)
            is_due, grown = streak.eq(self._growth_interval), self._scale * self._growth_factor
            kept = grown.where(is_due & grown.isfinite(), self._scale)
            self._scale.copy_(kept.where(~failed, self._scale * self._backoff_factor))
            self._growth_tracker.copy_(streak.where(~is_due, 0))
        self._overflows.clear()
        self._stepped.clear()

    def is_enabled(self) -> bool:
        """Whether it does anything."""
        return self._enabled

    def get_scale(self) -> float:
        """The scale now; 1 if disabled."""
        return self._scale.item() if self._enabled else 1.0

    def get_growth_factor(self) -> float:
        """What the scale is multiplied by when it grows."""
        return self._growth_factor

    def set_growth_factor(self, new_factor: float) -> None:
        """Sets what the scale is multiplied by when it grows."""
        self._growth_factor = new_factor

    def get_backoff_factor(self) -> float:
        """What the scale is multiplied by after an overflow."""
        return self._backoff_factor

    def set_backoff_factor(self, new_factor: float) -> None:
        """Sets what the scale is multiplied by after an overflow."""
        self._backoff_factor = new_factor

    def get_growth_interval(self) -> int:
        """How many steps without an overflow make the scale grow."""
        return self._growth_interval

    def set_growth_interval(self, new_interval: int) -> None:
        """Sets how many steps without an overflow make the scale grow."""
        self._growth_interval = new_interval

    def state_dict(self) -> dict[str, Any]:
        """The scale and its settings; nothing if disabled."""
        if not self._enabled:
            return {}
        return {
            "scale": self.get_scale(),
            "growth_factor": self._growth_factor,
            "backoff_factor": self._backoff_factor,
            "growth_interval": self._growth_interval,
            "_growth_tracker": self._growth_tracker.item(),
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Takes what `state_dict` gave."""
        if not self._enabled:
            return
        if not state_dict:
            raise RuntimeError("GradScaler.load_state_dict: the state is empty, as a disabled scaler's is")
        self._scale.fill_(state_dict["scale"])
        self._growth_tracker.fill_(state_dict["_growth_tracker"])
        self._growth_factor, self._backoff_factor = state_dict["growth_factor"], state_dict["backoff_factor"]
        self._growth_interval = state_dict["growth_interval"]
