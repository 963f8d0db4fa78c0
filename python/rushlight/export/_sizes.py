"""Reads `dynamic_shapes`: the named sizes, and how each dimension of each input follows from them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from .._tensor import Tensor
from . import _trees
from ._calling import ExampleCall
from .dynamic_shapes import NO_LIMIT, Dim, DimHint, ShapesCollection

FIXED = -1


class NamedSize(NamedTuple):
    name: str
    low: int
    high: int
    example: int
    hint: str | None  # AUTO or DYNAMIC, if the user gave no name.

    def range_text(self) -> str:
        return f"at least {self.low}" if self.high == NO_LIMIT else f"from {self.low} to {self.high}"


class Extent(NamedTuple):
    size: int  # Its place among the named sizes, or FIXED.
    scale: int
    offset: int

    def at(self, values: list[int]) -> int:
        return (
            self.offset if self.size == FIXED else min(self.scale * values[self.size] + self.offset, NO_LIMIT)
        )


def _specs_for(tree: _trees.Tree, spec: Any, name: str) -> Iterator[Any]:
    """What the spec says of each tensor of the tree."""
    kind, _, children = tree
    if kind == "tensor":
        yield spec
        return
    keys = _trees.keys_of(tree)
    if spec is None or (isinstance(spec, DimHint) and spec.kind == "STATIC" and not children):
        specs = [None] * len(children)
    elif isinstance(spec, (Dim, DimHint)) and kind == "value":
        raise NotImplementedError(f"export: {name} is no tensor, and so cannot vary; pass it as a tensor")
    elif isinstance(spec, Mapping) and spec.keys() <= set(keys):
        specs = [spec.get(key) for key in keys]
    elif isinstance(spec, (tuple, list)) and len(spec) == len(children):
        specs = list(spec)
    else:
        raise RuntimeError(
            f"export: dynamic_shapes must mirror {name}, which holds {list(keys)}, but has {spec!r}"
        )
    for key, child, child_spec in zip(keys, children, specs):
        yield from _specs_for(child, child_spec, _trees.child_name(name, key))


def _specs_of_call(call: ExampleCall, spec: Any) -> list[Any]:
    if isinstance(spec, ShapesCollection):
        return [spec[tensor] for _, tensor in call.leaves]
    if isinstance(spec, Mapping) and call.other_keywords in spec and call.other_keywords not in call.trees:
        spec = dict(spec)
        spec.update(spec.pop(call.other_keywords) or {})
    if spec is not None and not (
        spec.keys() <= call.trees.keys()
        if isinstance(spec, Mapping)
        else isinstance(spec, (tuple, list)) and len(spec) == len(call.trees)
    ):
        raise RuntimeError(
            f"export: dynamic_shapes must follow the arguments {list(call.trees)}, but is {spec!r}"
        )
    return list(_specs_for(["dict", list(call.trees), list(call.trees.values())], spec, ""))


class InputSizes:
    def __init__(self, call: ExampleCall, dynamic_shapes: Any) -> None:
        self.named: list[NamedSize] = []
        self.shapes = [
            self._shape_of(name, tensor, spec)
            for (name, tensor), spec in zip(call.leaves, _specs_of_call(call, dynamic_shapes))
        ]

    def _shape_of(self, name: str, tensor: Tensor, spec: Any) -> list[Extent]:
        rank = tensor.ndim
        if isinstance(spec, (tuple, list)) and len(spec) == rank:
            spec = dict(enumerate(spec))
        if spec is not None and not (
            isinstance(spec, Mapping) and all(type(dim) is int and -rank <= dim < rank for dim in spec)
        ):
            raise RuntimeError(
                f"export: {name} has {rank} dimensions, so dynamic_shapes needs a tuple of that many, "
                f"or a dict such as {{0: Dim('batch')}}, not {spec!r}"
            )
        by_dim = {dim % rank: each for dim, each in (spec or {}).items()}
        return [
            self._extent(f"{name}.shape[{dim}]", size, by_dim.get(dim))
            for dim, size in enumerate(tensor.shape)
        ]

    def _extent(self, place: str, example: int, spec: Any) -> Extent:
        if isinstance(spec, Dim):
            value, remainder = divmod(example - spec._offset, spec._scale)
            if remainder:
                raise RuntimeError(f"export: the example's {place} is {example}, which {spec!r} cannot be")
            size = NamedSize(spec.root.__name__, spec.root.min, spec.root.max, value, None)
            return Extent(self._place_of(size, place), spec._scale, spec._offset)
        if isinstance(spec, DimHint):
            if spec.kind == "STATIC" or (spec.kind == "AUTO" and example < 2):
                return Extent(FIXED, 0, example)
            return Extent(
                self._place_of(NamedSize(place, spec.min, spec.max, example, spec.kind), place), 1, 0
            )
        if spec is None or (type(spec) is int and spec == example):
            return Extent(FIXED, 0, example)
        raise RuntimeError(
            f"export: the example's {place} is {example}, but dynamic_shapes has {spec!r} for it"
        )

    def _place_of(self, size: NamedSize, place: str) -> int:
        says = f"export: the example's {place} makes {size.name} = {size.example}"
        if not size.low <= size.example <= size.high:
            raise RuntimeError(f"{says}, but it must be {size.range_text()}")
        known = next((other for other in self.named if other.name == size.name), None)
        if known is None:
            self.named.append(size)
        elif known.example != size.example:
            raise RuntimeError(f"{says}, but an earlier dimension makes it {known.example}")
        elif known != size:
            raise RuntimeError(
                f"export: two Dims are named {size.name}: {known.range_text()}, and {size.range_text()}"
            )
        return self.named.index(size)
