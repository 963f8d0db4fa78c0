"""Functions that draw random tensors. Each consumes the generator's stream as PyTorch's does."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Callable

from . import _C, _complex, _dtypes
from ._batching import of_all_samples, room_for_draws
from ._creation import blank, choose_dtype, finish, make_like
from ._device import device_at, placed, placed_like
from ._dtypes import bool_, finfo, float32, float64, iinfo, int64, resolve_dtype
from ._gpu.draws import DeviceDraws
from ._shapes import order_of_strides, resolve_size
from .random import Generator, default_generator_of

if TYPE_CHECKING:
    from ._tensor import Tensor


class _MetaStream:
    """Stands in for a generator on the meta device, where nothing is drawn."""

    def _uniform(self, size: Sequence[int], dtype: _dtypes.dtype, *parameters: Any) -> Tensor:
        return _C.empty(size, dtype)

    _normal = _integers = _exponential = _uniform

    def _permutation(self, count: int) -> Tensor:
        return _C.empty((count,), int64)


def _stream(generator: Generator | None, beside: Any = None) -> Any:
    """What draws for the device of `beside`, or else for the one on which a tensor is being created."""
    if _C.is_creating_meta():
        return _MetaStream()
    place = _C.creation_place() if beside is None else max(beside._place, 0)
    if generator is None:
        generator = default_generator_of(device_at(place))
    elif not isinstance(generator, Generator):
        raise TypeError(f"generator must be a Generator, not {type(generator).__name__}")
    elif generator.device.type != device_at(place).type:
        raise RuntimeError(
            f"Expected a '{device_at(place).type}' device type for generator but found "
            f"'{generator.device.type}'; make it with Generator('{device_at(place).type}')"
        )
    return DeviceDraws(generator, place) if place else generator


def _floating(function: str, dtype: _dtypes.dtype) -> _dtypes.dtype:
    if not dtype.is_floating_point:
        raise NotImplementedError(f"{function}: expected a floating-point dtype, not {dtype}")
    return dtype


def _fill(target: Tensor, draw: Callable[[Sequence[int]], Tensor]) -> Tensor:
    """Writes `draw(size)` into `target` in the order of its memory."""
    if target.is_meta:
        return target
    stored = target if target._is_dense() else target.permute(order_of_strides(target.stride()))
    stored.copy_(draw(stored.shape))
    return target


def _blank_like(input: Tensor, dtype: Any, memory_format: Any) -> Tensor:
    made = make_like(input, lambda size: blank(size, resolve_dtype(dtype, input.dtype)), memory_format)
    return room_for_draws(made)


def _whole(number: Any) -> int:
    """`operator.index`, which leaves a symbolic int as it is."""
    return number if isinstance(number, int) else operator.index(number)


def _check_range(function: str, low: Any, high: Any, dtype: _dtypes.dtype) -> tuple[int, int]:
    low, high = _whole(low), _whole(high)
    if low >= high:
        raise RuntimeError(f"{function}: the lower bound {low} must be less than the upper bound {high}")
    if dtype is bool_:
        least, most = 0.0, 1.0
    else:
        limits = finfo(dtype) if dtype.is_floating_point else iinfo(dtype)
        least, most = limits.min, limits.max
    if low < least or high - 1 > most:
        raise RuntimeError(f"{function}: the range from {low} to {high} does not fit in {dtype}")
    return low, high


def _check_deviation(function: str, std: float) -> None:
    if not std >= 0:
        raise RuntimeError(f"{function}: std must not be negative, but is {std}")


def uniform_(
    self: Tensor, low: float = 0, to: float = 1, *, generator: Generator | None = None, **keywords: float
) -> Tensor:
    """Fills the tensor uniformly from the first argument, whose keyword is `from`, up to `to`."""
    low = keywords.pop("from", low)
    if keywords:
        raise TypeError(f"uniform_: unexpected argument {next(iter(keywords))!r}")
    if not low <= to or not to - low < math.inf:
        raise RuntimeError(f"uniform_: from={low} and to={to} must be finite and in order")
    if self.is_complex():
        uniform_(_complex.to_pairs(self), low, to, generator=generator)
        return self
    dtype = _floating("uniform_", self.dtype)
    return _fill(self, lambda size: _stream(generator, self)._uniform(size, dtype, low, to))


def normal_(self: Tensor, mean: float = 0, std: float = 1, *, generator: Generator | None = None) -> Tensor:
    """Fills the tensor from a normal distribution."""
    _check_deviation("normal_", std)
    if self.is_complex():
        normal_(_complex.to_pairs(self), mean, std * math.sqrt(0.5), generator=generator)
        return self
    dtype, dense = _floating("normal_", self.dtype), self._is_dense()
    return _fill(self, lambda size: _stream(generator, self)._normal(size, dtype, mean, std, dense))


def exponential_(self: Tensor, lambd: float = 1, *, generator: Generator | None = None) -> Tensor:
    """Fills the tensor from an exponential distribution with this rate."""
    if not lambd > 0:
        raise RuntimeError(f"exponential_: lambd must be positive, but is {lambd}")
    dtype = _floating("exponential_", self.dtype)
    return _fill(self, lambda size: _stream(generator, self)._exponential(size, dtype, lambd))


def _largest_exact_integer(dtype: _dtypes.dtype) -> int:
    if dtype.is_floating_point:
        return int(2 / finfo(dtype).eps)
    return 1 if dtype is bool_ else iinfo(dtype).max


def random_(self: Tensor, *bounds: int, to: int | None = None, generator: Generator | None = None) -> Tensor:
    """Fills the tensor with integers: `random_(to)`, `random_(from, to)`, or any that the dtype holds."""
    stream = _stream(generator, self)
    bounds = bounds if to is None else (*bounds, to)
    if len(bounds) > 2:
        raise TypeError(f"random_: expected at most two bounds, not {len(bounds)}")
    if (
        not bounds and self.dtype is int64 and not self.is_meta
    ):  # Here the upper bound does not fit in the dtype.
        if not self.is_cpu:
            return _fill(self, lambda size: stream._integers(size, int64, 0, 2**63 - 1))
        values = [stream._key() % 2**63 for _ in range(self.numel())]
        return _fill(self, lambda size: _C.from_data(values, int64).view(size))
    low, high = (0, *bounds)[-2:] if bounds else (0, _largest_exact_integer(self.dtype) + 1)
    low, high = _check_range("random_", low, high, self.dtype)
    return _fill(self, lambda size: stream._integers(size, self.dtype, low, high))


def bernoulli_(self: Tensor, p: Tensor | float = 0.5, *, generator: Generator | None = None) -> Tensor:
    """Sets each element to 1 with probability `p`, and otherwise to 0."""
    if self.is_meta:
        return self
    if isinstance(p, _C.TensorBase):
        p = p.detach()
        precision = float64 if p.dtype is float64 else float32
        valid = of_all_samples((p >= 0) & (p <= 1)).all().item()
    else:
        precision, valid = float64, 0 <= p <= 1
    if not valid:
        raise RuntimeError("bernoulli: probabilities must lie between 0 and 1")
    draws = make_like(self, lambda size: _stream(generator, self)._uniform(size, precision, 0.0, 1.0), None)
    return self.copy_(draws < p)


def bernoulli(
    input: Tensor, p: float | None = None, *, generator: Generator | None = None, out: Tensor | None = None
) -> Tensor:
    """Ones and zeros in `input`'s shape: 1 with probability `p`, which is by default `input` itself."""
    result = room_for_draws(input.new_empty(input.shape))
    return finish(bernoulli_(result, input if p is None else p, generator=generator), out=out)


