"""Route each edge straight through each column, and around the text near its two ends.

Points are (main, cross), as in `columns`, until `route_edges` returns them. A `side` is -1 for the
input side of a box or column, and 1 for its output side.
"""

import math
from typing import Protocol

from visualize.core.svg import SMALL_FONT_SIZE, Point
from visualize.core.text import measure_text
from visualize.layout.cell import Cell
from visualize.layout.scene import ANNOTATION_HEIGHT, Scene

PORT_PITCH = 14
STUB_LENGTH = 12  # The straight end of an edge, which holds the arrowhead.
EDGE_HALF_WIDTH = 6  # Including both arrows and their arrowheads.
OBSTACLE_NEIGHBOR_COUNT = 3  # The cells on each side of a box that its edges avoid.

# (min main, min cross, max main, max cross).
type BoundingBox = tuple[float, float, float, float]


class PositionedCells(Protocol):
    """The part of `Layout` that routing reads."""

    scene: Scene
    is_vertical: bool
    cells: list[Cell]
    box_sizes: list[Point]
    edge_cells: list[list[int]]
    columns: list[list[int]]
    column_starts: list[float]
    column_lengths: list[float]

    def orient(self, point: Point) -> Point:
        """Convert `point` from (main, cross) to (x, y), or the reverse."""


def route_edges(layout: PositionedCells) -> tuple[list[list[Point]], list[int]]:
    """Return each edge's (x, y) points in `layout`, and how many belong to its source box."""
    edge_cells = layout.edge_cells
    routes = [
        [_get_column_boundary(layout, c, side) for c in cells[1:-1] for side in (-1, 1)]
        for cells in edge_cells
    ]
    source_point_counts = [0] * len(edge_cells)
    outgoing: dict[int, list[int]] = {}
    incoming: dict[int, list[int]] = {}
    for i, cells in enumerate(edge_cells):
        outgoing.setdefault(cells[0], []).append(i)
        incoming.setdefault(cells[-1], []).append(i)
    obstacles = _find_obstacles(layout)
    for side, edges_by_box in ((1, outgoing), (-1, incoming)):
        for box, edges in edges_by_box.items():
            nearest = {
                i: _get_column_boundary(layout, edge_cells[i][1 if side > 0 else -2], -side)
                for i in edges
            }
            if side > 0 or not layout.scene.boxes[box].is_ordered:
                edges.sort(key=lambda i: nearest[i][1])
            waypoints = [nearest[i] for i in edges]
            boundary, _ = _get_column_boundary(layout, box, side)
            for i, points in zip(edges, _place_ports(layout, box, side, waypoints), strict=True):
                _avoid_obstacles(points, nearest[i], obstacles[box], boundary, side)
                if side > 0:
                    routes[i], source_point_counts[i] = points + routes[i], len(points)
                else:
                    routes[i] += reversed(points)
    if layout.is_vertical:
        routes = [[layout.orient(point) for point in points] for points in routes]
    return routes, source_point_counts


def _get_column_boundary(layout: PositionedCells, cell: int, side: int) -> Point:
    """Return where a line through `cell` along the main axis crosses one `side` of its column."""
    column = layout.cells[cell].column
    main = layout.column_starts[column] + layout.column_lengths[column] * (side > 0)
    return main, layout.cells[cell].cross


def _place_ports(
    layout: PositionedCells, i: int, side: int, waypoints: list[Point]
) -> list[list[Point]]:
    """Return, for each of `waypoints`, the port on one `side` of box `i` and any stub's end."""
    box, cell = layout.scene.boxes[i], layout.cells[i]
    length, breadth = layout.orient(layout.box_sizes[i])
    # The offset of a stack's rear layers.
    stack_offset = 5 * (box.is_stack and (side > 0) != layout.is_vertical)
    ports = []
    if box.is_round and length == breadth:
        radius = length / 2
        preferred = [
            math.atan2(cross - cell.cross, abs(main - cell.main)) for main, cross in waypoints
        ]
        # An annotation beside the circle limits the angle of approach.
        has_annotation = (
            bool(box.top_annotation or box.bottom_annotation) and not layout.is_vertical
        )
        max_angle = (0.75 if len(preferred) > 2 else 0.55) if has_annotation else 0.95
        angles = _separate_positions(preferred, max_angle, PORT_PITCH / radius)
        # Keep a straight edge straight.
        if 0 in preferred and abs(tilt := angles[preferred.index(0)]) < 0.25:
            angles = [angle - tilt for angle in angles]
        for preferred_angle, angle in zip(preferred, angles, strict=True):
            distances = [radius + stack_offset]
            if abs(preferred_angle - angle) > 0.3:
                distances.append(radius + STUB_LENGTH)
            cos, sin = side * math.cos(angle), math.sin(angle)
            ports.append([(cell.main + r * cos, cell.cross + r * sin) for r in distances])
        return ports
    corner = min(length, breadth) / 2 if box.is_round else 0
    stub_length = STUB_LENGTH if side < 0 or layout.scene.gradient_caption else 3
    is_centered = len(waypoints) == 1 and box.kind != "group"
    preferred = [0] if is_centered else [cross - cell.cross for _, cross in waypoints]
    for rise in _separate_positions(preferred, breadth / 2 - 9, PORT_PITCH):
        into_corner = max(abs(rise) - (breadth / 2 - corner), 0)
        distance = (
            length / 2 + stack_offset - corner + math.sqrt(max(corner**2 - into_corner**2, 0))
        )
        distances = [distance, length / 2 + stub_length + stack_offset]
        ports.append([(cell.main + side * r, cell.cross + rise) for r in distances])
    return ports


