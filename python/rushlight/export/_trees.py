"""The containers and plain values around a program's tensors, in a form that JSON holds.

A tree is `[kind, detail, children]`. Files that exist depend on the kinds and their details.
"""

from __future__ import annotations

import collections
import json
import weakref
from collections.abc import Iterator, Sequence
from typing import Any, Callable

from .. import _dtypes
from .._C import ExportInputError
from .._device import device
from .._jit import numbers
from .._jit.patterns import MOST_NESTED
from .._shapes import Size
from .._tensor import Tensor
from ..utils import _pytree

Tree = list[Any]

_SEQUENCES: dict[str, type] = {"tuple": tuple, "list": list, "size": Size}
_MAPPINGS: dict[str, type] = {"dict": dict, "ordered": collections.OrderedDict}
_PLAIN = (type(None), bool, int, float, str)
_LEAVES = ("tensor", "number")  # A number that varies is a tensor of no dimensions in the file.
_DTYPES = {each._name: each for each in vars(_dtypes).values() if isinstance(each, _dtypes.dtype)}
_named_tuples: weakref.WeakValueDictionary[tuple[str, ...], Any] = weakref.WeakValueDictionary()


def _class_name(kind: Any) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


def _are_keys(detail: Any, count: int, kinds: tuple[type, ...] = (str,)) -> bool:
    is_listed = type(detail) is list and all(type(key) in kinds for key in detail)
    return is_listed and len(set(detail)) == len(detail) == count


def _open(value: Any) -> tuple[str, Any, Sequence[Any]] | None:
    """The kind, the detail and the children; None for what a file cannot hold."""
    kind = type(value)
    if isinstance(value, Tensor):
        return "tensor", None, ()
    if numbers.is_symbol(value):
        return "number", None, ()
    if kind in _PLAIN:
        return "value", value, ()
    if kind in (_dtypes.dtype, device):
        return kind.__name__, str(value) if kind is device else value._name, ()
    for word, known in _SEQUENCES.items():
        if kind is known:
            return word, None, value
    for word, known in _MAPPINGS.items():
        if kind is known:
            return (
                (word, list(value), list(value.values()))
                if _are_keys(list(value), len(value), _PLAIN)
                else None
            )
    if kind in _pytree.SUPPORTED_NODES:
        children, context = _pytree.SUPPORTED_NODES[kind].flatten_fn(value)
        try:
            return "class", [_class_name(kind), json.loads(json.dumps(context))], children
        except (TypeError, ValueError):
            return None
    if _pytree.is_namedtuple_instance(value):
        _named_tuples[(kind.__name__, *kind._fields)] = kind
        return "fields", [kind.__name__, list(kind._fields)], value
    if (number := numbers.plain(value)) is not NotImplemented:
        return "value", number, ()
    return None


def keys_of(tree: Tree) -> Sequence[Any]:
    """What names each child: a key, a field or a position."""
    kind, detail, children = tree
    if kind in _MAPPINGS:
        return detail
    if kind in ("class", "fields") and _are_keys(detail[1], len(children)):
        return detail[1]
    return range(len(children))


def child_name(name: str, key: Any) -> str:
    return f"{name}.{key}".lstrip(".") if isinstance(key, str) and key.isidentifier() else f"{name}[{key!r}]"


def describe(value: Any, name: str, leaves: list[tuple[str, Any]], depth: int = 0) -> Tree:
    """Also adds each leaf, with its name, to `leaves`."""
    if depth > MOST_NESTED:
        raise ValueError(f"export: an argument or result nests more than {MOST_NESTED} deep, or holds itself")
    opened = _open(value)
    if opened is None:
        raise NotImplementedError(
            f"export: {name} is a {type(value).__name__} that a file cannot hold; use tensors, numbers, "
            "text, tuples, lists, dicts with plain keys, or a class given to export.register_dataclass"
        )
    kind, detail, children = opened
    if kind == "tensor" and value.is_complex():
        raise NotImplementedError(f"export: {name} is complex; pass or return view_as_real() of it")
    if kind in _LEAVES:
        leaves.append((name, value))
    keys = keys_of([kind, detail, children])
    return [
        kind,
        detail,
        [describe(item, child_name(name, key), leaves, depth + 1) for key, item in zip(keys, children)],
    ]


