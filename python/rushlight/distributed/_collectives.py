"""The calls that all ranks of a group make together. Each writes its result in place."""

from __future__ import annotations

import math
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from .._creation import empty
from .._dtypes import uint8
from .._tensor import Tensor
from ._calls import Call
from ._groups import place_in
from ._reductions import ReduceOp, checked_reduction
from ._stores import seconds_of
from ._work import Work, among_members, checked_tensors, conclude

__all__ = [
    "_all_gather_base",
    "_reduce_scatter_base",
    "all_gather",
    "all_gather_into_tensor",
    "all_gather_single",
    "all_reduce",
    "all_reduce_coalesced",
    "all_to_all",
    "all_to_all_single",
    "barrier",
    "broadcast",
    "gather",
    "monitored_barrier",
    "reduce",
    "reduce_scatter",
    "reduce_scatter_single",
    "reduce_scatter_tensor",
    "scatter",
]


def _one_for_each(caller: str, name: str, tensors: Any, group: Any, like: Tensor | None) -> list[Tensor]:
    listed = checked_tensors(caller, name, tensors, like)
    if len(listed) != group.size():
        raise ValueError(
            f"{caller}: {name} needs a tensor for each of {group.size()} ranks, but has {len(listed)}"
        )
    return listed


def _all_like(caller: str, name: str, tensors: Any, group: Any, like: Tensor) -> list[Tensor]:
    listed = _one_for_each(caller, name, tensors, group, like)
    for tensor in listed:
        if tensor.numel() != like.numel():
            raise ValueError(
                f"{caller}: {name} has a tensor of shape {list(tensor.shape)}, but each rank's has "
                f"{list(like.shape)}; pad them to one size"
            )
    return listed


def _only_at_root(caller: str, name: str, tensors: Any, group: Any, root: int, like: Tensor) -> list[Tensor]:
    if group.rank() == root:
        return _all_like(caller, name, [] if tensors is None else tensors, group, like)
    if tensors:
        raise ValueError(f"{caller}: only rank {group._ranks[root]} takes {name}; pass None on the others")
    return []


def _check_whole(caller: str, whole: Tensor, part: Tensor, group: Any) -> None:
    checked_tensors(caller, "the input and output", [whole, part])
    if whole.numel() != part.numel() * group.size():
        raise ValueError(
            f"{caller}: shape {list(whole.shape)} must hold {list(part.shape)} once for each of "
            f"{group.size()} ranks"
        )


def _reducing(kind: str, tensors: list[Tensor], op: Any, group: Any, root: int = 0) -> Call:
    checked_tensors(kind, "tensor", tensors)
    return Call(group, kind, tensors, reduction=checked_reduction(kind, op, tensors[0].dtype), root=root)


@among_members
def all_reduce(tensor: Tensor, op: Any = ReduceOp.SUM, group: Any = None, async_op: bool = False) -> Any:
    """Gives every rank the combination of all their tensors."""
    return conclude(Work(group, _reducing("all_reduce", [tensor], op, group), [tensor]), async_op)


@among_members
def all_reduce_coalesced(
    tensors: Any, op: Any = ReduceOp.SUM, group: Any = None, async_op: bool = False
) -> Any:
    """`all_reduce` of several tensors of one dtype, in one call. With `async_op` it gives a future."""
    tensors = [tensors] if isinstance(tensors, Tensor) else list(tensors)
    if not tensors:
        raise ValueError("all_reduce_coalesced: the list of tensors is empty")
    work = conclude(Work(group, _reducing("all_reduce", tensors, op, group), tensors), async_op)
    return work and work.get_future()


@among_members
def reduce(
    tensor: Tensor,
    dst: int | None = None,
    op: Any = ReduceOp.SUM,
    group: Any = None,
    async_op: bool = False,
    group_dst: int | None = None,
) -> Any:
    """Gives `dst` the combination of all ranks' tensors. The others keep theirs."""
    root = place_in("reduce", group, "dst", dst, group_dst)
    call = _reducing("reduce", [tensor], op, group, root)
    return conclude(Work(group, call, [tensor] if group.rank() == root else []), async_op)


