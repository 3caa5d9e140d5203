"""Format a value or a gradient as an edge label: a number, a small matrix or a heat map."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from autograd.core.arrays import Array
from autograd.core.stored_names import Picklable
from visualize.core import svg
from visualize.core.svg import FONT_SIZE, SMALL_FONT_SIZE, Point
from visualize.core.text import format_number, format_shape, measure_text

# The value or the gradient of a node.
type Payload = float | Array

LINE_HEIGHT, SMALL_LINE_HEIGHT = 17, 15
MAX_MATRIX_ROWS, MAX_MATRIX_WIDTH = 6, 170  # A larger matrix becomes a heat map.
HEAT_MAP_ROWS, HEAT_MAP_COLUMNS, SHADE_COUNT = 8, 14, 5
NON_FINITE_TEXTS = ("nan", "inf", "-inf")


@dataclass
class ValueLabel(Picklable):
    """A grid of formatted numbers or a heat map, with lines of captions below it."""

    grid: list[list[str]] = field(default_factory=list)
    has_brackets: bool = False
    heat_map: Array | None = None
    captions: list[str] = field(default_factory=list)
    prefix: str = ""
    # False if the infinities are deliberate, such as those of a mask.
    highlights_non_finite: bool = True

    def __post_init__(self) -> None:
        """Cache `size`, which every layout stage reads. Use `dataclasses.replace` to modify."""
        columns = zip(*self.grid, strict=True)
        self._column_widths = [
            max([measure_text(self.prefix + x, FONT_SIZE) for x in c]) for c in columns
        ]
        width: float
        if self.heat_map is not None:
            row_count, column_count = self.heat_map.shape
            cell_width, cell_height = _compute_cell_size(self.heat_map)
            width, height = cell_width * column_count, cell_height * row_count + 5
        else:
            width = (
                sum(self._column_widths)
                + 8 * (len(self._column_widths) - 1)
                + 12 * self.has_brackets
            )
            height = LINE_HEIGHT * len(self.grid)
        self._body_size = width, height
        for caption in self.captions:
            width = max(width, measure_text(caption, SMALL_FONT_SIZE))
            height += SMALL_LINE_HEIGHT
        self.size: Point = width, height

    def __str__(self) -> str:
        rows = "; ".join(" ".join(row) for row in self.grid)
        return ", ".join(filter(None, [f"[{rows}]" if self.has_brackets else rows, *self.captions]))

    def render(self, x: float, top: float, css_class: str = "") -> str:
        """Return the SVG of this label, centred on `x` with its upper side at `top`."""
        width, height = self._body_size
        parts = []
        if self.heat_map is not None:
            parts = _render_heat_map(
                self.heat_map, x - width / 2, top + 2, self.highlights_non_finite
            )
        highlighted_texts = NON_FINITE_TEXTS if self.highlights_non_finite else ()
        left = x - width / 2 + 6 * self.has_brackets
        for j, column_width in enumerate(self._column_widths):
            for i, row in enumerate(self.grid):
                text_class = "anomaly" if row[j] in highlighted_texts else css_class
                center = left + column_width / 2, top + LINE_HEIGHT * (i + 0.5)
                parts.append(svg.render_text(*center, self.prefix + row[j], text_class))
                if row[j] in highlighted_texts:
                    parts.append(svg.render_rect(*center, column_width + 6, 15, "rule anomaly", 4))
            left += column_width + 8
        if self.has_brackets:
            bracket_height = svg.format_coordinate(height - 2)
            opening = f"M{svg.format_point((x - width / 2 + 4, top + 1))}h-3v{bracket_height}h3"
            closing = f"M{svg.format_point((x + width / 2 - 4, top + 1))}h3v{bracket_height}h-3"
            parts.append(svg.render_path(opening + closing, f"rule {css_class}"))
        for i, caption in enumerate(self.captions):
            text_class = "anomaly" if caption.endswith(highlighted_texts) else css_class
            y = top + height + SMALL_LINE_HEIGHT * (i + 0.5)
            parts.append(svg.render_small_text(x, y, caption, text_class))
        return "".join(parts)


def _compute_cell_size(heat_map: Array) -> tuple[int, int]:
    rows, columns = heat_map.shape
    return min(56 // columns, 10), min(32 // rows, 10)


def _render_heat_map(
    heat_map: Array, left: float, top: float, highlights_non_finite: bool
) -> list[str]:
    cell_width, cell_height = _compute_cell_size(heat_map)
    is_finite = np.isfinite(heat_map)
    finite = np.where(is_finite, heat_map, 0.0)
    shades = np.sign(finite) * np.ceil(SHADE_COUNT * (abs(finite) / (abs(finite).max() or 1.0)))
    shades[~is_finite] = (
        SHADE_COUNT + 1
        if highlights_non_finite
        else SHADE_COUNT * np.sign(np.nan_to_num(heat_map[~is_finite]))
    )
    parts = []
    # One path for each shade keeps the file small.
    for shade in np.unique(shades[shades != 0]):
        cells = np.argwhere(shades == shade).tolist()
        path_data = "".join(f"M{j} {i}h1v1h-1z" for i, j in cells)
        css_class = (
            "anomaly-marker" if shade > SHADE_COUNT else "positive" if shade > 0 else "negative"
        )
        opacity = min((abs(shade) - 0.3) / SHADE_COUNT, 1)
        parts.append(svg.render_path(path_data, css_class, f' opacity="{opacity:.2f}"'))
    width, height = cell_width * shades.shape[1], cell_height * shades.shape[0]
    transform = f"translate({round(left)} {round(top)})scale({cell_width} {cell_height})"
    return [
        f'<g transform="{transform}" shape-rendering="crispEdges">{"".join(parts)}</g>',
        svg.render_path(
            f"M{round(left)} {round(top)}h{width}v{height}h-{width}z", "rule", ' stroke-width=".6"'
        ),
    ]


def _downsample_matrix(matrix: Array) -> Array:
    """Average `matrix` in blocks, down to at most `HEAT_MAP_ROWS` × `HEAT_MAP_COLUMNS`."""
    for axis, max_size in enumerate((HEAT_MAP_ROWS, HEAT_MAP_COLUMNS)):
        axis_size = matrix.shape[axis]
        if axis_size > max_size:
            boundaries = np.arange(max_size + 1) * axis_size // max_size
            sizes = np.expand_dims(np.diff(boundaries), 1 - axis)
            matrix = np.add.reduceat(matrix, boundaries[:-1], axis, np.float64) / sizes
    return matrix


def compute_norm(array: Array) -> float:
    """Return the Euclidean norm of all elements of `array`."""
    max_magnitude = float(abs(array).max(initial=0.0))
    if not 0 < max_magnitude < np.inf:
        return max_magnitude
    # Scale first, or the squares of vanishing and exploding gradients underflow or overflow.
    return max_magnitude * float(np.linalg.norm((array / max_magnitude).ravel()))


def build_value_label(
    payload: ArrayLike, precision: int, *, is_gradient: bool = False, caption: str | None = None
) -> ValueLabel:
    """Return the numbers of `payload` if they fit, and otherwise a heat map.

    Args:
        payload: A number or an array.
        precision: The number of significant digits.
        is_gradient: Whether to caption a heat map with its norm instead of its shape.
        caption: Text that replaces the shape.
    """
    array = np.asarray(payload)
    if array.ndim == 0:
        return ValueLabel([[format_number(array.item(), precision)]])
    if array.size == 0:
        return ValueLabel(captions=[f"empty {format_shape(array.shape)}"])
    matrix = array.reshape(-1, array.shape[-1])
    if array.ndim <= 2 and max(matrix.shape) <= MAX_MATRIX_ROWS:
        # Matrices omit one digit to save width.
        digits = precision - (precision > 2 and array.size > 1)
        grid = [[format_number(x, digits) for x in row] for row in matrix.tolist()]
        # Decide by size alone, so that a value and its gradient have the same orientation.
        if array.ndim == 1 and array.size > 2:
            grid = [[entry] for entry in grid[0]]
        label = ValueLabel(grid, has_brackets=True)
        if label.size[0] <= MAX_MATRIX_WIDTH:
            return label
    with np.errstate(all="ignore"):
        if is_gradient:
            captions = [f"norm {format_number(compute_norm(array), min(precision, 3))}"]
        else:
            captions = [caption or format_shape(array.shape)]
            if not np.isfinite(array).all():
                captions.append("has nan" if np.isnan(array).any() else "has inf")
            elif not array.any():
                captions[0] += " zeros" * (caption is None)
        return ValueLabel(heat_map=_downsample_matrix(matrix), captions=captions)