def _summary(kind: str, detail: Any, count: int) -> str:
    if kind in _LEAVES:
        return f"a {kind}"
    if kind in ("value", "dtype", "device"):
        return repr(detail)
    if kind in _SEQUENCES:
        return f"a {kind} of {count}"
    return f"a dict of {detail}" if kind in _MAPPINGS else f"a {detail[0].rpartition('.')[2]} of {detail[1]}"


def gather(tree: Tree, value: Any, name: str, tensors: list[Tensor]) -> None:
    """Adds the tensors of an argument, which must be like the tree in all else."""
    kind, detail, children = tree
    if kind == "tensor" and isinstance(value, Tensor) and not value.is_complex():
        return tensors.append(value)
    opened = None if isinstance(value, Tensor) else _open(value)
    if kind in _MAPPINGS and isinstance(value, dict) and value.keys() == set(detail):
        opened = kind, detail, [value[key] for key in detail]
    expected = _summary(kind, detail, len(children))
    given = f"a {type(value).__name__}" if opened is None else _summary(opened[0], opened[1], len(opened[2]))
    if opened is None or given != expected or len(opened[2]) != len(children):
        raise ExportInputError(
            f"exported program: {name} is {given}, but was {expected} when it was exported"
        )
    for key, child, item in zip(keys_of(tree), children, opened[2]):
        gather(child, item, child_name(name, key), tensors)


def _builder(tree: Tree) -> Callable[[list[Any]], Any]:
    """A file names classes, but never has one imported: only those that are already known are used."""
    kind, detail, _ = tree
    if kind in _SEQUENCES:
        return _SEQUENCES[kind]
    if kind == "fields":
        key = detail[0], *detail[1]
        named: Any = _named_tuples.get(key) or collections.namedtuple(detail[0], detail[1], rename=True)
        return _named_tuples.setdefault(key, named)._make
    for known, node in reversed(_pytree.SUPPORTED_NODES.items()) if kind == "class" else ():
        if _class_name(known) == detail[0]:
            return lambda items: node.unflatten_fn(items, detail[1])
    keys = keys_of(tree)
    return tuple if isinstance(keys, range) else lambda items: _MAPPINGS.get(kind, dict)(zip(keys, items))


def build(tree: Tree, tensors: Iterator[Tensor]) -> Any:
    kind, detail, children = tree
    if kind in _LEAVES:
        return next(tensors) if kind == "tensor" else next(tensors).item()
    if kind in ("value", "dtype", "device"):
        return detail if kind == "value" else device(detail) if kind == "device" else _DTYPES[detail]
    return _builder(tree)([build(child, tensors) for child in children])


def count_leaves(tree: Any, depth: int = 0) -> int:
    """For a tree from a file. Raises ValueError unless it is well formed."""
    if depth > MOST_NESTED or type(tree) is not list or [type(part) for part in tree[::2]] != [str, list]:
        raise ValueError("a tree is malformed")
    kind, detail, children = tree
    if kind in ("class", "fields"):
        is_valid = type(detail) is list and len(detail) == 2 and type(detail[0]) is str
        is_valid = is_valid and (
            kind == "class" or (detail[0].isidentifier() and _are_keys(detail[1], len(children)))
        )
    elif kind in _MAPPINGS or kind in _SEQUENCES:
        is_valid = kind in _SEQUENCES or _are_keys(detail, len(children), _PLAIN)
    elif kind in ("dtype", "device"):
        is_valid = not children and type(detail) is str and (kind == "device" or detail in _DTYPES)
    else:
        is_valid = not children and kind in (*_LEAVES, "value") and type(detail) in _PLAIN
    if not is_valid:
        raise ValueError(f"a tree has a {kind!r} that this release does not know")
    return int(kind in _LEAVES) + sum(count_leaves(child, depth + 1) for child in children)
