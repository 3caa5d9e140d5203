"""The quotient graph of a picture: the nodes in each box, and the edges in each bundle."""

from dataclasses import dataclass
from enum import Enum
from functools import lru_cache
from itertools import pairwise

import numpy as np

from autograd.core.arrays import Array
from autograd.ops.linalg import scalar_dot
from visualize.graph.folding import MIXED, SCOPE, SINGLE, SUM, Grouping, sort_unique
from visualize.graph.snapshot import CONSTANT


class LeafMerging(Enum):
    """Which leaves share a box. Each value is the minimum number of leaves in such a box."""

    MINIMAL = 4  # Leaves with the same consumer boxes, if all of those are folded.
    BY_CONSUMER = 3  # Leaves with the same consumer boxes.
    BY_KIND = 2  # All inputs, all parameters and all constants.


@dataclass
class EdgeBundle:
    """The snapshot `edges` from box `source` to box `target`, drawn as one edge."""

    source: int
    target: int
    edges: Array  # Empty for the bundle that leads to the output box.


def _group_by_key(keys: Array, items: Array) -> list[Array]:
    """Return one array of `items` for each distinct value of `keys`, in key order."""
    order = np.argsort(keys, kind="stable")
    keys, items = keys[order], items[order]
    boundaries = [0, *(np.flatnonzero(keys[1:] != keys[:-1]) + 1).tolist(), len(keys)]
    return [items[a:b] for a, b in pairwise(boundaries) if a < b]


@lru_cache(maxsize=128)  # Seeding a generator is slow relative to a small picture.
def _generate_hash_keys(count: int) -> Array:
    return np.random.default_rng(0).integers(1 << 60, size=count)


