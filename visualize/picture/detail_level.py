"""Select the level of detail: the least folding that stays legible in a notebook cell."""

from collections.abc import Iterator
from dataclasses import dataclass

from visualize.core.options import Style
from visualize.core.svg import MARGIN, SMALL_FONT_SIZE, Point
from visualize.core.value_formatting import SMALL_LINE_HEIGHT
from visualize.graph.folded_graph import FoldedGraph, LeafMerging
from visualize.graph.folding import Grouping, Region
from visualize.layout.columns import CELL_GAP, Layout
from visualize.layout.graphviz import MAX_CELLS_IN_PROCESS, LayoutTooLargeError
from visualize.layout.scene import LABEL_CLEARANCE, Scene
from visualize.layout.wrapping import wrap_layout
from visualize.picture.labels import build_scene

# At this width, the smallest text is still 11 px when scaled to a 900 px cell.
MAX_WIDTH = 900 * SMALL_FONT_SIZE // 11 - 2 * MARGIN - 1
MAX_HEIGHT, MAX_ROWS = 1150, 4
MAX_FITTED_BOXES, MAX_FITTED_EDGES, MAX_FITTED_LEVELS = 90, 130, 28
MAX_BOXES, MAX_EDGES = 2_000, 4_000  # These apply with any options.


@dataclass
class Picture:
    """A folded graph and its arranged layout. Their box and edge indices correspond."""

    folded_graph: FoldedGraph
    layout: Layout


def _is_within_size_limit(size: Point) -> bool:
    return size[0] <= MAX_WIDTH and size[1] <= MAX_HEIGHT


def _try_build_picture(
    grouping: Grouping, leaf_merging: LeafMerging, style: Style, max_rows: int = MAX_ROWS
) -> Picture | None:
    """Return the picture of `grouping`, or None if it exceeds the size limits."""
    region = grouping.region
    region.layout_cost += 300 + len(region.edges) // 4
    if len(grouping) > MAX_FITTED_BOXES or len(grouping.box_edges[0]) > MAX_FITTED_EDGES:
        return None
    if (levels := int(grouping.levels.max(initial=0))) > MAX_FITTED_LEVELS:
        return None
    folded_graph = FoldedGraph(grouping, leaf_merging)
    if folded_graph.box_count > MAX_FITTED_BOXES or folded_graph.edge_count > MAX_FITTED_EDGES:
        return None
    if _exceeds_height_bound(folded_graph, style):
        return None
    region.layout_cost += 500 + folded_graph.edge_count * (200 + 25 * levels)
    layout = try_arrange_scene(build_scene(folded_graph.materialize(), style), style, max_rows)
    return Picture(folded_graph, layout) if layout else None


def _exceeds_height_bound(folded_graph: FoldedGraph, style: Style) -> bool:
    """Return whether the edge count alone exceeds `MAX_HEIGHT`, without formatting labels."""
    if style.is_compact or style.direction == "TB":
        return False
    labels_per_edge = 1 if folded_graph.snapshot.seed is None else 2
    max_parallel_edges = (MAX_HEIGHT + CELL_GAP) // (
        labels_per_edge * (SMALL_LINE_HEIGHT + LABEL_CLEARANCE) + CELL_GAP
    )
    return (
        folded_graph.edge_count > max_parallel_edges
        and folded_graph.count_max_parallel_edges() > max_parallel_edges
    )


def try_arrange_scene(scene: Scene, style: Style, max_rows: int = MAX_ROWS) -> Layout | None:
    """Return the layout of `scene` in at most `max_rows` rows, or None if it is too large."""
    if len(scene.edges) > MAX_FITTED_EDGES:
        return None
    layout = Layout(scene, style.direction == "TB")
    min_width, min_height = layout.min_size
    max_rows = 1 if layout.is_vertical else max_rows
    if not _is_within_size_limit((min_width / max_rows, min_height)):
        return None
    if len(layout.cells) > MAX_CELLS_IN_PROCESS:
        return None
    if layout.arrange().size[0] > MAX_WIDTH and max_rows > 1:
        wrap_layout(layout, MAX_WIDTH, max_rows)
    return layout if _is_within_size_limit(layout.size) else None


def arrange_scene(scene: Scene, style: Style) -> Layout:
    """Return the layout of `scene`, with as many rows as it needs."""
    layout = Layout(scene, style.direction == "TB").arrange()
    if layout.size[0] > MAX_WIDTH and not layout.is_vertical:
        wrap_layout(layout, MAX_WIDTH, len(layout.columns))
    return layout


