"""Devices. Any can be named, so that scripts can choose among them, but tensors are on `cpu` or `meta`."""

from __future__ import annotations

import functools
import threading
from typing import Any, Callable, TypeVar

from . import _C
from ._batching import batched_like
from ._subclasses import call_torch_function, overriding

_Function = TypeVar("_Function", bound=Callable[..., Any])
_DEVICE_TYPES = ("cpu", "cuda", "meta", "mps", "opencl", "xla", "xpu")


class MissingDeviceError(RuntimeError, AssertionError):
    """PyTorch raises one or the other, by the device."""


class device:
    """A place for tensors, such as `device("cpu")`."""

    __slots__ = ("index", "type")
    type: str
    index: int | None

    def __init__(self, type: str | int | device, index: int | None = None) -> None:
        text = f"cuda:{type}" if isinstance(type, int) else str(type)
        if index is not None:
            text += f":{index}"
        self.type, colon, number = text.partition(":")
        if self.type not in _DEVICE_TYPES or (colon and not number.isdecimal()):
            raise RuntimeError(
                f"{text!r} is not a device: expected one of {', '.join(_DEVICE_TYPES)}, "
                "with an optional index as in 'cuda:0'"
            )
        self.index = int(number) if colon else None

    def __str__(self) -> str:
        return self.type if self.index is None else f"{self.type}:{self.index}"

    def __repr__(self) -> str:
        index = "" if self.index is None else f", index={self.index}"
        return f"device(type={self.type!r}{index})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, device) and (self.type, self.index) == (other.type, other.index)

    def __hash__(self) -> int:
        return hash((self.type, self.index))

    def __reduce__(self) -> tuple[Any, ...]:
        return device, (str(self),)

    def __enter__(self) -> device:
        _defaults.stack.append(resolve_device(self))
        return self

    def __exit__(self, *exception: object) -> None:
        _defaults.stack.pop()


CPU, META = device("cpu"), device("meta")


class _Defaults(threading.local):
    """This thread's default device, followed by those of the `with` blocks that it is in."""

    def __init__(self) -> None:
        self.stack = [CPU]


_defaults = _Defaults()


def resolve_device(place: Any) -> device:
    """Reads a `device=` argument as CPU or META."""
    if place is CPU or place is META:
        return place
    named = device(place)
    if named.type not in ("cpu", "meta"):
        raise MissingDeviceError(f"Rushlight has no back end for the device '{named}'; use 'cpu'")
    return CPU if named.type == "cpu" else META


def require_cpu(place: Any) -> None:
    """Checks a `device=` argument where `meta` makes no sense."""
    if place is not None and resolve_device(place) is not CPU:
        raise RuntimeError("this needs real data, which the device 'meta' does not hold; use 'cpu'")


def get_default_device() -> device:
    """Where this thread makes new tensors."""
    return _defaults.stack[-1]


def set_default_device(device: Any) -> None:
    """Chooses where this thread makes new tensors. None means the CPU."""
    _defaults.stack[0] = CPU if device is None else resolve_device(device)


def _create_on(place: Any, create: Callable[..., Any], args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    options["device"] = place = resolve_device(place)
    return _C.call_on_meta(create, args, options) if place is META else create(*args, **options)


def placed(create: _Function) -> _Function:
    """Makes a creation function follow the default device, and compute nothing for `meta`."""

    @functools.wraps(create)
    def create_in_place(*args: Any, **options: Any) -> Any:
        place = options.get("device")
        if place is None:
            place = _defaults.stack[-1]
            if place is CPU:
                return create(*args, **options)
            if options.get("out") is not None:
                place = options["out"].device
        return _create_on(place, create, args, options)

    return create_in_place  # type: ignore[return-value]


def placed_like(create: _Function) -> _Function:
    """The same for a function whose default is the device of its first argument."""

    @functools.wraps(create)
    def create_beside(*args: Any, **options: Any) -> Any:
        place = options.get("device")
        model: Any = args[0] if args else options.get("input")
        if getattr(model, "_overrides_functions", False) and overriding((model,)):
            return call_torch_function(create_beside, [model], args, options)
        if place is None:
            place = getattr(model, "device", CPU)
        return batched_like(_create_on(place, create, args, options), model)

    return create_beside  # type: ignore[return-value]
