"""Turning a sampler's keys into a batch, in whichever process holds the data set."""

from __future__ import annotations

import itertools
from typing import Any, Callable, NamedTuple

from .... import _C
from ...._dtypes import int64
from ...._tensor import Tensor
from ..dataset import Subset, TensorDataset, _samples_of
from .collate import collate_tensor_fn, default_collate, default_collate_fn_map


class Source(NamedTuple):
    """What a loader takes its batches from."""

    dataset: Any
    is_stream: bool
    is_batched: bool
    collate_fn: Callable[[Any], Any]
    drop_last: bool


def _gathered_rows(dataset: Any, keys: Any) -> list[Tensor] | None:
    """What collating a TensorDataset's samples gives, with one operator a tensor. None for anything else."""
    while type(dataset) is Subset:
        dataset, keys = dataset.dataset, [dataset.indices[key] for key in keys]
    if type(dataset) is not TensorDataset or type(keys) is not list or set(map(type, keys)) != {int}:
        return None
    if default_collate_fn_map.get(Tensor) is not collate_tensor_fn:
        return None
    if not all(type(tensor) is Tensor and tensor.is_contiguous() for tensor in dataset.tensors):
        return None
    rows = _C.from_data(keys, int64)
    return [tensor[rows] for tensor in dataset.tensors]


class Fetcher:
    """Makes the batches of one epoch."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._stream: Any = iter(source.dataset) if source.is_stream else None

    def fetch(self, keys: Any) -> Any:
        """The batch for these keys. Of a stream's keys only the number matters; it ends in StopIteration."""
        dataset, is_stream, is_batched, collate_fn, drop_last = self._source
        if not is_batched:
            return collate_fn(next(self._stream) if is_stream else dataset[keys])
        if not is_stream:
            batch = _gathered_rows(dataset, keys) if collate_fn is default_collate else None
            return collate_fn(_samples_of(dataset, keys)) if batch is None else batch
        samples = list(itertools.islice(self._stream, len(keys)))
        if len(samples) < len(keys):
            self._stream = iter(())  # Some iterators start again when they are asked after their end.
            if drop_last or not samples:
                raise StopIteration
        return collate_fn(samples)
