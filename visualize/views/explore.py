"""`explore`: a page that steps through the forward and the backward pass.

The page cannot call Python, so it embeds a rendered view of the content of each folded box.
"""

import base64
import gzip
import heapq
import json
import os
from html import escape
from importlib.resources import files
from pathlib import Path
from typing import NotRequired, TypedDict

import numpy as np

from autograd import Node
from autograd.core.arrays import Array
from autograd.core.stored_names import Picklable
from visualize.core import svg
from visualize.core.options import Style
from visualize.graph.folding import SINGLE, Region
from visualize.graph.snapshot import GraphSnapshot, check_node, select_seed
from visualize.picture.detail_level import Picture, build_fitted_picture
from visualize.picture.focus import build_picture
from visualize.picture.notes import (
    describe_anomaly,
    describe_hidden_operations,
    describe_stale_state,
)
from visualize.picture.steps import Step, build_steps
from visualize.render.diagram import Diagram
from visualize.render.scene_svg import render_layout
from visualize.views.draw import draw_graph

# A budget on building views keeps any graph's page fast and small. It counts edges instead of
# seconds, so that the page is deterministic.
MAX_TOTAL_COST, COST_PER_EDGE, MIN_VIEWS = 900_000, 150, 8
MAX_REPEATS_SHOWN = 5


class View(TypedDict):
    """One picture of the page, as explore.js reads it."""

    title: str
    svg: str
    hiddenNote: str
    steps: list[Step]
    edges: list[list[int]]  # [source box, target box], sorted by target.
    names: list[str]
    # Folded box -> the index of its view, or a name to pass as `focus` if the page omits it.
    children: dict[int, int | str]
    quiz: NotRequired[bool]
    opensAtEnd: NotRequired[bool]