class FoldedGraph:
    """The boxes of `grouping`, with boxes for its inputs before them and its outputs after.

    The constructor computes only `box_count` and `edge_count`, which suffice to reject most
    candidates. `materialize` computes `nodes` and `bundles`.
    """

    def __init__(self, grouping: Grouping, leaf_merging: LeafMerging) -> None:
        self.grouping, self.region = grouping, grouping.region
        region, snapshot = self.region, self.region.snapshot
        self.snapshot = snapshot
        self._sizes = np.bincount(grouping.box_indices, minlength=len(grouping))
        targets = grouping.box_indices[region.targets]
        is_internal = region.sources >= 0
        input_indices = np.flatnonzero(~is_internal)
        is_absorbed = self._is_absorbed(region.edges[input_indices], targets[input_indices])
        input_indices = input_indices[~is_absorbed]
        input_edges = region.edges[input_indices]
        input_boxes = self._assign_input_boxes(input_edges, targets[input_indices], leaf_merging)
        self._input_edges = input_boxes, input_edges
        self.first_operation_box = int(input_boxes.max(initial=-1)) + 1
        self.box_count = self.first_operation_box + len(grouping) + 1

        sources = np.where(
            is_internal, grouping.box_indices[region.sources] + self.first_operation_box, -1
        )
        sources[input_indices] = input_boxes
        targets = targets + self.first_operation_box
        is_crossing = (sources >= 0) & (sources != targets)
        self._edges = region.edges[is_crossing]
        self._box_pairs = targets[is_crossing] * self.box_count + sources[is_crossing]
        self.edge_count = len(sort_unique(self._box_pairs))
        self.nodes: list[Array] = []
        self.bundles: list[EdgeBundle] = []
        self.output_box: int | None = None
        self.downstream_box: int | None = None

    def _is_absorbed(self, edges: Array, boxes: Array) -> Array:
        """Return a mask of the `edges` whose source is a literal hidden in its folded consumer."""
        snapshot = self.snapshot
        is_absorbed = snapshot.is_literal[snapshot.sources[edges]]
        edges, kinds = edges[is_absorbed], self.grouping.kinds[boxes[is_absorbed]]
        leaves = snapshot.sources[edges]
        is_internal = ((kinds == SCOPE) | (kinds == MIXED)) & (snapshot.fan_out[leaves] == 1)
        # The start value of `sum`.
        is_internal |= (kinds == SUM) & (snapshot.extremes[leaves] == 0)
        is_internal |= snapshot.is_bias_edge[edges]  # The 1 that a bias is multiplied by.
        is_absorbed[is_absorbed.copy()] = is_internal & (leaves != self.region.focus)
        return np.asarray(is_absorbed)

    def _assign_input_boxes(self, edges: Array, boxes: Array, leaf_merging: LeafMerging) -> Array:
        """Return the index of the input box of each of `edges`, whose targets are `boxes`."""
        snapshot = self.snapshot
        leaves = snapshot.sources[edges]
        nodes = sort_unique(leaves)
        leaf = nodes.searchsorted(leaves)
        # Hash each leaf's set of consumer boxes as the sum of their random keys.
        hash_keys = _generate_hash_keys(len(self.grouping) + 4)
        leaf_indices, box = np.divmod(sort_unique(leaf * len(hash_keys) + boxes), len(hash_keys))
        keys = hash_keys[-1 - snapshot.kinds[nodes]]
        if leaf_merging is not LeafMerging.BY_KIND:
            np.add.at(keys, leaf_indices, hash_keys[box])
        _, first, group, sizes = np.unique(keys, True, True, True)
        is_separate = sizes[group] < leaf_merging.value
        if leaf_merging is LeafMerging.MINIMAL:
            is_separate[leaf[self._sizes[boxes] == 1]] = True
        elif leaf_merging is LeafMerging.BY_CONSUMER:
            is_separate &= snapshot.kinds[nodes] != CONSTANT
        is_separate |= nodes == self.region.focus
        input_boxes = np.where(is_separate, np.arange(len(nodes)), first[group])[leaf]
        # Duplicate a literal at each use, to avoid long edges.
        if leaf_merging is LeafMerging.MINIMAL:
            is_copied = snapshot.is_literal[leaves] & (self._sizes[boxes] == 1)
            input_boxes = np.where(is_copied, len(nodes) + np.arange(len(edges)), input_boxes)
        return np.searchsorted(sort_unique(input_boxes), input_boxes)

    def count_max_parallel_edges(self) -> int:
        """Return the maximum number of edges from tracked nodes that leave any one level."""
        is_tracked = self.snapshot.is_tracked[self.snapshot.sources[self._edges]]
        targets, sources = np.divmod(self._box_pairs, self.box_count)
        levels = np.append(
            np.full(self.first_operation_box, self.box_count), self.grouping.levels + 1
        )
        # A leaf precedes its first use.
        np.minimum.at(levels, sources, levels[targets] - 1)
        sources = sort_unique(self._box_pairs[is_tracked]) % self.box_count
        return int(np.bincount(levels[sources]).max(initial=0))

    def materialize(self) -> FoldedGraph:
        """Compute the nodes of each box and the edges of each bundle, and return `self`."""
        snapshot, region = self.snapshot, self.region
        input_boxes, edges = self._input_edges
        self.nodes = [
            sort_unique(nodes) for nodes in _group_by_key(input_boxes, snapshot.sources[edges])
        ]
        self.nodes += _group_by_key(self.grouping.box_indices, region.members)
        pairs = sort_unique(self._box_pairs).tolist()
        for pair, edges in zip(pairs, _group_by_key(self._box_pairs, self._edges), strict=True):
            target, source = divmod(pair, self.box_count)
            is_unfolded = (
                len(self.nodes[source]) == len(self.nodes[target]) == 1 and len(edges) <= 4
            )
            edge_groups = edges[:, None] if is_unfolded else [edges]  # x·x has two edges.
            self.bundles += [EdgeBundle(source, target, group) for group in edge_groups]
        self.bundles.sort(key=self._get_operand_order)

        outgoing = snapshot.find_outgoing_edges(region.members) if self.is_partial else edges[:0]
        outgoing = outgoing[region.find_member_indices(snapshot.targets[outgoing]) < 0]
        if len(outgoing):
            self.downstream_box = len(self.nodes)
            self.nodes.append(sort_unique(snapshot.targets[outgoing]))
            member_indices = region.find_member_indices(snapshot.sources[outgoing])
            boxes = self.grouping.box_indices[member_indices] + self.first_operation_box
            for box, edges in zip(sort_unique(boxes), _group_by_key(boxes, outgoing), strict=True):
                self.bundles.append(EdgeBundle(int(box), self.downstream_box, edges))
        if not len(region.members):  # The whole graph is one leaf.
            self.nodes, self.first_operation_box = [np.array([snapshot.root])], 1
        if not len(region.members) or region.members[-1] == snapshot.root:
            last_box = (
                self.first_operation_box + self.grouping.box_indices[-1]
                if len(region.members)
                else 0
            )
            self.output_box = len(self.nodes)
            self.nodes.append(np.array([snapshot.root]))
            self.bundles.append(EdgeBundle(int(last_box), self.output_box, outgoing[:0]))
        return self

    def _get_operand_order(self, bundle: EdgeBundle) -> tuple[int, int, int]:
        edge = int(bundle.edges[0])
        node, operand_index = self.snapshot.get_consumer(edge)
        # Keep the two factors of each product adjacent.
        if node.operation is scalar_dot and len(self.nodes[bundle.target]) == 1:
            return bundle.target, operand_index % (len(node.parents) // 2), operand_index
        return bundle.target, edge, 0

    @property
    def is_partial(self) -> bool:
        """Whether the region omits some operations of the graph."""
        return len(self.region.members) < len(self.snapshot.operations)

    @property
    def operation_boxes(self) -> range:
        """The indices of the boxes that hold the region's operations."""
        return range(self.first_operation_box, self.first_operation_box + len(self.grouping))

    @property
    def folded_boxes(self) -> list[int]:
        """The indices of the boxes that hide operations."""
        return [box for box in self.operation_boxes if self.is_folded(box)]

    def get_kind(self, box: int) -> int:
        """Return SINGLE, SCOPE, SUM or MIXED for the operation box `box`."""
        return int(self.grouping.kinds[box - self.first_operation_box])

    def get_instances(self, box: int) -> Array:
        """Return, for each operation in `box`, the id of the repeat that it belongs to."""
        return self.grouping.instance_ids[self.region.find_member_indices(self.nodes[box])]

    def is_folded(self, box: int) -> bool:
        """Return whether `box` represents more than a single operation."""
        return box in self.operation_boxes and (
            len(self.nodes[box]) > 1 or self.get_kind(box) != SINGLE
        )
