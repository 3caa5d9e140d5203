"""A layered layout: boxes and labels occupy columns, and edges slope only between columns.

Positions are (main, cross): the main axis runs from the inputs to the output, and the cross axis is
perpendicular to it. They become (x, y) only for rendering, so one layout serves both directions.
"""

from collections import Counter
from itertools import pairwise

from visualize.core.svg import SMALL_FONT_SIZE, Point
from visualize.core.text import measure_text
from visualize.layout.cell import Cell
from visualize.layout.graphviz import LayoutTooLargeError, compute_cell_centers
from visualize.layout.routing import route_edges
from visualize.layout.scene import ANNOTATION_HEIGHT, LABEL_CLEARANCE, Scene

MAX_CELLS = 12_000
PREFERRED_LENGTH = 870
CELL_GAP = 14  # Between adjacent cells of a column.


class Layout:
    """The positions of the boxes and edges of `scene`, top to bottom if `is_vertical`.

    The constructor is cheap and provides `min_size`. `arrange` computes the positions.
    """

    def __init__(self, scene: Scene, is_vertical: bool) -> None:
        self.scene, self.is_vertical = scene, is_vertical
        self.fan_out = Counter(edge.source for edge in scene.edges)
        self.fan_in = Counter(edge.target for edge in scene.edges)
        self.box_sizes = [
            box.compute_size(max(self.fan_in[i], self.fan_out[i]), is_vertical)
            for i, box in enumerate(scene.boxes)
        ]
        columns = self._assign_columns()
        crossing_count = sum(columns[edge.target] - columns[edge.source] for edge in scene.edges)
        if crossing_count > MAX_CELLS:
            raise LayoutTooLargeError(
                f"its edges cross {crossing_count:,} columns, over the limit of {MAX_CELLS:,}"
            )
        self.cells = [self._create_box_cell(i, column) for i, column in enumerate(columns)]
        self.edge_cells = [self._create_edge_cells(i) for i in range(len(scene.edges))]
        self.columns: list[list[int]] = [[] for _ in range(max(columns) + 1)]
        for i, cell in enumerate(self.cells):
            self.columns[cell.column].append(i)
        self.column_lengths = [max([0, *(self.cells[i].length for i in c)]) for c in self.columns]
        self.column_starts: list[float] = []
        self.routes: list[list[Point]] = []
        # For each route, how many of its points belong to the source box.
        self.source_point_counts: list[int] = []
        self.size: Point = (0, 0)

    def orient(self, point: Point) -> Point:
        """Convert `point` from (main, cross) to (x, y), or the reverse."""
        return (point[1], point[0]) if self.is_vertical else point

    @property
    def min_size(self) -> Point:
        """A lower bound on the (width, height) after `arrange`."""
        breadth = (
            max(sum(self.cells[i].breadth + CELL_GAP for i in c) for c in self.columns) - CELL_GAP
        )
        return self.orient((sum(self.column_lengths) + 8 * (len(self.columns) - 1), breadth))

    def get_center(self, cell: int) -> Point:
        """Return the (x, y) of the box or edge in the cell with index `cell`."""
        return self.orient((self.cells[cell].main, self.cells[cell].cross))

    def _assign_columns(self) -> list[int]:
        """Return the column of each box: as late as possible before its first consumer."""
        columns = [0] * len(self.scene.boxes)
        for edge in sorted(self.scene.edges, key=lambda edge: -edge.target):
            latest = columns[edge.target] - 1 - edge.has_labels
            columns[edge.source] = min(columns[edge.source], latest)
        first = min(columns)
        return [column - first for column in columns]

    def _create_box_cell(self, i: int, column: int) -> Cell:
        box, (width, height) = self.scene.boxes[i], self.box_sizes[i]
        top_width, bottom_width = (
            measure_text(annotation, SMALL_FONT_SIZE)
            for annotation in (box.top_annotation, box.bottom_annotation)
        )
        overhang = 6 * (box.is_stack or box.has_anomaly)
        # The annotations go to the left and right, clear of the edges.
        if self.is_vertical:
            before = top_width + 8 * bool(top_width)
            after = bottom_width + 8 * bool(bottom_width) + overhang
            length, breadth = height + 2 * overhang, width
        else:
            before = ANNOTATION_HEIGHT * bool(top_width) + overhang
            after = ANNOTATION_HEIGHT * bool(bottom_width)
            length, breadth = max(width + 2 * overhang, top_width, bottom_width), height
        return Cell(column, length, before + breadth + after, (before - after) / 2)

    def _create_edge_cells(self, i: int) -> list[int]:
        """Add a cell in each column that edge `i` crosses, and return its cells from end to end.

        The first added cell holds the edge's labels.
        """
        edge = self.scene.edges[i]
        first, last = self.cells[edge.source].column, self.cells[edge.target].column
        dummy_cells = [Cell(column, 0, 4) for column in range(first + 1, last)]
        if edge.has_labels:
            before, after = (
                self.orient(label.size)[1] + LABEL_CLEARANCE if label else 4
                for label in (edge.value, edge.gradient)
            )
            length = 4 + max(self.orient(f.size)[0] for f in (edge.value, edge.gradient) if f)
            dummy_cells[0] = Cell(first + 1, max(length, 22), before + after, (before - after) / 2)
        self.cells += dummy_cells
        return [
            edge.source,
            *range(len(self.cells) - len(dummy_cells), len(self.cells)),
            edge.target,
        ]

    def arrange(self) -> Layout:
        """Compute the cell positions, edge routes and `size`, and return `self`."""
        self._position_cross_axis()
        self._position_main_axis()
        self.routes, self.source_point_counts = route_edges(self)
        breadth = max(c.cross_start + c.breadth for c in self.cells)
        self.size = self.orient((self.column_starts[-1] + self.column_lengths[-1], breadth))
        return self

    def _position_cross_axis(self) -> None:
        boxes, segments = self.scene.boxes, []
        # A constant attaches from the side, so that the main path stays straight.
        is_side_input = [
            boxes[edge.source].kind == "constant" and not edge.has_labels
            for edge in self.scene.edges
        ]
        join_counts = Counter(
            c[-1] for c, is_side in zip(self.edge_cells, is_side_input, strict=True) if not is_side
        )
        for edge_cells, is_side in zip(self.edge_cells, is_side_input, strict=True):
            for source, target in pairwise(edge_cells):
                at_fork = source == edge_cells[0] and self.fan_out[source] > 1
                at_join = target == edge_cells[-1] and (is_side or join_counts[target] > 1)
                segments.append((source, target, 1 if at_fork or at_join else 6))
        ordered = {i for i, box in enumerate(boxes) if box.is_ordered and self.fan_in[i] > 1}
        centers = compute_cell_centers(
            [cell.breadth for cell in self.cells], segments, ordered, CELL_GAP
        )
        side_cells = {
            c[0] for c, is_side in zip(self.edge_cells, is_side_input, strict=True) if is_side
        }
        for cell, center in zip(self.cells, centers, strict=True):
            cell.cross = center + cell.offset
        for column in self.columns:
            column.sort(key=lambda i: self.cells[i].cross)
        self._straighten_edges(segments, side_cells)
        min_cross = min(c.cross_start for c in self.cells)
        for cell in self.cells:
            cell.cross -= min_cross

    def _straighten_edges(self, segments: list[tuple[int, int, int]], side_cells: set[int]) -> None:
        """Align edges instead of the cell centres that Graphviz aligns, and centre the joins."""
        cells = self.cells
        # Aligned cells have the same representative, and move together.
        representatives = list(range(len(cells)))
        for a, b, weight in sorted(segments, key=lambda segment: cells[segment[0]].column):
            distance = cells[a].cross - cells[a].offset - cells[b].cross + cells[b].offset
            if weight > 1 and abs(distance) < 1.5:
                representatives[b] = representatives[a]
        positions = {i: cells[i].cross for i in representatives}
        lower_constraints: dict[int, list[tuple[int, float]]] = {i: [] for i in positions}
        upper_constraints: dict[int, list[tuple[int, float]]] = {i: [] for i in positions}
        for column in self.columns:
            for i, j in pairwise(column):
                lower, upper = cells[i], cells[j]
                distance = (
                    (lower.breadth + upper.breadth) / 2 - lower.offset + upper.offset + CELL_GAP
                )
                lower_constraints[representatives[j]].append((representatives[i], distance))
                upper_constraints[representatives[i]].append((representatives[j], distance))
        neighbors: dict[int, tuple[list[int], list[int]]] = {i: ([], []) for i in positions}
        for a_cell, b_cell, _ in segments:
            if representatives[a_cell] != representatives[b_cell]:
                neighbors[representatives[a_cell]][1].append(representatives[b_cell])
                if a_cell not in side_cells:
                    neighbors[representatives[b_cell]][0].append(representatives[a_cell])
        for i in sorted(positions, key=lambda i: cells[i].cross - cells[i].offset):
            positions[i] = max(
                [positions[i], *(positions[j] + distance for j, distance in lower_constraints[i])]
            )
        # Centre a join between its operands, and a fork between its consumers.
        moves = [
            (i, next((p for p in neighbors[i] if len(p) > 1), neighbors[i][0] + neighbors[i][1]))
            for i in sorted(positions, key=lambda i: cells[i].column)
            if any(neighbors[i])
        ]
        for _ in range(12):
            previous_positions = positions.copy()
            for i, attractors in moves:
                position = sum([positions[j] for j in attractors]) / len(attractors)
                for j, distance in upper_constraints[i]:
                    position = min(position, positions[j] - distance)
                for j, distance in lower_constraints[i]:
                    position = max(position, positions[j] + distance)
                positions[i] = position
            if positions == previous_positions:
                break
        for cell, i in zip(cells, representatives, strict=True):
            cell.cross = round(positions[i])

    def _position_main_axis(self) -> None:
        """Position the columns, widening each gap for its steepest edge."""
        gaps = [4.0] * len(self.columns)
        for edge_cells in self.edge_cells:
            for source, target in pairwise(edge_cells):
                rise = abs(self.cells[source].cross - self.cells[target].cross)
                box_end_count = (source == edge_cells[0]) + (target == edge_cells[-1])
                min_gap = (
                    min(9 + 5 * box_end_count + 0.42 * rise, 96) if rise > 1 else 7 * box_end_count
                )
                min_gap = max(min_gap, 30 * (box_end_count == 2))
                gaps[self.cells[source].column] = max(gaps[self.cells[source].column], min_gap)
        # Add spacing to a picture that is shorter than `PREFERRED_LENGTH`.
        slack = PREFERRED_LENGTH - sum(gaps) - sum(self.column_lengths)
        padding = 0 if self.is_vertical else max(0, min(slack / len(gaps) / 2, 9))
        for i in {self.cells[cells[1]].column for cells in self.edge_cells if len(cells) > 2}:
            self.column_lengths[i] += 2 * padding
        gaps = [gap + padding * (gap > 12) for gap in gaps]
        start = 0.0
        for column, length, gap in zip(self.columns, self.column_lengths, gaps, strict=True):
            self.column_starts.append(start)
            for i in column:
                is_source = i < len(self.box_sizes) and not self.fan_in[i]
                self.cells[i].main = (
                    start + length - (self.cells[i].length if is_source else length) / 2
                )
            start += length + gap
