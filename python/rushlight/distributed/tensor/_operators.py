"""Runs an operator that was given a DTensor."""

from __future__ import annotations

import math
import re
from typing import Any, Callable

from ... import _C
from ..._tensor import Tensor
from ...autograd import Function
from ...utils._pytree import tree_leaves, tree_map_only
from .._calls import Call
from ._dtensor import DTensor, wrap
from ._placements import Layout

# Those that optimizers and initialisers use. Leaving one out costs time, but changes no result.
_ELEMENTWISE_NAMES = """
    abs add addcdiv addcmul and clamp clamp_max clamp_min clip clone contiguous copy detach div eq erfinv exp
    fill ge gt invert isfinite isinf isnan le lerp log log1p lt masked_fill maximum minimum mul nan_to_num ne
    neg or pos pow reciprocal rsqrt sign sqrt square sub tanh to_dtype truediv where zero
"""
_ELEMENTWISE = frozenset(_ELEMENTWISE_NAMES.split())
_WRITE = re.compile(r".*[^_]_|__setitem__|__i(?!nvert).*__")
# For a reduction of all elements: the reduction of the ranks' results.
_TOTALS = {"sum": "sum", "mean": "sum", "all": "all", "any": "any", "norm": "norm"}


class _Gathered(Function):
    """One number from each rank, for a result that all ranks share."""

    @staticmethod
    def forward(ctx: Any, number: Tensor, group: Any) -> Tensor:
        ctx.place = group.rank()
        return Call(group, "all_gather", [number]).result((group.size(),))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        return gradient[ctx.place], None


def _combined_norm(norm: Tensor, layout: Layout, order: float) -> Tensor:
    """The norm of the whole, from that of each rank's part."""
    for axis, _ in layout.cuts():
        norms = _Gathered.apply(norm, layout.mesh.get_group(axis))
        norm = norms.sum() if order == 0 else norms.norm(order)
    return norm


def _norm_of_part(part: Tensor, order: float) -> Tensor:
    return part.norm(order) if part.numel() else part.sum() + (math.inf if order < 0 else 0)


def joint_norm(tensors: list[Any], order: float) -> Tensor:
    """The norm of all their elements, with one call for all that are divided alike."""
    alike: dict[Any, list[Any]] = {}
    for tensor in tensors:
        alike.setdefault(tensor._layout[:2] if isinstance(tensor, DTensor) else None, []).append(tensor)
    norms = []
    for key, members in alike.items():
        parts = [_norm_of_part(each.to_local() if key else each, order) for each in members]
        norm = _C.operators["stack"](parts).norm(order)
        norms.append(_combined_norm(norm, members[0]._layout, order) if key else norm)
    return wrap(_C.operators["stack"](norms).norm(order), tensors[0]._layout.replicated(()))


