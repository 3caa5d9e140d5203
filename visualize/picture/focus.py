"""Select the part of a graph to show: all of it, one scope, or the neighbourhood of a node."""

import re

import numpy as np

from autograd import Node
from autograd.core.arrays import Array
from visualize.core.options import Style, check_depth
from visualize.core.text import sanitize_label
from visualize.graph.folded_graph import LeafMerging
from visualize.graph.folding import MAX_SCOPE_DEPTH, Region, sort_unique
from visualize.graph.snapshot import OPERATION, GraphSnapshot
from visualize.picture.detail_level import (
    Picture,
    build_fitted_picture,
    build_picture_at_depth,
    build_unbounded_picture,
)

MAX_NEIGHBOR_DISTANCE, MAX_NEIGHBORS = 3, 30


def build_picture(
    snapshot: GraphSnapshot, style: Style, depth: int | None, focus: Node | str | None, fold: bool
) -> Picture:
    """Return the picture of `snapshot` for `draw`'s options `depth`, `focus` and `fold`."""
    check_depth(depth, fold)

    def build_region_picture(region: Region) -> Picture:
        if not fold:
            return build_unbounded_picture(
                region.group_by_scope(MAX_SCOPE_DEPTH), LeafMerging.MINIMAL, style
            )
        return (
            build_fitted_picture(region, style)
            if depth is None
            else build_picture_at_depth(region, depth, style)
        )

    if focus is None:
        return build_region_picture(Region(snapshot, snapshot.operations))
    if isinstance(focus, str) and (members := _find_scope_members(snapshot, focus)) is not None:
        return build_region_picture(Region(snapshot, members))
    center = _find_focus_node(snapshot, focus)
    smallest, *larger_regions = (
        Region(snapshot, members, center) for members in _list_neighborhoods(snapshot, center)
    )
    picture = build_region_picture(smallest)
    for region in larger_regions:  # Grow the neighbourhood while it needs no folding.
        if (
            len(region.members) > MAX_NEIGHBORS
            or (larger := build_region_picture(region)).folded_graph.folded_boxes
        ):
            break
        picture = larger
    return picture


def _find_scope_members(snapshot: GraphSnapshot, name: str) -> Array | None:
    """Return the operations in the first run of scope `name`, such as "Layer 2/Neuron 1"."""
    scope_paths, path_indices = Region(snapshot, snapshot.operations).scope_paths
    for scope_path in scope_paths:
        for depth, scope in enumerate(scope_path):
            if f"/{'/'.join(s.name for s in scope_path[: depth + 1])}".endswith(f"/{name}"):
                is_inside = np.array([scope in other for other in scope_paths])
                return np.asarray(snapshot.operations[is_inside[path_indices]])
    return None


def _find_focus_node(snapshot: GraphSnapshot, focus: Node | str) -> int:
    if isinstance(focus, Node):
        if focus not in snapshot.node_indices:
            raise ValueError(
                "focus must be part of this graph, got a node that the output does not depend on"
            )
        return snapshot.node_indices[focus]
    if not isinstance(focus, str):
        raise TypeError(f"focus must be a node, a label or a scope name, got {focus!r:.60}")
    for i, node in enumerate(snapshot.nodes):
        if node.label == focus:
            return i
    # A name that `explore` or `explain` generated.
    if re.fullmatch(r"[xwcv][0-9]+′*", focus):
        for i in range(len(snapshot.nodes)):
            if snapshot.get_name(i) == focus:
                return i
    raise ValueError(f"focus={sanitize_label(focus)!r} matches no scope or label in this graph")


def _list_neighborhoods(snapshot: GraphSnapshot, center: int) -> list[Array]:
    """Return the operations within 1, 2, ... edges upstream or downstream of `center`."""
    ancestors = descendants = np.array([center])
    neighborhoods = []
    for _ in range(MAX_NEIGHBOR_DISTANCE):
        ancestors = sort_unique(
            np.append(ancestors, snapshot.sources[snapshot.find_incoming_edges(ancestors)])
        )
        descendants = sort_unique(
            np.append(descendants, snapshot.targets[snapshot.find_outgoing_edges(descendants)])
        )
        neighbors = sort_unique(np.append(ancestors, descendants))
        neighborhoods.append(neighbors[snapshot.kinds[neighbors] == OPERATION])
    return neighborhoods
