"""Strategies that group a graph's operations into fewer boxes.

No strategy can create a cycle. A scope's operations are consecutive in topological order, a sum has
a single output, and the others merge only boxes at one level or in a range of levels.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from autograd.core.arrays import Array
from autograd.core.mode import Scope
from autograd.core.operation import Operation
from autograd.ops.elementwise import add
from visualize.core.operations import is_built_in
from visualize.graph.snapshot import GraphSnapshot

MAX_SCOPE_DEPTH = 16  # A deeper scope counts as part of its ancestor at this depth.
SINGLE, SCOPE, SUM, MIXED = range(4)


def sort_unique(keys: Array) -> Array:
    """Return `np.unique(keys)`, several times faster for large integer arrays."""
    if len(keys) < 2:
        return keys
    keys = np.sort(keys)
    return keys[np.concatenate(([True], keys[1:] != keys[:-1]))]


class Region:
    """A subset of a graph's operations, with their incoming edges.

    Args:
        snapshot: The whole graph.
        members: The sorted node indices of the operations.
        focus: The index of a node that is highlighted and never folded.
    """

    def __init__(self, snapshot: GraphSnapshot, members: Array, focus: int | None = None) -> None:
        self.snapshot, self.members, self.focus = snapshot, members, focus
        # The estimated cost of all candidate pictures so far, in units of about 2 µs.
        self.layout_cost = 0
        self.edges = snapshot.find_incoming_edges(members)
        self.targets = self.find_member_indices(snapshot.targets[self.edges])
        # -1 for a source outside the region.
        self.sources = self.find_member_indices(snapshot.sources[self.edges])

    def find_member_indices(self, nodes: Array) -> Array:
        """Return the index of each of `nodes` in `members`, or -1 if it is no member."""
        if len(nodes) > len(self.snapshot.nodes) // 8 or not len(self.members):
            table: Array = np.full(len(self.snapshot.nodes), -1)
            table[self.members] = np.arange(len(self.members))
            return table.take(nodes)
        indices = self.members.searchsorted(nodes)
        return np.where(self.members.take(indices, mode="clip") == nodes, indices, -1)

    @cached_property
    def scope_paths(self) -> tuple[list[tuple[Scope, ...]], Array]:
        """The distinct scope paths, outermost scope first, and each member's index into them."""
        ids: dict[Scope | None, int] = {}
        nodes = self.snapshot.nodes
        path_indices = [ids.setdefault(nodes[i].scope, len(ids)) for i in self.members.tolist()]
        scope_paths: dict[Scope | None, tuple[Scope, ...]] = {None: ()}
        for scope in ids:
            unvisited = []
            while scope is not None and scope not in scope_paths:
                unvisited.append(scope)
                scope = scope.parent
            for inner in reversed(unvisited):
                scope_paths[inner] = (*scope_paths[inner.parent], inner)[:MAX_SCOPE_DEPTH]
        return [scope_paths[scope] for scope in ids], np.array(path_indices, np.intp)

    def get_scope_path(self, node: int) -> tuple[Scope, ...]:
        """Return the scopes that contain the member `node`, outermost first."""
        scope_paths, path_indices = self.scope_paths
        return scope_paths[int(path_indices[self.members.searchsorted(node)])]

    @cached_property
    def depths(self) -> range:
        """The useful folding depths, descending: from all scopes open to only the shared ones."""
        scope_paths = self.scope_paths[0]
        first = scope_paths[0] if scope_paths else ()
        shared_depth = sum(
            all(scope in scope_path for scope_path in scope_paths) for scope in first
        )
        return range(max(map(len, scope_paths), default=0), shared_depth - 1, -1)

    @cached_property
    def _operation_ids(self) -> tuple[list[str], Array]:
        """The name of each distinct operation, `add` first, and each member's index into them."""
        ids: dict[Operation | None, int] = {add: 0}
        nodes = self.snapshot.nodes
        member_ids = [ids.setdefault(nodes[i].operation, len(ids)) for i in self.members.tolist()]
        # A primitive that is defined in a loop is a new object each time, so merge those by name.
        keys = [(op.name, is_built_in(op)) for op in ids if op is not None]
        key_ids = {key: i for i, key in enumerate(dict.fromkeys(keys))}
        merged_ids = np.array([key_ids[key] for key in keys], np.intp)
        return [name for name, _ in key_ids], merged_ids[np.array(member_ids, np.intp)]

    def count_operations(self, nodes: Array) -> list[tuple[str, int]]:
        """Return (operation name, count) for the members `nodes`, most frequent first."""
        names, member_ids = self._operation_ids
        counts = np.bincount(member_ids[self.find_member_indices(nodes)], minlength=len(names))
        entries = [(name, int(count)) for name, count in zip(names, counts, strict=True) if count]
        return sorted(entries, key=lambda entry: -entry[1])

    @cached_property
    def _scope_name_paths(self) -> tuple[list[tuple[str, ...]], Array]:
        """The distinct sequences of scope names, and each scope path's index into them."""
        ids: dict[tuple[str, ...], int] = {}
        name_paths = (
            tuple([scope.name for scope in scope_path]) for scope_path in self.scope_paths[0]
        )
        name_indices = np.fromiter((ids.setdefault(path, len(ids)) for path in name_paths), np.intp)
        return list(ids), name_indices

    def group_by_scope(self, depth: int) -> Grouping:
        """Leave `depth` levels of scopes open, and collapse each deeper scope into one box."""
        scope_paths, path_indices = self.scope_paths
        scope_ids: dict[Scope, int] = {}
        prefix_ids: dict[tuple[str, ...], int] = {}
        collapsed_ids = [
            scope_ids.setdefault(path[depth], len(scope_ids)) if len(path) > depth else -1
            for path in scope_paths
        ]
        name_paths, name_indices = self._scope_name_paths
        path_prefix_ids = np.array(
            [prefix_ids.setdefault(p[: depth + 1], len(prefix_ids)) for p in name_paths], np.intp
        )
        scope_id = np.array(collapsed_ids, np.intp)[path_indices]
        prefix_id = path_prefix_ids[name_indices[path_indices]]
        is_focus = self.members == self.focus
        scope_id[is_focus] = -1
        starts_box = (scope_id < 0) | (scope_id != np.append(-1, scope_id[:-1]))
        box_indices = np.cumsum(starts_box) - 1
        is_scope = np.bincount(box_indices) > 1
        operation_names, member_ids = self._operation_ids
        content_ids = np.where(is_scope, len(operation_names), member_ids[starts_box])
        content_ids[box_indices[is_focus]] = len(operation_names) + 1
        signatures = prefix_id[starts_box] + len(prefix_ids) * content_ids
        kinds = np.where(is_scope, SCOPE, SINGLE)
        return Grouping(self, depth, box_indices, kinds, signatures, content_ids == 0, box_indices)


