"""The `vmap` calls in progress, and the passage between a batch and the sample that stands for it."""

from __future__ import annotations

import contextlib
import itertools
import math
import threading
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Callable, NamedTuple

from . import _C
from ._complex import from_pairs
from ._dtypes import int64

if TYPE_CHECKING:
    from ._tensor import Tensor

_numbers = itertools.count(1)
level_of = _C.level_of


def _sample_of(batch: Tensor, level: int) -> Tensor:
    sample = _C.sample_of(batch, level)
    return from_pairs(sample) if batch.dtype.is_complex else sample


def batch_of(sample: Tensor) -> Tensor:
    """What a sample stands for."""
    batch = _C.batch_of(sample)
    return from_pairs(batch) if sample.dtype.is_complex else batch


class Level(NamedTuple):
    """One `vmap` call. A later one has a higher number."""

    number: int
    batch_size: int
    randomness: str

    @staticmethod
    def fresh(batch_size: int, randomness: str) -> Level:
        return Level(next(_numbers), batch_size, randomness)

    def __enter__(self) -> Level:
        running.levels = (*running.levels, self)
        return self

    def __exit__(self, *exception: object) -> None:
        running.levels = running.levels[:-1]

    @contextlib.contextmanager
    def left(self) -> Iterator[None]:
        """Steps outside this call for a while, to work on its batches."""
        inside, running.levels = (
            running.levels,
            tuple(each for each in running.levels if each.number < self.number),
        )
        try:
            yield
        finally:
            running.levels = inside

    def sample(self, batch: Tensor, dim: int | None = 0) -> Tensor:
        """The tensor that stands for each position of `dim`. With None, all samples share `batch`."""
        return batch if dim is None else _sample_of(batch.movedim(dim, 0) if dim else batch, self.number)

    def holds(self, value: Any) -> bool:
        """Whether a value differs between this call's samples."""
        return level_of(value) == self.number

    def batch(self, sample: Tensor) -> Tensor:
        """Every sample's value, along a new first dimension."""
        return batch_of(sample) if self.holds(sample) else sample.expand(self.batch_size, *sample.shape)

    def unwrapped(self, values: Iterable[Any]) -> list[Any]:
        """Batches in place of this call's samples. All other values stay."""
        return [batch_of(value) if self.holds(value) else value for value in values]


class _Running(threading.local):
    levels: tuple[Level, ...] = ()


running = _Running()


def innermost_level(values: Iterable[Any]) -> Level | None:
    """The latest `vmap` call to which any of the values belongs."""
    sample: Any = max(values, key=level_of, default=None)
    number = level_of(sample)
    if not number:
        return None
    return next(
        (level for level in running.levels if level.number == number),
        Level(number, batch_of(sample).size(0), "error"),
    )


def of_all_samples(tensor: Any) -> Tensor:
    """The elements that a tensor has in every sample, which can be read for a check."""
    while level_of(tensor):
        tensor = batch_of(tensor)
    return tensor


def batched_like(fresh: Tensor, model: Tensor) -> Tensor:
    """A new tensor, repeated for each sample that `model` stands for so that each can write to its own."""
    wanted, present = level_of(model), level_of(fresh)
    if not wanted:
        return fresh
    if present > wanted:
        batch = batched_like(batch_of(fresh), model)
    else:
        models = batch_of(model)
        batch = (
            batch_of(fresh)
            if present == wanted
            else fresh.detach().expand(models.size(0), *fresh.shape).clone()
        )
        batch = batched_like(batch, models)
    return _sample_of(batch, max(wanted, present)).requires_grad_(fresh.requires_grad)


def _differing_levels() -> list[Level]:
    """The running calls whose samples each get random numbers of their own, outermost first."""
    if any(level.randomness == "error" for level in running.levels):
        raise RuntimeError(
            "vmap: the function draws random numbers; pass randomness='different' to give each sample its "
            "own, or randomness='same' to share them"
        )
    return [level for level in running.levels if level.randomness == "different"]


def drawn_for_samples(draw: Callable[[Sequence[int]], Tensor], size: Sequence[int]) -> Tensor:
    """`draw(size)`, with the randomness that the running calls ask for."""
    levels = _differing_levels()
    result = draw((*(level.batch_size for level in levels), *size))
    for level in levels:
        result = level.sample(result)
    return result


def room_for_draws(blank: Tensor) -> Tensor:
    """A new tensor, repeated for the samples that will each write random numbers of their own to it."""
    if not running.levels:
        return blank
    return batched_like(blank, drawn_for_samples(lambda size: _C.empty(size, blank.dtype), ()))


class PlainDraws(_C.Generator):
    """A generator's own draws. It is a Python class so that `jit` can watch them."""


class DrawsForSamples(PlainDraws):
    """Gives the draws the randomness that the running calls ask for."""

    def _permutation(self, count: int) -> Tensor:
        draw = super()._permutation

        def several(size: Sequence[int]) -> Tensor:
            return _C.operators["stack"]([draw(count) for _ in range(math.prod(size[:-1]))]).view(size)

        return drawn_for_samples(several, (count,)) if running.levels else draw(count)

    def _key(self) -> Any:
        if running.levels and _differing_levels():
            return self._integers((), int64, 0, 2**63 - 1)
        return super()._key()


def _by_size(name: str) -> Callable[..., Tensor]:
    def method(self: PlainDraws, size: Sequence[int], *args: Any) -> Tensor:
        draw = getattr(PlainDraws, name)
        if not running.levels:
            return draw(self, size, *args)
        return drawn_for_samples(lambda whole: draw(self, whole, *args), size)

    return method


def _by_parameters(name: str) -> Callable[..., Tensor]:
    def method(self: PlainDraws, *parameters: Tensor) -> Tensor:
        def draw(_: Sequence[int]) -> Tensor:
            batches = list(parameters)
            for level in reversed(_differing_levels()):
                batches = [level.batch(each).contiguous() for each in batches]
            return getattr(PlainDraws, name)(self, *batches)

        return drawn_for_samples(draw, ())

    return method


for _name in ("_uniform", "_normal", "_integers", "_exponential"):
    setattr(DrawsForSamples, _name, _by_size(_name))
for _name in ("_gamma", "_poisson", "_binomial"):
    setattr(DrawsForSamples, _name, _by_parameters(_name))
