"""`Diagram`: a rendered picture that can be displayed, saved or exported to Graphviz."""

import base64
import os
from collections.abc import Callable
from functools import partial
from html import escape
from pathlib import Path
from types import ModuleType

lazy import graphviz

from autograd.core.stored_names import Picklable
from visualize.core.svg import Point
from visualize.layout.columns import Layout
from visualize.layout.scene import Scene
from visualize.render.scene_svg import render_layout

MAX_PNG_SIDE, MAX_PNG_PIXELS = 30_000, 60e6

_DOT_NODE_ATTRIBUTES = {
    "input": {"style": "rounded,filled", "fillcolor": "#dbeafe"},
    "output": {"style": "rounded,filled,bold", "fillcolor": "#dbeafe"},
    "parameter": {"shape": "octagon", "style": "filled", "fillcolor": "#d9f5e3"},
    "constant": {"style": "rounded,dotted"},
    "outside": {"style": "rounded,dashed"},
    "group": {"shape": "box3d", "style": "filled", "fillcolor": "#eee9fd"},
    "op": {"shape": "ellipse"},
}


class Diagram(Picklable):
    """The picture that `draw` returns. It displays itself in a notebook.

    Args:
        svg: The SVG document.
        size: Its (width, height) in pixels.
        description: A one-line summary, used as alternative text.
        build_dot: A function that returns the same graph as a `graphviz.Digraph`.

    Attributes:
        svg: The SVG document, as text.
        width: The width in pixels.
        height: The height in pixels.
        description: The one-line summary.
    """

    def __init__(
        self, svg: str, size: Point, description: str, build_dot: Callable[[], graphviz.Digraph]
    ) -> None:
        self.svg = svg
        self.width, self.height = size
        self.description = description
        self._build_dot = build_dot

    def to_graphviz(self) -> graphviz.Digraph:
        """Return the same boxes and edges as a `graphviz.Digraph`, for custom styles or layout."""
        return self._build_dot()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the picture to a file.

        Args:
            path: The file, whose suffix selects the format: .svg, .png, .pdf or .dot.

        Raises:
            ValueError: If the suffix is not one of those.
            ImportError: For .png and .pdf, if the `export` extra is not installed.
        """
        file = Path(path).expanduser()
        match file.suffix.lower():
            case ".svg":
                content = self.svg.encode()
            case ".dot":
                content = self.to_graphviz().source.encode()
            case ".png":
                scale = min(
                    2.0,  # For slides and high-density screens.
                    MAX_PNG_SIDE / max(self.width, self.height),
                    (MAX_PNG_PIXELS / (self.width * self.height)) ** 0.5,
                )
                content = _import_converter().svg_to_png(self.svg, scale=scale)
            case ".pdf":
                content = _import_converter().svg_to_pdf(self.svg)
            case _:
                raise ValueError(f"path must end in .svg, .png, .pdf or .dot, got {file.name!r}")
        file.write_bytes(content)

    def _repr_svg_(self) -> str:
        return self.svg

    def _repr_html_(self) -> str:
        # JupyterLab strips SVG from an untrusted notebook, but keeps an image.
        source = "data:image/svg+xml;base64," + base64.b64encode(self.svg.encode()).decode()
        return (
            f'<img src="{source}" alt="{escape(self.description)}" width="{self.width}" '
            'style="max-width:100%;height:auto">'
        )

    def __repr__(self) -> str:
        return f"<Diagram: {self.description}>"


def build_diagram(layout: Layout, theme: str) -> Diagram:
    """Render the arranged `layout` in `theme`."""
    build_dot = partial(_convert_scene_to_dot, layout.scene, layout.is_vertical)
    return Diagram(*render_layout(layout, theme), layout.scene.description, build_dot)


def _import_converter() -> ModuleType:
    try:
        import vl_convert
    except ImportError as error:
        raise ImportError(
            'saving .png and .pdf needs the export extra: run `pip install ".[export]"` in the '
            "chainrule directory, or `pip install vl-convert-python`. Saving .svg needs no extra"
        ) from error
    return vl_convert


def format_dot_label(*lines: object) -> str:
    """Join the non-empty `lines`, escaping backslashes, entities and HTML for Graphviz."""
    escaped = [graphviz.escape(str(line).replace("&", "&amp;")) for line in lines if line]
    label: str = graphviz.nohtml("\\n".join(escaped))
    return label


def _convert_scene_to_dot(scene: Scene, is_vertical: bool) -> graphviz.Digraph:
    font = {"fontname": "Helvetica"}
    graph = graphviz.Digraph(
        graph_attr={
            "rankdir": "TB" if is_vertical else "LR",
            "label": format_dot_label(*scene.notes),
        },
        node_attr={"shape": "box", **font},
        edge_attr=font,
    )
    for i, box in enumerate(scene.boxes):
        lines = (
            box.top_annotation,
            box.title,
            *box.details,
            box.value,
            box.gradient,
            box.bottom_annotation,
        )
        graph.node(f"n{i}", format_dot_label(*lines), **_DOT_NODE_ATTRIBUTES[box.kind])
    for edge in scene.edges:
        label = format_dot_label(edge.value, edge.gradient and f"grad {edge.gradient}")
        style = "dashed" if edge.is_blocked else None
        graph.edge(f"n{edge.source}", f"n{edge.target}", label, style=style)
    return graph
