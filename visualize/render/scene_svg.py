"""Render an arranged layout as SVG, with values above the edges and gradients below."""

import math
from itertools import pairwise

from visualize.core import svg
from visualize.core.svg import Point
from visualize.core.value_formatting import LINE_HEIGHT, SMALL_LINE_HEIGHT
from visualize.layout.columns import Layout
from visualize.layout.scene import LABEL_CLEARANCE, Box, Scene

ARROWHEAD_LENGTH, ARROWHEAD_HALF_WIDTH = 8, 3.4
ARROW_OFFSET = 3.2  # From an edge's centre line to each of its two arrows.

_LEGEND_CAPTIONS = {
    "input": "input",
    "parameter": "parameter",
    "constant": "constant",
    "group": "folded",
}


def render_layout(layout: Layout, theme: str | None) -> tuple[str, Point]:
    """Return the SVG of `layout` and its size. With `theme=None` it has no stylesheet."""
    scene = layout.scene
    parts = [_render_edge(layout, i) for i in range(len(scene.edges))]
    parts += [_render_box(layout, i) for i in range(len(scene.boxes))]
    legend = _build_legend(scene) if scene.has_legend else []
    return svg.render_document(
        "".join(parts), layout.size, scene.description, theme, legend, scene.notes
    )


def _move_towards(a: Point, b: Point, distance: float) -> Point:
    fraction = distance / (math.dist(a, b) or 1.0)
    return a[0] + (b[0] - a[0]) * fraction, a[1] + (b[1] - a[1]) * fraction


def _simplify_polyline(points: list[Point]) -> list[Point]:
    """Return `points` without those that are nearly collinear with their neighbours."""
    corners = points[:1]
    for current, following in pairwise(points[1:]):
        (ax, ay), (bx, by), (cx, cy) = corners[-1], current, following
        cross_product = abs((bx - ax) * (cy - ay) - (by - ay) * (cx - ax))
        if (
            cross_product > 0.4 * math.dist(corners[-1], following)
            and math.dist(corners[-1], current) > 2
        ):
            corners.append(current)
    return [*corners, points[-1]]


def _offset_polyline(points: list[Point], distance: float) -> list[Point]:
    """Return the polyline parallel to `points`, `distance` to the right of its direction."""
    normals = [_move_towards((0, 0), (a[1] - b[1], b[0] - a[0]), 1) for a, b in pairwise(points)]
    shifted = []
    for (x, y), m, n in zip(points, normals[:1] + normals, normals + normals[-1:], strict=True):
        scale = distance / max(1 + m[0] * n[0] + m[1] * n[1], 0.8)
        shifted.append((x + (m[0] + n[0]) * scale, y + (m[1] + n[1]) * scale))
    return shifted


def _render_arrow(points: list[Point], css_class: str, is_blocked: bool = False) -> str:
    """Return a polyline through `points`, with rounded corners and a final arrowhead."""
    tip = points[-1]
    base = _move_towards(tip, points[-2], ARROWHEAD_LENGTH)
    line = [
        *points[:-1],
        _move_towards(tip, points[-2], min(ARROWHEAD_LENGTH - 1, math.dist(tip, points[-2]))),
    ]
    path_data = f"M{svg.format_point(line[0])}"
    for a, corner, b in zip(line, line[1:], line[2:], strict=False):
        radius = min(7, math.dist(a, corner) / 2, math.dist(corner, b) / 2)
        start, end = _move_towards(corner, a, radius), _move_towards(corner, b, radius)
        path_data += (
            f"L{svg.format_point(start)}Q{svg.format_point(corner)} {svg.format_point(end)}"
        )
    dx = (tip[0] - base[0]) * ARROWHEAD_HALF_WIDTH / ARROWHEAD_LENGTH
    dy = (tip[1] - base[1]) * ARROWHEAD_HALF_WIDTH / ARROWHEAD_LENGTH
    base_corners = (base[0] + dy, base[1] - dx), (base[0] - dy, base[1] + dx)
    shaft = svg.render_path(
        f"{path_data}L{svg.format_point(line[-1])}", css_class + " blocked" * is_blocked
    )
    return shaft + svg.render_polygon([tip, *base_corners], f"{css_class} arrowhead")


def _render_edge(layout: Layout, i: int) -> str:
    edge, route = layout.scene.edges[i], _simplify_polyline(layout.routes[i])
    offset = 0 if edge.gradient is None else -ARROW_OFFSET if layout.is_vertical else ARROW_OFFSET
    x, y = layout.get_center(layout.edge_cells[i][1])
    is_dashed = edge.is_blocked and not edge.gradient
    forward = [_render_arrow(_offset_polyline(route, -offset), "forward", is_dashed)]
    backward = []
    if edge.value is not None:
        width, height = edge.value.size
        if layout.is_vertical:
            label = edge.value.render(x - LABEL_CLEARANCE - 2 - width / 2, y - height / 2)
        else:
            label = edge.value.render(x, y - 5 - height)
        forward.append(svg.render_group([label], "value-label"))
    if edge.gradient is not None:
        width, height = edge.gradient.size
        if layout.is_vertical:
            center, top = x + LABEL_CLEARANCE + 2 + width / 2, y - height / 2
        else:
            center, top = x, y + 6
        arrow = _render_arrow(_offset_polyline(route, offset)[::-1], "backward", edge.is_blocked)
        label = edge.gradient.render(center, top, "gradient")
        backward = [arrow, svg.render_group([label], "value-label")]
    groups = [
        svg.render_group(forward, "forward-group"),
        svg.render_group(backward, "backward-group") if backward else "",
    ]
    return svg.render_group(groups, "edge", edge=i)


