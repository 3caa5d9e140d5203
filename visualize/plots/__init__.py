"""Matplotlib plots of models and their training. Matplotlib is imported on first use."""

from visualize.plots.curves import plot_activation, plot_fit
from visualize.plots.decision_boundary import plot_decision_boundary
from visualize.plots.gradient_flow import plot_gradient_flow
from visualize.plots.hidden_space import plot_hidden_space
from visualize.plots.loss import plot_loss
from visualize.plots.loss_surface import plot_loss_surface

__all__ = [
    "plot_activation",
    "plot_decision_boundary",
    "plot_fit",
    "plot_gradient_flow",
    "plot_hidden_space",
    "plot_loss",
    "plot_loss_surface",
]
