"""Connectionist temporal classification."""

from __future__ import annotations

from collections.abc import Sequence
from math import inf

from ..._creation import arange, as_tensor
from ..._tensor import Tensor
from ...amp.autocast_mode import _in_float32
from ._operators import _ops
from ._reduction import reducer

__all__ = ["ctc_loss"]


def _lengths(name: str, given: Tensor | Sequence[int], batch: int, most: int) -> list[int]:
    lengths = as_tensor(given).flatten().tolist()
    if len(lengths) != batch or not all(isinstance(each, int) and 0 <= each <= most for each in lengths):
        raise RuntimeError(f"ctc_loss: {name} must be {batch} integers from 0 to {most}, but is {lengths}")
    return lengths


def _states(targets: Tensor, lengths: list[int], blank: int) -> Tensor:
    """Each row's labels with a blank before, between and after them."""
    if targets.ndim == 1 and sum(lengths) != targets.size(0):
        raise RuntimeError(
            f"ctc_loss: target_lengths sum to {sum(lengths)}, but targets has {targets.size(0)} elements"
        )
    counts, places = targets.new_tensor(lengths)[:, None], arange(max(lengths), device=targets.device)
    present = places < counts
    if targets.ndim == 1:
        labels = targets[(counts.cumsum(0) - counts + places).where(present, 0)]
    else:
        labels = targets[:, : max(lengths)]
    states = targets.new_full((len(lengths), 2 * max(lengths) + 1), blank)
    states[:, 1::2] = labels.where(present, blank)
    return states


@_in_float32
def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Tensor | Sequence[int],
    target_lengths: Tensor | Sequence[int],
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Tensor:
    """The negated log-probability of all alignments of targets with log_probs [time, batch, classes]."""
    combined = reducer("ctc_loss", reduction)
    if log_probs.ndim == 2:
        options = input_lengths, target_lengths, blank, reduction, zero_infinity
        return ctc_loss(log_probs.unsqueeze(1), targets, *options).reshape(())
    if (
        log_probs.ndim != 3
        or log_probs.numel() == 0
        or targets.ndim not in (1, 2)
        or not 0 <= blank < log_probs.size(2)
    ):
        raise RuntimeError(
            f"ctc_loss: log_probs {list(log_probs.shape)} must be [time, batch, classes] with blank {blank} "
            f"among the classes, and targets {list(targets.shape)} 1-d or 2-d"
        )
    time, batch, _ = log_probs.shape
    durations = _lengths("input_lengths", input_lengths, batch, time)
    lengths = _lengths("target_lengths", target_lengths, batch, targets.size(-1))
    states = _states(targets.long().to(log_probs.device), lengths, blank)
    counts, places = states.new_tensor(lengths), arange(states.size(1), device=states.device)
    active = arange(time, device=states.device)[:, None, None] < states.new_tensor(durations)[:, None]
    may_skip = states != states.roll(2, 1)
    emitted = log_probs.gather(2, states.expand(time, *states.shape))
    paths = log_probs.new_zeros(()).where(places == 0, -inf).expand(states.shape)
    for emission, running in zip(emitted[: max(durations)], active):
        paths = _ops["_advance_paths"](paths, emission, may_skip, running)
    ends = paths.where((places - 2 * counts[:, None] + 1) // 2 == 0, -inf)
    possible = (ends != -inf).any(1)
    losses = -ends.where(possible[:, None], 0).logsumexp(1)
    # PyTorch's gradient has this term too, whose value is 0. It vanishes when log_softmax made log_probs.
    mass = log_probs.exp().where(active, 0).sum((0, 2))
    losses = (losses + (mass - mass.detach())).where(possible, 0 if zero_infinity else inf)
    return combined(losses / counts.clamp(min=1) if reduction == "mean" else losses)