def _is_total(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    settings = [*args[1:], *kwargs.values()]
    if name == "norm" and len(settings) == 1:
        return kwargs.keys() <= {"p"} and isinstance(settings[0], (int, float))
    return name in _TOTALS and not settings and (name != "mean" or args[0].is_floating_point())


def _total(name: str, tensor: DTensor, order: float = 2) -> Tensor:
    part, layout = tensor.to_local(), tensor._layout
    if name == "norm":
        return _combined_norm(_norm_of_part(part, order), layout, order)
    result = getattr(part, _TOTALS[name])()
    for axis, _ in layout.cuts():
        result = getattr(_Gathered.apply(result, layout.mesh.get_group(axis)), _TOTALS[name])()
    return result / tensor.numel() if name == "mean" else result


def _is_elementwise(name: str) -> bool:
    bare = name.strip("_")
    return bare in _ELEMENTWISE or (name.startswith(("__r", "__i")) and bare[1:] in _ELEMENTWISE)


def _common_layout(tensors: list[Tensor], written: Any) -> Layout | None:
    """The layout in which an elementwise operator can work on parts."""
    divided = [each._layout for each in tensors if isinstance(each, DTensor) and each._layout.cuts()]
    if not divided or any(layout != divided[0] for layout in divided):
        return None
    shape = divided[0].shape
    for tensor in tensors:
        if getattr(tensor, "_layout", None) == divided[0]:
            continue
        fits = tensor.ndim <= len(shape) and all(a in (1, b) for a, b in zip(tensor.shape[::-1], shape[::-1]))
        # The gradient of a whole operand would need all parts.
        if tensor is written or not fits or (tensor.requires_grad and _C.is_grad_enabled()):
            return None
    return divided[0]


def _on_parts(func: Callable[..., Any], args: Any, kwargs: Any, layout: Layout) -> Any:
    def part(tensor: Tensor) -> Tensor:
        local = tensor.to_local() if isinstance(tensor, DTensor) else tensor
        is_ready = tensor.ndim == 0 or getattr(tensor, "_layout", None) == layout
        return local if is_ready else layout.part_of(local)

    args, kwargs = tree_map_only(Tensor, part, (args, kwargs))
    return tree_map_only(Tensor, lambda result: wrap(result, layout), func(*args, **kwargs))


def _write_back(tensor: DTensor, whole: Tensor) -> None:
    if tensor.requires_grad and _C.is_grad_enabled():
        raise NotImplementedError(
            "Rushlight differentiates only elementwise writes to a DTensor; use no_grad()"
        )
    tensor.to_local().copy_(tensor._layout.part_of(whole))


def _on_wholes(func: Callable[..., Any], args: Any, kwargs: Any, written: Any, mixes: bool) -> Any:
    wholes = {
        id(each): (each, each.full_tensor())
        for each in tree_leaves((args, kwargs))
        if isinstance(each, DTensor)
    }
    source = getattr(written, "_source", None)
    if source and source[2] != [source[0]._version, source[1]._version]:
        raise RuntimeError(
            "this view of a DTensor is a copy, and the DTensor has changed since; take the view again"
        )
    args, kwargs = tree_map_only(DTensor, lambda each: wholes[id(each)][1], (args, kwargs))
    result = func(*args, **kwargs)
    if source:
        _write_back(source[0], source[1])
        source[2][:] = source[0]._version, source[1]._version
    elif isinstance(written, DTensor) and written._layout.cuts():
        _write_back(written, wholes[id(written)][1])
    first, whole = next(iter(wholes.values()))

    def replicated(tensor: Tensor) -> Tensor:
        made = wrap(tensor, first._layout.replicated(tensor.shape))
        if tensor._storage_id() == whole._storage_id():
            made._source = (
                (first, whole, [first._version, whole._version]) if first._layout.cuts() else first._source
            )
        return made

    return result if mixes else tree_map_only(Tensor, replicated, result)


def dispatch(func: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    name, first = func.__name__, args[0] if args else None
    tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, Tensor)]
    # An ordinary tensor may differ between ranks, and so may the result.
    mixes = any(each.ndim > 0 and not isinstance(each, DTensor) for each in tensors)
    if mixes and _C.is_grad_enabled() and any(each.requires_grad for each in tensors):
        raise RuntimeError(
            f"{name}: got a DTensor and an ordinary tensor. A sharded parameter is whole only while its "
            "module is being called; call the module, or use register_fsdp_forward_method"
        )
    written = first if _WRITE.fullmatch(name) else kwargs.get("out")
    if isinstance(first, DTensor) and first._layout.cuts():
        if _is_total(name, args, kwargs):
            return wrap(_total(name, first, *args[1:], *kwargs.values()), first._layout.replicated(()))
        if name == "permute" and tree_leaves(args[1:]) == list(range(first.ndim)):
            return first
        if name == "detach_":
            return _C.TensorBase.detach_(first) if first.requires_grad else first
    layout = _common_layout(tensors, written) if _is_elementwise(name) else None
    if layout is None or (mixes and written is None):
        result = _on_wholes(func, args, kwargs, written, mixes)
    else:
        result = _on_parts(func, args, kwargs, layout)
    return result if written is None or name == "__setitem__" else written
