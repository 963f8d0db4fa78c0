"""Layers that normalise each channel over the batch."""

from __future__ import annotations

from typing import Any

from ..._creation import empty
from ..._dtypes import int64
from ..._tensor import Tensor
from .. import functional as F
from ._common import new_parameter, reset_affine, settings
from .module import Module

__all__ = ["BatchNorm1d", "BatchNorm2d", "BatchNorm3d"]


class _BatchNorm(Module):
    _ranks: tuple[int, ...]

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__()
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        size = (num_features,)
        self.register_parameter("weight", new_parameter(size, device, dtype, affine))
        self.register_parameter("bias", new_parameter(size, device, dtype, affine and bias))
        for name in ("running_mean", "running_var"):
            self.register_buffer(
                name, empty(size, device=device, dtype=dtype) if track_running_stats else None
            )
        self.register_buffer("num_batches_tracked", empty((), dtype=int64) if track_running_stats else None)
        self.reset_parameters()

    def reset_running_stats(self) -> None:
        """Forgets the batches seen so far."""
        if self.track_running_stats:
            self.running_mean.zero_()
            self.running_var.fill_(1)
            self.num_batches_tracked.zero_()

    def reset_parameters(self) -> None:
        """Forgets the statistics, and sets the scale to 1 and the shift to 0."""
        self.reset_running_stats()
        reset_affine(self.weight, self.bias)

    def forward(self, input: Tensor) -> Tensor:
        if input.ndim not in self._ranks:
            expected = " or ".join(map(str, self._ranks))
            raise ValueError(
                f"{self._get_name()}: expected {expected} dimensions, not shape {list(input.shape)}"
            )
        mean, variance, momentum = self.running_mean, self.running_var, self.momentum
        if self.training and not self.track_running_stats:
            mean = variance = None
        elif self.training and self.num_batches_tracked is not None:
            self.num_batches_tracked.add_(1)
            if momentum is None:  # A plain average of all batches.
                momentum = 1 / self.num_batches_tracked.item()
        from_batch = self.training or mean is None
        return F.batch_norm(
            input, mean, variance, self.weight, self.bias, from_batch, momentum or 0.0, self.eps
        )

    def _load_from_state_dict(
        self, state_dict: dict[str, Any], prefix: str, *args: Any, **kwargs: Any
    ) -> None:
        if self.num_batches_tracked is not None:  # Many published checkpoints have no counter.
            state_dict.setdefault(prefix + "num_batches_tracked", self.num_batches_tracked)
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)

    def extra_repr(self) -> str:
        return (
            f"{self.num_features}, {settings(self, 'eps', 'momentum', 'affine')}, "
            f"bias={self.bias is not None}, {settings(self, 'track_running_stats')}"
        )


class BatchNorm1d(_BatchNorm):
    """Batch normalisation of (N, C) or (N, C, L) inputs. In eval mode it uses its running statistics."""

    _ranks = (2, 3)


class BatchNorm2d(_BatchNorm):
    """Batch normalisation of (N, C, H, W) inputs. In eval mode it uses its running statistics."""

    _ranks = (4,)


class BatchNorm3d(_BatchNorm):
    """Batch normalisation of (N, C, D, H, W) inputs. In eval mode it uses its running statistics."""

    _ranks = (5,)
