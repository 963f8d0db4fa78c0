"""What the layers' constructors and reprs share."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

from ..._creation import empty
from .. import init
from ..parameter import Parameter


def new_parameter(size: tuple[int, ...], device: Any, dtype: Any, wanted: bool = True) -> Any:
    """An uninitialised parameter, or None if it is not wanted."""
    return Parameter(empty(size, device=device, dtype=dtype)) if wanted else None


def reset_projection(weight: Parameter, bias: Parameter | None) -> None:
    """Draws a linear or convolutional layer's weight, then its bias, uniformly within 1 / sqrt(fan_in)."""
    init.kaiming_uniform_(weight, a=math.sqrt(5))
    if bias is not None:
        fan_in, _ = init._calculate_fan_in_and_fan_out(weight)
        bound = 1 / math.sqrt(fan_in) if fan_in else 0
        init.uniform_(bias, -bound, bound)


def reset_uniformly(module: Any, size: int) -> None:
    """Draws all parameters uniformly within 1 / sqrt(size)."""
    bound = 1 / math.sqrt(size) if size else 0
    for parameter in module.parameters():
        init.uniform_(parameter, -bound, bound)


def reset_affine(weight: Parameter | None, bias: Parameter | None) -> None:
    """Makes a normalisation's scale and shift do nothing."""
    if weight is not None:
        init.ones_(weight)
    if bias is not None:
        init.zeros_(bias)


def per_dimension(value: Any, count: int) -> tuple[int, ...]:
    """An int repeated for each dimension, or the ints as given."""
    return tuple(value) if isinstance(value, Iterable) else (value,) * count


def settings(module: Any, *names: str) -> str:
    """Attributes as `repr` shows them."""
    return ", ".join(f"{name}={getattr(module, name)}" for name in names)


def changed_settings(module: Any, **defaults: Any) -> str:
    """The attributes that differ from their defaults, each after a comma."""
    changed = (name for name, default in defaults.items() if getattr(module, name) != default)
    return "".join(f", {settings(module, name)}" for name in changed)
