"""Pytrees: arguments and results that are nested tuples, lists or dicts of leaves."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from autograd.core.arrays import NUMBERS

# A leaf, or a tuple, list or dict of pytrees. Its structure is known only at run time.
type PyTree = Any
type Rebuild = Callable[[Iterable[PyTree]], PyTree]
_CONTAINERS = tuple, list, dict


def _is_array_literal(x: object) -> bool:
    return type(x) is list and all(isinstance(e, NUMBERS) or _is_array_literal(e) for e in x)


def _fold[T](
    tree: PyTree,
    visit_leaf: Callable[[PyTree], T],
    combine: Callable[[PyTree, list[T]], T],
    lists_are_arrays: bool,
) -> T:
    """Map each leaf with `visit_leaf`, and each container with `combine(container, results)`."""
    if not isinstance(tree, _CONTAINERS) or (lists_are_arrays and _is_array_literal(tree)):
        return visit_leaf(tree)
    children = tree.values() if isinstance(tree, dict) else tree
    return combine(tree, [_fold(x, visit_leaf, combine, lists_are_arrays) for x in children])


def _rebuild_leaf(leaves: Iterable[PyTree]) -> PyTree:
    return next(iter(leaves))


def _rebuild_single_tuple(leaves: Iterable[PyTree]) -> PyTree:
    return (next(iter(leaves)),)


def _combine_rebuilds(container: PyTree, rebuilds: list[Rebuild]) -> Rebuild:
    cls, keys = type(container), list(container) if isinstance(container, dict) else None

    def rebuild(leaves: Iterable[PyTree]) -> PyTree:
        remaining = iter(leaves)
        children = [rebuild_child(remaining) for rebuild_child in rebuilds]
        if keys is not None:
            return dict(zip(keys, children, strict=True))
        return getattr(cls, "_make", cls)(children)

    return rebuild


def flatten(tree: PyTree, lists_are_arrays: bool = True) -> tuple[list[PyTree], Rebuild]:
    """Return the leaves of `tree` in order, and a function that builds a like tree from new ones.

    A list that holds only numbers is one leaf, an array, unless `lists_are_arrays` is false.
    """
    if not isinstance(tree, _CONTAINERS):
        return [tree], _rebuild_leaf
    if type(tree) is tuple and len(tree) == 1 and type(tree[0]) in (float, np.ndarray):
        return [tree[0]], _rebuild_single_tuple  # The most common arguments.
    leaves: list[PyTree] = []

    def collect_leaf(leaf: PyTree) -> Rebuild:
        leaves.append(leaf)
        return _rebuild_leaf

    return leaves, _fold(tree, collect_leaf, _combine_rebuilds, lists_are_arrays)


def format_paths(name: str, tree: PyTree, lists_are_arrays: bool = True) -> list[str]:
    """Return an expression such as `name[0]['w']` for each leaf, in the order of `flatten`."""

    def prefix_keys(container: PyTree, paths: list[list[str]]) -> list[str]:
        keys = container if isinstance(container, dict) else range(len(container))
        return [f"[{key!r}]{x}" for key, group in zip(keys, paths, strict=True) for x in group]

    return [name + path for path in _fold(tree, lambda leaf: [""], prefix_keys, lists_are_arrays)]


def get_structure(tree: PyTree) -> str:
    """Return `tree` as text, with `*` for each leaf other than None."""

    def join_children(container: PyTree, children: list[str]) -> str:
        if not isinstance(container, dict):
            return "(" + ", ".join(children) + ")"
        items = zip(container, children, strict=True)
        return "{" + ", ".join(f"{key!r}: {child}" for key, child in items) + "}"

    return _fold(tree, lambda leaf: "None" if leaf is None else "*", join_children, False)
