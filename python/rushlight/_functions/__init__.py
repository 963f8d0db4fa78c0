"""Operators that are short compositions of others: they give views, bools, or sizes that depend on data.

Each module's `__all__` goes into the `rushlight` namespace, and `method` makes a function a method of Tensor.
"""

from __future__ import annotations

from typing import Any

from . import (
    aliases,
    calculus,
    combining,
    counting,
    foreach,
    lacking,
    layers,
    making,
    products,
    properties,
    reshaping,
    selecting,
)


def add_to(namespace: dict[str, Any]) -> None:
    """Adds the functions to the package. One that is written in Python takes the place of its operator."""
    for module in (calculus, combining, counting, layers, making, products, properties, reshaping, selecting):
        namespace.update({name: getattr(module, name) for name in module.__all__})
    namespace.update(reshaping.VIEW_COPIES, **foreach.FUNCTIONS, range=making.closed_range)
    aliases.add_to(namespace)
