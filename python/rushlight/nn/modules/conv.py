"""Convolutional layers."""

from __future__ import annotations

from typing import Any, Callable

from ..._tensor import Tensor
from .. import functional as F
from ..parameter import UninitializedParameter
from ._common import changed_settings, new_parameter, per_dimension, reset_projection, settings
from .lazy import LazyModuleMixin
from .module import Module

__all__ = [
    "Conv1d",
    "Conv2d",
    "Conv3d",
    "ConvTranspose1d",
    "ConvTranspose2d",
    "ConvTranspose3d",
    "LazyConv1d",
    "LazyConv2d",
    "LazyConv3d",
    "LazyConvTranspose1d",
    "LazyConvTranspose2d",
    "LazyConvTranspose3d",
]

_PADDING_MODES = ("zeros", "reflect", "replicate", "circular")


class _ConvNd(Module):
    """Libraries subclass this, with these arguments. The sizes are tuples."""

    transposed = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: tuple[int, ...],
        stride: tuple[int, ...],
        padding: Any,
        dilation: tuple[int, ...],
        transposed: bool,
        output_padding: tuple[int, ...],
        groups: int,
        bias: bool,
        padding_mode: str,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.kernel_size, self.stride, self.padding, self.dilation = kernel_size, stride, padding, dilation
        self.transposed, self.output_padding, self.padding_mode = transposed, output_padding, padding_mode
        self._check_settings()
        self._reversed_padding_repeated_twice = self._margins()
        self.weight = new_parameter(self._weight_shape(), device, dtype)
        self.register_parameter("bias", new_parameter((out_channels,), device, dtype, bias))
        self.reset_parameters()

    def _weight_shape(self) -> tuple[int, ...]:
        first, second = (self.in_channels, self.out_channels)[:: 1 if self.transposed else -1]
        return first, second // self.groups, *self.kernel_size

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

    def _margins(self) -> tuple[int, ...]:
        """The padding before and after each dimension, last dimension first, as `pad` takes it."""
        if self.padding == "same":
            totals = [step * (size - 1) for size, step in zip(self.kernel_size, self.dilation)]
        else:
            totals = (
                [0] * len(self.stride) if self.padding == "valid" else [2 * side for side in self.padding]
            )
        return tuple(side for total in reversed(totals) for side in (total // 2, total - total // 2))

    def extra_repr(self) -> str:
        zeros, ones = (0,) * len(self.stride), (1,) * len(self.stride)
        return (
            f"{self.in_channels}, {self.out_channels}, {settings(self, 'kernel_size', 'stride')}"
            + changed_settings(self, padding=zeros, dilation=ones, output_padding=zeros, groups=1)
            + (", bias=False" if self.bias is None else "")
            + changed_settings(self, padding_mode="zeros")
        )


class _Conv(_ConvNd):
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
        size, stride, dilation, extra = (
            per_dimension(each, self._rank) for each in (kernel_size, stride, dilation, 0)
        )
        padding = padding if isinstance(padding, str) else per_dimension(padding, self._rank)
        super().__init__(
            in_channels,
            out_channels,
            size,
            stride,
            padding,
            dilation,
            False,
            extra,
            groups,
            bias,
            padding_mode,
            device,
            dtype,
        )

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        padding = self.padding
        if self.padding_mode != "zeros":
            input, padding = F.pad(input, self._margins(), self.padding_mode), 0
        return self._convolve(input, weight, bias, self.stride, padding, self.dilation, self.groups)

    def forward(self, input: Tensor) -> Tensor:
        return self._conv_forward(input, self.weight, self.bias)


class Conv1d(_Conv):
    """A convolution of (N, C, L) inputs."""

    _rank = 1
    _convolve = staticmethod(F.conv1d)


class Conv2d(_Conv):
    """A convolution of (N, C, H, W) inputs."""

    _rank = 2
    _convolve = staticmethod(F.conv2d)


class Conv3d(_Conv):
    """A convolution of (N, C, D, H, W) inputs."""

    _rank = 3
    _convolve = staticmethod(F.conv3d)


class _ConvTransposeNd(_ConvNd):
    def _output_padding(
        self,
        input: Tensor,
        output_size: Any,
        stride: Any,
        padding: Any,
        kernel_size: Any,
        num_spatial_dims: int,
        dilation: Any = None,
    ) -> Any:
        """What gives the output this size. Libraries call it, with these arguments."""
        if output_size is None:
            return self.output_padding
        count = num_spatial_dims
        geometry = zip(input.shape[-count:], stride, padding, kernel_size, dilation or (1,) * count)
        least = [
            (length - 1) * step - 2 * side + gap * (size - 1) + 1
            for length, step, side, size, gap in geometry
        ]
        extra = [wanted - size for wanted, size in zip(output_size[-count:], least)]
        if len(output_size) not in (count, input.ndim) or not all(
            0 <= each < step for each, step in zip(extra, stride)
        ):
            raise ValueError(
                f"{self._get_name()}: for input {list(input.shape)}, output_size {list(output_size)} must be "
                f"at least {least}, and exceed that by less than stride {stride}"
            )
        return extra


class _ConvTranspose(_ConvTransposeNd):
    _rank: int
    _convolve: Callable[..., Tensor]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        output_padding: Any = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Any = 1,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        if padding_mode != "zeros" or isinstance(padding, str):
            raise ValueError(
                f"{type(self).__name__}: padding must be ints and padding_mode 'zeros', not "
                f"{padding!r} and {padding_mode!r}"
            )
        size, stride, padding, dilation, extra = (
            per_dimension(each, self._rank)
            for each in (kernel_size, stride, padding, dilation, output_padding)
        )
        super().__init__(
            in_channels,
            out_channels,
            size,
            stride,
            padding,
            dilation,
            True,
            extra,
            groups,
            bias,
            padding_mode,
            device,
            dtype,
        )

    def forward(self, input: Tensor, output_size: Any = None) -> Tensor:
        extra = self._output_padding(
            input, output_size, self.stride, self.padding, self.kernel_size, self._rank, self.dilation
        )
        return self._convolve(
            input, self.weight, self.bias, self.stride, self.padding, extra, self.groups, self.dilation
        )


class ConvTranspose1d(_ConvTranspose):
    """The transpose of a convolution, which enlarges (N, C, L) inputs by the stride."""

    _rank = 1
    _convolve = staticmethod(F.conv_transpose1d)


class ConvTranspose2d(_ConvTranspose):
    """The transpose of a convolution, which enlarges (N, C, H, W) inputs by the stride."""

    _rank = 2
    _convolve = staticmethod(F.conv_transpose2d)


class ConvTranspose3d(_ConvTranspose):
    """The transpose of a convolution, which enlarges (N, C, D, H, W) inputs by the stride."""

    _rank = 3
    _convolve = staticmethod(F.conv_transpose3d)


class _LazyConvXdMixin(LazyModuleMixin):
    def __init__(self: Any, out_channels: int, *args: Any, **kwargs: Any) -> None:
        """The other arguments are the ordinary layer's, from `kernel_size` on."""
        super().__init__(0, out_channels, *args, **kwargs)
        for name, known in list(self.named_parameters()):
            setattr(self, name, UninitializedParameter(device=known.device, dtype=known.dtype))

    def reset_parameters(self: Any) -> None:
        """Draws the initial values, once the sizes are known."""
        if self.in_channels and not self.has_uninitialized_params():
            reset_projection(self.weight, self.bias)

    def initialize_parameters(self: Any, input: Tensor, *args: Any, **kwargs: Any) -> None:
        if input.ndim - self._rank not in (1, 2):
            raise RuntimeError(
                f"{self._get_name()}: expected {self._rank + 1} or {self._rank + 2} dimensions, "
                f"not shape {list(input.shape)}"
            )
        self.in_channels = input.size(-self._rank - 1)
        self._check_settings()
        self._materialize(weight=self._weight_shape(), bias=(self.out_channels,))


class LazyConv1d(_LazyConvXdMixin, Conv1d):
    """A `Conv1d` that takes `in_channels` from its first input."""

    cls_to_become = Conv1d


class LazyConv2d(_LazyConvXdMixin, Conv2d):
    """A `Conv2d` that takes `in_channels` from its first input."""

    cls_to_become = Conv2d


class LazyConv3d(_LazyConvXdMixin, Conv3d):
    """A `Conv3d` that takes `in_channels` from its first input."""

    cls_to_become = Conv3d


class LazyConvTranspose1d(_LazyConvXdMixin, ConvTranspose1d):
    """A `ConvTranspose1d` that takes `in_channels` from its first input."""

    cls_to_become = ConvTranspose1d


class LazyConvTranspose2d(_LazyConvXdMixin, ConvTranspose2d):
    """A `ConvTranspose2d` that takes `in_channels` from its first input."""

    cls_to_become = ConvTranspose2d


class LazyConvTranspose3d(_LazyConvXdMixin, ConvTranspose3d):
    """A `ConvTranspose3d` that takes `in_channels` from its first input."""

    cls_to_become = ConvTranspose3d