@among_members
def reduce_scatter(
    output: Tensor,
    input_list: list[Tensor],
    op: Any = ReduceOp.SUM,
    group: Any = None,
    async_op: bool = False,
) -> Any:
    """Gives each rank the combination of all ranks' tensors at its place in their lists."""
    checked_tensors("reduce_scatter", "output", [output])
    inputs = _one_for_each("reduce_scatter", "input_list", input_list, group, output)
    if inputs[group.rank()].numel() != output.numel():
        raise ValueError(
            f"reduce_scatter: output has shape {list(output.shape)}, but this rank's place in input_list "
            f"{list(inputs[group.rank()].shape)}"
        )
    runs = [max(tensor.numel() for tensor in inputs)] * len(inputs)
    reduction = checked_reduction("reduce_scatter", op, output.dtype)
    call = Call(group, "reduce_scatter", inputs, reduction=reduction, runs=runs)
    return conclude(Work(group, call, [output]), async_op)


@among_members
def reduce_scatter_tensor(
    output: Tensor, input: Tensor, op: Any = ReduceOp.SUM, group: Any = None, async_op: bool = False
) -> Any:
    """Combines all ranks' inputs, and gives each rank its equal part."""
    _check_whole("reduce_scatter_tensor", input, output, group)
    return conclude(Work(group, _reducing("reduce_scatter", [input], op, group), [output]), async_op)


@among_members
def broadcast(
    tensor: Tensor,
    src: int | None = None,
    group: Any = None,
    async_op: bool = False,
    group_src: int | None = None,
) -> Any:
    """Gives every rank the tensor of `src`."""
    root = place_in("broadcast", group, "src", src, group_src)
    call = Call(group, "broadcast", checked_tensors("broadcast", "tensor", [tensor]), root=root)
    return conclude(Work(group, call, [] if group.rank() == root else [tensor]), async_op)


@among_members
def all_gather(tensor_list: list[Tensor], tensor: Tensor, group: Any = None, async_op: bool = False) -> Any:
    """Fills every rank's list with all their tensors, whose sizes may differ."""
    checked_tensors("all_gather", "tensor", [tensor])
    outputs = _one_for_each("all_gather", "tensor_list", tensor_list, group, tensor)
    counts = [output.numel() for output in outputs]
    if counts[group.rank()] != tensor.numel():
        raise ValueError(
            f"all_gather: tensor has shape {list(tensor.shape)}, but this rank's place in tensor_list "
            f"{list(outputs[group.rank()].shape)}"
        )
    if all(count == counts[0] for count in counts):
        call = Call(group, "all_gather", [tensor])
    else:
        call = Call(
            group, "all_to_all", [tensor] * len(counts), counts=[tensor.numel()] * len(counts) + counts
        )
    return conclude(Work(group, call, outputs), async_op)


@among_members
def all_gather_into_tensor(
    output_tensor: Tensor, input_tensor: Tensor, group: Any = None, async_op: bool = False
) -> Any:
    """Fills every rank's output with all their inputs, one after another."""
    _check_whole("all_gather_into_tensor", output_tensor, input_tensor, group)
    return conclude(Work(group, Call(group, "all_gather", [input_tensor]), [output_tensor]), async_op)


all_gather_single = _all_gather_base = all_gather_into_tensor
reduce_scatter_single = _reduce_scatter_base = reduce_scatter_tensor


