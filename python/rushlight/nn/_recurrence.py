"""Runs one direction of one recurrent layer over a sequence."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from .. import _C
from .._creation import arange, tensor
from .._dtypes import float64
from .._tensor import Tensor
from .functional._operators import _ops

# Each run adds once to the weight's gradient. Where it is unrolled, each length gets a plan of its own.
_LONGEST_RUN = 256
_LONGEST_UNROLLED_RUN = 48

State = tuple[Tensor, ...]  # The hidden state, and for an LSTM the cell.


class Cell(NamedTuple):
    """The kind and the weights of a recurrent cell."""

    mode: str
    weight_ih: Tensor
    weight_hh: Tensor
    bias_ih: Tensor | None = None
    bias_hh: Tensor | None = None
    weight_hr: Tensor | None = None

    def project(self, input: Tensor) -> Tensor:
        """The input's share of the gates, for all steps at once."""
        bias = self.bias_ih
        if self.mode != "GRU" and self.bias_hh is not None:
            bias = self.bias_hh if bias is None else bias + self.bias_hh
        return _ops["linear"](input, self.weight_ih, bias).to(self.weight_hh.dtype)

    def steps(self, projected: Tensor, state: State, reverse: bool = False) -> tuple[Tensor, State]:
        """Every step's hidden state, and the last state."""
        if self.mode == "LSTM":
            outputs, *last = _ops["_lstm_steps"](projected, self.weight_hh, *state, reverse)
        elif self.mode == "GRU":
            outputs, *last = _ops["_gru_steps"](projected, self.weight_hh, *state, self.bias_hh, reverse)
        else:
            outputs, *last = _ops["_rnn_steps"](
                projected, self.weight_hh, *state, reverse, self.mode == "RNN_RELU"
            )
        if self.weight_hr is not None:  # There is then only one step.
            last[0] = _ops["linear"](last[0], self.weight_hr).to(projected.dtype)
            outputs = last[0].unsqueeze(0)
        return outputs, tuple(last)

    def over_padded(self, input: Tensor, state: State, reverse: bool) -> tuple[Tensor, State]:
        """Runs over [time, batch, features]."""
        outputs, state = self._in_runs(self.project(input), state, reverse)
        # The tape may hold these, and the caller may write to what it gets.
        return outputs.clone() if outputs.requires_grad else outputs, state

    def _has_routine(self) -> bool:
        return self.mode in ("LSTM", "GRU") and self.weight_hh.dtype != float64 and self.weight_hr is None

    def _in_runs(self, projected: Tensor, state: State, reverse: bool) -> tuple[Tensor, State]:
        longest = (
            _LONGEST_RUN if self._has_routine() else _LONGEST_UNROLLED_RUN if self.weight_hr is None else 1
        )
        order = -1 if reverse else 1
        if projected.size(0) <= longest:
            return self.steps(projected, state, reverse)
        parts = []
        for run in projected.split(longest)[::order]:
            outputs, state = self.steps(run, state, reverse)
            parts.append(outputs)
        return _ops["cat"](parts[::order]), state

    def over_packed(
        self, data: Tensor, batch_sizes: Sequence[int], state: State, reverse: bool
    ) -> tuple[Tensor, State]:
        """Runs over a packed sequence. The rows that a step lacks keep their state."""
        if _C.is_recording() and self._has_routine():
            return self._through_padding(self.project(data), batch_sizes, state, reverse)
        spans = [(len(list(steps)), batch) for batch, steps in itertools.groupby(batch_sizes)]
        blocks = self.project(data).split([steps * batch for steps, batch in spans])
        parts, order = [], -1 if reverse else 1
        for block, span in list(zip(blocks, spans))[::order]:
            batch = span[1]
            outputs, moved = self._in_runs(
                block.unflatten(0, span), tuple(each[:batch] for each in state), reverse
            )
            state = tuple(_ops["cat"]([new, old[batch:]]) for new, old in zip(moved, state))
            parts.append(outputs.flatten(0, 1))
        return _ops["cat"](parts[::order]), state

    def _through_padding(
        self, projected: Tensor, batch_sizes: Sequence[int], state: State, reverse: bool
    ) -> tuple[Tensor, State]:
        """Computes steps that no sequence has, but records the same operators whatever the lengths are."""
        device, count = projected.device, projected.size(0)
        sizes = tensor(batch_sizes, device=device)
        steps, ranks = arange(len(sizes), device=device).unsqueeze(1), arange(batch_sizes[0], device=device)
        present = ranks < sizes.unsqueeze(1)
        last_steps = present.sum(0) - 1
        rows = (sizes.cumsum(0) - sizes)[(last_steps - steps).clamp_min(0) if reverse else steps] + ranks
        # A shut input gate and an open forget gate carry an LSTM's cell to the end.
        gates = tensor([-math.inf, math.inf, 0, 0] if self.mode == "LSTM" else [0, 0, 0], device=device)
        idle = gates.to(projected.dtype).repeat_interleave(self.weight_hh.size(1))
        padded = projected[rows.where(present, 0)].where(present.unsqueeze(2), idle)
        outputs, state = self._in_runs(padded, state, False)
        places = sizes.new_zeros(count + 1)
        places[rows.where(present, count)] = steps * len(ranks) + ranks
        return outputs.flatten(0, 1)[places[:count]], (outputs[last_steps, ranks], *state[1:])
