"""A picture before layout: boxes, the edges between them, and notes."""

from dataclasses import dataclass, field
from typing import Literal

from autograd.core.stored_names import Picklable
from visualize.core.svg import FONT_SIZE, SMALL_FONT_SIZE, Point
from visualize.core.text import measure_text
from visualize.core.value_formatting import LINE_HEIGHT, SMALL_LINE_HEIGHT, ValueLabel

type BoxKind = Literal["input", "parameter", "constant", "op", "group", "output", "outside"]

OPERATION_RADIUS = 18
ANNOTATION_HEIGHT = 17
LABEL_CLEARANCE = 7  # From an edge's centre line to its labels.


@dataclass
class Box(Picklable):
    """A vertex of a picture: a leaf, an operation, a group of operations or the output."""

    kind: BoxKind
    title: str
    details: list[str] = field(default_factory=list)  # Small lines under the title.
    top_annotation: str = ""  # A name, or the scope that an operation ran in.
    bottom_annotation: str = ""  # The sum of the gradients at a fork.
    value: ValueLabel | None = None  # The compact style keeps the numbers inside the box.
    gradient: ValueLabel | None = None
    tooltip: str = ""
    is_named: bool = False  # Whether `top_annotation` is a name.
    is_literal: bool = False  # The title is the value, so its edges need no labels.
    is_stack: bool = False  # It represents several similar boxes.
    is_ordered: bool = False  # The operands must be drawn in order, as for a − b.
    has_anomaly: bool = False
    is_focus: bool = False

    @property
    def is_round(self) -> bool:
        """Whether the shape is a circle or a pill."""
        return self.kind == "op" and self.value is None

    @property
    def title_font_size(self) -> int:
        """The font size of `title`. One-character symbols are larger."""
        return 18 if self.is_round and len(self.title) == 1 else FONT_SIZE

    @property
    def content_size(self) -> Point:
        """The (width, height) of the title, details and labels, without padding."""
        sizes = (
            [(measure_text(self.title, self.title_font_size), LINE_HEIGHT)] if self.title else []
        )
        sizes += [(measure_text(line, SMALL_FONT_SIZE), SMALL_LINE_HEIGHT) for line in self.details]
        labels = [label.size for label in (self.value, self.gradient) if label]
        return max([0, *(w for w, _ in sizes + labels)]), sum(h for _, h in sizes + labels)

    def compute_size(self, port_count: int, is_vertical: bool) -> Point:
        """Return the (width, height) of the shape, with `port_count` edges on one side."""
        w, h = self.content_size
        port_span = min(14.0 * port_count + 6, 160)
        if self.is_round and w <= 46:
            diameter = max(2 * OPERATION_RADIUS, w + 12, min(19 * port_count - 10, 92))
            return diameter, diameter
        if self.kind == "constant":
            w, h = max(w + 14, 26), h + 9
        else:
            w, h = max(w + (26 if self.kind in ("op", "parameter") else 20), 36), max(h + 14, 34)
        return (max(w, port_span), h) if is_vertical else (w, max(h, port_span))


@dataclass
class Edge(Picklable):
    """An edge between two box indices. `is_blocked` means that its gradient is all zero."""

    source: int
    target: int
    value: ValueLabel | None = None
    gradient: ValueLabel | None = None
    is_blocked: bool = False

    @property
    def has_labels(self) -> bool:
        """Whether the edge shows a value or a gradient."""
        return self.value is not None or self.gradient is not None


@dataclass
class Scene(Picklable):
    """The content of a picture, without positions."""

    boxes: list[Box]  # In topological order.
    edges: list[Edge]  # A box's incoming edges are in operand order.
    description: str = ""
    notes: list[str] = field(default_factory=list)
    gradient_caption: str = ""  # For the legend.
    has_legend: bool = True
