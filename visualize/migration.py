"""Translates the names in older pickles of `visualize` objects. `Migration` defines the tables.

Stored names are history: after a move or a rename, change only the current side of a row.
"""

import re
from collections.abc import Mapping

from autograd.core.stored_names import Migration, State, Upgrade, register_migration

PUBLIC_NAMES = {
    "diagram": "Diagram",
    "drawing": "draw",
    "explaining": "Explanation explain",
    "exploring": "Explorer explore",
    "live": "LivePlot",
    "playground_app": "playground",
    "plots.boundary": "plot_decision_boundary",
    "plots.curves": "plot_activation plot_fit",
    "plots.flow": "plot_gradient_flow",
    "plots.hidden": "plot_hidden_space",
    "plots.loss": "plot_loss",
    "plots.surface": "plot_loss_surface",
}

PRIVATE_NAMES = {
    "diagram": {"_scene_as_dot": "visualize.render.diagram._convert_scene_to_dot"},
    "figures": {"Figure": "visualize.core.value_formatting.ValueLabel"},
    "formulas": {"Math": "visualize.formulas.expressions.Formula"},
    "network": {
        "Column": "visualize.views.dense_layers.Column",
        "_as_dot": "visualize.views.network._convert_network_to_dot",
    },
    "options": {"Style": "visualize.core.options.Style"},
    "scene": {
        "Box": "visualize.layout.scene.Box",
        "Scene": "visualize.layout.scene.Scene",
        "Wire": "visualize.layout.scene.Edge",
    },
}

# An `Explorer` stores the data of its views, and displays it with the current script and styles.
_VIEW_KEYS = {"wires": "edges", "opens": "children", "hidden": "hiddenNote"}
_CSS_CLASSES = {
    "ahead": "forward-group",
    "alarm": "anomaly",
    "back": "backward-group",
    "figure": "value-label",
    "flag": "anomaly-marker",
    "head": "arrowhead",
    "paper": "background",
    "sheet": "stack-layer",
    "wire": "edge",
}


def _rename_css_classes(tag: re.Match[str]) -> str:
    return tag[1] + " ".join(_CSS_CLASSES.get(name, name) for name in tag[2].split(" "))


def _upgrade_view(stored_view: Mapping[str, object]) -> State:
    """Rename the keys of a view and of its steps, and the CSS classes in its SVG."""
    view = {_VIEW_KEYS.get(key, key): value for key, value in stored_view.items()}
    if isinstance(svg := view.get("svg"), str):
        view["svg"] = re.sub(r'(<\w+ [^<>]*?\bclass=")([^"]*)', _rename_css_classes, svg)
    if isinstance(steps := view.get("steps"), list):
        view["steps"] = [_upgrade_view(step) for step in steps]
    return view


def _upgrade_explorer(state: State) -> State:
    views, static_diagram = state.pop("_views"), state.pop("_still")
    assert isinstance(views, list)
    return state | {"_views": list(map(_upgrade_view, views)), "_static_diagram": static_diagram}


ATTRIBUTES: dict[str, Upgrade] = {
    "visualize.Diagram": {"_as_dot": "_build_dot"},
    "visualize.Explorer": _upgrade_explorer,
    "visualize.core.options.Style": {"names_all": "names_all_nodes"},
    "visualize.core.value_formatting.ValueLabel": {
        "bracketed": "has_brackets",
        "heat": "heat_map",
        "has_alarms": "highlights_non_finite",
    },
    "visualize.layout.scene.Box": {
        "above": "top_annotation",
        "below": "bottom_annotation",
        "is_flagged": "has_anomaly",
    },
    "visualize.layout.scene.Scene": {"wires": "edges", "gradient_meaning": "gradient_caption"},
    "visualize.views.dense_layers.Column": {"then": "activations"},
}

register_migration(Migration("visualize", PUBLIC_NAMES, PRIVATE_NAMES, attributes={1: ATTRIBUTES}))
