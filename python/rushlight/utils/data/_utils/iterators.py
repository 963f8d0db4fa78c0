"""One pass over a loader, in this process or through workers."""

from __future__ import annotations

import collections
import multiprocessing
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ..sampler import _draw_seed
from .fetch import Fetcher, Source
from .pin_memory import pin_memory
from .pool import Pool
from .worker import Failure, Signal

if TYPE_CHECKING:
    from ..dataloader import DataLoader

_NO_KEYS = object()


class _BaseDataLoaderIter(Iterator[Any]):
    def __init__(self, loader: DataLoader[Any]) -> None:
        self._source = Source(
            loader.dataset,
            bool(loader._dataset_kind),
            loader._auto_collation,
            loader.collate_fn,
            loader.drop_last,
        )
        self._pins = loader.pin_memory
        self._index_sampler = loader._index_sampler
        self._sampler_iter = iter(self._index_sampler)
        self._base_seed = _draw_seed(loader.generator)  # Drawn without workers too, as PyTorch does.

    def __len__(self) -> int:
        return len(self._index_sampler)

    def __next__(self) -> Any:
        batch = self._next_batch()
        return pin_memory(batch) if self._pins else batch

    def _next_batch(self) -> Any:
        raise NotImplementedError

    def __getstate__(self) -> Any:
        raise NotImplementedError("a DataLoader's iterator cannot be pickled or copied; the loader can")


class _SingleProcessDataLoaderIter(_BaseDataLoaderIter):
    def __init__(self, loader: DataLoader[Any]) -> None:
        super().__init__(loader)
        if loader.timeout:
            raise AssertionError("DataLoader: a timeout needs worker processes; set num_workers")
        self._fetcher = Fetcher(self._source)

    def _next_batch(self) -> Any:
        return self._fetcher.fetch(next(self._sampler_iter))


class _MultiProcessingDataLoaderIter(_BaseDataLoaderIter):
    """Workers take turns, and each has `prefetch_factor` tasks in hand."""

    def __init__(self, loader: DataLoader[Any]) -> None:
        super().__init__(loader)
        if not loader.prefetch_factor:
            raise AssertionError("DataLoader: prefetch_factor must be at least 1")
        self._prefetch_factor = loader.prefetch_factor
        self._timeout, self._in_order, self._persistent = (
            loader.timeout,
            loader.in_order,
            loader.persistent_workers,
        )
        context = loader.multiprocessing_context or multiprocessing
        self._pool = Pool(context, loader.num_workers, self._source, loader.worker_init_fn, self._base_seed)
        self._workers = self._pool.processes
        self._awaited: collections.deque[int] = collections.deque()  # The worker of each task, oldest first.
        # False while the count of tasks and the channels disagree, and after an interruption there.
        self._is_consistent = True
        self._prefetch()

    @property
    def _is_usable(self) -> bool:
        return self._is_consistent and self._pool.close.alive

    def _prefetch(self) -> None:
        self._sampler_iter = iter(self._index_sampler)
        for turn in range(self._prefetch_factor * len(self._workers)):
            self._assign(turn % len(self._workers), next(self._sampler_iter, _NO_KEYS))

    def _assign(self, index: int, task: Any) -> None:
        if task is not _NO_KEYS:
            self._is_consistent = False
            self._pool.send(index, task)
            self._awaited.append(index)
            self._is_consistent = True

    def _take(self) -> tuple[int, Any]:
        """The next packet, and the worker that sent it."""
        try:
            index = self._pool.wait([self._awaited[0]] if self._in_order else self._awaited, self._timeout)
        except TimeoutError:
            raise RuntimeError(
                f"DataLoader timed out after {self._timeout} seconds, "
                f"waiting for a batch from worker {self._awaited[0]}"
            ) from None
        self._is_consistent = False
        packet = self._pool.receive(index)
        self._awaited.remove(index)
        self._is_consistent = True
        return index, packet

    def _reset(self) -> None:
        """Starts another epoch on the same workers."""
        for index in range(len(self._workers)):
            self._assign(index, Signal.NEW_EPOCH)
        while self._awaited:
            self._take()[1].discard()
        self._prefetch()

    def _next_batch(self) -> Any:
        if not self._is_consistent or (self._awaited and not self._is_usable):
            raise RuntimeError("DataLoader: this pass ended in a fault or an interruption; start a new one")
        while self._awaited:
            index, packet = self._take()
            batch = None
            try:
                batch = packet.open()
            finally:
                if batch is not Signal.STREAM_ENDED:
                    self._assign(index, next(self._sampler_iter, _NO_KEYS))
            if isinstance(batch, Failure):
                raise batch.as_exception()
            if batch is not Signal.STREAM_ENDED:
                return batch
        if not self._persistent:
            self._shutdown_workers()
        raise StopIteration

    def _shutdown_workers(self) -> None:
        self._pool.close()
