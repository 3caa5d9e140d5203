"""`draw`: the entry point for pictures of graphs, networks and compiled programs."""

from copy import copy
from dataclasses import replace
from typing import Protocol

from autograd import Node
from nn import Module
from visualize.core.options import Style
from visualize.graph.snapshot import GraphSnapshot, select_seed
from visualize.picture.detail_level import Picture
from visualize.picture.focus import build_picture
from visualize.picture.notes import (
    describe_anomaly,
    describe_hidden_operations,
    describe_stale_state,
)
from visualize.render.diagram import Diagram, build_diagram
from visualize.views.forward_pass import copy_model, run_example
from visualize.views.network import draw_network
from visualize.views.program import ListableProgram, draw_program


class FittedEstimator(Protocol):
    """An estimator from `nn.estimators` after `fit`."""

    @property
    def model_(self) -> Module:
        """The fitted network."""


def draw(
    subject: Node | Module | ListableProgram | FittedEstimator,
    example: object = None,
    *,
    direction: str = "LR",
    precision: int = 4,
    compact: bool = False,
    depth: int | None = None,
    focus: Node | str | None = None,
    fold: bool = True,
    gradients: bool | None = None,
    legend: bool = True,
    theme: str = "auto",
) -> Diagram:
    """Draw the graph that computed a node, the layers of a model, or a compiled `Program`.

    Values are shown above the edges, and gradients below them. A large graph is folded until it is
    legible, and a note says what is hidden. No node is changed.

    Args:
        subject: A `Value`, a `Tensor`, a module, a fitted estimator or a compiled `Program`.
        example: An input for a model, or a tuple of its arguments. A copy of the model runs on it
            in evaluation mode, and the resulting graph is drawn.
        direction: "LR" for left to right, wrapped into rows if needed, or "TB" for top to bottom.
        precision: The number of significant digits, from 1 to 17.
        compact: Whether to draw one box for each value, with its numbers inside.
        depth: The number of scope levels to open. 0 shows each outermost scope as one box.
        focus: A node or its label, to show its neighbourhood; or a scope name, to show its content.
        fold: False draws every node, however large the picture becomes.
        gradients: None shows the gradients that exist, once `subject` has one. True computes all of
            them without `backward`, and False omits them.
        legend: Whether to explain the symbols below the picture.
        theme: "light", "dark", or "auto" to follow the viewer's.

    Returns:
        A `Diagram`, which displays itself in a notebook and has `save`.

    Raises:
        TypeError: If `subject` cannot be drawn, or takes no `example`.
        ValueError: If an option is invalid, the picture is too large to lay out, or a model without
            `example` is not a chain of dense layers.
    """
    style = Style(direction, precision, compact, theme)
    subject = getattr(subject, "model_", subject)  # The network inside one of nn.estimators.
    if example is not None:
        if not isinstance(subject, Module):
            raise TypeError(
                f"example requires an nn.Module or a fitted estimator as subject, got "
                f"{type(subject).__name__}: omit it, and pass options by keyword"
            )
        memo: dict[int, object] = {}
        model = copy_model(subject, memo)
        if not gradients:  # Operations on frozen parameters alone would record no graph.
            for parameter in model.parameters():
                parameter.requires_grad = True
        subject = run_example(model, example)
        if isinstance(copied_focus := memo.get(id(focus)), Node):
            focus = copied_focus
    if isinstance(subject, Node):
        snapshot = GraphSnapshot(subject, select_seed(subject, gradients))
        if gradients is None:
            snapshot.restrict_to_stored_gradients()
        return draw_graph(build_picture(snapshot, style, depth, focus, fold), style, legend)

    if not isinstance(subject, Module | ListableProgram):
        raise TypeError(
            f"subject must be a Value, a Tensor, a model or a compiled Program, got "
            f"{type(subject).__name__}: pass the node itself, rather than its .data or .item()"
        )
    if compact or gradients or depth is not None or focus is not None:
        raise ValueError(
            "compact, depth, focus and gradients apply only to a node's graph: "
            "call draw(model, example, ...)"
        )
    if isinstance(subject, Module):
        return draw_network(subject, style, fold, legend)
    return draw_program(subject.listing(), style, fold, legend)


def draw_graph(
    picture: Picture, style: Style, has_legend: bool = True, hides_gradients: bool = False
) -> Diagram:
    """Render `picture` with its notes. `hides_gradients` omits the answers of a quiz."""
    snapshot, layout = picture.folded_graph.snapshot, copy(picture.layout)
    hidden_notes = describe_hidden_operations(picture)
    if picture.folded_graph.folded_boxes:
        hidden_notes.append("See inside with depth=, focus= or explore().")
    notes = [
        *describe_anomaly(snapshot),
        " ".join(hidden_notes),
        *describe_stale_state(snapshot, style.precision),
    ]
    scene = layout.scene = replace(
        layout.scene, notes=[note for note in notes if note], has_legend=has_legend
    )
    if hides_gradients:
        scene.boxes = [replace(box, bottom_annotation="", tooltip="") for box in scene.boxes]
        scene.edges = [replace(edge, gradient=None, is_blocked=False) for edge in scene.edges]
    return build_diagram(layout, style.theme)