class Explorer(Picklable):
    """The interactive page that `explore` returns. It displays itself in a notebook.

    Args:
        views: The root view, followed by the views of folded boxes.
        static_diagram: The picture shown where scripts cannot run.
        theme: "light", "dark" or "auto".
    """

    def __init__(self, views: list[View], static_diagram: Diagram, theme: str) -> None:
        self._views, self._static_diagram, self._theme = views, static_diagram, theme

    def _repr_html_(self) -> str:
        # An untrusted notebook runs no script, and shows the static diagram.
        assets = files("visualize.views")
        style = svg.build_stylesheet("light") + svg.build_stylesheet("dark")
        style += assets.joinpath("explore.css").read_text("utf-8")
        content = json.dumps({"views": self._views, "style": style, "theme": self._theme})
        payload = base64.b64encode(gzip.compress(content.encode(), 6, mtime=0)).decode()
        return (
            f'<div class="chainrule-explore" data-views="{payload}">'
            f"{self._static_diagram._repr_html_()}"
            "<div><small>To step through this graph, run the cell again or trust the notebook."
            f"</small></div></div><script>{assets.joinpath('explore.js').read_text('utf-8')}</script>"
        )

    def _repr_svg_(self) -> str:
        return self._static_diagram.svg

    @property
    def html(self) -> str:
        """A complete HTML document that needs no network and no server."""
        schemes = "light dark" if self._theme == "auto" else self._theme
        return (
            '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">'
            '<meta name="viewport" content="width=device-width, initial-scale=1">'
            f'<meta name="color-scheme" content="{schemes}"><link rel="icon" href="data:,">'
            f"<title>{escape(self._static_diagram.description)}</title></head>"
            f'<body class="chainrule-page" style="margin:8px">{self._repr_html_()}</body></html>\n'
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `html` to a file.

        Args:
            path: The file, whose suffix must be .html or .htm.

        Raises:
            ValueError: If it has another suffix.
        """
        file = Path(path).expanduser()
        if file.suffix.lower() not in (".html", ".htm"):
            raise ValueError(f"path must end in .html, got {file.name!r}: use draw for an image")
        file.write_bytes(self.html.encode())

    def __repr__(self) -> str:
        return f"<Explorer: {self._static_diagram.description}>"


def explore(
    node: Node,
    *,
    direction: str = "LR",
    precision: int = 4,
    depth: int | None = None,
    focus: Node | str | None = None,
    fold: bool = True,
    quiz: bool = False,
    start: str = "start",
    theme: str = "auto",
) -> Explorer:
    """Step through the graph that computed `node`: forward, and then backward.

    It computes the gradients itself, so `backward` need not have run. No node is changed.

    Args:
        node: The output, a `Value` or a `Tensor`. One with several elements has backward steps only
            after `.backward(grad)`.
        direction: "LR" for left to right, or "TB" for top to bottom.
        precision: The number of significant digits, from 1 to 17.
        depth: The number of scope levels to open.
        focus: A node or its label, to show its neighbourhood; or a scope name, to show its content.
        fold: False shows every node, however large the picture becomes.
        quiz: Whether to hide each gradient until it is clicked.
        start: "start" opens the page at the first step, and "end" at the last.
        theme: "light", "dark", or "auto" to follow the viewer's.

    Returns:
        An `Explorer`, which displays itself in a notebook and has `save`.

    Raises:
        TypeError: If `node` is not a node.
        ValueError: If an option is invalid, or the picture is too large to lay out.
    """
    check_node(node, "node")
    if start not in ("start", "end"):
        raise ValueError(f'start must be "start" or "end", got {start!r}')
    style = Style(direction, precision, theme=theme, names_all_nodes=True)
    snapshot = GraphSnapshot(node, select_seed(node, True if node.size == 1 else None))
    root_picture = build_picture(snapshot, style, depth, focus, fold)
    static_diagram = draw_graph(root_picture, style, hides_gradients=quiz)
    views = _build_views(root_picture, style)
    views[0]["quiz"], views[0]["opensAtEnd"] = quiz, quiz or start == "end"
    return Explorer(views, static_diagram, theme)


def _build_views(root_picture: Picture, style: Style) -> list[View]:
    """Return the view of `root_picture`, then those of folded boxes, earlier boxes first."""
    snapshot = root_picture.folded_graph.snapshot
    views: list[View] = []
    queue: list[tuple[int, int, int, Picture]] = []

    def add_view(picture: Picture, title: str, priority: int) -> int:
        folded_graph, scene = picture.folded_graph, picture.layout.scene
        scene.notes = describe_anomaly(snapshot)
        scene.notes += [] if views else describe_stale_state(snapshot, style.precision)
        folded = folded_graph.folded_boxes
        for box_rank, box in enumerate(folded):
            heapq.heappush(queue, (priority + 1 + box_rank, len(views), box, picture))
        views.append({
            "title": title,
            "svg": render_layout(picture.layout, None)[0],
            "hiddenNote": " ".join(describe_hidden_operations(picture)),
            "steps": build_steps(picture, style.precision),
            "edges": [[edge.source, edge.target] for edge in scene.edges],
            "names": [box.top_annotation if box.is_named else box.title for box in scene.boxes],
            "children": {box: snapshot.get_name(folded_graph.nodes[box][0]) for box in folded},
        })  # fmt: skip
        return (
            folded_graph.region.layout_cost
            + len(folded_graph.region.edges)
            + COST_PER_EDGE * len(scene.edges)
        )

    total_cost = add_view(root_picture, snapshot.get_name(snapshot.root), 0)
    while queue and (total_cost < MAX_TOTAL_COST or len(views) < MIN_VIEWS):
        priority, view, box, picture = heapq.heappop(queue)
        members, title = _select_box_content(picture, box)
        views[view]["children"][box] = len(views)
        total_cost += add_view(
            build_fitted_picture(Region(snapshot, members), style, must_expand=True),
            title,
            priority,
        )
    return views


def _select_box_content(picture: Picture, box: int) -> tuple[Array, str]:
    """Return the operations and the title of the opened `box`. A stack shows its first run."""
    folded_graph, title = picture.folded_graph, picture.layout.scene.boxes[box].title
    nodes, instances = folded_graph.nodes[box], folded_graph.get_instances(box)
    if folded_graph.get_kind(box) == SINGLE:
        if len(nodes) > MAX_REPEATS_SHOWN:
            title += f", first {MAX_REPEATS_SHOWN} of {len(nodes):,}"
        return nodes[:MAX_REPEATS_SHOWN], title
    repeat_count = len(np.unique(instances))
    return nodes[instances == instances[0]], title + f", run 1 of {repeat_count:,}" * (
        repeat_count > 1
    )