def build_unbounded_picture(grouping: Grouping, leaf_merging: LeafMerging, style: Style) -> Picture:
    """Return the picture of `grouping`, even if it is too large for a notebook cell.

    Raises:
        LayoutTooLargeError: If it exceeds `MAX_BOXES` or `MAX_EDGES`.
    """
    if len(grouping) > MAX_BOXES:
        raise LayoutTooLargeError(
            f"it has over {len(grouping):,} boxes, and the limit is {MAX_BOXES:,}"
        )
    folded_graph = FoldedGraph(grouping, leaf_merging)
    if folded_graph.box_count > MAX_BOXES or folded_graph.edge_count > MAX_EDGES:
        raise LayoutTooLargeError(
            f"it has {folded_graph.box_count:,} boxes and {folded_graph.edge_count:,} edges, "
            f"and the limits are {MAX_BOXES:,} and {MAX_EDGES:,}"
        )
    return Picture(
        folded_graph, arrange_scene(build_scene(folded_graph.materialize(), style), style)
    )


def _generate_groupings(region: Region, depth: int) -> Iterator[tuple[Grouping, LeafMerging]]:
    """Yield increasingly coarse groupings at `depth`, each with its leaf merging."""
    scoped = region.group_by_scope(depth)
    yield scoped, LeafMerging.MINIMAL
    summed = scoped.merge_sums()
    if summed is not scoped:
        yield summed, LeafMerging.MINIMAL
    yield summed.stack_repeats(), LeafMerging.BY_CONSUMER


def _build_elided_picture(grouping: Grouping, style: Style) -> Picture:
    """Return a picture of the first and last levels of `grouping`, with the rest in one box."""
    max_kept_levels = min(int(grouping.levels.max()) + 1, 8)
    for max_level_size, leaf_merging in (
        (5, LeafMerging.BY_CONSUMER),
        (1, LeafMerging.BY_CONSUMER),
        (1, LeafMerging.BY_KIND),
    ):
        for kept_levels in range(max_kept_levels, 0, -1):
            elided = grouping.merge_middle(
                kept_levels // 2, kept_levels - kept_levels // 2, max_level_size
            )
            if picture := _try_build_picture(
                elided, leaf_merging, style, max_rows=1 + (kept_levels <= 4)
            ):
                return picture
    return build_unbounded_picture(grouping.partition(1), LeafMerging.BY_KIND, style)


def build_fitted_picture(region: Region, style: Style, must_expand: bool = False) -> Picture:
    """Return the most detailed picture of `region` that fits a notebook cell.

    With `must_expand`, `region` is the content of an opened box and must yield several boxes.
    """
    coarsest: Grouping | None = None
    for depth in region.depths:
        finer = coarsest
        for coarsest, leaf_merging in _generate_groupings(region, depth):
            if must_expand and len(coarsest) == 1 < len(region.members):
                coarsest = region.group_by_scope(depth)
                break
            picture = _try_build_picture(coarsest, leaf_merging, style)
            if picture is None:
                continue
            if finer is not None and len(coarsest) <= 3 and not must_expand:
                # With so few boxes, the two ends of the finer grouping may be more informative.
                elided = _build_elided_picture(finer, style)
                return elided if len(elided.folded_graph.grouping) > len(coarsest) + 1 else picture
            return picture
    assert coarsest is not None
    if len(region.members) <= 1:
        return build_unbounded_picture(coarsest, LeafMerging.BY_KIND, style)
    if not must_expand:
        return _build_elided_picture(coarsest, style)
    for part_count, leaf_merging in (
        (4, LeafMerging.BY_CONSUMER),
        (3, LeafMerging.BY_CONSUMER),
        (3, LeafMerging.BY_KIND),
    ):
        if picture := _try_build_picture(coarsest.partition(part_count), leaf_merging, style):
            return picture
    return build_unbounded_picture(coarsest.partition(2), LeafMerging.BY_KIND, style)


def build_picture_at_depth(region: Region, depth: int, style: Style) -> Picture:
    """Return the picture of `region` with `depth` scope levels open, even if it is large.

    Repeats are stacked only if it does not fit otherwise.
    """
    for grouping, leaf_merging in _generate_groupings(region, depth):
        if picture := _try_build_picture(grouping, leaf_merging, style):
            return picture
    is_long = grouping.levels.max(initial=0) > 20 * MAX_FITTED_LEVELS
    return (
        _build_elided_picture(grouping, style)
        if is_long
        else build_unbounded_picture(grouping, leaf_merging, style)
    )