@among_members
def gather(
    tensor: Tensor,
    gather_list: list[Tensor] | None = None,
    dst: int | None = None,
    group: Any = None,
    async_op: bool = False,
    group_dst: int | None = None,
) -> Any:
    """Fills the list of `dst` with all ranks' tensors."""
    root = place_in("gather", group, "dst", dst, group_dst, 0)
    inputs = checked_tensors("gather", "tensor", [tensor])
    outputs = _only_at_root("gather", "gather_list", gather_list, group, root, tensor)
    return conclude(Work(group, Call(group, "gather", inputs, root=root), outputs), async_op)


@among_members
def scatter(
    tensor: Tensor,
    scatter_list: list[Tensor] | None = None,
    src: int | None = None,
    group: Any = None,
    async_op: bool = False,
    group_src: int | None = None,
) -> Any:
    """Gives each rank the tensor at its place in the list of `src`."""
    root = place_in("scatter", group, "src", src, group_src, 0)
    outputs = checked_tensors("scatter", "tensor", [tensor])
    inputs = _only_at_root("scatter", "scatter_list", scatter_list, group, root, tensor)
    runs = None if inputs else [tensor.numel() * group.size()]
    return conclude(
        Work(group, Call(group, "scatter", inputs or outputs, root=root, runs=runs), outputs), async_op
    )


@among_members
def all_to_all(
    output_tensor_list: list[Tensor],
    input_tensor_list: list[Tensor],
    group: Any = None,
    async_op: bool = False,
) -> Any:
    """Sends each rank the input at its place, and takes its answer there in the outputs."""
    inputs = _one_for_each("all_to_all", "input_tensor_list", input_tensor_list, group, None)
    outputs = _one_for_each("all_to_all", "output_tensor_list", output_tensor_list, group, inputs[0])
    call = Call(group, "all_to_all", inputs, counts=[tensor.numel() for tensor in inputs + outputs])
    return conclude(Work(group, call, outputs), async_op)


def _split_counts(name: str, tensor: Tensor, splits: Sequence[int] | None, size: int) -> list[int]:
    length = tensor.size(0) if tensor.ndim else -1
    rows = [length // size] * size if splits is None or len(splits) == 0 else list(splits)
    if len(rows) != size or any(count < 0 for count in rows) or sum(rows) != length:
        raise ValueError(
            f"all_to_all_single: the first dimension of {name}, of shape {list(tensor.shape)}, must be split "
            f"among {size} ranks, and {name}_split_sizes is {splits}"
        )
    return [count * math.prod(tensor.shape[1:]) for count in rows]


@among_members
def all_to_all_single(
    output: Tensor,
    input: Tensor,
    output_split_sizes: Sequence[int] | None = None,
    input_split_sizes: Sequence[int] | None = None,
    group: Any = None,
    async_op: bool = False,
) -> Any:
    """`all_to_all` on runs of the first dimension, which are equal by default."""
    checked_tensors("all_to_all_single", "the input and output", [input, output])
    counts = _split_counts("input", input, input_split_sizes, group.size())
    counts += _split_counts("output", output, output_split_sizes, group.size())
    return conclude(Work(group, Call(group, "all_to_all", [input], counts=counts), [output]), async_op)


@among_members
def barrier(
    group: Any = None, async_op: bool = False, device_ids: Any = None, timeout: timedelta | None = None
) -> Any:
    """Waits until all ranks have come this far. Under `compile` it is a break."""
    device = f"cuda:{device_ids[0]}" if device_ids and "cpu" not in group._engines else group._own_device()
    seconds = seconds_of("barrier", timeout) if timeout else 0.0
    call = Call(group, "barrier", [empty(0, dtype=uint8, device=device)])
    work = Work(group, call, [])
    work.needs_host = True
    if seconds and not async_op:
        call.block(seconds)
    return conclude(work, async_op)


def monitored_barrier(group: Any = None, timeout: Any = None, wait_all_ranks: bool = False) -> None:
    """The same as `barrier`, which names the ranks that do not come."""
    barrier(group, timeout=timedelta(seconds=timeout) if isinstance(timeout, (int, float)) else timeout)
