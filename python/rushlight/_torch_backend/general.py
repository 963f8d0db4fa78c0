"""Lowerings of arithmetic, views, creation and indexing."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any, Callable

import torch
import torch._inductor.inductor_prims  # It defines prims::fma.

import rushlight

from .. import _C
from .._jit import symbolic
from .._tensor import Tensor
from ..nn import functional
from .table import LOWERINGS, lowers, overloads_of

_ops = _C.operators
_NO_END = 2**62

# These take the same arguments in both libraries.
_ALIKE = """
    abs acos acosh add addcdiv addcmul addmm all amax amin aminmax any argmax argmin asin asinh atan atan2
    atanh baddbmm bitwise_and bitwise_left_shift bitwise_not bitwise_or bitwise_right_shift bitwise_xor bmm
    cat ceil clamp clamp_max clamp_min copysign cos cosh cummax cummin cumprod cumsum diagonal digamma div
    dot eq erf erfc erfinv exp exp2 expand expm1 flip floor floor_divide fmax fmin fmod gather ge gelu gt
    hypot index_add index_copy index_fill index_select isinf isnan le lerp lgamma log log10 log1p log2
    logical_and logical_not logical_or logical_xor logsumexp lt masked_fill max maximum mean min minimum mm
    mul mv nan_to_num ne neg permute pow prod reciprocal relu remainder repeat roll round rsqrt scatter_add
    select sigmoid sign signbit sin sinh sort sqrt squeeze stack sub sum t tan tanh topk transpose tril triu
    true_divide trunc unbind unsqueeze where
