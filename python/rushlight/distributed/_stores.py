"""Keys and values that processes share, through which they find each other."""

from __future__ import annotations

import contextlib
import fcntl
import io
import os
import socket
import threading
import time
from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import Any, Callable, Union

from .. import _C
from ._errors import DistNetworkError, DistStoreError

__all__ = ["FileStore", "HashStore", "PrefixStore", "Store", "TCPStore"]

_Text = Union[str, bytes]
_MARK = b"RLM1"  # src/distributed/socket.h describes a message.
_MOST_REQUEST_BYTES, _MOST_ANSWER_BYTES = 16 << 20, 1 << 30
_OPENED, _CLOSED = b"/opened", b"/closed"  # A file counts its users.
_DEFAULT_TIMEOUT = timedelta(seconds=300)


def seconds_of(caller: str, timeout: Any) -> float:
    if not isinstance(timeout, timedelta):
        raise TypeError(f"{caller}: timeout must be a datetime.timedelta, not {type(timeout).__name__}")
    if timeout <= timedelta():
        raise ValueError(f"{caller}: timeout must be positive, not {timeout}")
    return min(timeout.total_seconds(), 1e9)


def attempts(seconds: float) -> Iterator[None]:
    """Yields at once, and then ever more rarely until the time is over."""
    start = time.monotonic()
    yield
    while (spent := time.monotonic() - start) < seconds:
        time.sleep(min(0.001 + spent / 10, 0.1))
        yield


def _bytes(text: _Text) -> bytes:
    if not isinstance(text, (str, bytes)):
        raise TypeError(f"a store holds strings and bytes, not {type(text).__name__}")
    return text.encode() if isinstance(text, str) else text


def _encoded(fields: Sequence[_Text]) -> bytes:
    body = b"".join(len(field).to_bytes(4, "little") + field for field in map(_bytes, fields))
    if len(body) > _MOST_REQUEST_BYTES:
        raise DistStoreError(f"a store takes 16 MiB at once, not {len(body)} bytes; send a tensor instead")
    return _MARK + len(body).to_bytes(4, "little") + body


def _decoded(read: Callable[[int], bytes]) -> list[bytes]:
    header = read(8)
    length = int.from_bytes(header[4:], "little")
    if header and (header[:4] != _MARK or length > _MOST_ANSWER_BYTES):
        raise ValueError("it is not a store of Rushlight's")
    body, fields, at = read(length), [], 0
    if len(header) < 8 or len(body) < length:
        raise EOFError("it has ended")
    while at < length:
        end = at + 4 + int.from_bytes(body[at : at + 4], "little")
        fields.append(body[at + 4 : end])
        at = end
    return fields


class Store:
    """Values are bytes. `get` and `wait` wait for keys that have not been set."""

    timeout = _DEFAULT_TIMEOUT

    def _request(self, verb: str, *fields: _Text) -> list[bytes]:
        raise NotImplementedError(f"{type(self).__name__} does not define {verb}")

    def _own_address(self) -> str | None:
        """The address of this machine from which the store is reached."""
        return None

    def set_timeout(self, timeout: timedelta) -> None:
        """Sets how long `get` and `wait` wait."""
        seconds_of("set_timeout", timeout)
        self.timeout = timeout

    def set(self, key: str, value: _Text) -> None:
        """Gives a key a value."""
        self._request("set", key, value)

    def get(self, key: str) -> bytes:
        """A key's value."""
        while not (found := self._request("get", key)):
            self.wait([key])
        return found[0]

    def add(self, key: str, amount: int) -> int:
        """Adds to a counter, which starts at 0, and gives its new value."""
        return int(self._request("add", key, f"{amount:d}")[0])

    def append(self, key: str, value: _Text) -> None:
        """Extends a key's value."""
        self._request("append", key, value)

    def compare_set(self, key: str, expected_value: _Text, desired_value: _Text) -> bytes:
        """Sets a key if it has the expected value, where none counts as "". Gives what it then has."""
        return self._request("compare_set", key, expected_value, desired_value)[0]

    def delete_key(self, key: str) -> bool:
        """Removes a key, and gives whether it was there."""
        return self._request("delete", key) == [b"1"]

    def check(self, keys: Sequence[str]) -> bool:
        """Whether all these keys are set."""
        return self._request("check", *keys) == [b"1"]

    def wait(self, keys: Sequence[str], timeout: timedelta | None = None) -> None:
        """Waits until all these keys are set."""
        seconds = seconds_of("wait", self.timeout if timeout is None else timeout)
        if not any(self.check(keys) for _ in attempts(seconds)):
            missing = [key for key in keys if not self.check([key])]
            raise DistStoreError(f"no process set {missing[:8]} within the timeout of {seconds:g} s")

    def multi_get(self, keys: Sequence[str]) -> list[bytes]:
        """The values of several keys."""
        return [self.get(key) for key in keys]

    def multi_set(self, keys: Sequence[str], values: Sequence[_Text]) -> None:
        """Sets several keys."""
        if len(keys) != len(values):
            raise ValueError(f"multi_set: got {len(keys)} keys but {len(values)} values")
        for key, value in zip(keys, values):
            self.set(key, value)

    def list_keys(self) -> list[str]:
        """All keys."""
        return [key.decode() for key in self._request("keys")]

    def num_keys(self) -> int:
        """The number of keys."""
        return len(self.list_keys())

    def has_extended_api(self) -> bool:
        """Whether it has `append`, `multi_get` and `multi_set`."""
        return True


