"""Nested containers as a flat list of leaves and a description of their structure."""

from __future__ import annotations

import dataclasses
from collections import OrderedDict, defaultdict, deque, namedtuple
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Callable, NamedTuple, Optional

PyTree = Any
Context = Any
KeyPath = tuple[Any, ...]
FlattenFunc = Callable[[Any], tuple[Sequence[Any], Any]]
UnflattenFunc = Callable[[Iterable[Any], Any], Any]
IsLeaf = Optional[Callable[[Any], bool]]


@dataclasses.dataclass(frozen=True)
class SequenceKey:
    """A position in a list or tuple."""

    idx: int

    def __str__(self) -> str:
        return f"[{self.idx!r}]"

    def get(self, sequence: Any) -> Any:
        return sequence[self.idx]


@dataclasses.dataclass(frozen=True)
class MappingKey:
    """A key of a dict."""

    key: Any

    def __str__(self) -> str:
        return f"[{self.key!r}]"

    def get(self, mapping: Any) -> Any:
        return mapping[self.key]


@dataclasses.dataclass(frozen=True)
class GetAttrKey:
    """A field of a named tuple or a dataclass."""

    name: str

    def __str__(self) -> str:
        return f".{self.name}"

    def get(self, obj: Any) -> Any:
        return getattr(obj, self.name)


class NodeDef(NamedTuple):
    """How one type of container is taken apart and rebuilt."""

    type: Any
    flatten_fn: FlattenFunc
    unflatten_fn: UnflattenFunc
    flatten_with_keys_fn: FlattenFunc | None


SUPPORTED_NODES: dict[Any, NodeDef] = {}


def register_pytree_node(
    cls: Any,
    flatten_fn: FlattenFunc,
    unflatten_fn: UnflattenFunc,
    *,
    serialized_type_name: str | None = None,
    to_dumpable_context: Any = None,
    from_dumpable_context: Any = None,
    flatten_with_keys_fn: FlattenFunc | None = None,
) -> None:
    """Makes `cls` a container. `flatten_fn` gives `(children, context)`, which `unflatten_fn` takes."""
    if cls in SUPPORTED_NODES:
        raise ValueError(f"register_pytree_node: {cls} is already registered")
    SUPPORTED_NODES[cls] = NodeDef(cls, flatten_fn, unflatten_fn, flatten_with_keys_fn)


_register_pytree_node = _private_register_pytree_node = register_pytree_node


def _deregister_pytree_node(cls: Any) -> None:
    del SUPPORTED_NODES[cls]


def _register(
    cls: Any, flatten: FlattenFunc, unflatten: UnflattenFunc, keys: Callable[[Any], Iterable[Any]]
) -> None:
    def flatten_with_keys(node: Any) -> tuple[list[Any], Any]:
        children, context = flatten(node)
        return list(zip(keys(node), children)), context

    register_pytree_node(cls, flatten, unflatten, flatten_with_keys_fn=flatten_with_keys)


def register_dataclass(cls: Any, *, serialized_type_name: str | None = None) -> None:
    """Makes a dataclass a container of its fields."""
    names = [field.name for field in dataclasses.fields(cls) if field.init]
    _register(
        cls,
        lambda node: ([getattr(node, name) for name in names], names),
        lambda values, _: cls(**dict(zip(names, values))),
        lambda _: map(GetAttrKey, names),
    )


def _positions(node: Any) -> Iterable[SequenceKey]:
    return map(SequenceKey, range(len(node)))


def _keys(node: Any) -> Iterable[MappingKey]:
    return map(MappingKey, node)


def _dict_flatten(node: Any) -> tuple[list[Any], Any]:
    return list(node.values()), list(node)


def _dict_unflatten(values: Iterable[Any], keys: Any) -> dict[Any, Any]:
    return dict(zip(keys, values))


_register(tuple, lambda node: (list(node), None), lambda values, _: tuple(values), _positions)
_register(list, lambda node: (node, None), lambda values, _: list(values), _positions)
_register(deque, lambda node: (list(node), node.maxlen), deque, _positions)
_register(dict, _dict_flatten, _dict_unflatten, _keys)
_register(OrderedDict, _dict_flatten, lambda values, keys: OrderedDict(zip(keys, values)), _keys)
_register(
    defaultdict,
    lambda node: (list(node.values()), [node.default_factory, list(node)]),
    lambda values, context: defaultdict(context[0], zip(context[1], values)),
    _keys,
)
_register(
    namedtuple,
    lambda node: (list(node), type(node)),
    lambda values, kind: kind._make(values),
    lambda node: map(GetAttrKey, node._fields),
)


def is_namedtuple_instance(obj: Any) -> bool:
    """Whether `obj` is a named tuple."""
    return isinstance(obj, tuple) and hasattr(obj, "_fields") and hasattr(obj, "_make")


def _get_node_type(tree: Any) -> Any:
    kind = type(tree)
    return namedtuple if kind not in SUPPORTED_NODES and is_namedtuple_instance(tree) else kind


