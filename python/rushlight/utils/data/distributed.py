"""Dividing a data set among the processes that train together."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Iterator
from typing import Any, TypeVar

from ..._sampling import randperm
from ...random import Generator
from .sampler import Sampler, _count_batches

__all__ = ["DistributedSampler"]

_T_co = TypeVar("_T_co", covariant=True)


def _process_group() -> Any:
    group = sys.modules.get("rushlight.distributed")
    if group is None or not group.is_initialized():
        raise ValueError("DistributedSampler: no process group is initialized; give num_replicas and rank")
    return group


class DistributedSampler(Sampler[_T_co]):
    """One process's share of the indices. Shares are equally long: a few indices repeat, or are dropped."""

    def __init__(
        self,
        dataset: Any,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
    ) -> None:
        self.num_replicas = _process_group().get_world_size() if num_replicas is None else num_replicas
        self.rank = _process_group().get_rank() if rank is None else rank
        if not 0 <= self.rank < self.num_replicas:
            raise ValueError(
                f"DistributedSampler: rank {self.rank} is not among {self.num_replicas} replicas"
            )
        self.dataset = dataset
        self.shuffle = shuffle
        self.seed = seed
        self.drop_last = drop_last
        self.epoch = 0
        self.num_samples = _count_batches(len(dataset), self.num_replicas, drop_last)
        self.total_size = self.num_samples * self.num_replicas

    def __iter__(self) -> Iterator[Any]:
        order: Any = range(len(self.dataset))
        if self.shuffle:
            generator = Generator().manual_seed(self.seed + self.epoch)
            order = randperm(len(order), generator=generator, device="cpu").tolist()
        return itertools.islice(itertools.cycle(order), self.rank, self.total_size, self.num_replicas)

    def __len__(self) -> int:
        return self.num_samples

    def set_epoch(self, epoch: int) -> None:
        """Call this before each epoch, or every epoch has the same order."""
        self.epoch = epoch
