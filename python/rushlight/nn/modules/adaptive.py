"""A softmax over many classes that spends less on the rare ones."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from ... import _C
from ..._tensor import Tensor
from .container import ModuleList, Sequential
from .linear import Linear
from .module import Module

__all__ = ["AdaptiveLogSoftmaxWithLoss"]


class _ASMoutput(NamedTuple):
    output: Tensor
    loss: Tensor


class AdaptiveLogSoftmaxWithLoss(Module):
    """Scores the classes below the first cutoff directly, and each later cluster through a narrower layer."""

    def __init__(
        self,
        in_features: int,
        n_classes: int,
        cutoffs: Sequence[int],
        div_value: float = 4.0,
        head_bias: bool = False,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.cutoffs = [*cutoffs, n_classes]
        if len(self.cutoffs) < 2 or not all(
            low < high == int(high) for low, high in zip([0, *cutoffs], self.cutoffs)
        ):
            raise ValueError(
                f"AdaptiveLogSoftmaxWithLoss: cutoffs {cutoffs} must be rising integers between 0 "
                f"and {n_classes}"
            )
        self.in_features, self.n_classes, self.div_value, self.head_bias = (
            in_features,
            n_classes,
            div_value,
            head_bias,
        )
        self.shortlist_size, self.n_clusters = self.cutoffs[0], len(self.cutoffs) - 1
        self.head_size = self.shortlist_size + self.n_clusters
        self.head = Linear(in_features, self.head_size, head_bias, device, dtype)
        self.tail = ModuleList()
        for depth, (low, high) in enumerate(zip(self.cutoffs, self.cutoffs[1:]), 1):
            width = int(in_features // div_value**depth)
            self.tail.append(
                Sequential(
                    Linear(in_features, width, False, device, dtype),
                    Linear(width, high - low, False, device, dtype),
                )
            )

    def reset_parameters(self) -> None:
        """Draws the initial values."""
        for layer in self.modules():
            if isinstance(layer, Linear):
                layer.reset_parameters()

    def forward(self, input_: Tensor, target_: Tensor) -> _ASMoutput:
        """The log-probability of each target, and their negated mean."""
        if target_.ndim > 1 or input_.shape[:-1] != target_.shape:
            raise RuntimeError(
                f"AdaptiveLogSoftmaxWithLoss: input {list(input_.shape)} needs a target for each "
                f"row, not {list(target_.shape)}"
            )
        input, target = input_.reshape(-1, input_.size(-1)), target_.reshape(-1)
        in_head, within = target, input.new_zeros(target.shape)
        for cluster, (low, high, tail) in enumerate(zip(self.cutoffs, self.cutoffs[1:], self.tail)):
            member = (target >= low) & ((target < high) | (high == self.n_classes))
            rows = member.nonzero()[:, 0]
            if rows.numel():  # An unused cluster must get no gradient, or optimizers would move it.
                chosen = tail(input[rows]).log_softmax(1).gather(1, target[rows, None] - low)
                within = within.index_copy(0, rows, chosen[:, 0])
                in_head = in_head.masked_fill(member, self.shortlist_size + cluster)
        output = within + self.head(input).log_softmax(1).gather(1, in_head[:, None])[:, 0]
        return _ASMoutput(output.reshape(target_.shape), -output.mean())

    def log_prob(self, input: Tensor) -> Tensor:
        """The log-probabilities of all classes."""
        shortlist, *clusters = (
            self.head(input).log_softmax(1).split([self.shortlist_size, *[1] * self.n_clusters], 1)
        )
        rest = [tail(input).log_softmax(1) + cluster for tail, cluster in zip(self.tail, clusters)]
        return _C.operators["cat"]([shortlist, *rest], 1)

    def predict(self, input: Tensor) -> Tensor:
        """The likeliest class of each row."""
        return self.log_prob(input).argmax(1)
