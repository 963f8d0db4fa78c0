"""Devices. Any can be named, so that scripts can choose among them, but only the CPU holds tensors."""

from __future__ import annotations

from typing import Any

_DEVICE_TYPES = ("cpu", "cuda", "meta", "mps", "opencl", "xla", "xpu")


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
        require_cpu(self)
        return self

    def __exit__(self, *exception: object) -> None:
        return None


CPU = device("cpu")


def require_cpu(place: Any) -> None:
    """Checks a `device=` argument."""
    if place is not None and place is not CPU and device(place).type != "cpu":
        raise RuntimeError(f"Rushlight has no back end for the device '{device(place)}'; use 'cpu'")


def get_default_device() -> device:
    """Where new tensors are made."""
    return CPU


def set_default_device(device: Any) -> None:
    """Chooses where new tensors are made, which can only be the CPU."""
    require_cpu(device)
