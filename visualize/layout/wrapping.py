"""Break a wide layout into rows, as a paragraph is broken into lines."""

import math
from itertools import pairwise

from visualize.layout.columns import Layout

MAX_EDGES_AT_BREAK = 3
LANE_PITCH = 14  # Between edges that return to the start of the next row.


def _list_crossings(layout: Layout) -> list[list[tuple[int, int]]]:
    """Return, for each column, (edge, columns crossed so far) for the edges that enter it."""
    crossings: list[list[tuple[int, int]]] = [[] for _ in layout.columns]
    for edge, edge_cells in enumerate(layout.edge_cells):
        for step, cell in enumerate(edge_cells[1:]):
            crossings[layout.cells[cell].column].append((edge, step))
    return crossings


def _find_movable_leaf_edges(layout: Layout, crossings: list[tuple[int, int]]) -> list[int]:
    """Return the edges of `crossings` whose source leaf moves to the next row with its label."""
    edges = layout.scene.edges
    return [
        edge
        for edge, step in crossings
        if step == 0
        and edges[edge].has_labels
        and (layout.fan_in[edges[edge].source], layout.fan_out[edges[edge].source]) == (0, 1)
        and len({layout.cells[cell].cross for cell in layout.edge_cells[edge][:2]}) == 1
    ]


def _compute_indent(layout: Layout, crossings: list[tuple[int, int]]) -> float:
    """Return the left indent that a row needs for `crossings` and their moved leaves."""
    leaves = [
        layout.cells[layout.edge_cells[edge][0]]
        for edge in _find_movable_leaf_edges(layout, crossings)
    ]
    extents = [layout.column_starts[c.column + 1] - c.main + c.length / 2 for c in leaves]
    lane_count = len(crossings) - len(leaves) + 1 if crossings else 0
    return LANE_PITCH * lane_count + max(extents, default=0)


def _choose_breaks(layout: Layout, max_width: float, max_rows: int) -> list[int] | None:
    """Return the first column of each row, minimising rows, raggedness and broken edges."""
    crossings, end = _list_crossings(layout), len(layout.columns)
    indents = [_compute_indent(layout, edges) for edges in crossings]
    break_columns = [
        column
        for column, edges in enumerate(crossings)
        if 0 < len(edges) <= MAX_EDGES_AT_BREAK
        and 1 < column < end - 2
        # An edge's labels stay in the row of its target.
        and not any(step == 1 and layout.scene.edges[edge].has_labels for edge, step in edges)
    ]
    best: dict[int, tuple[float, list[int]]] = {0: (0.0, [])}
    for stop in [*break_columns, end]:
        return_edge_count = len(crossings[stop]) if stop < end else 0
        candidates = []
        for start, (cost, starts) in list(best.items())[-40:]:
            length = layout.column_starts[stop - 1] + layout.column_lengths[stop - 1]
            length -= layout.column_starts[start]
            lane_count = return_edge_count + 1 if return_edge_count else 0
            length += indents[start] + LANE_PITCH * lane_count
            if length <= max_width and len(starts) < max_rows:
                candidates.append(
                    (cost + 2 + return_edge_count / 3 + (length / max_width) ** 2, [*starts, start])
                )
        if candidates:
            best[stop] = min(candidates)
    return best[end][1] if end in best else None


def wrap_layout(layout: Layout, max_width: float, max_rows: int) -> None:
    """Rearrange a left-to-right `layout` into at most `max_rows` rows of `max_width`.

    Leave it unchanged if that is impossible.
    """
    starts = _choose_breaks(layout, max_width, max_rows)
    if starts is None:
        return
    crossings = _list_crossings(layout)
    rows: list[list[int]] = []
    for start, stop in pairwise([*starts, len(layout.columns)]):
        rows.append([i for column in layout.columns[start:stop] for i in column])
    indents = [_compute_indent(layout, crossings[start]) for start in starts]
    for previous_row, row, start in zip(rows, rows[1:], starts[1:], strict=False):
        for edge in _find_movable_leaf_edges(layout, crossings[start]):
            previous_row.remove(layout.edge_cells[edge][0])
            row.append(layout.edge_cells[edge][0])
            crossings[start].remove((edge, 0))
    shifts: dict[int, tuple[float, float]] = {}
    row_corners = []  # The (right, bottom) of each row.
    top = width = 0.0
    stops = [*starts[1:], len(layout.columns)]
    for row, indent, start, stop in zip(rows, indents, starts, stops, strict=True):
        cells = [layout.cells[i] for i in row]
        dx, dy = indent - layout.column_starts[start], top - min(cell.cross_start for cell in cells)
        shifts |= dict.fromkeys(row, (dx, math.ceil(dy)))
        right = layout.column_starts[stop - 1] + layout.column_lengths[stop - 1] + dx
        bottom = max(cell.cross_start + cell.breadth for cell in cells) + dy
        lane_count = len(crossings[stop]) + 1 if stop < len(crossings) else 0
        row_corners.append((right, bottom))
        width = max(width, right + LANE_PITCH * lane_count)
        top = bottom + LANE_PITCH * lane_count + 8

    route_parts = []  # Each route, split by the cell that its points belong to.
    for edge_cells, route, source_point_count in zip(
        layout.edge_cells, layout.routes, layout.source_point_counts, strict=True
    ):
        boundaries = [
            0,
            *range(source_point_count, source_point_count + 2 * len(edge_cells) - 3, 2),
            len(route),
        ]
        offsets = [shifts[cell] for cell in edge_cells]
        spans = zip(pairwise(boundaries), offsets, strict=True)
        route_parts.append(
            [[(x + dx, y + dy) for x, y in route[a:b]] for (a, b), (dx, dy) in spans]
        )
    for start, (right, bottom) in zip(starts[1:], row_corners, strict=False):
        lowest_first = sorted(
            crossings[start], key=lambda crossing: -route_parts[crossing[0]][crossing[1]][-1][1]
        )
        for lane, (edge, step) in enumerate(lowest_first):
            before, after = route_parts[edge][step : step + 2]
            right_x, left_x = right + LANE_PITCH * (lane + 1.5), LANE_PITCH * lane + 4
            return_y = bottom + LANE_PITCH * (lane + 1.3)
            before += [
                (right_x, before[-1][1]),
                (right_x, return_y),
                (left_x, return_y),
                (left_x, after[0][1]),
            ]
    layout.routes = [[point for part in route for point in part] for route in route_parts]
    for i, (dx, dy) in shifts.items():
        layout.cells[i].main += dx
        layout.cells[i].cross += dy
    layout.size = width, row_corners[-1][1]
