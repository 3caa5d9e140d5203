"""The decision regions of a classifier with two inputs."""

from collections.abc import Sequence

import numpy as np
lazy from matplotlib.axes import Axes

from autograd.core.arrays import Array
from nn.losses.metrics import check_threshold
from visualize.plots import style
from visualize.plots.geometry import compute_limits, make_grid
from visualize.plots.inputs import check_lengths, read_features
from visualize.plots.labels import encode_labels, find_threshold, format_class
from visualize.plots.probing import compute_outputs, probe_output_kind
from visualize.plots.protocols import Limits, Model, TableLike
from visualize.plots.regions import draw_points, draw_regions


def plot_decision_boundary(
    model: Model,
    X: TableLike | None = None,
    y: TableLike | None = None,
    *,
    ax: Axes | None = None,
    threshold: float | None = None,
    limits: Limits | None = None,
    resolution: int = 150,
    title: str | None = None,
) -> Axes:
    """Shade the plane by the class that a two-input model predicts, and scatter the data on it.

    Args:
        model: A module, a scikit-learn classifier, or a function from a matrix to its outputs.
        X: The points to draw, with shape (N, 2).
        y: The class of each point: numbers, strings or one-hot rows.
        ax: The axes to draw on. By default, those of a new figure.
        threshold: The value at which a single output changes class. By default it is inferred
            from the graph (0.5 after a sigmoid) or from the training loss, as in `nn.accuracy`.
        limits: `((left, right), (bottom, top))`. By default, the range of `X` with a margin.
        resolution: The number of grid points per axis, from 2 to 1,000.
        title: The title of the axes.

    Returns:
        The axes.

    Raises:
        ValueError: If `X` does not have two columns, the classes do not match the outputs, the
            outputs are not finite, or `threshold` is needed and cannot be inferred.
    """
    check_threshold(threshold)
    if X is None and y is not None:
        raise TypeError("y was passed without X: pass both, X alone, or neither")
    points, axis_names = read_features(model, [[-1, -1], [1, 1]] if X is None else X)
    if points.shape[1:] != (2,):
        raise ValueError(
            f"plot_decision_boundary expected X of shape (N, 2), got {points.shape}: "
            "use plot_hidden_space for more inputs, and plot_fit for one"
        )
    if limits is None:
        limits = [*map(compute_limits, points.T)]
    xs, ys, grid_points = make_grid(limits, resolution)
    scores, classes = _compute_scores(model, grid_points, X), getattr(model, "classes_", None)
    labels = None if y is None else encode_labels(y, classes, scores.shape[1])
    if labels is not None:
        check_lengths(points, labels.codes)
        classes = labels.classes
        may_return_labels = scores.shape[1] == 1 and (len(classes) > 2 or threshold is None)
        if may_return_labels and np.isin(scores, np.asarray(classes)).all():
            scores = (scores == classes).astype(float)  # One-hot encode the predicted labels.
    elif classes is None:
        classes = range(max(2, scores.shape[1]))
    _check_scores(scores, len(classes))
    if scores.shape[1] == 1 and threshold is None:
        threshold = find_threshold(probe_output_kind(model, points), scores, labels)

    ax = style.ensure_axes(ax, (5.0, 4.8))
    regions = draw_regions(ax, xs, ys, scores, threshold)
    markers = [] if X is None else draw_points(ax, points, labels)
    handles: Sequence[style.LegendHandle] = (
        [*zip(regions, markers, strict=True)] if labels else regions
    )
    style.add_legend(ax, [*zip(handles, map(format_class, classes), strict=True)])
    ax.set(xlim=(xs[0], xs[-1]), ylim=(ys[0], ys[-1]))
    style.format_data_axes(ax)
    return style.label_axes(ax, axis_names[0], axis_names[1], title)


def _compute_scores(model: object, features: Array, X: object) -> Array:
    """Return one column of scores per class, or a single column for two classes."""
    for method in "decision_function", "predict_proba":
        if hasattr(model, method):
            return compute_outputs(model, features, method, like=X)
    outputs = compute_outputs(model, features, like=X)
    return (outputs == model.classes_ if hasattr(model, "classes_") else outputs).astype(float)


def _check_scores(scores: Array, class_count: int) -> None:
    style.check_series_count(max(2, scores.shape[1]), "classes")
    if class_count != max(2, scores.shape[1]):
        raise ValueError(
            f"y has {class_count} classes, but model has {scores.shape[1]} output(s): expected "
            "one output per class, or a single output for two classes"
        )
    if not np.isfinite(scores).all():
        raise ValueError(
            "model returned NaN or infinity on the grid: check its weights, or pass other limits"
        )
