"""Context managers and decorators that turn the recording of gradients on and off."""

from __future__ import annotations

import functools
import threading
from collections.abc import Generator
from typing import Any, Callable, TypeVar, cast

from . import _C

_Function = TypeVar("_Function", bound=Callable[..., Any])
_GENERATOR_FLAG = 0x20  # inspect.CO_GENERATOR; `inspect` is slow to import.
_is_enabled, _set_enabled = _C.is_grad_enabled, _C.set_grad_enabled


class _GradMode:
    _enables: bool

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        if len(args) == 1 and callable(args[0]):  # A decorator without parentheses.
            return cls()(args[0])
        return object.__new__(cls)

    def __enter__(self) -> None:
        self._previous = _is_enabled()
        _set_enabled(self._enables)

    def __exit__(self, *exception: object) -> None:
        _set_enabled(self._previous)

    def _call(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Keeps the earlier mode on the stack, so that a decorated function may recurse or use threads."""
        previous = _is_enabled()
        try:
            _set_enabled(self._enables)
            return function(*args, **kwargs)
        finally:
            _set_enabled(previous)

    def _drive(self, generator: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        """Applies the mode while the generator runs, and not while it is suspended."""
        resume: Callable[[Any], Any] = generator.send
        message = None
        while True:
            try:
                value = self._call(resume, (message,), {})
            except StopIteration as end:
                return end.value
            try:
                resume, message = generator.send, (yield value)
            except GeneratorExit:
                self._call(generator.close, (), {})
                raise
            except BaseException as error:
                resume, message = generator.throw, error

    def __call__(self, function: _Function) -> _Function:
        def call(*args: Any, **kwargs: Any) -> Any:
            return self._call(function, args, kwargs)

        def iterate(*args: Any, **kwargs: Any) -> Any:
            return (yield from self._drive(function(*args, **kwargs)))

        code = getattr(function, "__code__", None)
        wrapper = iterate if code and code.co_flags & _GENERATOR_FLAG else call
        return cast(_Function, functools.wraps(function)(wrapper))


class no_grad(_GradMode):
    """Computes without recording gradients."""

    _enables = False


class enable_grad(_GradMode):
    """Records gradients again inside `no_grad`."""

    _enables = True


class set_grad_enabled(_GradMode):
    """Turns gradients on or off at once; as a context manager or decorator, only for its extent."""

    def __init__(self, mode: bool) -> None:
        if not isinstance(mode, bool):
            raise TypeError(f"set_grad_enabled: mode must be a bool, not {type(mode).__name__}")
        self._enables, self._previous = mode, _is_enabled()
        _set_enabled(mode)

    def __enter__(self) -> None:
        _set_enabled(self._enables)

    def __call__(self, function: _Function) -> _Function:
        _set_enabled(self._previous)
        return super().__call__(function)


class _InferenceState(threading.local):
    enabled = False


_inference = _InferenceState()


class inference_mode(_GradMode):
    """Like `no_grad`. Its results are ordinary tensors, which may be used with autograd later."""

    def __init__(self, mode: bool = True) -> None:
        self._enables = not mode

    def __enter__(self) -> None:
        super().__enter__()
        self._was_inference, _inference.enabled = _inference.enabled, not self._enables

    def __exit__(self, *exception: object) -> None:
        _inference.enabled = self._was_inference
        super().__exit__()

    def _call(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        with inference_mode(not self._enables):
            return function(*args, **kwargs)


def is_inference_mode_enabled() -> bool:
    """Whether this thread is inside `inference_mode`."""
    return _inference.enabled
