"""Results that another thread will provide."""

from __future__ import annotations

import logging
import threading
from collections.abc import Sequence
from typing import Any, Callable, Generic, TypeVar

__all__ = ["Future", "collect_all", "wait_all"]

_T = TypeVar("_T")


class Future(Generic[_T]):
    """A value or an exception that is set once, and that any thread can wait for."""

    def __init__(self, *, devices: Sequence[Any] | None = None) -> None:
        if devices:
            raise ValueError(f"Future: devices are for accelerators, and Rushlight has none: {list(devices)}")
        self._lock = threading.Lock()
        self._is_done = threading.Event()
        self._callbacks: list[Callable[[Future[_T]], Any]] = []
        self._result: Any = None
        self._error: BaseException | None = None
        # No thread completes a collective's future. This does, blocking if it is given True.
        self._advance: Callable[[bool], Any] = lambda blocks: None

    def done(self) -> bool:
        """Whether there is a result or an exception."""
        if not self._is_done.is_set():
            self._advance(False)
        return self._is_done.is_set()

    def wait(self) -> _T:
        """Blocks until it is done, and then acts as `value`."""
        if not self._is_done.is_set():
            self._advance(True)
        self._is_done.wait()
        return self.value()

    def value(self) -> _T:
        """Returns the result, or raises the exception."""
        if not self.done():
            raise RuntimeError("Future.value: there is no value yet; use wait()")
        if self._error is not None:
            raise self._error
        return self._result

    def add_done_callback(self, callback: Callable[[Future[_T]], Any]) -> None:
        """Calls `callback(self)` when it is done, which may be now. An exception there is only logged."""
        with self._lock:
            if not self._is_done.is_set():
                self._callbacks.append(callback)
                return
        self._call(callback)

    def then(self, callback: Callable[[Future[_T]], Any]) -> Future[Any]:
        """The future of `callback(self)`, which is called when this one is done."""
        following: Future[Any] = Future()
        following._advance = self._advance

        def proceed(_: Future[_T]) -> None:
            try:
                result = callback(self)
            except Exception as error:
                failure = RuntimeError(f"the callback of a Future raised {type(error).__name__}: {error}")
                failure.__cause__ = error
                following.set_exception(failure)
            else:
                following.set_result(result)

        self.add_done_callback(proceed)
        return following

    def set_result(self, result: _T) -> None:
        """Completes it with a value."""
        self._complete(result, None)

    def set_exception(self, result: Exception) -> None:
        """Completes it with an exception."""
        if not isinstance(result, Exception):
            raise AssertionError(f"Future.set_exception: expected an exception, not {type(result).__name__}")
        self._complete(None, result)

    def _complete(self, result: Any, error: BaseException | None) -> None:
        with self._lock:
            if self._is_done.is_set():
                raise RuntimeError("a Future can be completed only once")
            self._result, self._error = result, error
            self._is_done.set()
            self._advance = lambda blocks: None
            callbacks, self._callbacks = self._callbacks, []
        for callback in callbacks:
            self._call(callback)

    def _call(self, callback: Callable[[Future[_T]], Any]) -> None:
        try:
            callback(self)
        except Exception:
            logging.getLogger(__name__).exception("the callback of a Future raised an exception")


def collect_all(futures: Sequence[Future[Any]]) -> Future[list[Future[Any]]]:
    """A future of the list of `futures`, done when they all are. It fails if one of them does."""
    futures = list(futures)
    whole: Future[list[Future[Any]]] = Future()
    whole._advance = lambda blocks: [each._advance(blocks) for each in futures]
    arrivals = iter(range(len(futures), -1, -1))
    lock = threading.Lock()

    def count(_: Any) -> None:
        with lock:
            is_last = next(arrivals) == 0
        if is_last:
            whole._complete(futures, next((each._error for each in futures if each._error is not None), None))

    for future in futures:
        future.add_done_callback(count)
    count(None)
    return whole


def wait_all(futures: Sequence[Future[Any]]) -> list[Any]:
    """Waits for all, and returns their values or raises the first exception among them."""
    return [future.wait() for future in collect_all(futures).wait()]
