"""A function as one StableHLO module."""

from __future__ import annotations

import functools
from typing import Any, Callable, NamedTuple

from .. import _C
from .._diagnostics import Site
from .._jit import arguments, state
from .._jit.trace import Trace
from .._tensor import Tensor
from ..utils._pytree import tree_leaves


class StableHlo(NamedTuple):
    """`main` takes the `tensors`, and then the `numbers` as 0-d tensors.

    It gives the function's results, the new value of each tensor that `updated` has the place of, and a bool
    that is false if an index was out of range or a size or number was one for which the trace does not hold.
    """

    text: str
    tensors: list[Tensor]
    numbers: list[tuple[str, int | float]]
    updated: list[int]


def _tensors_in(tree: Any, what: str) -> list[Tensor]:
    tensors = [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]
    if any(each.is_complex() for each in tensors):
        raise NotImplementedError(f"stablehlo: {what} is complex; use view_as_real() and view_as_complex()")
    return tensors


def _with_plain_ends(function: Callable[..., Any]) -> Callable[..., Any]:
    """Makes the arguments the first tensors that the record reads, and the results the last that it makes."""

    @functools.wraps(getattr(function, "forward", function), updated=())
    def traced(*args: Any, **kwargs: Any) -> Any:
        given = _tensors_in((args, kwargs), "an argument")
        for argument in given:
            argument.detach().clone()
        result = function(*args, **kwargs)
        for leaf in tree_leaves(result):
            if leaf is not None and not isinstance(leaf, Tensor):
                raise TypeError(f"stablehlo: the function must return tensors, not {type(leaf).__name__}")
        copies = [each.detach().clone() for each in _tensors_in(result, "a result")]
        _C.note_traced_ends(len(given), len(copies))
        return copies

    return traced


def stablehlo(function: Callable[..., Any], /, *args: Any, dynamic: bool = False, **kwargs: Any) -> StableHlo:
    """Calls a function or module once, as `jit` would, and gives what it did as StableHLO text.

    With `dynamic`, number arguments are symbolic, and so are tensors' sizes unless `mark_static` fixes them.
    It needs no jaxlib, and the tensors may be on any one device.
    """
    if not callable(function) or isinstance(function, type):
        raise TypeError(f"stablehlo: expected a function or a module, not {function!r}")
    given = _tensors_in((args, kwargs), "an argument")
    if len({each.untyped_storage()._cdata for each in given}) < len(given):
        raise ValueError("stablehlo: two arguments share memory, which parameters cannot; clone() one")

    def trace() -> None:
        with state.lock:
            site = Site.of(function, traces=True)
            Trace().run(_with_plain_ends(function), args, kwargs, bool(dynamic), site)

    try:
        text, tensors, numbers, updated = _C.lower_traced_call(trace)
    except arguments.Untraceable:
        raise TypeError(
            "stablehlo: an argument is on the device 'meta', or of a subclass of Tensor"
        ) from None
    return StableHlo(text, [*given, *tensors[len(given) :]], list(numbers), list(updated))
