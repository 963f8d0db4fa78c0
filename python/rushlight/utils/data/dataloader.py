"""The loader, which draws keys from a sampler and gives batches."""

from __future__ import annotations

import itertools
import multiprocessing
from collections.abc import Iterable, Iterator
from multiprocessing.context import BaseContext
from typing import Any, Callable, Generic, TypeVar

from ...random import Generator
from ._utils.collate import default_collate, default_convert
from ._utils.iterators import (
    _BaseDataLoaderIter,
    _MultiProcessingDataLoaderIter,
    _SingleProcessDataLoaderIter,
)
from ._utils.worker import get_worker_info
from .dataset import Dataset as Dataset
from .dataset import IterableDataset
from .sampler import BatchSampler, RandomSampler, Sampler, SequentialSampler, _count_batches

__all__ = ["DataLoader", "default_collate", "default_convert", "get_worker_info"]

_T_co = TypeVar("_T_co", covariant=True)
# The constructor derives the samplers from these, so a later change would be silently ignored.
_FIXED = ("batch_size", "batch_sampler", "sampler", "drop_last", "dataset", "persistent_workers")


class _DatasetKind:
    Map = 0
    Iterable = 1


class _InfiniteConstantSampler(Sampler[None]):
    """The keys of an IterableDataset, which only count its samples."""

    def __iter__(self) -> Iterator[None]:
        return itertools.repeat(None)


def _refuse(conflicts: dict[str, Any]) -> None:
    for message, applies in conflicts.items():
        if applies:
            raise ValueError(f"DataLoader: {message}")


class DataLoader(Generic[_T_co]):
    """Iterates over a data set in batches.

    `sampler` or `shuffle` orders the keys, `batch_sampler` or `batch_size` groups them, and `collate_fn`
    joins their samples; with `batch_size=None` it gets them singly. `num_workers` processes do that work,
    each `prefetch_factor` batches ahead, and `persistent_workers` keeps them between epochs. `in_order=False`
    gives batches as they become ready. `timeout` limits the seconds of waiting for one.
    """

    __initialized = False

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[list[Any]] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], Any] | None = None,
        multiprocessing_context: Any = None,
        generator: Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
    ) -> None:
        is_stream = isinstance(dataset, IterableDataset)
        is_ordered = shuffle or sampler is not None
        _refuse(
            {
                f"num_workers must not be negative, but is {num_workers}": num_workers < 0,
                f"timeout must not be negative, but is {timeout}": timeout < 0,
                f"prefetch_factor must not be negative, but is {prefetch_factor}": (prefetch_factor or 0) < 0,
                "prefetch_factor needs num_workers > 0": not num_workers and prefetch_factor is not None,
                "persistent_workers needs num_workers > 0": not num_workers and persistent_workers,
                "an IterableDataset has its own order, so it takes no shuffle, sampler or batch_sampler": (
                    is_stream and (is_ordered or batch_sampler is not None)
                ),
                "give a sampler or shuffle=True, not both": shuffle and sampler is not None,
                "a batch_sampler takes the place of batch_size, shuffle, sampler and drop_last": (
                    batch_sampler is not None and (batch_size != 1 or is_ordered or drop_last)
                ),
                "drop_last needs a batch_size": batch_size is None and drop_last,
            }
        )
        if is_stream:
            sampler = _InfiniteConstantSampler()
        elif sampler is None:
            sampler = RandomSampler(dataset, generator=generator) if shuffle else SequentialSampler(dataset)
        if batch_sampler is not None:
            batch_size = None
        elif batch_size is not None:
            batch_sampler = BatchSampler(sampler, batch_size, drop_last)
        if collate_fn is None:
            collate_fn = default_convert if batch_sampler is None else default_collate

        self.dataset = dataset
        self._dataset_kind = _DatasetKind.Iterable if is_stream else _DatasetKind.Map
        self.batch_size = batch_size
        self.drop_last = drop_last
        self.sampler: Any = sampler
        self.batch_sampler: Any = batch_sampler
        self.generator = generator
        self.collate_fn = collate_fn
        self.num_workers = num_workers
        self.prefetch_factor = 2 if num_workers and prefetch_factor is None else prefetch_factor
        self.persistent_workers = persistent_workers
        self.timeout = timeout
        self.worker_init_fn = worker_init_fn
        self.multiprocessing_context = multiprocessing_context
        self.in_order = in_order
        self.pin_memory = pin_memory
        self.pin_memory_device = pin_memory_device
        self._iterator: Any = None
        self.__initialized = True

    @property
    def multiprocessing_context(self) -> Any:
        """How workers start: a context, or "fork", "spawn" or "forkserver". None is Python's default."""
        return self.__context

    @multiprocessing_context.setter
    def multiprocessing_context(self, context: Any) -> None:
        _refuse(
            {"multiprocessing_context needs num_workers > 0": context is not None and not self.num_workers}
        )
        if isinstance(context, str):
            methods = multiprocessing.get_all_start_methods()
            _refuse({f"multiprocessing_context {context!r} is not among {methods}": context not in methods})
            context = multiprocessing.get_context(context)
        if context is not None and not isinstance(context, BaseContext):
            raise TypeError(
                f"DataLoader: multiprocessing_context must be a context or its name, not {context!r}"
            )
        self.__context = context

    def __setattr__(self, name: str, value: Any) -> None:
        if self.__initialized and name in _FIXED:
            raise ValueError(
                f"{type(self).__name__}: {name} cannot change after construction; make a new loader"
            )
        super().__setattr__(name, value)

    @property
    def _auto_collation(self) -> bool:
        return self.batch_sampler is not None

    @property
    def _index_sampler(self) -> Any:
        return self.batch_sampler if self._auto_collation else self.sampler

    def _get_iterator(self) -> _BaseDataLoaderIter:
        return (
            _MultiProcessingDataLoaderIter(self) if self.num_workers else _SingleProcessDataLoaderIter(self)
        )

    def __iter__(self) -> _BaseDataLoaderIter:
        if not (self.persistent_workers and self.num_workers):
            return self._get_iterator()
        if self._iterator is not None and self._iterator._is_usable:
            self._iterator._reset()
        else:
            self._iterator = self._get_iterator()
        return self._iterator

    def __len__(self) -> int:
        if self._dataset_kind == _DatasetKind.Map:
            return len(self._index_sampler)
        return _count_batches(len(self.dataset), self.batch_size or 1, self.drop_last)
