import collections
import dataclasses

import pytest

from rushlight.utils import _pytree as pytree

Point = collections.namedtuple("Point", "x y")


def test_a_tree_survives_flattening():
    tree = {"b": [1, (2, None)], "a": Point(3, collections.OrderedDict(z=4)), "c": collections.deque([5], 2)}
    leaves, spec = pytree.tree_flatten(tree)
    assert leaves == [1, 2, None, 3, 4, 5]
    rebuilt = pytree.tree_unflatten(leaves, spec)
    assert rebuilt == tree and type(rebuilt["a"]) is Point and rebuilt["c"].maxlen == 2
    assert {spec: "found"}[pytree.tree_structure(rebuilt)] == "found"
    with pytest.raises(ValueError, match="holds 6 leaves, not 1"):
        pytree.tree_unflatten([1], spec)


def test_mapping_matches_keys_and_refuses_other_structures():
    assert pytree.tree_map(lambda a, b: a - b, {"x": 5, "y": [7]}, {"y": [1], "x": 2}) == {"x": 3, "y": [6]}
    assert pytree.tree_map_only(int, str, [1, 2.0]) == ["1", 2.0]
    with pytest.raises(ValueError, match="structure"):
        pytree.tree_map(max, [1, 2], (1, 2))


def test_paths_lead_to_the_leaves_of_a_registered_class():
    @dataclasses.dataclass
    class Batch:
        rows: list

    pytree.register_dataclass(Batch)
    tree = {"batch": Batch([7])}
    [(path, leaf)] = pytree.tree_leaves_with_path(tree)
    assert (pytree.keystr(path), leaf, pytree.key_get(tree, path)) == ("['batch'].rows[0]", 7, 7)


def test_a_prefix_is_broadcast():
    spec = pytree.tree_structure(([1, 2], 3))
    assert pytree._broadcast_to_and_flatten((0, None), spec) == [0, 0, None]
    assert pytree._broadcast_to_and_flatten((0,), spec) is None
