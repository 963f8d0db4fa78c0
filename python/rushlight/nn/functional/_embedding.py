"""Looking up rows of a table."""

from __future__ import annotations

from ..._creation import arange, ones_like
from ..._tensor import Tensor
from ._operators import _ops

__all__ = ["embedding", "embedding_bag", "one_hot"]


def one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    """A new last dimension that holds 1 at each class. By default it ends at the greatest class."""
    return _ops["one_hot"](tensor, tensor.max().long().item() + 1 if num_classes == -1 else num_classes)


def _limit_rows(weight: Tensor, input: Tensor, max_norm: float, norm_type: float) -> None:
    table, ids = weight.detach(), input.flatten()
    rows = _ops["embedding"](ids, table)
    norms = rows.norm(norm_type, 1, True)
    table[ids] = rows.where(~(norms > max_norm), rows * (max_norm / (norms + 1e-7)))


def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """The rows of weight that input names. The row at padding_idx gets no gradient.

    Those longer than max_norm are first shortened in place. The gradient is dense, even with `sparse`.
    """
    if max_norm is not None:
        _limit_rows(weight, input, max_norm, norm_type)
    rows = _ops["embedding"](input, weight, padding_idx)
    if not scale_grad_by_freq:
        return rows
    ids = input.flatten().long()
    counts = ids.new_zeros(weight.size(0)).index_add(0, ids, ones_like(ids))
    return _ops["_scale_gradient"](rows, 1 / counts[input].unsqueeze(-1).double())


def _bag_of_each(input: Tensor, offsets: Tensor | None, include_last_offset: bool) -> tuple[Tensor, int]:
    """The bag of each element of the flattened input, and the number of bags. One more takes the rest."""
    if input.ndim == 2 and offsets is None:
        return arange(input.size(0), device=input.device)[:, None].expand(input.shape).flatten(), input.size(
            0
        )
    if input.ndim != 1 or offsets is None or offsets.ndim != 1:
        raise ValueError(
            "embedding_bag: give a 2-d input alone, or a 1-d one with 1-d offsets; input has "
            f"shape {list(input.shape)}"
        )
    if include_last_offset and offsets.size(0) == 0:
        raise RuntimeError("embedding_bag: include_last_offset needs at least one offset")
    return _ops["_bags_from_offsets"](offsets, input.size(0)), offsets.size(0) - include_last_offset


def _greatest_in_bags(rows: Tensor, bags: Tensor, count: int) -> Tensor:
    """The first greatest element of each bag alone gets the gradient."""
    values, total = rows.detach(), rows.size(0)
    bags = bags[:, None].expand(rows.shape)
    peaks = values.new_zeros(count, rows.size(1)).scatter_reduce(0, bags, values, "amax", include_self=False)
    places = arange(total, device=rows.device)[:, None].where(~(values < peaks.gather(0, bags)), total)
    winners = places.new_full(peaks.shape, total).scatter_reduce(0, bags, places, "amin")
    return _ops["pad"](rows, (0, 0, 0, 1)).gather(0, winners)


def embedding_bag(
    input: Tensor,
    weight: Tensor,
    offsets: Tensor | None = None,
    max_norm: float | None = None,
    norm_type: float = 2,
    scale_grad_by_freq: bool = False,
    mode: str = "mean",
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Tensor:
    """The 'sum', 'mean' or 'max' of the embeddings in each bag: a row of input, or the run from an offset."""
    if mode not in ("sum", "mean", "max"):
        raise ValueError(f"embedding_bag: mode must be 'sum', 'mean' or 'max', not {mode!r}")
    if mode == "max" and (scale_grad_by_freq or sparse):
        raise ValueError("embedding_bag: mode 'max' takes neither scale_grad_by_freq nor sparse")
    if weight.ndim != 2:
        raise ValueError(f"embedding_bag: weight must be a matrix, but has shape {list(weight.shape)}")
    bags, count = _bag_of_each(input, offsets, include_last_offset)
    ids = input.flatten()
    rows = embedding(ids, weight, padding_idx, max_norm, norm_type, scale_grad_by_freq)
    rows = rows.float() if rows.dtype.itemsize < 4 else rows
    if per_sample_weights is not None:
        if per_sample_weights.shape != input.shape:
            raise ValueError(
                f"embedding_bag: per_sample_weights {list(per_sample_weights.shape)} must have the "
                f"shape of input {list(input.shape)}"
            )
        if mode != "sum":
            raise NotImplementedError(f"embedding_bag: per_sample_weights needs mode 'sum', not {mode!r}")
        rows = rows * per_sample_weights.flatten()[:, None].to(rows.dtype)
    if padding_idx is not None:
        bags = bags.where(ids != padding_idx % weight.size(0), count)
    if mode == "max":
        return _greatest_in_bags(rows, bags, count + 1)[:count].to(weight.dtype)
    totals = rows.new_zeros(count + 1, rows.size(1)).index_add(0, bags, rows)[:count]
    if mode == "mean":
        totals = totals / bags.new_zeros(count + 1).index_add(0, bags, ones_like(bags))[:count, None].clamp(
            min=1
        )
    return totals.to(weight.dtype)