def _render_shape(
    kind: str,
    x: float,
    y: float,
    width: float,
    height: float,
    radius: float,
    extra_classes: str = "",
) -> str:
    css_class = f"shape {kind}{extra_classes}"
    if kind != "parameter":
        return svg.render_rect(x, y, width, height, css_class, radius)
    chamfer = min(8, height / 3)  # Parameters are chamfered, so that colour is not the only cue.
    right = [
        (width / 2 - chamfer, -height / 2),
        (width / 2, chamfer - height / 2),
        (width / 2, height / 2 - chamfer),
        (width / 2 - chamfer, height / 2),
    ]
    corners = right + [(-dx, -dy) for dx, dy in right]
    return svg.render_polygon([(x + dx, y + dy) for dx, dy in corners], css_class)


def _render_anomaly_marker(x: float, y: float) -> str:
    triangle = svg.render_polygon([(x, y - 9), (x + 9, y + 7), (x - 9, y + 7)], "anomaly-marker")
    return triangle + svg.render_path(
        f"M{svg.format_point((x - 1, y - 3.5))}h2v6h-2zm0 7.3h2v2h-2z", "background"
    )


def _render_box(layout: Layout, i: int) -> str:
    box, (width, height), (x, y) = layout.scene.boxes[i], layout.box_sizes[i], layout.get_center(i)
    radius = min(width, height) / 2 if box.is_round else 2 if box.kind == "group" else 6
    state_classes = " anomaly" * box.has_anomaly + " focus" * box.is_focus
    parts = [
        _render_shape(box.kind, x + d, y - d, width, height, radius, " stack-layer")
        for d in (5, 2.5)
        if box.is_stack
    ]
    parts += [
        _render_shape(box.kind, x, y, width, height, radius, " front" + state_classes),
        *_render_box_contents(box, x, y),
    ]
    overhang = 6 * (box.is_stack or box.has_anomaly)
    if layout.is_vertical:
        top_position, top_anchor = (x - width / 2 - 7, y), "end"
        bottom_position, bottom_anchor = (x + width / 2 + 7 + overhang, y), "start"
    else:
        top_position, top_anchor = (x, y - height / 2 - 10 - overhang), "middle"
        bottom_position, bottom_anchor = (x, y + height / 2 + 11), "middle"
    if text := box.top_annotation:
        css_class = "name" if box.is_named else "muted"
        parts.append(svg.render_small_text(*top_position, text, css_class, top_anchor))
    if text := box.bottom_annotation:
        annotation = svg.render_small_text(*bottom_position, text, "gradient strong", bottom_anchor)
        parts.append(svg.render_group([annotation], "sum"))
    if box.has_anomaly:
        parts.append(_render_anomaly_marker(x + width / 2 - 5, y - height / 2 + 3))
    return svg.render_group(parts, "box", box.tooltip, box=i)


def _render_box_contents(box: Box, x: float, y: float) -> list[str]:
    top, parts = y - box.content_size[1] / 2, []
    if box.title:
        css_class = "muted" if box.kind in ("constant", "outside") else ""
        css_class = "anomaly" if box.kind == "constant" and box.title == "nan" else css_class
        parts.append(
            svg.render_text(x, top + LINE_HEIGHT / 2, box.title, css_class, box.title_font_size)
        )
        top += LINE_HEIGHT
    for line in box.details:
        parts.append(svg.render_small_text(x, top + SMALL_LINE_HEIGHT / 2, line, "muted"))
        top += SMALL_LINE_HEIGHT
    for label, css_class in ((box.value, ""), (box.gradient, "gradient")):
        if label is not None:
            parts.append(label.render(x, top, css_class))
            top += label.size[1]
    return parts


def _build_legend(scene: Scene) -> list[tuple[str, str]]:
    """Return (symbol, caption) for each notation that `scene` uses."""
    entries = []
    sample_line: list[Point] = [(-11, 0), (11, 0)]
    labels = [label for edge in scene.edges for label in (edge.value, edge.gradient) if label]
    labels += [label for box in scene.boxes for label in (box.value, box.gradient) if label]
    if any(edge.gradient for edge in scene.edges):
        entries.append((_render_arrow(sample_line, "forward"), "value"))
        entries.append((_render_arrow(sample_line[::-1], "backward"), scene.gradient_caption))
        if any(edge.is_blocked for edge in scene.edges):
            entries.append((_render_arrow(sample_line[::-1], "backward", True), "blocked"))
    elif any(box.gradient for box in scene.boxes):
        entries.append((svg.render_small_text(1, 0, "grad", "gradient"), scene.gradient_caption))
        if any(edge.is_blocked for edge in scene.edges):
            entries.append((_render_arrow(sample_line, "forward", True), "gradient blocked"))
    if any(box.bottom_annotation for box in scene.boxes):
        entries.append((svg.render_small_text(5, 0, "Σ", "gradient strong"), "sum over branches"))
    kinds = [kind for kind in _LEGEND_CAPTIONS if any(box.kind == kind for box in scene.boxes)]
    if len(kinds) > 1:
        entries += [
            (_render_shape(kind, 1, 0, 20, 13, 3), _LEGEND_CAPTIONS[kind]) for kind in kinds
        ]
    if any(label.heat_map is not None for label in labels):
        swatches = svg.render_rect(-4, 0, 10, 10, "positive")
        swatches += svg.render_rect(6, 0, 10, 10, "negative")
        entries.append((swatches, "above, below zero"))
    return entries
