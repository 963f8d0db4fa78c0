"""How the ranks of a job find each other's boards."""

from __future__ import annotations

import fcntl
import os
import socket
import time
from datetime import timedelta
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote, urlparse

from .. import _C
from ._errors import DistError, DistNetworkError, DistStoreError
from ._stores import FileStore, PrefixStore, Store, TCPStore

# Processes start further apart than they later keep step.
SHORTEST_START_SECONDS = 5.0
_GET_INTERFACE_ADDRESS = 0x8915  # SIOCGIFADDR in <linux/sockios.h>.
_MOST_RANKS = 1 << 20


class Meeting(NamedTuple):
    store: Store
    rank: int
    size: int
    address: str
    boards: list[tuple[str, int]]


def _variable(name: str) -> str:
    if not os.environ.get(name):
        raise ValueError(
            f"init_process_group: env:// needs the environment variable {name}; start the program with "
            "`python -m rushlight -m torch.distributed.run`, or set it"
        )
    return os.environ[name]


def _integer(name: str, text: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise ValueError(f"init_process_group: {name} must be an integer, not {text!r}") from None


def _check_place(rank: int, size: int) -> None:
    if not 0 <= rank < size <= _MOST_RANKS:
        raise ValueError(
            f"init_process_group: got rank {rank} and world_size {size}; give 0 <= rank < world_size"
        )


def _own_address(store: Store) -> str:
    """Where Gloo and the board listen."""
    interface = os.environ.get("GLOO_SOCKET_IFNAME", "").partition(",")[0]
    if not interface and (address := store._own_address()):
        return address
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        try:
            if interface:
                request = interface.encode()[:15].ljust(40, b"\0")
                return socket.inet_ntoa(fcntl.ioctl(probe, _GET_INTERFACE_ADDRESS, request)[20:24])
            probe.bind((socket.gethostname(), 0))
            return probe.getsockname()[0]
        except OSError:
            if interface:
                raise ValueError(
                    f"GLOO_SOCKET_IFNAME names {interface!r}, which has no IPv4 address; see `ip address`"
                ) from None
            return "127.0.0.1"


def meet_at(store: Store, rank: int, size: int, seconds: float) -> Meeting:
    """Opens this rank's board, and waits for all others."""
    _check_place(rank, size)
    if type(store)._request is Store._request:
        raise NotImplementedError("init_process_group: Rushlight cannot use a store that a program defines")
    # A store may serve one job after another.
    store = PrefixStore(f"job{(store.add('arrivals', 1) - 1) // size}", store)
    store.set_timeout(timedelta(seconds=seconds))
    address, token = _own_address(store), store.compare_set("token", "", os.urandom(16).hex()).decode()
    if (agreed := int(store.compare_set("size", "", str(size)))) != size:
        raise DistError(f"init_process_group: rank {rank} has world_size {size}, but another has {agreed}")
    entry = f"{address} {_C.open_board(rank, address, token)}"
    if store.compare_set(f"board{rank}", "", entry).decode() != entry:
        raise DistError(f"init_process_group: two processes have rank {rank}; give each its own")
    keys = [f"board{other}" for other in range(size)]
    try:
        store.wait(keys)
    except DistStoreError:
        missing = [other for other, key in enumerate(keys) if not store.check([key])]
        raise DistStoreError(
            f"init_process_group: rank {', '.join(map(str, missing[:8]))}{' and more' * (len(missing) > 8)} "
            f"of {size} did not join within {seconds:g} s; see its output, or raise the timeout"
        ) from None
    entries = [entry.decode().split() for entry in store.multi_get(keys)]
    return Meeting(store, rank, size, address, [(host, int(port)) for host, port in entries])


def _meet_by_tcp(host: str, port: int, rank: int, size: int, seconds: float, is_agents: bool) -> Meeting:
    _check_place(rank, size)
    deadline = time.monotonic() + seconds
    while True:
        store: Store = TCPStore(host, port, None, rank == 0 and not is_agents, timedelta(seconds=seconds))
        if is_agents:
            store = PrefixStore(f"attempt{os.environ.get('TORCHELASTIC_RESTART_COUNT', '')}", store)
        try:
            return meet_at(store, rank, size, seconds)
        except DistNetworkError:
            # That may have been the store of rank 0's last job, which it has now closed.
            if rank == 0 or time.monotonic() > deadline:
                raise
            time.sleep(0.05)


def meet_by(init_method: str, rank: int, size: int, seconds: float) -> Meeting:
    """The same, at the store that a URL names."""
    url = urlparse(init_method)
    given = dict(parse_qsl(url.query))
    if url.scheme not in ("env", "tcp", "file"):
        raise ValueError(
            f"init_process_group: init_method {init_method!r} must start with env://, tcp:// or file://"
        )

    def number(name: str, value: int) -> int:
        if value != -1 or (name not in given and url.scheme != "env"):
            return value
        return _integer(name, given[name] if name in given else _variable(name.upper()))

    rank, size = number("rank", rank), number("world_size", size)
    if url.scheme == "file":
        _check_place(rank, size)
        return meet_at(FileStore(unquote(url.netloc + url.path), size), rank, size, seconds)
    if url.scheme == "env":
        host, port = _variable("MASTER_ADDR"), _integer("MASTER_PORT", _variable("MASTER_PORT"))
    elif url.hostname and url.port is not None:
        host, port = url.hostname, url.port
    else:
        raise ValueError(
            f"init_process_group: {init_method!r} needs a host and a port, as in tcp://10.0.0.1:29500"
        )
    # The launcher serves the store, unless the program has chosen another port.
    is_agents = os.environ.get("RUSHLIGHT_AGENT_PORT") == str(port)
    return _meet_by_tcp(host, port, rank, size, seconds, is_agents)
