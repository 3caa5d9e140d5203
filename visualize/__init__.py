"""Pictures of graphs, networks and training."""

from visualize import migration  # noqa: F401 (first, so that it sees every submodule load)

# isort: split
from autograd.core.stored_names import publish_functions
from visualize.plots import (
    plot_activation,
    plot_decision_boundary,
    plot_fit,
    plot_gradient_flow,
    plot_hidden_space,
    plot_loss,
    plot_loss_surface,
)
from visualize.plots.live import LivePlot
from visualize.render.diagram import Diagram
from visualize.views.draw import draw
from visualize.views.explain import Explanation, explain
from visualize.views.explore import Explorer, explore
from visualize.widget import playground

__all__ = [
    "Diagram",
    "Explanation",
    "Explorer",
    "LivePlot",
    "draw",
    "explain",
    "explore",
    "playground",
    "plot_activation",
    "plot_decision_boundary",
    "plot_fit",
    "plot_gradient_flow",
    "plot_hidden_space",
    "plot_loss",
    "plot_loss_surface",
]


publish_functions(__name__)
