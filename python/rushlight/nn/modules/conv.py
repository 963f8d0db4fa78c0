"""Convolutional layers."""

from __future__ import annotations

from typing import Any, Callable

from ..._tensor import Tensor
from .. import functional as F
from ._common import changed_settings, new_parameter, per_dimension, reset_projection, settings
from .module import Module

__all__ = ["Conv1d", "Conv2d"]

_PADDING_MODES = ("zeros", "reflect", "replicate", "circular")


class _ConvNd(Module):
    _rank: int
    _convolve: Callable[..., Tensor]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.kernel_size = per_dimension(kernel_size, self._rank)
        self.stride, self.dilation = per_dimension(stride, self._rank), per_dimension(dilation, self._rank)
        self.padding: Any = padding if isinstance(padding, str) else per_dimension(padding, self._rank)
        self.padding_mode = padding_mode
        self._check_settings()
        self.weight = new_parameter((out_channels, in_channels // groups, *self.kernel_size), device, dtype)
        self.register_parameter("bias", new_parameter((out_channels,), device, dtype, bias))
        self.reset_parameters()

    def _check_settings(self) -> None:
        name = self._get_name()
        if self.groups <= 0 or self.in_channels % self.groups or self.out_channels % self.groups:
            channels = settings(self, "in_channels", "out_channels")
            raise ValueError(f"{name}: groups={self.groups} must be positive and divide both of {channels}")
        if self.padding_mode not in _PADDING_MODES:
            raise ValueError(
                f"{name}: padding_mode must be one of {_PADDING_MODES}, not {self.padding_mode!r}"
            )
        if isinstance(self.padding, str) and self.padding not in ("same", "valid"):
            raise ValueError(f"{name}: padding must be ints, 'same' or 'valid', not {self.padding!r}")
        if self.padding == "same" and any(step != 1 for step in self.stride):
            raise ValueError(f"{name}: padding='same' needs a stride of 1, not {self.stride}")

    def reset_parameters(self) -> None:
        """Draws the initial values."""
        reset_projection(self.weight, self.bias)

    def _margins(self) -> list[int]:
        """The padding before and after each dimension, last dimension first, as `pad` takes it."""
        if self.padding == "same":
            totals = [step * (size - 1) for size, step in zip(self.kernel_size, self.dilation)]
        else:
            totals = [0] * self._rank if self.padding == "valid" else [2 * side for side in self.padding]
        return [side for total in reversed(totals) for side in (total // 2, total - total // 2)]

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        padding = self.padding
        if self.padding_mode != "zeros":
            input, padding = F.pad(input, self._margins(), self.padding_mode), 0
        return self._convolve(input, weight, bias, self.stride, padding, self.dilation, self.groups)

    def forward(self, input: Tensor) -> Tensor:
        return self._conv_forward(input, self.weight, self.bias)

    def extra_repr(self) -> str:
        return (
            f"{self.in_channels}, {self.out_channels}, {settings(self, 'kernel_size', 'stride')}"
            + changed_settings(self, padding=(0,) * self._rank, dilation=(1,) * self._rank, groups=1)
            + (", bias=False" if self.bias is None else "")
            + changed_settings(self, padding_mode="zeros")
        )


class Conv1d(_ConvNd):
    """A convolution of (N, C, L) inputs."""

    _rank = 1
    _convolve = staticmethod(F.conv1d)


class Conv2d(_ConvNd):
    """A convolution of (N, C, H, W) inputs."""

    _rank = 2
    _convolve = staticmethod(F.conv2d)