class TCPStore(Store):
    """A store that one process serves, on `host_name` alone. With port 0 the system chooses one."""

    def __init__(
        self,
        host_name: str,
        port: int,
        world_size: int | None = None,
        is_master: bool = False,
        timeout: timedelta = _DEFAULT_TIMEOUT,
        wait_for_workers: bool = True,
        multi_tenant: bool = False,
        master_listen_fd: int | None = None,
        use_libuv: bool = True,
    ) -> None:
        if master_listen_fd is not None:
            raise NotImplementedError("TCPStore: Rushlight does not support master_listen_fd; give a port")
        if not 0 <= port < 65536:
            raise ValueError(f"TCPStore: the port must be from 0 to 65535, not {port}")
        self.set_timeout(timeout)
        self.host, self.port, self._server = host_name, port, None
        if is_master:
            try:
                self._server, self.port = _C.serve_store(host_name, port)
            except RuntimeError as error:
                raise DistNetworkError(str(error)) from None
        self._connect()
        if world_size is not None and world_size > 1:
            self.add("/workers", 1)
            waits = attempts(timeout.total_seconds())
            if (
                is_master
                and wait_for_workers
                and not any(self.add("/workers", 0) >= world_size for _ in waits)
            ):
                raise DistStoreError(
                    f"only {self.add('/workers', 0)} of {world_size} processes reached the store"
                )

    def _connect(self) -> None:
        self._lock, self._owner, problem = threading.Lock(), os.getpid(), None
        seconds = seconds_of("TCPStore", self.timeout)
        for _ in attempts(seconds):
            try:
                self._socket = socket.create_connection((self.host, self.port), min(seconds, 10))
            except OSError as error:
                problem = error
                continue
            # With nothing listening, a local port can connect to itself.
            if self._socket.getsockname() != self._socket.getpeername():
                self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._reader = self._socket.makefile("rb")
                return
            self._socket.close()
        raise DistNetworkError(
            f"cannot reach the store at {self.host}:{self.port} within {seconds:g} s: {problem}. Rank 0 must "
            "be running, and must resolve that name to an address that this machine can reach"
        )

    def __del__(self) -> None:
        for name in ("_reader", "_socket"):
            if name in vars(self):
                vars(self)[name].close()

    def _own_address(self) -> str | None:
        return self._socket.getsockname()[0]

    def _request(self, verb: str, *fields: _Text) -> list[bytes]:
        request = _encoded([verb, *fields])
        if self._owner != os.getpid():
            self._connect()
        with self._lock:
            self._owner = 0  # An exchange that is cut short leaves the connection out of step.
            try:
                self._socket.settimeout(max(seconds_of(verb, self.timeout), 5))
                self._socket.sendall(request)
                status, *answer = _decoded(self._reader.read)
            except (OSError, EOFError, ValueError) as error:
                kind = DistStoreError if isinstance(error, ValueError) else DistNetworkError
                raise kind(f"the store at {self.host}:{self.port} does not answer: {error}") from None
            self._owner = os.getpid()
        if status != b"ok":
            raise DistStoreError(f"{verb}: {b''.join(answer).decode(errors='replace')}")
        return answer


