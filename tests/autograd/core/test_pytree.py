"""Flattening and describing nested tuples, lists and dicts."""

from collections import namedtuple

import pytest

from autograd.core.pytree import flatten, format_paths, get_structure

Point = namedtuple("Point", ["x", "y"])
TREE = {"point": Point(1.0, None), "rows": [[2.0, 3.0], "text"], "empty": ()}


@pytest.mark.parametrize("tree", [TREE, 1.0, (1.0,), [], [1.0], ({}, [()])])
@pytest.mark.parametrize("lists_are_arrays", [False, True])
def test_paths_select_the_leaves_and_rebuild_restores_the_tree(tree, lists_are_arrays):
    leaves, rebuild = flatten(tree, lists_are_arrays)
    paths = format_paths("tree", tree, lists_are_arrays)
    assert [eval(path, {"tree": tree}) for path in paths] == leaves
    assert repr(rebuild(leaves)) == repr(tree)


def test_a_list_of_numbers_is_one_leaf_by_default():
    assert flatten(TREE)[0] == [1.0, None, [2.0, 3.0], "text"]


def test_structure_ignores_the_values():
    assert get_structure(TREE) == "{'point': (*, None), 'rows': ((*, *), *), 'empty': ()}"
