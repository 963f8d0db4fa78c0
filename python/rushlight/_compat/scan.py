"""`torch._higher_order_ops.associative_scan`, which state-space models call when they are compiled."""

from __future__ import annotations

from typing import Any, Callable

from .. import _C
from ..func import vmap
from ..utils._pytree import tree_leaves, tree_map

__all__ = ["associative_scan"]


def associative_scan(
    combine_fn: Callable[[Any, Any], Any],
    xs: Any,
    dim: int,
    reverse: bool = False,
    combine_mode: str = "pointwise",
) -> Any:
    """The running results of an associative `combine_fn` along `dim` of a tensor, or of a tree of them."""
    if reverse:
        flipped = associative_scan(combine_fn, tree_map(lambda x: x.flip(dim), xs), dim, False, combine_mode)
        return tree_map(lambda x: x.flip(dim), flipped)

    combine = combine_fn if combine_mode == "pointwise" else vmap(combine_fn)
    totals = tree_map(lambda x: x.movedim(dim, 0), xs)
    reach = 1
    while reach < len(tree_leaves(totals)[0]):  # Each round doubles the run that every element sums up.
        done, earlier, later = (
            _part(totals, part) for part in (slice(reach), slice(-reach), slice(reach, None))
        )
        totals = tree_map(lambda *parts: _C.operators["cat"](parts), done, combine(earlier, later))
        reach *= 2
    return tree_map(lambda x: x.movedim(0, dim), totals)


def _part(tree: Any, part: slice) -> Any:
    return tree_map(lambda x: x[part], tree)
