"""The table of lowerings: for an ATen operator, a function that takes its arguments, with our tensors.

A lowering may raise for arguments that it does not serve; the node then runs in PyTorch. It need not follow
PyTorch's layouts, and may give float32 for a narrower float.
"""

from __future__ import annotations

from typing import Any, Callable, TypeVar

import torch

_Function = TypeVar("_Function", bound=Callable[..., Any])

LOWERINGS: dict[Any, Callable[..., Any]] = {}


def _full_name(schema: Any) -> str:
    return f"{schema.name}.{schema.overload_name}".rstrip(".")


def overloads_of(names: str) -> list[Any]:
    """Names are of `aten`, or start with `prims::`. One with no overload means all that write nothing."""
    found = []
    for name in names.split():
        space, _, name = name.rpartition("::")
        name, _, overload = name.partition(".")
        packet = getattr(getattr(torch.ops, space or "aten"), name)
        if overload:
            found.append(getattr(packet, overload))
        else:
            # The others are `out=` forms, or TorchScript's arithmetic on numbers and lists.
            found += [
                getattr(packet, schema.overload_name or "default")
                for schema in packet._schemas.values()
                if not schema.is_mutable and torch._C._dispatch_has_kernel(_full_name(schema))
            ]
    return found


def lowers(names: str) -> Callable[[_Function], _Function]:
    def add(function: _Function) -> _Function:
        LOWERINGS.update(dict.fromkeys(overloads_of(names), function))
        return function

    return add
