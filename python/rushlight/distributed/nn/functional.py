"""Collectives that return their results. A gradient is that of the sum of all ranks' losses."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Callable

from ... import _C
from ..._creation import empty_like, zeros_like
from ..._tensor import Tensor
from ...autograd import Function
from .. import _collectives as plain
from .._groups import get_rank, member_of
from .._reductions import ReduceOp

__all__ = [
    "all_gather",
    "all_reduce",
    "all_to_all",
    "all_to_all_single",
    "broadcast",
    "gather",
    "reduce",
    "reduce_scatter",
    "scatter",
]

_stack, _cat = _C.operators["stack"], _C.operators["cat"]
_Map = Callable[[Tensor], Tensor]


class _Linear(Function):
    """Applies a linear map of the ranks' tensors, whose transpose is given."""

    @staticmethod
    def forward(ctx: Any, tensor: Tensor, apply: _Map, transpose: _Map) -> Tensor:
        ctx.maps = transpose, apply
        return apply(tensor)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        return _Linear.apply(gradient, *ctx.maps), None, None


def _filled(output: Tensor, call: Callable[..., Any], *args: Any) -> Tensor:
    call(output, *args)
    return output


def _linear_op(caller: str, op: Any, tensor: Tensor) -> Any:
    if op not in (ReduceOp.SUM, ReduceOp.AVG) and tensor.requires_grad and _C.is_grad_enabled():
        raise NotImplementedError(f"{caller}: Rushlight differentiates only SUM and AVG; detach() the tensor")
    return op


def all_reduce(tensor: Tensor, op: Any = ReduceOp.SUM, group: Any = None) -> Tensor:
    """The combination of all ranks' tensors."""

    def combined(given: Tensor) -> Tensor:
        return _filled(given.clone(), plain.all_reduce, op, group)

    _linear_op("all_reduce", op, tensor)
    return _Linear.apply(tensor, combined, combined)


def _stacked(tensor: Tensor, group: Any) -> Tensor:
    whole = tensor.new_empty((member_of(group).size(), *tensor.shape))
    return _filled(whole, plain.all_gather_into_tensor, tensor, group)


def _own_part(stacked: Tensor, op: Any, group: Any) -> Tensor:
    return _filled(stacked.new_empty(stacked.shape[1:]), plain.reduce_scatter_tensor, stacked, op, group)


def _gather_stacked(tensor: Tensor, group: Any) -> Tensor:
    return _Linear.apply(tensor, lambda x: _stacked(x, group), lambda x: _own_part(x, ReduceOp.SUM, group))


def _reduce_stacked(stacked: Tensor, op: Any, group: Any) -> Tensor:
    divisor = len(stacked) if _linear_op("reduce_scatter", op, stacked) is ReduceOp.AVG else 1
    return _Linear.apply(stacked, lambda x: _own_part(x, op, group), lambda x: _stacked(x, group) / divisor)


def all_gather(tensor: Tensor, group: Any = None) -> tuple[Tensor, ...]:
    """All ranks' tensors."""
    return tuple(part.clone() for part in _gather_stacked(tensor, group))


def reduce_scatter(
    output: Tensor, input_list: Sequence[Tensor], op: Any = ReduceOp.SUM, group: Any = None
) -> Tensor:
    """The combination of all ranks' tensors at this rank's place in their lists. It fills `output` too."""
    result = _reduce_stacked(_stack(list(input_list)), op, group)
    output.data.copy_(result)
    return result


def _only_on(rank: int, tensor: Tensor) -> Tensor:
    return tensor if get_rank() == rank else zeros_like(tensor)


def broadcast(tensor: Tensor, src: int, group: Any = None) -> Tensor:
    """The tensor of `src`."""
    return _Linear.apply(
        tensor,
        lambda x: _filled(x.clone(), plain.broadcast, src, group),
        lambda x: _only_on(src, _filled(x.clone(), plain.reduce, src, ReduceOp.SUM, group)),
    )


def reduce(tensor: Tensor, dst: int, op: Any = ReduceOp.SUM, group: Any = None) -> Tensor:
    """On `dst`, the combination of all ranks' tensors."""
    divisor = member_of(group).size() if _linear_op("reduce", op, tensor) is ReduceOp.AVG else 1
    return _Linear.apply(
        tensor,
        lambda x: _filled(x.clone(), plain.reduce, dst, op, group),
        lambda x: _filled(x / divisor, plain.broadcast, dst, group),
    )


def _gathered_on(rank: int, tensor: Tensor, group: Any) -> Tensor:
    parts = [zeros_like(tensor) for _ in range(member_of(group).size())]
    plain.gather(tensor, parts if get_rank() == rank else None, rank, group)
    return _stack(parts)


def _scattered_from(rank: int, stacked: Tensor, group: Any) -> Tensor:
    return _filled(
        empty_like(stacked[0]), plain.scatter, list(stacked) if get_rank() == rank else None, rank, group
    )


def gather(tensor: Tensor, dst: int = 0, group: Any = None) -> tuple[Tensor, ...]:
    """On `dst`, all ranks' tensors; elsewhere zeros."""
    return tuple(
        _Linear.apply(tensor, lambda x: _gathered_on(dst, x, group), lambda x: _scattered_from(dst, x, group))
    )


def scatter(tensors: Sequence[Tensor], src: int = 0, group: Any = None) -> Tensor:
    """The tensor at this rank's place in the list of `src`."""
    return _Linear.apply(
        _stack(list(tensors)), lambda x: _scattered_from(src, x, group), lambda x: _gathered_on(src, x, group)
    )


def all_to_all_single(
    output: Tensor,
    input: Tensor,
    output_split_sizes: Sequence[int] | None = None,
    input_split_sizes: Sequence[int] | None = None,
    group: Any = None,
) -> Tensor:
    """The runs of the first dimension that all ranks have for this one. It fills `output` too."""

    def exchange(shape: Any, *splits: Any) -> _Map:
        return lambda x: _filled(x.new_empty(shape), plain.all_to_all_single, x, *splits, group)

    result = _Linear.apply(
        input,
        exchange(output.shape, output_split_sizes, input_split_sizes),
        exchange(input.shape, input_split_sizes, output_split_sizes),
    )
    output.data.copy_(result)
    return result


def all_to_all(
    output_tensor_list: Sequence[Tensor], input_tensor_list: Sequence[Tensor], group: Any = None
) -> tuple[Tensor, ...]:
    """The tensors that all ranks have at this rank's place. It fills the outputs too."""
    receives, sends = ([each.numel() for each in side] for side in (output_tensor_list, input_tensor_list))
    joined = _cat([each.flatten() for each in input_tensor_list])
    parts = all_to_all_single(joined.new_empty(sum(receives)), joined, receives, sends, group).split(receives)
    for output, part in zip(output_tensor_list, parts):
        output.data.copy_(part.view(output.shape))
    return tuple(part.view(output.shape) for output, part in zip(output_tensor_list, parts))