def _node_of(tree: Any, is_leaf: IsLeaf) -> NodeDef | None:
    return None if is_leaf is not None and is_leaf(tree) else SUPPORTED_NODES.get(_get_node_type(tree))


def tree_is_leaf(tree: PyTree, is_leaf: IsLeaf = None) -> bool:
    """Whether `tree` is not a container."""
    return _node_of(tree, is_leaf) is None


def _hashable(context: Any) -> Any:
    """A part of a context that equal contexts share, and that can be hashed."""
    if isinstance(context, (list, tuple)):
        return tuple(map(_hashable, context))
    return context if isinstance(context, (str, int, type)) else None


class TreeSpec:
    """The structure of a tree. Equal structures are equal and hash alike."""

    __slots__ = ("children_specs", "context", "num_leaves", "type")

    def __init__(self, type: Any, context: Context, children_specs: list[TreeSpec]) -> None:
        self.type, self.context, self.children_specs = type, context, children_specs
        self.num_leaves: int = 1 if type is None else sum(child.num_leaves for child in children_specs)

    @property
    def num_children(self) -> int:
        return len(self.children_specs)

    @property
    def num_nodes(self) -> int:
        return 1 + sum(child.num_nodes for child in self.children_specs)

    def is_leaf(self) -> bool:
        return self.type is None

    def children(self) -> list[TreeSpec]:
        return list(self.children_specs)

    def child(self, index: int) -> TreeSpec:
        return self.children_specs[index]

    def unflatten(self, leaves: Iterable[Any]) -> PyTree:
        """The tree of this structure that holds these leaves."""
        leaves = list(leaves)
        if len(leaves) != self.num_leaves:
            raise ValueError(f"tree_unflatten: {self} holds {self.num_leaves} leaves, not {len(leaves)}")
        return self._build(iter(leaves))

    def _build(self, leaves: Iterator[Any]) -> PyTree:
        if self.type is None:
            return next(leaves)
        children = [child._build(leaves) for child in self.children_specs]
        return SUPPORTED_NODES[self.type].unflatten_fn(children, self.context)

    def flatten_up_to(self, tree: PyTree) -> list[PyTree]:
        """The parts of `tree` that stand where this structure has leaves."""
        if self.type is None:
            return [tree]
        parts = self._matching_children(tree)
        if parts is None:
            raise ValueError(f"expected a tree with the structure {self}, not {tree_structure(tree)}")
        return [leaf for child, part in zip(self.children_specs, parts) for leaf in child.flatten_up_to(part)]

    def _matching_children(self, tree: PyTree) -> Sequence[Any] | None:
        kind, mappings = _get_node_type(tree), (dict, OrderedDict, defaultdict)
        if self.type in mappings and kind in mappings:  # Their keys may come in any order.
            keys = self.context[1] if self.type is defaultdict else self.context
            return [tree[key] for key in keys] if set(keys) == set(tree) else None
        if kind is not self.type:
            return None
        children, context = SUPPORTED_NODES[kind].flatten_fn(tree)
        matches = len(children) == self.num_children and (kind is deque or context == self.context)
        return children if matches else None

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, TreeSpec)
            and self.type is other.type
            and self.context == other.context
            and self.children_specs == other.children_specs
        )

    def __hash__(self) -> int:
        return hash((self.type, _hashable(self.context), tuple(self.children_specs)))

    def __repr__(self) -> str:
        if self.type is None:
            return "*"
        return f"TreeSpec({self.type.__name__}, {self.context}, {self.children_specs})"


class LeafSpec(TreeSpec):
    """The structure of a leaf."""

    __slots__ = ()

    def __init__(self) -> None:
        super().__init__(None, None, [])


_LEAF = LeafSpec()


def _flatten(tree: PyTree, is_leaf: IsLeaf, leaves: list[Any]) -> TreeSpec:
    node = _node_of(tree, is_leaf)
    if node is None:
        leaves.append(tree)
        return _LEAF
    children, context = node.flatten_fn(tree)
    return TreeSpec(node.type, context, [_flatten(child, is_leaf, leaves) for child in children])


def tree_flatten(tree: PyTree, is_leaf: IsLeaf = None) -> tuple[list[Any], TreeSpec]:
    """The leaves, and the structure that `tree_unflatten` needs. None is a leaf."""
    leaves: list[Any] = []
    return leaves, _flatten(tree, is_leaf, leaves)


def tree_unflatten(leaves: Iterable[Any], treespec: TreeSpec) -> PyTree:
    """The inverse of `tree_flatten`."""
    if not isinstance(treespec, TreeSpec):
        raise TypeError(f"tree_unflatten: expected (leaves, TreeSpec), but got a {type(treespec).__name__}")
    return treespec.unflatten(leaves)


def tree_leaves(tree: PyTree, is_leaf: IsLeaf = None) -> list[Any]:
    """The leaves, in order."""
    return tree_flatten(tree, is_leaf)[0]


def tree_iter(tree: PyTree, is_leaf: IsLeaf = None) -> Iterator[Any]:
    """Iterates over the leaves."""
    return iter(tree_leaves(tree, is_leaf))


