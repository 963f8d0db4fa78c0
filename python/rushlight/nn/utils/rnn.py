"""Batches of sequences of different lengths."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Optional

from ... import _C
from ..._creation import arange, as_tensor, tensor
from ..._dtypes import int64
from ..._tensor import Tensor

__all__ = [
    "PackedSequence",
    "invert_permutation",
    "pack_padded_sequence",
    "pack_sequence",
    "pad_packed_sequence",
    "pad_sequence",
    "unpack_sequence",
    "unpad_sequence",
]


class _Fields(NamedTuple):
    data: Tensor
    batch_sizes: Tensor
    sorted_indices: Optional[Tensor]  # noqa: UP045
    unsorted_indices: Optional[Tensor]  # noqa: UP045


def _converting(name: str) -> Any:
    def convert(self: PackedSequence, *args: Any, **kwargs: Any) -> PackedSequence:
        """The same sequences, with their data converted."""
        data = getattr(self.data, name)(*args, **kwargs)
        if data is self.data:
            return self
        orders = self.sorted_indices, self.unsorted_indices
        return type(self)(data, self.batch_sizes, *(o if o is None else o.to(data.device) for o in orders))

    return convert


class PackedSequence(_Fields):
    """Sequences without padding. `data` holds each step in turn, for the `batch_sizes[step]` longest ones."""

    def __new__(
        cls, data: Any, batch_sizes: Any = None, sorted_indices: Any = None, unsorted_indices: Any = None
    ) -> PackedSequence:
        if batch_sizes is None:
            data, batch_sizes = data
        if unsorted_indices is None:
            unsorted_indices = invert_permutation(sorted_indices)
        return super().__new__(cls, data, batch_sizes, sorted_indices, unsorted_indices)

    to, cpu, cuda, pin_memory = map(_converting, ("to", "cpu", "cuda", "pin_memory"))
    double, float, half, long, int = map(_converting, ("double", "float", "half", "long", "int"))

    @property
    def is_cuda(self) -> bool:
        """Whether the data is on a GPU."""
        return self.data.is_cuda

    def is_pinned(self) -> bool:
        """Whether the data is in page-locked memory."""
        return self.data.is_pinned()


def invert_permutation(permutation: Tensor | None) -> Tensor | None:
    """The order that undoes this one."""
    return None if permutation is None else permutation.argsort()


def _places(batch_sizes: list[int], device: Any) -> tuple[Tensor, Tensor]:
    """The step and the rank by length of each row of packed data."""
    steps = [step for step, size in enumerate(batch_sizes) for _ in range(size)]
    ranks = [rank for size in batch_sizes for rank in range(size)]
    return tensor(steps, dtype=int64, device=device), tensor(ranks, dtype=int64, device=device)


def pack_padded_sequence(
    input: Tensor, lengths: Tensor | Sequence[int], batch_first: bool = False, enforce_sorted: bool = True
) -> PackedSequence:
    """Drops the padding of (time, batch, ...). With `enforce_sorted` the longest must come first."""
    given = as_tensor(lengths, dtype=int64, device="cpu")
    padded = input.transpose(0, 1) if batch_first else input
    if padded.ndim < 2 or input.numel() == 0 or given.shape != padded.shape[1:2]:
        raise RuntimeError(
            f"pack_padded_sequence: input {list(input.shape)} must not be empty, and needs a "
            f"length for each sequence; got {given.tolist()}"
        )
    listed = given.tolist()
    if min(listed) < 1 or max(listed) > padded.size(0):
        raise RuntimeError(
            f"pack_padded_sequence: lengths must lie between 1 and {padded.size(0)}, but are {listed}"
        )
    if enforce_sorted and listed != sorted(listed, reverse=True):
        raise RuntimeError(
            f"pack_padded_sequence: lengths {listed} must not rise; or pass enforce_sorted=False"
        )
    order = None if enforce_sorted else given.argsort(descending=True).to(input.device)
    sizes = [sum(length > step for length in listed) for step in range(max(listed))]
    steps, ranks = _places(sizes, input.device)
    return PackedSequence(
        padded[steps, ranks if order is None else order[ranks]], tensor(sizes, device="cpu"), order
    )


def pad_packed_sequence(
    sequence: PackedSequence,
    batch_first: bool = False,
    padding_value: float = 0.0,
    total_length: int | None = None,
) -> tuple[Tensor, Tensor]:
    """The reverse of `pack_padded_sequence`: the padded batch, and the lengths."""
    data, sizes = sequence.data, sequence.batch_sizes.tolist()
    if total_length is not None and total_length < len(sizes):
        raise ValueError(
            f"pad_packed_sequence: total_length {total_length} is less than the longest length, {len(sizes)}"
        )
    padded = data.new_full((total_length or len(sizes), sizes[0], *data.shape[1:]), padding_value)
    padded[_places(sizes, data.device)] = data
    padded = padded.transpose(0, 1) if batch_first else padded
    lengths = (sequence.batch_sizes[:, None] > arange(sizes[0], device="cpu")).sum(0)
    if (order := sequence.unsorted_indices) is None:
        return padded, lengths
    return padded.index_select(0 if batch_first else 1, order), lengths[order.cpu()]


def pad_sequence(
    sequences: Iterable[Tensor],
    batch_first: bool = False,
    padding_value: float = 0.0,
    padding_side: str = "right",
) -> Tensor:
    """Stacks sequences into (time, batch, ...), padding each to the longest."""
    listed = list(sequences)
    if not listed or padding_side not in ("left", "right"):
        raise RuntimeError(
            "pad_sequence: needs a sequence, and padding_side 'left' or 'right'; got "
            f"{len(listed)} and {padding_side!r}"
        )
    longest, first = max(each.size(0) for each in listed), listed[0]

    def padded(sequence: Tensor) -> Tensor:
        parts = [
            sequence.to(first.dtype),
            first.new_full((longest - sequence.size(0), *first.shape[1:]), padding_value),
        ]
        return _C.operators["cat"](parts if padding_side == "right" else parts[::-1])

    return _C.operators["stack"](list(map(padded, listed)), 0 if batch_first else 1)


def unpad_sequence(padded_sequences: Tensor, lengths: Tensor, batch_first: bool = False) -> list[Tensor]:
    """The reverse of `pad_sequence`."""
    rows = padded_sequences.unbind(0 if batch_first else 1)
    return [row[:length].clone() for row, length in zip(rows, as_tensor(lengths).tolist())]


def pack_sequence(sequences: Sequence[Tensor], enforce_sorted: bool = True) -> PackedSequence:
    """Packs a list of sequences."""
    return pack_padded_sequence(
        pad_sequence(sequences), [each.size(0) for each in sequences], False, enforce_sorted
    )


def unpack_sequence(packed_sequences: PackedSequence) -> list[Tensor]:
    """The reverse of `pack_sequence`."""
    return unpad_sequence(*pad_packed_sequence(packed_sequences))
