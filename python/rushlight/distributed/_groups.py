"""Process groups, and the job that they belong to."""

from __future__ import annotations

import contextlib
import os
import time
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from .. import _C
from .._device import CPU, place_of, resolve_device
from .._diagnostics import events
from ._backends import GLOO_LIBRARY, engines_of
from ._rendezvous import SHORTEST_START_SECONDS, Meeting
from ._stores import PrefixStore

if TYPE_CHECKING:
    from ._work import Work

__all__ = [
    "GroupMember",
    "ProcessGroup",
    "get_backend",
    "get_backend_config",
    "get_global_rank",
    "get_group_rank",
    "get_process_group_ranks",
    "get_rank",
    "get_world_size",
    "group",
    "is_initialized",
]

NOT_A_MEMBER = -100
_DEFAULT_GRACE_SECONDS = 1800.0
_REPORT_SECONDS = 1.0


def _compile_grace() -> float:
    text = os.environ.get("RUSHLIGHT_COMPILE_GRACE") or str(_DEFAULT_GRACE_SECONDS)
    with contextlib.suppress(ValueError):
        if 0 <= float(text) <= 1e9:
            return float(text)
    raise ValueError(f"RUSHLIGHT_COMPILE_GRACE must be a number of seconds, or 0 for none, not {text!r}")


class Job:
    """All that `init_process_group` sets up."""

    current: Job | None = None

    def __init__(self, meeting: Meeting) -> None:
        self.store, self.rank, self.size, self.address, boards = meeting
        self.owner, self.grace = os.getpid(), _compile_grace()
        self.groups: list[ProcessGroup] = []
        self.group_counts: dict[tuple[int, ...], int] = {}
        _C.meet_boards(boards, os.environ.get("RUSHLIGHT_SHARE_KERNELS") != "0", self.grace)


def current_job() -> Job:
    if Job.current is None:
        raise ValueError(
            "the default process group has not been initialized; call init_process_group, or check "
            "is_initialized() first"
        )
    return Job.current


class Channel:
    """A group on one engine."""

    def __init__(self, owner: ProcessGroup, engine: str, device: Any) -> None:
        job, name = owner._job, f"{owner.group_name}/{engine}"
        self.device, self.title, self._rank = device, owner._title, job.rank
        self.slots: dict[int, object] = {}  # Those in use.
        self._report_time = 0.0
        store = PrefixStore(name, job.store)
        store.set_timeout(timedelta(seconds=max(owner._seconds, SHORTEST_START_SECONDS)))
        # Asking is cheap but not free, so a rank does it sooner only for the trace's sake.
        first_look = (0.02 if events.listeners else 0.25) + 0.01 * job.size
        self.number = _C.open_group(
            name,
            self.title,
            owner._ranks,
            (owner._seconds, job.grace, first_look),
            GLOO_LIBRARY if engine == "gloo" else place_of(device),
            job.address,
            store.set,
            store.get,
        )

    def report(self, is_last: bool = False) -> None:
        """Tells the trace how this rank has waited."""
        if not events.listeners or not (is_last or time.monotonic() > self._report_time):
            return
        self._report_time = time.monotonic() + _REPORT_SECONDS
        calls, seconds, delays, failure = _C.take_group_report(self.number)
        if calls or delays or (failure and is_last):
            members = {"calls": calls, "seconds": seconds, "delays": delays, "failure": failure or None}
            events.publish(
                [{"event": "waits", "time": time.time(), "rank": self._rank, "group": self.title, **members}]
            )