def arg_tree_leaves(*args: PyTree, **kwargs: PyTree) -> list[Any]:
    """The leaves of a call's arguments."""
    return tree_leaves((args, kwargs))


def tree_structure(tree: PyTree, is_leaf: IsLeaf = None) -> TreeSpec:
    """The structure alone."""
    return tree_flatten(tree, is_leaf)[1]


def tree_map(func: Callable[..., Any], tree: PyTree, *rests: PyTree, is_leaf: IsLeaf = None) -> PyTree:
    """A tree of `func` of each leaf, and of the matching parts of `rests`."""
    leaves, spec = tree_flatten(tree, is_leaf)
    return spec.unflatten([func(*parts) for parts in zip(leaves, *map(spec.flatten_up_to, rests))])


def tree_map_(func: Callable[..., Any], tree: PyTree, *rests: PyTree, is_leaf: IsLeaf = None) -> PyTree:
    """Calls `func` on each leaf, and gives `tree` itself."""
    tree_map(func, tree, *rests, is_leaf=is_leaf)
    return tree


def _predicate(test: Any) -> Callable[[Any], bool]:
    return test if callable(test) and not isinstance(test, type) else lambda leaf: isinstance(leaf, test)


def tree_map_only(test: Any, func: Callable[[Any], Any], tree: PyTree, is_leaf: IsLeaf = None) -> PyTree:
    """`tree_map` over the leaves of some types, or that pass a test. The others stay."""
    chosen = _predicate(test)
    return tree_map(lambda leaf: func(leaf) if chosen(leaf) else leaf, tree, is_leaf=is_leaf)


def tree_map_only_(test: Any, func: Callable[[Any], Any], tree: PyTree, is_leaf: IsLeaf = None) -> PyTree:
    """Like `tree_map_only`, but gives `tree` itself."""
    tree_map_only(test, func, tree, is_leaf)
    return tree


def tree_all(pred: Callable[[Any], bool], tree: PyTree, is_leaf: IsLeaf = None) -> bool:
    """Whether every leaf passes."""
    return all(map(pred, tree_leaves(tree, is_leaf)))


def tree_any(pred: Callable[[Any], bool], tree: PyTree, is_leaf: IsLeaf = None) -> bool:
    """Whether some leaf passes."""
    return any(map(pred, tree_leaves(tree, is_leaf)))


def tree_all_only(types: Any, pred: Callable[[Any], bool], tree: PyTree, is_leaf: IsLeaf = None) -> bool:
    """Whether every leaf of these types passes."""
    return tree_all(lambda leaf: not isinstance(leaf, types) or pred(leaf), tree, is_leaf)


def tree_any_only(types: Any, pred: Callable[[Any], bool], tree: PyTree, is_leaf: IsLeaf = None) -> bool:
    """Whether some leaf of these types passes."""
    return tree_any(lambda leaf: isinstance(leaf, types) and pred(leaf), tree, is_leaf)


def tree_leaves_with_path(tree: PyTree, is_leaf: IsLeaf = None) -> list[tuple[KeyPath, Any]]:
    """Each leaf, after the keys that lead to it."""
    node = _node_of(tree, is_leaf)
    if node is None:
        return [((), tree)]
    if node.flatten_with_keys_fn is None:
        raise ValueError(f"{node.type} was registered without flatten_with_keys_fn, so it has no paths")
    return [
        ((key, *path), leaf)
        for key, child in node.flatten_with_keys_fn(tree)[0]
        for path, leaf in tree_leaves_with_path(child, is_leaf)
    ]


def tree_flatten_with_path(tree: PyTree, is_leaf: IsLeaf = None) -> tuple[list[Any], TreeSpec]:
    """`tree_leaves_with_path` and the structure."""
    return tree_leaves_with_path(tree, is_leaf), tree_structure(tree, is_leaf)


def tree_map_with_path(
    func: Callable[..., Any], tree: PyTree, *rests: PyTree, is_leaf: IsLeaf = None
) -> PyTree:
    """Like `tree_map`, with each leaf's path as the first argument."""
    paths = iter([path for path, _ in tree_leaves_with_path(tree, is_leaf)])
    return tree_map(lambda *parts: func(next(paths), *parts), tree, *rests, is_leaf=is_leaf)


def keystr(kp: KeyPath) -> str:
    """A path as text, such as `[0]['weight']`."""
    return "".join(map(str, kp))


def key_get(obj: Any, kp: KeyPath) -> Any:
    """What lies at the end of a path."""
    for key in kp:
        obj = key.get(obj)
    return obj


def _broadcast_to_and_flatten(tree: PyTree, treespec: TreeSpec, is_leaf: IsLeaf = None) -> list[Any] | None:
    """A value for each leaf of `treespec`, from a tree that may stop short of them; None if they differ."""
    if tree_is_leaf(tree, is_leaf):
        return [tree] * treespec.num_leaves
    parts = None if treespec.type is None else treespec._matching_children(tree)
    if parts is None:
        return None
    values: list[Any] = []
    for part, child in zip(parts, treespec.children_specs):
        some = _broadcast_to_and_flatten(part, child, is_leaf)
        if some is None:
            return None
        values += some
    return values
