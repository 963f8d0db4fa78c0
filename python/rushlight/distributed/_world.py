"""Making and ending process groups."""

from __future__ import annotations

import atexit
import functools
import operator
import os
import sys
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from .. import _C
from .._device import resolve_device
from .._pypy import finalize_dropped_objects
from ._backends import Backend, engines_of, nccl_version
from ._groups import NOT_A_MEMBER, Job, ProcessGroup, current_job, get_process_group_ranks, group_of
from ._rendezvous import SHORTEST_START_SECONDS, meet_at, meet_by
from ._stores import Store, seconds_of

__all__ = [
    "default_pg_timeout",
    "destroy_process_group",
    "get_node_local_rank",
    "init_process_group",
    "is_torchelastic_launched",
    "new_group",
    "new_subgroups",
    "new_subgroups_by_enumeration",
]

default_pg_timeout = timedelta(minutes=30)


def _leave() -> None:
    job, Job.current = Job.current, None
    if job is not None:
        for each in reversed(job.groups):
            each._close()
        del job.store  # A module may keep its group, but must not keep the port.
    _C.close_board(job is not None)


@functools.cache
def _leave_at_exit(process: int) -> None:
    atexit.register(_leave)
    if "multiprocessing.util" in sys.modules:  # Its children leave by os._exit, which skips atexit.
        sys.modules["multiprocessing.util"].Finalize(None, _leave, exitpriority=1)


def init_process_group(
    backend: str | None = None,
    init_method: str | None = None,
    timeout: timedelta | None = None,
    world_size: int = -1,
    rank: int = -1,
    store: Store | None = None,
    group_name: str = "",
    pg_options: Any = None,
    device_id: Any = None,
) -> None:
    """Joins a job, and makes its default group. It returns when all ranks have joined.

    `timeout` bounds each wait for other ranks, not counting the time that they spend compiling.
    """
    if Job.current is not None and Job.current.owner == os.getpid():
        raise ValueError(
            "init_process_group: the default group exists already; call destroy_process_group first"
        )
    if store is not None and init_method is not None:
        raise ValueError("init_process_group: give init_method or store, not both")
    backend = Backend("undefined" if backend is None else backend)
    if "cpu" not in engines_of(backend):
        resolve_device("cuda")
        nccl_version()
    seconds = seconds_of("init_process_group", default_pg_timeout if timeout is None else timeout)
    place = operator.index(rank), operator.index(world_size), max(seconds, SHORTEST_START_SECONDS)
    _leave()  # A forked child has its parent's job.
    _leave_at_exit(os.getpid())
    try:
        Job.current = Job(
            meet_by(init_method or "env://", *place) if store is None else meet_at(store, *place)
        )
        made = ProcessGroup(Job.current, list(range(Job.current.size)), backend, seconds, "default_pg")
        if device_id is not None:
            made._channel_for(resolve_device(device_id))
    except BaseException:
        _leave()
        raise


def destroy_process_group(group: Any = None) -> None:
    """Ends a group. Ending the default group ends all, and tells the other ranks."""
    if group is None and Job.current is None:
        raise AssertionError("destroy_process_group: there is no default group; check is_initialized() first")
    found = group_of(group)
    if found is None:
        return
    if found not in current_job().groups:
        raise ValueError(f"destroy_process_group: {found._title} has been destroyed already")
    _C.run_record()
    _leave() if found is current_job().groups[0] else found._close()
    del found
    finalize_dropped_objects()  # A store keeps its port until then.


def new_group(
    ranks: Sequence[int] | None = None,
    timeout: timedelta | None = None,
    backend: str | None = None,
    pg_options: Any = None,
    use_local_synchronization: bool = False,
    group_desc: str | None = None,
    device_id: Any = None,
    sort_ranks: bool = True,
) -> Any:
    """A group of these ranks, or of all. Only its members wait for each other."""
    job = current_job()
    members = list(range(job.size)) if ranks is None else [operator.index(rank) for rank in ranks]
    if len(set(members)) < len(members) or not all(0 <= rank < job.size for rank in members):
        raise ValueError(f"new_group: ranks must be distinct, and from 0 to {job.size - 1}, unlike {members}")
    if job.rank not in members:
        return NOT_A_MEMBER
    default = job.groups[0]
    return ProcessGroup(
        job,
        sorted(members) if sort_ranks else members,
        default._backend if backend is None else Backend(backend),
        default._seconds if timeout is None else seconds_of("new_group", timeout),
        group_desc,
    )


def new_subgroups_by_enumeration(
    ranks_per_subgroup_list: Sequence[Sequence[int]],
    timeout: timedelta | None = None,
    backend: str | None = None,
    pg_options: Any = None,
    group_desc: str | None = None,
) -> tuple[Any, list[Any]]:
    """Makes groups that share no rank. Gives this rank's, or None, and all of them."""
    listed = [rank for ranks in ranks_per_subgroup_list for rank in ranks]
    if not listed or len(set(listed)) < len(listed):
        raise ValueError(f"the subgroups must have ranks, and share none, unlike {ranks_per_subgroup_list}")
    made = [new_group(ranks, timeout, backend, group_desc=group_desc) for ranks in ranks_per_subgroup_list]
    return next((each for each in made if isinstance(each, ProcessGroup)), None), made


def new_subgroups(
    group_size: int | None = None,
    group: Any = None,
    timeout: timedelta | None = None,
    backend: str | None = None,
    pg_options: Any = None,
    group_desc: str | None = None,
) -> tuple[Any, list[Any]]:
    """Divides a group into runs of `group_size` ranks; by default, as many as this machine has GPUs."""
    from ..cuda import device_count

    ranks, size = get_process_group_ranks(group), device_count() if group_size is None else group_size
    if size <= 0 or len(ranks) % size:
        raise ValueError(f"new_subgroups: group_size must divide the {len(ranks)} ranks, unlike {size}")
    runs = [ranks[start : start + size] for start in range(0, len(ranks), size)]
    return new_subgroups_by_enumeration(runs, timeout, backend, group_desc=group_desc)


def is_torchelastic_launched() -> bool:
    """Whether the launcher started this process."""
    return "TORCHELASTIC_RUN_ID" in os.environ


def get_node_local_rank(fallback_rank: int | None = None) -> int:
    """This process's place among those of its machine, as the launcher gave it."""
    if "LOCAL_RANK" not in os.environ and fallback_rank is None:
        raise RuntimeError(
            "get_node_local_rank: LOCAL_RANK is not set; use the launcher, or give fallback_rank"
        )
    return int(os.environ.get("LOCAL_RANK", fallback_rank or 0))