def _avoid_obstacles(
    points: list[Point], waypoint: Point, obstacles: list[BoundingBox], boundary: float, side: int
) -> None:
    """Extend `points` straight to the column `boundary` if an obstacle blocks `waypoint`."""
    if not any(_intersects(points[-1], waypoint, bounds) for bounds in obstacles):
        return
    if len(points) == 1:
        points.append((points[0][0] + side * 9, points[0][1]))
    if side * (boundary - points[-1][0]) > 0:
        points.append((boundary, points[-1][1]))


def _find_obstacles(layout: PositionedCells) -> dict[int, list[BoundingBox]]:
    """Return the obstacles of each box's edges: its annotations and its neighbouring cells."""
    obstacles = {}
    for column, length in zip(layout.columns, layout.column_lengths, strict=True):
        boxes = [(rank, i) for rank, i in enumerate(column) if i < len(layout.box_sizes)]
        if not boxes:
            continue
        bounding_boxes = []
        for cell in (layout.cells[i] for i in column):
            half_length, low = (cell.length or length) / 2, cell.cross_start
            start, end = cell.main - half_length - 2, cell.main + half_length + 2
            bounding_boxes.append((start, low - 4, end, low + cell.breadth + 4))
        for rank, i in boxes:
            neighbors = (
                bounding_boxes[max(rank - OBSTACLE_NEIGHBOR_COUNT, 0) : rank]
                + bounding_boxes[rank + 1 : rank + 1 + OBSTACLE_NEIGHBOR_COUNT]
            )
            obstacles[i] = _find_annotation_bounds(layout, i) + neighbors
    return obstacles


def _find_annotation_bounds(layout: PositionedCells, i: int) -> list[BoundingBox]:
    box, cell = layout.scene.boxes[i], layout.cells[i]
    half_breadth = layout.orient(layout.box_sizes[i])[1] / 2 + 4
    spans = (
        (box.top_annotation, cell.cross_start, cell.cross - half_breadth),
        (box.bottom_annotation, cell.cross + half_breadth, cell.cross_start + cell.breadth),
    )
    bounding_boxes = []
    for annotation, low, high in spans:
        if annotation:
            width = measure_text(annotation, SMALL_FONT_SIZE)
            half_length = (ANNOTATION_HEIGHT if layout.is_vertical else width) / 2 + EDGE_HALF_WIDTH
            start, end = cell.main - half_length, cell.main + half_length
            bounding_boxes.append((start, low - EDGE_HALF_WIDTH, end, high + EDGE_HALF_WIDTH))
    return bounding_boxes


def _separate_positions(preferred: list[float], limit: float, pitch: float) -> list[float]:
    """Return positions near `preferred`, in order, `pitch` apart and within ±`limit`."""
    if len(preferred) == 1:
        return [max(-limit, min(preferred[0], limit))]
    pitch = min(pitch, 2 * limit / (len(preferred) - 1))
    # Pool adjacent violators: each run is packed around the mean of its preferred positions, and is
    # stored as their (sum, count).
    runs: list[tuple[float, int]] = []
    for i, x in enumerate(preferred):
        total, count = max(-limit, min(x, limit)) - i * pitch, 1
        while runs and runs[-1][0] / runs[-1][1] > total / count:
            previous_total, previous_count = runs.pop()
            total, count = total + previous_total, count + previous_count
        runs.append((total, count))
    starts = [total / count for total, count in runs for _ in range(count)]
    max_start = limit - (len(preferred) - 1) * pitch
    return [max(-limit, min(start, max_start)) + i * pitch for i, start in enumerate(starts)]


def _intersects(a: Point, b: Point, bounds: BoundingBox) -> bool:
    """Return whether the line segment from `a` to `b` intersects `bounds`."""
    if max(a[1], b[1]) < bounds[1] or min(a[1], b[1]) > bounds[3]:  # The common case.
        return False
    enter, leave = 0.0, 1.0
    for start, end, low, high in zip(a, b, bounds[:2], bounds[2:], strict=True):
        step = end - start or 1e-9
        first, last = sorted(((low - start) / step, (high - start) / step))
        enter, leave = max(enter, first), min(leave, last)
    return enter < leave