"""
for _name in _ALIKE.split():
    lowers(_name)(_ops[_name])
for _name in ("hardsigmoid", "hardswish", "hardtanh", "leaky_relu", "mish", "silu", "softplus"):
    lowers(_name)(getattr(functional, _name))
for _name in ("var", "std", "var_mean", "std_mean"):
    lowers(f"{_name}.correction")(_ops[_name])
lowers("scatter.src scatter.value")(_ops["scatter"])
lowers("scatter_reduce.two")(_ops["scatter_reduce"])
lowers("linalg_vector_norm")(rushlight.linalg.vector_norm)
lowers("rsub")(lambda x, other, alpha=None: rushlight.rsub(x, other, alpha=alpha))
lowers("sgn")(_ops["sign"])
lowers("__lshift__")(_ops["bitwise_left_shift"])
lowers("__rshift__")(_ops["bitwise_right_shift"])

# What a compiled optimizer sends.
lowers("prims::fma")(lambda a, b, c: a * b + c)
_FOR_EACH = "abs add addcdiv addcmul div lerp maximum mul neg pow reciprocal rsqrt sqrt sub"
for _name in _FOR_EACH.split():
    lowers(f"_foreach_{_name}")(getattr(rushlight, f"_foreach_{_name}"))

lowers("view.default _unsafe_view")(_ops["reshape"])
lowers("alias detach")(lambda x: x)
lowers("split.Tensor split_with_sizes")(_ops["split"])
lowers("clone lift_fresh_copy")(lambda x: x._clone())
lowers("_to_copy prims::convert_element_type")(lambda x, dtype: x._to_dtype(dtype))
lowers("copy.default")(lambda x, source, non_blocking=False: _ops["_assignment"](x, source))
lowers("constant_pad_nd")(lambda x, pad, value=0: _ops["pad"](x, pad, "constant", value))

# Views that show each element once, and all views.
WHOLE_VIEWS = set(
    overloads_of("view.default _unsafe_view alias detach permute t transpose squeeze unsqueeze")
)
VIEWS = WHOLE_VIEWS | set(
    overloads_of("expand select slice.Tensor split.Tensor split_with_sizes unbind diagonal")
)


@lowers("slice.Tensor")
def sliced(x: Tensor, dim: int = 0, start: Any = None, end: Any = None, step: Any = 1) -> Tensor:
    if type(end) is int and end >= _NO_END:
        end = None
    return x[(*[slice(None)] * (dim % x.ndim), slice(start, end, step))]


def _scattering(part_of: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def scatter(x: Tensor, source: Tensor, *where: Any) -> Tensor:
        result = x._clone()
        part_of(result, *where).copy_(source)
        return result

    return scatter


def _spreading(part_of: Callable[..., Tensor]) -> Callable[..., Tensor]:
    scatter = _scattering(part_of)
    return lambda gradient, size, *where: scatter(_ops["_full"](size, 0, gradient.dtype), gradient, *where)


for _name, _part_of in ("slice", sliced), ("select", _ops["select"]), ("diagonal", _ops["diagonal"]):
    lowers(f"{_name}_scatter")(_scattering(_part_of))
    lowers(f"{_name}_backward")(_spreading(_part_of))

# An operator that has a `layout` argument is always told its result's dtype.
lowers("arange")(rushlight.arange)
lowers("full.default")(_ops["_full"])
lowers("full_like")(lambda x, value, dtype: _ops["_full"](x.shape, value, dtype))
lowers("new_full")(lambda x, size, value, dtype: _ops["_full"](size, value, dtype))
lowers("scalar_tensor")(lambda value, dtype: _ops["_full"]((), value, dtype))
lowers("fill.Scalar")(lambda x, value: _ops["_full"](x.shape, value, x.dtype))
lowers("fill.Tensor")(_ops["_assignment"])
lowers("zeros empty empty_strided empty_permuted")(lambda size, *_, dtype: _ops["_full"](size, 0, dtype))
lowers("zeros_like empty_like")(lambda x, dtype: _ops["_full"](x.shape, 0, dtype))
lowers("new_zeros new_empty new_empty_strided")(lambda x, size, *_, dtype: _ops["_full"](size, 0, dtype))
lowers("ones")(lambda size, dtype: _ops["_full"](size, 1, dtype))
lowers("ones_like")(lambda x, dtype: _ops["_full"](x.shape, 1, dtype))
lowers("new_ones")(lambda x, size, dtype: _ops["_full"](size, 1, dtype))


def _is_mask(index: Tensor) -> bool:
    return index.dtype in (rushlight.bool, rushlight.uint8)


def _addresses(indices: Sequence[Tensor | None]) -> tuple[list[Tensor], list[int]]:
    given = {dim: index for dim, index in enumerate(indices) if index is not None}
    if any(map(_is_mask, given.values())):
        raise NotImplementedError("a mask selects a number of elements that depends on data")
    return list(given.values()), list(given)


@lowers("index.Tensor _unsafe_index.Tensor")
def _index(x: Tensor, indices: Sequence[Tensor | None]) -> Tensor:
    return _ops["_index"](x, *_addresses(indices))


@lowers("index_put.default _unsafe_index_put")
def _index_put(x: Tensor, indices: Sequence[Any], values: Tensor, accumulate: bool = False) -> Tensor:
    *skipped, last = indices
    if values.ndim == 0 and last is not None and _is_mask(last) and all(each is None for each in skipped):
        mask = last[(..., *[None] * (x.ndim - len(skipped) - last.ndim))] != 0
        return _ops["where"](mask, x + values if accumulate else values, x)
    return _ops["_index_put"](x, *_addresses(indices), values, accumulate)


SIZE_QUERIES = set(overloads_of("sym_size.int sym_numel"))
lowers("sym_size.int")(Tensor.size)
lowers("sym_numel")(Tensor.numel)

# Python's arithmetic on sizes and numbers.
for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "neg", "pow", "getitem"):
    LOWERINGS[getattr(operator, _name)] = getattr(operator, _name)
for _name in ("ceil", "floor", "trunc"):
    LOWERINGS[getattr(math, _name)] = getattr(math, _name)
for _name in ("sym_float", "sym_int", "sym_max", "sym_min", "sym_sqrt", "sym_sum"):
    LOWERINGS[getattr(torch, _name)] = getattr(symbolic, _name)