class HashStore(Store):
    """A store for the threads of one process."""

    def __init__(self) -> None:
        self._values: dict[bytes, bytes] = {}
        self._lock = threading.Lock()

    def _access(self) -> contextlib.AbstractContextManager[Any]:
        return self._lock

    def _change(self, key: bytes, *value: bytes) -> None:
        """With no value, it removes the key."""
        self._values.update({key: value[0]}) if value else self._values.pop(key, None)

    def _request(self, verb: str, *fields: _Text) -> list[bytes]:
        given, values = list(map(_bytes, fields)), self._values
        with self._access():
            if verb == "keys":
                return [key for key in values if key not in (_OPENED, _CLOSED)]
            if verb == "check":
                return [b"%d" % all(key in values for key in given)]
            key, old = given[0], values.get(given[0])
            if verb == "get":
                return [] if old is None else [old]
            if verb == "delete":
                self._change(key)
                return [b"%d" % (old is not None)]
            if verb == "compare_set" and (old or b"") != given[1]:
                return [given[1] if old is None else old]
            if verb == "add":
                given[-1] = b"%d" % (int(old or 0) + int(given[-1]))
            self._change(key, (old or b"") + given[-1] if verb == "append" else given[-1])
            return [values[key]]


class FileStore(HashStore):
    """A store in a file, on a file system with locks. The last of `world_size` users removes the file."""

    def __init__(self, file_name: str, world_size: int = -1) -> None:
        super().__init__()
        self.path, self._world_size, self._owner = file_name, world_size, 0
        while not self._owner:
            try:
                self._file = open(file_name, "a+b", buffering=0)  # noqa: SIM115
            except OSError as error:
                raise DistStoreError(f"cannot open the store {file_name}: {error.strerror}") from None
            self._read = 0
            self._values.clear()
            with self._access():
                if os.fstat(self._file.fileno()).st_nlink:  # Its last user may just have removed it.
                    self._count(_OPENED)
                    self._owner = os.getpid()

    def _count(self, key: bytes) -> int:
        self._change(key, b"%d" % (int(self._values.get(key, 0)) + 1))
        return int(self._values[key])

    def __del__(self) -> None:
        with contextlib.suppress(OSError, AttributeError, DistStoreError), self._file:
            if self._owner == os.getpid():
                with self._access():
                    if 0 < self._world_size <= self._count(_CLOSED) == int(self._values[_OPENED]):
                        os.unlink(self.path)

    @contextlib.contextmanager
    def _access(self) -> Iterator[None]:
        with self._lock:
            fcntl.lockf(self._file, fcntl.LOCK_EX)
            try:
                self._catch_up()
                yield
            finally:
                fcntl.lockf(self._file, fcntl.LOCK_UN)

    def _catch_up(self) -> None:
        """The file is a log of changes."""
        size = os.fstat(self._file.fileno()).st_size - self._read
        news = io.BytesIO(os.pread(self._file.fileno(), min(max(size, 0), _MOST_ANSWER_BYTES), self._read))
        try:
            while news.tell() < size:
                super()._change(*_decoded(news.read))
        except (ValueError, EOFError, TypeError):
            raise DistStoreError(f"{self.path} holds something else than a store; name a new file") from None
        self._read += news.tell()

    def _change(self, key: bytes, *value: bytes) -> None:
        self._read += self._file.write(_encoded([key, *value]))
        super()._change(key, *value)


class PrefixStore(Store):
    """The keys of another store that start with `prefix`."""

    def __init__(self, prefix: str, store: Store) -> None:
        self._prefix, self.underlying_store, self.timeout = f"{prefix}/", store, store.timeout

    def _own_address(self) -> str | None:
        return self.underlying_store._own_address()

    def _request(self, verb: str, *fields: _Text) -> list[bytes]:
        prefix = self._prefix.encode()
        if verb == "keys":
            keys = self.underlying_store._request(verb)
            return [key[len(prefix) :] for key in keys if key.startswith(prefix)]
        count = len(fields) if verb == "check" else 1
        return self.underlying_store._request(
            verb, *(prefix + _bytes(key) for key in fields[:count]), *fields[count:]
        )
