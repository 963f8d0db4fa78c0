"""Messages from one rank to another."""

from __future__ import annotations

from typing import Any, Callable

from .._tensor import Tensor
from ._calls import Call
from ._groups import member_of, place_in
from ._work import Work, among_members, checked_tensors

__all__ = ["P2POp", "batch_isend_irecv", "irecv", "isend", "recv", "send"]

ANY_RANK = -1


def _start(kind: str, tensor: Tensor, group: Any, peer: int, tag: int) -> Work:
    checked_tensors(kind, "tensor", [tensor])
    if peer == group.rank() or group.size() == 1:
        raise ValueError(f"{kind}: rank {group._job.rank} cannot exchange messages with itself; use copy_")
    if not 0 <= tag < 2**31:
        raise ValueError(f"{kind}: tag must be from 0 to 2**31 - 1, not {tag}")
    if group._engines.get(tensor.device.type) == "nccl" and peer == ANY_RANK:
        raise NotImplementedError("recv: NCCL cannot receive from any rank; give src")
    call = Call(group, kind, [tensor], root=peer, tag=tag)
    return Work(group, call, [tensor] if kind == "recv" else [], is_pair=True)


@among_members
def isend(
    tensor: Tensor, dst: int | None = None, group: Any = None, tag: int = 0, group_dst: int | None = None
) -> Any:
    """Starts to send a copy of the tensor."""
    return _start("send", tensor, group, place_in("send", group, "dst", dst, group_dst), tag)


@among_members
def irecv(
    tensor: Tensor, src: int | None = None, group: Any = None, tag: int = 0, group_src: int | None = None
) -> Any:
    """Starts to receive into the tensor, from `src` or from any rank."""
    peer = place_in("recv", group, "src", src, group_src, ANY_RANK)
    work = _start("recv", tensor, group, peer, tag)
    work.needs_host, work._source = peer == ANY_RANK, peer
    return work


@among_members
def send(
    tensor: Tensor, dst: int | None = None, group: Any = None, tag: int = 0, group_dst: int | None = None
) -> None:
    """Sends the tensor, and waits until it is being received."""
    isend(tensor, dst, group, tag, group_dst).wait()


@among_members
def recv(
    tensor: Tensor, src: int | None = None, group: Any = None, tag: int = 0, group_src: int | None = None
) -> int:
    """Receives into the tensor, and gives the sender's rank."""
    work = irecv(tensor, src, group, tag, group_src)
    work.wait()
    return group._ranks[work._source]


class P2POp:
    """One `isend` or `irecv` of a batch."""

    def __init__(
        self,
        op: Callable[..., Any],
        tensor: Tensor,
        peer: int | None = None,
        group: Any = None,
        tag: int = 0,
        group_peer: int | None = None,
    ) -> None:
        if op not in (isend, irecv):
            raise ValueError(f"P2POp: op must be torch.distributed.isend or irecv, not {op!r:.60}")
        self.op, self.tensor, self.group, self.tag = op, tensor, member_of(group), tag
        self.group_peer = place_in("P2POp", self.group, "peer", peer, group_peer)
        self.peer = self.group._ranks[self.group_peer]


def batch_isend_irecv(p2p_op_list: list[P2POp]) -> list[Work]:
    """Starts several sends and receives, in an order in which none waits for a later one."""

    def edge(index: int) -> tuple[int, int]:
        entry = p2p_op_list[index]
        own = entry.group._job.rank
        return (own, entry.peer) if entry.op is isend else (entry.peer, own)

    started = {}
    for index in sorted(range(len(p2p_op_list)), key=edge):
        entry = p2p_op_list[index]
        started[index] = entry.op(entry.tensor, entry.peer, entry.group, entry.tag)
    return [started[index] for index in range(len(p2p_op_list))]
