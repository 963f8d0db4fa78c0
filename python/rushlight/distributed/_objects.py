"""The same calls for Python objects. They are pickled, so the ranks must trust each other."""

from __future__ import annotations

import io
import pickle
from collections.abc import Sequence
from typing import Any

from .. import _C
from .._creation import empty, tensor
from .._dtypes import int64, uint8
from .._tensor import Tensor
from ._calls import Call
from ._groups import place_in
from ._pairs import recv, send
from ._work import among_members

__all__ = [
    "all_gather_object",
    "broadcast_object_list",
    "gather_object",
    "recv_object_list",
    "scatter_object_list",
    "send_object_list",
]


def _packed(value: Any, group: Any, weights_only: bool) -> Tensor:
    if weights_only:
        from ..serialization import save

        save(value, stream := io.BytesIO())
    data = stream.getvalue() if weights_only else pickle.dumps(value)
    return _C.from_buffer(data, uint8, (len(data),), 0).to(group._own_device())


def _unpacked(data: Tensor, weights_only: bool) -> Any:
    if weights_only:
        from ..serialization import load

        return load(io.BytesIO(data._tobytes()), weights_only=True)
    return pickle.loads(data._tobytes())


def _lengths(parts: Sequence[Tensor], group: Any) -> Tensor:
    return tensor([len(part) for part in parts], dtype=int64, device=group._own_device())


def _nothing(group: Any) -> Tensor:
    return empty(0, dtype=uint8, device=group._own_device())


def _check_list(caller: str, name: str, given: Any, length: int) -> None:
    if not isinstance(given, list) or len(given) != length:
        got = f"{len(given)} items" if isinstance(given, list) else type(given).__name__
        raise ValueError(f"{caller}: {name} must be a list of {length} items on this rank, not {got}")


def _gathered(kind: str, value: Any, group: Any, root: int, weights_only: bool) -> list[Any]:
    data = _packed(value, group, weights_only)
    lengths = Call(group, "all_gather", [_lengths([data], group)]).result((group.size(),)).tolist()
    call = Call(group, kind, [data], root=root, runs=[max(lengths)])
    rows = call.result((group.size() if kind == "all_gather" or group.rank() == root else 0, max(lengths)))
    return [_unpacked(row[:length], weights_only) for row, length in zip(rows, lengths)]


@among_members
def all_gather_object(
    object_list: list[Any], obj: Any, group: Any = None, weights_only: bool = False
) -> None:
    """Fills every rank's list with all their objects."""
    _check_list("all_gather_object", "object_list", object_list, group.size())
    object_list[:] = _gathered("all_gather", obj, group, 0, weights_only)


@among_members
def gather_object(
    obj: Any,
    object_gather_list: Any = None,
    dst: int | None = None,
    group: Any = None,
    group_dst: int | None = None,
    weights_only: bool = False,
) -> None:
    """Fills the list of `dst` with all ranks' objects."""
    root = place_in("gather_object", group, "dst", dst, group_dst, 0)
    if group.rank() == root:
        _check_list("gather_object", "object_gather_list", object_gather_list, group.size())
    found = _gathered("gather", obj, group, root, weights_only)
    if group.rank() == root:
        object_gather_list[:] = found


@among_members
def broadcast_object_list(
    object_list: list[Any],
    src: int | None = None,
    group: Any = None,
    device: Any = None,
    group_src: int | None = None,
    weights_only: bool = False,
) -> None:
    """Fills every rank's list, which is as long as that of `src`, with the objects of `src`."""
    root = place_in("broadcast_object_list", group, "src", src, group_src, 0)
    data = _packed(list(object_list), group, weights_only) if group.rank() == root else _nothing(group)
    length = int(Call(group, "broadcast", [_lengths([data], group)], root=root).result(()))
    data = Call(group, "broadcast", [data], root=root, runs=[length]).result((length,))
    if group.rank() != root:
        found = _unpacked(data, weights_only)
        _check_list("broadcast_object_list", "object_list", object_list, len(found))
        object_list[:] = found


@among_members
def scatter_object_list(
    scatter_object_output_list: list[Any],
    scatter_object_input_list: Any = None,
    src: int | None = None,
    group: Any = None,
    group_src: int | None = None,
    weights_only: bool = False,
) -> None:
    """Puts first in each rank's output the object at its place in the input of `src`."""
    root = place_in("scatter_object_list", group, "src", src, group_src, 0)
    if not isinstance(scatter_object_output_list, list) or not scatter_object_output_list:
        raise ValueError("scatter_object_list: scatter_object_output_list must be a list such as [None]")
    parts = [_nothing(group)] * group.size()
    if group.rank() == root:
        _check_list("scatter_object_list", "scatter_object_input_list", scatter_object_input_list, len(parts))
        parts = [_packed(value, group, weights_only) for value in scatter_object_input_list]
    lengths = Call(group, "broadcast", [_lengths(parts, group)], root=root).result((len(parts),)).tolist()
    call = Call(group, "scatter", parts, root=root, runs=[max(lengths)] * len(parts))
    scatter_object_output_list[0] = _unpacked(call.result((lengths[group.rank()],)), weights_only)


@among_members
def send_object_list(
    object_list: list[Any],
    dst: int | None = None,
    group: Any = None,
    device: Any = None,
    group_dst: int | None = None,
    use_batch: bool = False,
    weights_only: bool = False,
) -> None:
    """Sends objects to one rank."""
    data = _packed(list(object_list), group, weights_only)
    for message in (_lengths([data], group), data):
        send(message, dst, group, group_dst=group_dst)


@among_members
def recv_object_list(
    object_list: list[Any],
    src: int | None = None,
    group: Any = None,
    device: Any = None,
    group_src: int | None = None,
    use_batch: bool = False,
    weights_only: bool = False,
) -> int:
    """Fills the list, which is as long as the sender's, and gives the sender's rank."""
    length = _lengths([_nothing(group)], group)
    sender = recv(length, src, group, group_src=group_src)
    data = length.new_empty(int(length), dtype=uint8)
    recv(data, sender, group)
    found = _unpacked(data, weights_only)
    _check_list("recv_object_list", "object_list", object_list, len(found))
    object_list[:] = found
    return sender