@dataclass
class Grouping:
    """An assignment of a region's operations to boxes, which are in topological order."""

    region: Region
    depth: int
    box_indices: Array
    kinds: Array
    signatures: Array  # Equal for boxes with the same operation and the same scope names.
    is_add: Array
    instance_ids: Array  # Like `box_indices`, but distinct for each repeat in a stack.

    def __len__(self) -> int:
        return len(self.kinds)

    @cached_property
    def box_edges(self) -> tuple[Array, Array]:
        """The (sources, targets) of the distinct edges between boxes, sorted by target."""
        is_internal = self.region.sources >= 0
        sources = self.box_indices[self.region.sources[is_internal]]
        targets = self.box_indices[self.region.targets[is_internal]]
        pairs = sort_unique((targets * len(self) + sources)[sources != targets])
        targets, sources = np.divmod(pairs, max(len(self), 1))
        return sources, targets

    @cached_property
    def levels(self) -> Array:
        """The column of each box under as-late-as-possible scheduling."""
        distances = [0] * len(self)
        sources, targets = self.box_edges
        for source, target in zip(sources[::-1].tolist(), targets[::-1].tolist(), strict=True):
            if distances[source] <= distances[target]:
                distances[source] = distances[target] + 1
        return max(distances, default=0) - np.array(distances, np.intp)

    def _merge_boxes(self, keys: Array, kind: int | None) -> Grouping:
        """Merge the boxes with equal `keys` into a box of `kind`, or into a stack if it is None."""
        _, first, box, sizes = np.unique(keys, True, True, True)
        kinds, signatures = self.kinds[first], self.signatures[first]
        box_indices, instance_ids = box[self.box_indices], self.instance_ids
        if kind is not None:
            kinds = np.where(sizes > 1, kind, kinds)
            signatures = np.where(sizes > 1, ~signatures, signatures)
            instance_ids = np.where(
                sizes[box_indices] > 1, ~box_indices - len(self.box_indices), instance_ids
            )
        is_add = self.is_add[first] & (sizes == 1)
        return Grouping(
            self.region, self.depth, box_indices, kinds, signatures, is_add, instance_ids
        )

    def merge_sums(self) -> Grouping:
        """Merge each chain of additions, such as that of `sum(losses)`, into one box."""
        region = self.region
        is_used_once = np.zeros(len(self), bool)
        is_used_once[self.box_indices] = region.snapshot.fan_out[region.members] == 1
        sources, targets = self.box_edges
        is_chained = (
            self.is_add[sources]
            & is_used_once[sources]
            & self.is_add[targets]
            & (self.signatures[sources] == self.signatures[targets])
        )
        final_add = list(range(len(self)))
        for term, total in zip(
            sources[is_chained][::-1].tolist(), targets[is_chained][::-1].tolist(), strict=True
        ):
            final_add[term] = final_add[total]
        return self._merge_boxes(np.array(final_add, np.intp), SUM) if is_chained.any() else self

    def stack_repeats(self) -> Grouping:
        """Stack the boxes with equal level and signature, such as the samples of a batch."""
        _, first, signature_ids = np.unique(self.signatures, True, True)
        stacked = self._merge_boxes(self.levels * len(self) + first[signature_ids], None)
        return stacked if len(stacked) < len(self) else self

    def merge_middle(self, head_levels: int, tail_levels: int, max_level_size: int) -> Grouping:
        """Merge all but the first `head_levels` and last `tail_levels` levels into one box.

        A remaining level with more than `max_level_size` boxes also becomes one box.
        """
        levels = self.levels
        in_middle = (levels >= head_levels) & (levels <= levels.max() - tail_levels)
        is_separate = ~in_middle & (np.bincount(levels)[levels] <= max_level_size)
        merged_levels = np.where(in_middle, head_levels, levels)
        keys = merged_levels * len(self) + is_separate * np.arange(len(self))
        return self._merge_boxes(keys, MIXED)

    def partition(self, part_count: int) -> Grouping:
        """Merge consecutive boxes into `part_count` boxes of equal size."""
        return self._merge_boxes(np.arange(len(self)) * part_count // len(self), MIXED)