class ProcessGroup:
    """Some of a job's ranks, which make the same collective calls in the same order."""

    def __init__(
        self, job: Job, ranks: list[int], backend: str, seconds: float, description: str | None
    ) -> None:
        self._job, self._ranks, self._backend, self._seconds = job, ranks, backend, seconds
        self._rank, self._engines = ranks.index(job.rank), engines_of(backend)
        self._channels: dict[str, Channel] | None = {}
        self._unfinished: list[Work] = []
        # Counting by members gives all of them the same name, whatever the other ranks make.
        count = job.group_counts[tuple(ranks)] = job.group_counts.get(tuple(ranks), 0) + 1
        members = "all" if ranks == list(range(job.size)) else ",".join(map(str, ranks))
        self.group_name, self.group_desc = f"{members}#{count}", description or "undefined"
        listed = "all ranks" if members == "all" else f"ranks {members:.60}"
        self._title = f"the group {repr(description) if description else f'of {listed}'}"
        if not job.groups:
            self._title = "the default group"
        if "cpu" in self._engines:
            self._channel_for(CPU)
        job.groups.append(self)

    def rank(self) -> int:
        """This process's place in the group."""
        return self._rank

    def size(self) -> int:
        """The number of members."""
        return len(self._ranks)

    def name(self) -> str:
        """The backend."""
        return self._backend

    def _channel_for(self, device: Any) -> Channel:
        if self._channels is None:
            raise ValueError(f"{self._title} has been destroyed; make another")
        engine = self._engines.get(device.type)
        if engine is None:
            raise RuntimeError(
                f"the backend '{self._backend}' takes tensors on {' or '.join(self._engines)}, not on "
                f"{device}; move the tensor, or choose another backend"
            )
        if engine not in self._channels:
            self._channels[engine] = Channel(self, engine, device)
        channel = self._channels[engine]
        if engine == "nccl" and channel.device != device:
            raise RuntimeError(
                f"{self._title} uses {channel.device} on this rank, but the tensor is on {device}; give each "
                "rank one GPU, and call torch.cuda.set_device first"
            )
        return channel

    def _own_device(self) -> Any:
        """Where objects and barriers go."""
        if "cpu" in self._engines:
            return CPU
        return self._channels["nccl"].device if self._channels else resolve_device("cuda")

    def _close(self) -> None:
        channels, self._channels = self._channels or {}, None
        for channel in channels.values():
            if self._unfinished and self._job.owner == os.getpid():
                with contextlib.suppress(RuntimeError):  # The ranks that needed those calls report it.
                    _C.drain_group(channel.number)
            channel.report(is_last=True)
            _C.close_group(channel.number)
        self._unfinished.clear()
        self._job.groups.remove(self)

    def __deepcopy__(self, memo: Any) -> ProcessGroup:
        return self

    def __reduce__(self) -> Any:
        raise TypeError("a process group cannot be pickled; save the module's state_dict() instead")

    def __repr__(self) -> str:
        return f"<ProcessGroup: {self._title}, on {self._backend}>"


class _WithWorld(type):
    @property
    def WORLD(cls) -> ProcessGroup | None:
        return Job.current.groups[0] if is_initialized() and Job.current else None


class GroupMember(metaclass=_WithWorld):
    """`WORLD` is the default group. `NON_GROUP_MEMBER` is what `new_group` gives the ranks outside it."""

    NON_GROUP_MEMBER = NOT_A_MEMBER


group = GroupMember


def group_of(given: Any) -> Any:
    """The default group for None, and None for a rank that is not a member."""
    if given is None:
        return current_job().groups[0]
    if isinstance(given, ProcessGroup):
        return given
    if isinstance(given, int) and given == NOT_A_MEMBER:
        return None
    raise TypeError(f"group must be a process group, as new_group gives, or None, not {given!r:.60}")


def member_of(given: Any) -> ProcessGroup:
    """The same, for a call that only members may make."""
    found = group_of(given)
    if found is None:
        raise ValueError(f"rank {get_rank()} is not a member of this group")
    return found


def is_initialized() -> bool:
    """Whether there is a default group."""
    return Job.current is not None and bool(Job.current.groups)


def get_rank(group: Any = None) -> int:
    """This process's place in a group, or -1 outside it."""
    found = group_of(group)
    return -1 if found is None else found.rank()


def get_world_size(group: Any = None) -> int:
    """The number of a group's members, or -1 outside it."""
    found = group_of(group)
    return -1 if found is None else found.size()


def get_backend(group: Any = None) -> str:
    """The backend that a group was made with."""
    return member_of(group)._backend


def get_backend_config(group: Any = None) -> str:
    """A group's engine for each device, as in "cpu:gloo,cuda:nccl"."""
    return ",".join(
        f"{kind}:{engine}" for kind, engine in member_of(group)._engines.items() if kind != "opencl"
    )


def get_process_group_ranks(group: Any) -> list[int]:
    """A group's members, as the default group numbers them."""
    return list(member_of(group)._ranks)


def get_group_rank(group: Any, global_rank: int) -> int:
    """The place in a group of a rank of the default group."""
    found = member_of(group)
    if global_rank not in found._ranks:
        raise ValueError(f"rank {global_rank} is not among the {found.size()} members of {found._title}")
    return found._ranks.index(global_rank)


def get_global_rank(group: Any, group_rank: int) -> int:
    """The place in the default group of a rank of this one."""
    found = member_of(group)
    if not 0 <= group_rank < found.size():
        raise ValueError(f"{found._title} has {found.size()} members, so none has the place {group_rank}")
    return found._ranks[group_rank]


def place_in(caller: str, found: ProcessGroup, name: str, rank: Any, place: Any, default: Any = None) -> int:
    """The place that one of two arguments gives, such as `src` or `group_src`."""
    if rank is not None and place is not None:
        raise ValueError(f"{caller}: give {name} or group_{name}, not both")
    if rank is None and place is None:
        if default is None:
            raise ValueError(f"{caller}: give {name} or group_{name}")
        return default if default < 0 else get_group_rank(found, default)
    try:
        return get_group_rank(found, get_global_rank(found, place) if rank is None else int(rank))
    except ValueError as error:
        raise ValueError(f"{caller}: {error}") from None
