"""Orders in which to visit a data set. Each draws from the random stream when, and as, PyTorch's does."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any, Generic, TypeVar

from ..._creation import as_tensor
from ..._dtypes import float64
from ..._sampling import multinomial, randint, randperm
from ...random import Generator, default_generator

__all__ = [
    "BatchSampler",
    "RandomSampler",
    "Sampler",
    "SequentialSampler",
    "SubsetRandomSampler",
    "WeightedRandomSampler",
]

_T_co = TypeVar("_T_co", covariant=True)
_DRAWN_TOGETHER = 32  # With replacement. It shows in a generator's state when an epoch stops early.


def _draw_seed(generator: Generator | None = None) -> int:
    return (default_generator if generator is None else generator)._key() % 2**63


def _check_count(owner: object, name: str, value: Any, hint: str = "") -> None:
    if not isinstance(value, int) or isinstance(value, bool) or value <= 0:
        raise ValueError(f"{type(owner).__name__}: {name} must be a positive int, not {name}={value!r}{hint}")


def _check_flag(owner: object, name: str, value: Any, error: type[Exception] = ValueError) -> None:
    if not isinstance(value, bool):
        raise error(f"{type(owner).__name__}: {name} must be True or False, not {value!r}")


class Sampler(Generic[_T_co]):
    """The keys of one epoch. Subclasses define `__iter__`, and `__len__` if the loader needs a length."""

    def __init__(self, data_source: Any = None) -> None:
        """Older subclasses pass their data set here, where it has no use."""

    def __iter__(self) -> Iterator[_T_co]:
        raise NotImplementedError(f"{type(self).__name__} does not define __iter__")


class SequentialSampler(Sampler[int]):
    """Every index in order."""

    def __init__(self, data_source: Sized) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self.data_source)))

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(Sampler[int]):
    """Indices in a random order: by default, each of them once."""

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: Generator | None = None,
    ) -> None:
        self.data_source = data_source
        self.replacement = replacement
        self._num_samples = num_samples
        self.generator = generator
        _check_flag(self, "replacement", replacement, TypeError)
        _check_count(self, "num_samples", self.num_samples, "; the data set is empty" * (num_samples is None))

    @property
    def num_samples(self) -> int:
        """The length of an epoch."""
        return len(self.data_source) if self._num_samples is None else self._num_samples

    def __iter__(self) -> Iterator[int]:
        size = len(self.data_source)
        generator = Generator().manual_seed(_draw_seed()) if self.generator is None else self.generator
        piece = _DRAWN_TOGETHER if self.replacement else size
        whole, rest = divmod(self.num_samples, piece)
        # The last piece is drawn even if it is empty.
        for count in itertools.chain(itertools.repeat(piece, whole), [rest]):
            if self.replacement:
                yield from randint(size, (count,), generator=generator, device="cpu").tolist()
            else:
                yield from randperm(size, generator=generator, device="cpu")[:count].tolist()

    def __len__(self) -> int:
        return self.num_samples


class SubsetRandomSampler(Sampler[int]):
    """The given indices in a random order."""

    def __init__(self, indices: Sequence[int], generator: Generator | None = None) -> None:
        self.indices = indices
        self.generator = generator

    def __iter__(self) -> Iterator[int]:
        for position in randperm(len(self.indices), generator=self.generator, device="cpu").tolist():
            yield self.indices[position]

    def __len__(self) -> int:
        return len(self.indices)


class WeightedRandomSampler(Sampler[int]):
    """Indices drawn in proportion to their weights."""

    def __init__(
        self,
        weights: Sequence[float],
        num_samples: int,
        replacement: bool = True,
        generator: Generator | None = None,
    ) -> None:
        _check_count(self, "num_samples", num_samples)
        _check_flag(self, "replacement", replacement)
        self.weights = as_tensor(weights, dtype=float64)
        if self.weights.ndim != 1:
            raise ValueError(
                f"WeightedRandomSampler: give one weight a sample, not shape {list(self.weights.shape)}"
            )
        self.num_samples = num_samples
        self.replacement = replacement
        self.generator = generator

    def __iter__(self) -> Iterator[int]:
        yield from multinomial(
            self.weights, self.num_samples, self.replacement, generator=self.generator
        ).tolist()

    def __len__(self) -> int:
        return self.num_samples


def _count_batches(samples: int, batch_size: int, drop_last: bool) -> int:
    return samples // batch_size if drop_last else -(-samples // batch_size)


class BatchSampler(Sampler[list[int]]):
    """Another sampler's keys, in lists of `batch_size`. `drop_last` omits a shorter list at the end."""

    def __init__(self, sampler: Iterable[Any], batch_size: int, drop_last: bool) -> None:
        _check_count(self, "batch_size", batch_size)
        _check_flag(self, "drop_last", drop_last)
        self.sampler: Any = sampler
        self.batch_size = batch_size
        self.drop_last = drop_last

    def __iter__(self) -> Iterator[list[int]]:
        keys = iter(self.sampler)
        while batch := list(itertools.islice(keys, self.batch_size)):
            if self.drop_last and len(batch) < self.batch_size:
                return
            yield batch

    def __len__(self) -> int:
        return _count_batches(len(self.sampler), self.batch_size, self.drop_last)
