"""Layers that normalise each channel over the batch."""

from __future__ import annotations

from typing import Any

from ..._creation import empty, zeros
from ..._dtypes import int64
from ..._tensor import Tensor
from .. import functional as F
from ..parameter import UninitializedBuffer, UninitializedParameter
from ._common import new_parameter, reset_affine, settings
from .lazy import LazyModuleMixin
from .module import Module

__all__ = [
    "BatchNorm1d",
    "BatchNorm2d",
    "BatchNorm3d",
    "LazyBatchNorm1d",
    "LazyBatchNorm2d",
    "LazyBatchNorm3d",
    "SyncBatchNorm",
]

_PER_CHANNEL = ("weight", "bias", "running_mean", "running_var")


class _NormBase(Module):
    _version = 2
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
        self.register_buffer(
            "num_batches_tracked", empty((), dtype=int64, device=device) if track_running_stats else None
        )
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

    def _check_input_dim(self, input: Tensor) -> None:
        if input.ndim not in self._ranks:
            expected = " or ".join(map(str, self._ranks))
            raise ValueError(
                f"{self._get_name()}: expected {expected} dimensions, not shape {list(input.shape)}"
            )

    def _load_from_state_dict(
        self, state_dict: dict[str, Any], prefix: str, *args: Any, **kwargs: Any
    ) -> None:
        if self.num_batches_tracked is not None:  # Many published checkpoints have no counter.
            count = self.num_batches_tracked
            state_dict.setdefault(
                prefix + "num_batches_tracked", zeros((), dtype=int64) if count.is_meta else count
            )
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)

    def extra_repr(self) -> str:
        return (
            f"{self.num_features}, {settings(self, 'eps', 'momentum', 'affine')}, "
            f"bias={self.bias is not None}, {settings(self, 'track_running_stats')}"
        )


class _BatchNorm(_NormBase):
    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        mean, variance, momentum = self.running_mean, self.running_var, self.momentum
        if self.training and not self.track_running_stats:
            mean = variance = None
        elif self.training and self.num_batches_tracked is not None:
            self.num_batches_tracked.add_(1)
            if momentum is None:  # A plain average of all batches.
                momentum = 1 / self.num_batches_tracked.to(mean.dtype)
        return self._normalize(input, mean, variance, 0.0 if momentum is None else momentum)

    def _normalize(self, input: Tensor, mean: Any, variance: Any, momentum: Any) -> Tensor:
        from_batch = self.training or mean is None
        return F.batch_norm(input, mean, variance, self.weight, self.bias, from_batch, momentum, self.eps)


class BatchNorm1d(_BatchNorm):
    """Batch normalisation of (N, C) or (N, C, L) inputs. In eval mode it uses its running statistics."""

    _ranks = (2, 3)


class BatchNorm2d(_BatchNorm):
    """Batch normalisation of (N, C, H, W) inputs. In eval mode it uses its running statistics."""

    _ranks = (4,)


class BatchNorm3d(_BatchNorm):
    """Batch normalisation of (N, C, D, H, W) inputs. In eval mode it uses its running statistics."""

    _ranks = (5,)


class SyncBatchNorm(_BatchNorm):
    """Batch normalisation that trains on the statistics of all ranks' batches together."""

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        process_group: Any = None,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(num_features, eps, momentum, affine, track_running_stats, device, dtype, bias=bias)
        self.process_group = process_group

    def _check_input_dim(self, input: Tensor) -> None:
        if input.ndim < 2:
            raise ValueError(f"SyncBatchNorm: expected at least 2 dimensions, not shape {list(input.shape)}")

    def _normalize(self, input: Tensor, mean: Any, variance: Any, momentum: Any) -> Tensor:
        from ... import distributed

        if (
            not (self.training and distributed.is_initialized())
            or distributed.get_world_size(self.process_group) < 2
        ):
            return super()._normalize(input, mean, variance, momentum)
        from ...distributed._batch_norm import batch_norm_over_ranks

        return batch_norm_over_ranks(self, input, mean, variance, momentum)

    @classmethod
    def convert_sync_batchnorm(cls, module: Module, process_group: Any = None) -> Module:
        """Replaces each batch norm in `module` by one of this class that has the same tensors."""
        result = module
        if isinstance(module, _BatchNorm):
            result = SyncBatchNorm(
                module.num_features,
                module.eps,
                module.momentum,
                module.affine,
                module.track_running_stats,
                process_group,
            )
            result._parameters.update(module._parameters)
            result._buffers.update(module._buffers)
            result.training = module.training
        for name, child in list(module.named_children()):
            result.add_module(name, cls.convert_sync_batchnorm(child, process_group))
        return result


class _LazyNormBase(LazyModuleMixin, _NormBase):
    def __init__(
        self,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(0, eps, momentum, affine, track_running_stats, device, dtype, bias=bias)
        for name in _PER_CHANNEL:
            if getattr(self, name) is not None:
                kind = UninitializedParameter if name in self._parameters else UninitializedBuffer
                setattr(self, name, kind(device=device, dtype=dtype))

    def reset_parameters(self) -> None:
        if not self.has_uninitialized_params():
            super().reset_parameters()

    def _channels_of(self, input: Tensor) -> int:
        return input.size(1)

    def initialize_parameters(self, input: Tensor) -> None:
        self._check_input_dim(input)
        self.num_features = self._channels_of(input)
        self._materialize(**dict.fromkeys(_PER_CHANNEL, (self.num_features,)))


class LazyBatchNorm1d(_LazyNormBase, _BatchNorm):
    """A `BatchNorm1d` that takes `num_features` from its first input."""

    cls_to_become = BatchNorm1d
    _ranks = BatchNorm1d._ranks


class LazyBatchNorm2d(_LazyNormBase, _BatchNorm):
    """A `BatchNorm2d` that takes `num_features` from its first input."""

    cls_to_become = BatchNorm2d
    _ranks = BatchNorm2d._ranks


class LazyBatchNorm3d(_LazyNormBase, _BatchNorm):
    """A `BatchNorm3d` that takes `num_features` from its first input."""

    cls_to_become = BatchNorm3d
    _ranks = BatchNorm3d._ranks