@placed
def rand(
    *sizes: Any, size: Any = None, generator: Generator | None = None, dtype: Any = None, **options: Any
) -> Tensor:
    """Numbers drawn uniformly from 0 up to 1."""
    kind = choose_dtype(dtype, options)
    if kind.is_complex:
        return finish(uniform_(blank(resolve_size(sizes, size), kind), generator=generator), **options)
    kind = _floating("rand", kind)
    return finish(_stream(generator)._uniform(resolve_size(sizes, size), kind, 0.0, 1.0), **options)


@placed
def randn(
    *sizes: Any, size: Any = None, generator: Generator | None = None, dtype: Any = None, **options: Any
) -> Tensor:
    """Numbers drawn from the standard normal distribution."""
    kind = choose_dtype(dtype, options)
    if kind.is_complex:
        return finish(normal_(blank(resolve_size(sizes, size), kind), generator=generator), **options)
    kind = _floating("randn", kind)
    return finish(_stream(generator)._normal(resolve_size(sizes, size), kind, 0.0, 1.0, True), **options)


def _bounds(function: str, positional: Sequence[Any], low: Any, high: Any) -> tuple[Any, Any]:
    given = [bound for bound in (low, *positional, high) if bound is not None]
    if len(given) not in (1, 2) or (low is not None and len(given) == 1):
        raise TypeError(f"{function}: expected the bounds `high` or `low, high`, but got {given}")
    return (0, given[0]) if len(given) == 1 else (given[0], given[1])


@placed
def randint(
    *args: Any,
    low: int | None = None,
    high: int | None = None,
    size: Sequence[int] | None = None,
    generator: Generator | None = None,
    dtype: Any = None,
    **options: Any,
) -> Tensor:
    """`randint([low,] high, size)`: integers drawn uniformly from `low` up to but excluding `high`."""
    if size is None and args:
        args, size = args[:-1], args[-1]
    if not isinstance(size, (tuple, list)):
        raise TypeError("randint: the size must be a tuple, as in randint(0, 10, (3,))")
    kind = choose_dtype(dtype, options, int64)
    low, high = _check_range("randint", *_bounds("randint", args, low, high), kind)
    return finish(_stream(generator)._integers(size, kind, low, high), **options)


@placed
def randperm(n: int, *, generator: Generator | None = None, dtype: Any = None, **options: Any) -> Tensor:
    """The integers below `n` in a random order."""
    if n < 0:
        raise RuntimeError(f"randperm: n must not be negative, but is {n}")
    kind = choose_dtype(dtype, options, int64)
    if n - 1 > _largest_exact_integer(kind):
        raise RuntimeError(f"randperm: {kind} cannot hold every integer below {n}")
    return finish(_stream(generator)._permutation(_whole(n))._to_dtype(kind), **options)


