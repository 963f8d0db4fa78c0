"""Devices. Any can be named, so that scripts can choose among them; using a missing one is an error."""

from __future__ import annotations

import functools
import threading
from typing import Any, Callable, TypeVar

from . import _C
from ._batching import batched_like
from ._gpu.platforms import FIRST_PLACES, accelerator_type, open_device, platform_of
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
        text = f"{accelerator_type() or 'cuda'}:{type}" if isinstance(type, int) else str(type)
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


class _CurrentIndices(threading.local):
    def __init__(self) -> None:
        self.of = dict.fromkeys(FIRST_PLACES, 0)


current_indices = _CurrentIndices()
opened: dict[int, device] = {}  # The GPUs that have been used, by their places.


def device_at(place: int) -> device:
    """The device of a tensor with this `_place`."""
    return CPU if place == 0 else META if place < 0 else opened[place]


def place_of(resolved: device) -> int:
    """The inverse of `device_at`."""
    return (
        0
        if resolved is CPU
        else -1
        if resolved is META
        else FIRST_PLACES[resolved.type] + (resolved.index or 0)
    )


def resolve_device(place: Any) -> device:
    """Reads a `device=` argument as CPU, META or an opened GPU, of each of which there is one object."""
    if place is CPU or place is META:
        return place
    named = place if isinstance(place, device) else device(place)
    if named.type in ("cpu", "meta"):
        return CPU if named.type == "cpu" else META
    if named.type not in FIRST_PLACES:
        raise MissingDeviceError(f"Rushlight has no back end for the device '{named}'; use 'cpu'")
    index = current_indices.of[named.type] if named.index is None else named.index
    platform = platform_of(named.type)
    if not platform.devices:
        raise MissingDeviceError(
            f"Rushlight has no back end for the device '{named}' on this machine; use 'cpu'. "
            + ". ".join(platform.problems)
        )
    if index >= len(platform.devices):
        raise RuntimeError(
            f"invalid device ordinal: there is no '{named}'; the last is {len(platform.devices) - 1}"
        )
    if (number := FIRST_PLACES[named.type] + index) not in opened:
        open_device(named.type, index)
        opened[number] = device(named.type, index)
    return opened[number]


def resolve_gpu(kind: str | None, place: Any) -> device:
    """Reads a device, an index or None, which must be of this type. By default that is the accelerator's."""
    if place is None or isinstance(place, int):
        return resolve_device(device(kind or accelerator_type() or "cuda", place))
    if device(place).type not in ((kind,) if kind else FIRST_PLACES):
        raise ValueError(f"expected a {kind or 'GPU'} device, but got: {place}")
    return resolve_device(place)


def resolve_real_device(place: Any) -> device:
    """Reads a `device=` argument where `meta` makes no sense. None is the CPU."""
    if (resolved := resolve_device(CPU if place is None else place)) is META:
        raise RuntimeError("this needs real data, which the device 'meta' does not hold; use 'cpu'")
    return resolved


def get_default_device() -> device:
    """Where this thread makes new tensors."""
    return _defaults.stack[-1]


def set_default_device(device: Any) -> None:
    """Chooses where this thread makes new tensors. None means the CPU."""
    _defaults.stack[0] = CPU if device is None else resolve_device(device)


def _create_on(place: Any, create: Callable[..., Any], args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    options["device"] = place = resolve_device(place)
    if place is META:
        return _C.call_on_meta(create, args, options)
    return _C.call_on_device(place_of(place), create, args, options) if opened else create(*args, **options)


def placed(create: _Function) -> _Function:
    """Makes a creation function follow the default device, and compute nothing for `meta`."""

    @functools.wraps(create)
    def create_in_place(*args: Any, **options: Any) -> Any:
        place = options.get("device")
        if place is None:
            place = _defaults.stack[-1]
            if options.get("out") is not None:
                place = options["out"].device
            elif place is CPU:
                return create(*args, **options)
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
        if hasattr(model, "_like") and create.__name__.endswith("_like"):  # A DTensor.
            return model._like(create_beside, args, options)
        if place is None:
            place = getattr(model, "device", CPU)
        return batched_like(_create_on(place, create, args, options), model)

    return create_beside  # type: ignore[return-value]
