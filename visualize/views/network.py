"""The network diagram: units in columns, and a line for each weight."""

from functools import partial
from itertools import pairwise

import numpy as np
lazy import graphviz

import nn
from visualize.core import svg
from visualize.core.options import Style
from visualize.core.svg import SMALL_FONT_SIZE, Point
from visualize.core.text import format_count, format_number, measure_text
from visualize.core.value_formatting import LINE_HEIGHT
from visualize.layout.graphviz import LayoutTooLargeError
from visualize.render.diagram import Diagram, format_dot_label
from visualize.views.dense_layers import Column, find_columns

MAX_UNITS, MAX_LAYERS, MAX_CONNECTIONS = 10, 6, 20_000
UNIT_RADIUS = 21


def draw_network(model: nn.Module, style: Style, fold: bool, has_legend: bool) -> Diagram:
    """Draw the dense layers of `model`. `fold` and `has_legend` are `draw`'s options."""
    columns, was_traced = find_columns(model)
    description = "network " + "-".join(str(column.size) for column in columns)
    notes = []
    parameters = [x for c in columns for x in (c.weights, c.bias) if x is not None]
    if not all(np.isfinite(x).all() for x in parameters):
        notes.append("Some weights or biases are NaN or infinite.")
    if fold and len(columns) > MAX_LAYERS + 1:
        notes.append(f"{format_count(len(columns) - MAX_LAYERS, 'hidden layer')} are left out.")
        columns = columns[: MAX_LAYERS // 2] + columns[-MAX_LAYERS // 2 :]
        columns[MAX_LAYERS // 2].weights = None
    connection_count = sum(source.size * target.size for source, target in pairwise(columns))
    if not fold and connection_count > MAX_CONNECTIONS:
        raise LayoutTooLargeError(f"it has over {MAX_CONNECTIONS:,} weights")
    for column in columns:
        if fold and column.size > MAX_UNITS:
            column.units = [*range(5), None, *range(column.size - 4, column.size)]
        else:
            column.units = [*range(column.size)]
    if any(None in column.units for column in columns):
        notes.append("Wide layers show their first and last units.")
    if was_traced:
        notes.append(
            "Traced from forward on random inputs, in evaluation mode. For every operation, call "
            "draw(model, example)."
        )
    connections = [column.list_connections(previous) for previous, column in pairwise(columns)]
    max_weight = max([0, *(abs(w) for layer in connections for *_, w in layer if np.isfinite(w))])
    legend = [
        (svg.render_path("M-11 0h22", "positive-weight", ' stroke-width="2.5"'), "positive weight"),
        (svg.render_path("M-11 0h22", "negative-weight", ' stroke-width="2.5"'), "negative weight"),
        (
            svg.render_path("M-11 0l22 -3v6z", "muted"),
            f"size, up to {format_number(max_weight, 2)}",
        ),
    ]
    if any(column.bias is not None for column in columns):
        legend.append((svg.render_rect(2, 0, 14, 14, "shape op", 7), "unit, with its bias"))
    body, size = _render_network(columns, connections, max_weight or 1.0, style)
    document = svg.render_document(body, size, description, style.theme, legend * has_legend, notes)
    return Diagram(*document, description, partial(_convert_network_to_dot, columns, style))


def _format_bias(bias: float) -> str:
    """Format `bias` in at most five characters, to fit inside a unit."""
    if abs(bias) < 10:
        return f"{round(bias, 2):zg}"
    return f"{bias:.0f}" if abs(bias) < 1e4 or not np.isfinite(bias) else "…"


def _render_connection(source: Point, target: Point, weight: float, max_weight: float) -> str:
    magnitude = min(1.0, abs(weight) / max_weight)
    stroke_width, opacity = 0.5 + 3.2 * magnitude, 0.25 + 0.7 * magnitude
    css_class = "negative-weight" if weight < 0 else "positive-weight"
    return svg.render_path(
        f"M{svg.format_point(source)}L{svg.format_point(target)}",
        css_class if np.isfinite(weight) else "rule anomaly",
        f' stroke-width="{stroke_width:.1f}" opacity="{opacity:.2f}"',
    )


def _render_weight_label(source: Point, target: Point, fraction: float, text: str) -> str:
    """Return `text` on an opaque background, `fraction` of the way from `source` to `target`."""
    x, y = (start + fraction * (end - start) for start, end in zip(source, target, strict=True))
    width = measure_text(text, SMALL_FONT_SIZE) + 6
    return svg.render_rect(x, y, width, 16, "background", 5) + svg.render_small_text(x, y, text)


def _render_unit(x: float, y: float, column: Column, unit: int, is_input: bool) -> str:
    """Return the shape of `unit`, with its name if it is an input and otherwise with its bias."""
    diameter = 2 * UNIT_RADIUS
    if is_input:
        name = svg.render_small_text(x, y, f"x{unit + 1}" if unit < 9999 else "")
        return svg.render_rect(x, y, diameter, diameter, "shape input", 8) + name
    shape = svg.render_rect(x, y, diameter, diameter, "shape op", UNIT_RADIUS)
    if column.bias is None:
        return shape
    return shape + svg.render_small_text(x, y, _format_bias(float(column.bias[unit])))


def _render_ellipsis(x: float, y: float, is_vertical: bool) -> str:
    offsets = [(d, 0) if is_vertical else (0, d) for d in (-9, 0, 9)]
    return "".join(svg.render_rect(x + dx, y + dy, 4, 4, "muted", 2) for dx, dy in offsets)


def _format_caption(column: Column) -> list[str]:
    lines = [column.title, format_count(column.size, "unit"), *column.activations[:3]]
    return lines + ["…"] * (len(column.activations) > 3)


def _render_network(
    columns: list[Column],
    connections: list[list[tuple[int, int, float]]],
    max_weight: float,
    style: Style,
) -> tuple[str, Point]:
    """Return the SVG elements of `columns` and their `connections`, and the total size."""
    is_vertical = style.direction == "TB"
    row_count = max(len(column.units) for column in columns)
    # Weight labels fit only if one side of each layer has at most three units.
    is_narrow = all(min(source.size, target.size) <= 3 for source, target in pairwise(columns))
    shows_weights = is_narrow and row_count <= 5 and len(columns) <= 4 and not is_vertical
    captions = list(map(_format_caption, columns))
    caption_width = max(measure_text(line, svg.FONT_SIZE) for lines in captions for line in lines)
    caption_height = LINE_HEIGHT * max(map(len, captions))
    row_pitch = 84 if shows_weights else 50
    if is_vertical:
        main_start = max(UNIT_RADIUS, caption_height / 2)
        cross_start = caption_width + 16 + UNIT_RADIUS
        column_pitch = 130.0
    else:
        main_start = max(UNIT_RADIUS, caption_width / 2)
        cross_start = caption_height + 8 + UNIT_RADIUS
        column_pitch = max(min(250, 880 / (len(columns) - 1)), caption_width + 12, 110)

    def get_position(column_index: float, row: float, unit_count: int) -> Point:
        main = main_start + column_index * column_pitch
        cross = cross_start + row_pitch * (row + (row_count - unit_count) / 2)
        return (cross, main) if is_vertical else (main, cross)

    strokes, foreground = [], []
    for i, (previous, column) in enumerate(pairwise(columns)):
        if column.weights is None:
            foreground.append(svg.render_text(*get_position(i + 0.5, 0, 1), "· · ·", "muted", 24))
        for source_row, target_row, weight in sorted(connections[i], key=lambda line: abs(line[2])):
            source = get_position(i, source_row, len(previous.units))
            target = get_position(i + 1, target_row, len(column.units))
            strokes.append(_render_connection(source, target, weight, max_weight))
            if shows_weights:
                fraction = 0.26 if column.size <= min(previous.size, 3) else 0.74
                text = format_number(weight, min(style.precision, 2))
                foreground.append(_render_weight_label(source, target, fraction, text))
    for i, (column, caption) in enumerate(zip(columns, captions, strict=True)):
        for row, unit in enumerate(column.units):
            x, y = get_position(i, row, len(column.units))
            if unit is None:
                foreground.append(_render_ellipsis(x, y, is_vertical))
            else:
                foreground.append(_render_unit(x, y, column, unit, is_input=i == 0))
        for row, line in enumerate(caption):
            x, y = main_start + i * column_pitch, LINE_HEIGHT * row + 8
            if is_vertical:
                x, y = caption_width / 2, x + y - LINE_HEIGHT * len(caption) / 2
            foreground.append(svg.render_small_text(x, y, line, "muted" if row else "strong"))
    length = 2 * main_start + column_pitch * (len(columns) - 1)
    breadth = cross_start + row_pitch * (row_count - 1) + UNIT_RADIUS
    return "".join(strokes + foreground), (breadth, length) if is_vertical else (length, breadth)


def _convert_network_to_dot(columns: list[Column], style: Style) -> graphviz.Digraph:
    graph = graphviz.Digraph(graph_attr={"rankdir": style.direction, "splines": "line"})
    for i, column in enumerate(columns):
        for unit_row, unit in enumerate(column.units):
            if unit is not None:
                graph.node(f"n{i}_{unit_row}", format_dot_label(column.title, f"unit {unit + 1}"))
        for source_row, target_row, weight in column.list_connections(columns[i - 1]):
            label, line_style = (
                format_number(weight, style.precision),
                "dashed" if weight < 0 else "solid",
            )
            graph.edge(f"n{i - 1}_{source_row}", f"n{i}_{target_row}", label, style=line_style)
    return graph