@placed_like
def rand_like(
    input: Tensor,
    *,
    generator: Generator | None = None,
    dtype: Any = None,
    memory_format: Any = None,
    **options: Any,
) -> Tensor:
    """`rand` with `input`'s shape, dtype and layout."""
    return finish(uniform_(_blank_like(input, dtype, memory_format), generator=generator), **options)


@placed_like
def randn_like(
    input: Tensor,
    *,
    generator: Generator | None = None,
    dtype: Any = None,
    memory_format: Any = None,
    **options: Any,
) -> Tensor:
    """`randn` with `input`'s shape, dtype and layout."""
    return finish(normal_(_blank_like(input, dtype, memory_format), generator=generator), **options)


@placed_like
def randint_like(
    input: Tensor,
    *args: int,
    low: int | None = None,
    high: int | None = None,
    generator: Generator | None = None,
    dtype: Any = None,
    memory_format: Any = None,
    **options: Any,
) -> Tensor:
    """`randint_like(input, [low,] high)`: `randint` with `input`'s shape, dtype and layout."""
    bounds = _bounds("randint_like", args, low, high)
    return finish(random_(_blank_like(input, dtype, memory_format), *bounds, generator=generator), **options)


def normal(
    mean: Any,
    std: Any = 1.0,
    size: Sequence[int] | None = None,
    *,
    generator: Generator | None = None,
    dtype: Any = None,
    **options: Any,
) -> Tensor:
    """Normal draws. `mean` and `std` may be tensors; if both are numbers, `size` is needed."""
    if isinstance(std, _C.TensorBase):
        if std.numel():
            _check_deviation("normal", of_all_samples(std).min().item())
        spread = std.detach()
        centre = mean.detach() if isinstance(mean, _C.TensorBase) else mean
        like = spread + centre
        result = (
            _stream(generator, like)._normal(like.shape, _floating("normal", like.dtype), 0.0, 1.0, True)
            * spread
            + centre
        )
        return finish(result, **options)
    _check_deviation("normal", std)
    if isinstance(mean, _C.TensorBase):
        noise = _stream(generator, mean)._normal(mean.shape, _floating("normal", mean.dtype), 0.0, std, True)
        return finish(noise + mean.detach(), **options)
    if size is None:
        raise TypeError("normal: a size is needed when mean and std are both numbers")
    return _normal_of_size(mean, std, size, generator, dtype, **options)


@placed
def _normal_of_size(mean: Any, std: Any, size: Any, generator: Any, dtype: Any, **options: Any) -> Tensor:
    kind = _floating("normal", choose_dtype(dtype, options))
    return finish(_stream(generator)._normal(size, kind, mean, std, True), **options)


def _check_weights(weights: Tensor, num_samples: int, replacement: bool) -> None:
    if weights.ndim not in (1, 2):
        raise RuntimeError(f"multinomial: expected 1 or 2 dimensions, not shape {list(weights.shape)}")
    if not weights.dtype.is_floating_point:
        raise RuntimeError(f"multinomial: expected floating-point probabilities, not {weights.dtype}")
    if num_samples <= 0:
        raise RuntimeError(f"multinomial: num_samples must be positive, but is {num_samples}")
    if not replacement and num_samples > weights.size(-1):
        raise RuntimeError(
            f"multinomial: cannot draw {num_samples} of {weights.size(-1)} categories without replacement"
        )
    if not of_all_samples((weights >= 0) & (weights < math.inf)).all().item():
        raise RuntimeError("multinomial: the probabilities include inf, nan or a negative number")
    if not of_all_samples((weights > 0).any(-1)).all().item():
        raise RuntimeError("multinomial: the probabilities of a distribution are all zero")


def multinomial(
    input: Tensor,
    num_samples: int,
    replacement: bool = False,
    *,
    generator: Generator | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """Draws indices from each row of `input`, in proportion to its elements."""
    if out is not None and out.dtype is not int64:
        raise RuntimeError(f"multinomial: out= must be int64, but is {out.dtype}")
    weights = input.detach()
    _check_weights(weights, num_samples, replacement)
    if num_samples == 1 or not replacement:
        # In a race of exponential clocks with these rates, the order of arrival is a sample.
        race = weights / exponential_(
            _C.call_on_device(max(weights._place, 0), _blank_like, (weights, None, None), {}),
            generator=generator,
        )
        winners = race.argmax(-1, keepdim=True) if num_samples == 1 else race.topk(num_samples)[1]
        return finish(winners, out=out)
    totals = weights.reshape(-1, weights.size(-1))._to_dtype(float64).cumsum(-1)
    draws = (
        _stream(generator, totals)._uniform((totals.size(0), num_samples), float64, 0.0, 1.0) * totals[:, -1:]
    )
    return finish(_C.operators["searchsorted"](totals, draws).view(*weights.shape[:-1], num_samples), out=out)
