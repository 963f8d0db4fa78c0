"""The gradients of convolutions, as functions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Callable

from .. import _C
from .._grad_mode import enable_grad
from .._tensor import Tensor
from ..autograd import grad


def _gradient(convolve: Callable[[Tensor], Tensor], size: Sequence[int], grad_output: Tensor) -> Tensor:
    differentiable = _C.is_grad_enabled()
    with enable_grad():
        zeros = grad_output.new_zeros(size).requires_grad_()  # A convolution is linear in each operand.
        return grad(convolve(zeros), zeros, grad_output, create_graph=differentiable)[0]


def _gradients_of(name: str) -> tuple[Callable[..., Tensor], Callable[..., Tensor]]:
    convolve = _C.operators[name]

    def of_input(
        input_size: Sequence[int],
        weight: Tensor,
        grad_output: Tensor,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
    ) -> Tensor:
        """The gradient of a convolution's input."""
        return _gradient(
            lambda input: convolve(input, weight, None, stride, padding, dilation, groups),
            input_size,
            grad_output,
        )

    def of_weight(
        input: Tensor,
        weight_size: Sequence[int],
        grad_output: Tensor,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
    ) -> Tensor:
        """The gradient of a convolution's weight."""
        return _gradient(
            lambda weight: convolve(input, weight, None, stride, padding, dilation, groups),
            weight_size,
            grad_output,
        )

    return of_input, of_weight


conv1d_input, conv1d_weight = _gradients_of("conv1d")
conv2d_input, conv2d_weight = _gradients_of("conv2d")
conv3d_input, conv3d_weight = _gradients_of("conv3d")
