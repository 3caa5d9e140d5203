"""The data in the activation space of a hidden layer."""

from collections.abc import Sequence

import numpy as np
lazy from matplotlib.axes import Axes

from autograd import Node
from autograd.core.arrays import Array
from autograd.ops.elementwise import sigmoid
from autograd.ops.linalg import affine, matmul
from nn import Module
from nn.losses.metrics import check_threshold, find_output_kind
from visualize.plots import style
from visualize.plots.geometry import compute_limits, compute_principal_axes, make_grid
from visualize.plots.inputs import check_lengths, format_subscript, read_features, to_numpy
from visualize.plots.labels import encode_labels, find_threshold, format_class
from visualize.plots.probing import probe_output_kind, record_activations
from visualize.plots.protocols import Predictor, TableLike
from visualize.plots.regions import draw_points, draw_regions

_MESH_LINE_COUNT, _POINTS_PER_MESH_LINE = 11, 51


def plot_hidden_space(
    model: Module | Predictor,
    X: TableLike,
    y: TableLike | None = None,
    *,
    ax: Axes | None = None,
    layer: int = -1,
    mesh: bool = True,
    threshold: float | None = None,
    title: str | None = None,
) -> Axes:
    """Scatter the activations of a hidden layer, with one point per row of `X`.

    A layer of two units provides the two axes, and if it feeds the output layer, the decision
    boundary is drawn too. A wider layer is projected on its first two principal components.

    Args:
        model: A module, or an estimator from `nn.estimators`.
        X: The inputs, with one row per sample.
        y: The class of each row: numbers, strings or one-hot rows.
        ax: The axes to draw on. By default, those of a new figure.
        layer: The index of the hidden layer. Negative indices count from the end.
        mesh: Whether to draw the image of a square grid, if the model has two continuous inputs.
        threshold: The value at which a single output changes class, as in
            `plot_decision_boundary`.
        title: The title of the axes.

    Returns:
        The axes.

    Raises:
        ValueError: If the layer does not exist, or its activations are not finite.
    """
    check_threshold(threshold)
    features, _ = read_features(model, X)
    activations = record_activations(model, X)
    layer_count = len(activations.hidden)
    if not -layer_count <= layer < layer_count:
        raise ValueError(
            f"layer must be from {-layer_count} to {layer_count - 1} for a model with "
            f"{layer_count} hidden layer(s), got {layer}"
        )
    hidden = _to_matrix(activations.hidden[layer])
    if not np.isfinite(hidden).all():
        raise ValueError(f"hidden layer {layer} returned NaN or infinity: check the weights")
    unit_count, output_count = hidden.shape[1], _to_matrix(activations.output).shape[1]
    labels = None if y is None else encode_labels(y, output_count=output_count)
    if labels is not None:
        check_lengths(features, labels.codes)
    origin, directions, axis_names = _compute_projection(hidden)
    points = (hidden - origin) @ directions.T
    limits = [*map(compute_limits, points.T)]
    output_layer = _find_output_layer(activations.output, activations.hidden[layer])
    score_grid = None
    if labels and output_layer and unit_count == 2 and len(labels.classes) == max(2, output_count):
        xs, ys, grid_points = make_grid(limits, 100)
        weight, bias = output_layer
        scores = grid_points @ weight + bias
        if output_count == 1 and activations.output.operation is sigmoid:  # `scores` are logits.
            threshold = 0.0 if threshold is None else _compute_logit(threshold)
        elif output_count == 1 and threshold is None:
            threshold = find_threshold(probe_output_kind(model, X), scores, labels)
        score_grid = xs, ys, scores

    ax = style.ensure_axes(ax, (5.0, 4.8))
    if mesh and features.shape[1:] == (2,) and unit_count > 1 and not activations.has_index_input:
        mesh_hidden = _to_matrix(record_activations(model, _make_mesh(features)).hidden[layer])
        lines = ((mesh_hidden - origin) @ directions.T).reshape(-1, _POINTS_PER_MESH_LINE, 2)
        ax.plot(*lines.T, color="#777777", linewidth=0.5, alpha=0.55, zorder=1, gid="mesh")
    markers = draw_points(ax, points, labels)
    handles: Sequence[style.LegendHandle] = markers
    if score_grid is not None:
        handles = [*zip(draw_regions(ax, *score_grid, threshold), markers, strict=True)]
    if labels:
        style.add_legend(ax, [*zip(handles, map(format_class, labels.classes), strict=True)])
    ax.set(xlim=limits[0], ylim=limits[1])
    style.format_data_axes(ax)
    if unit_count == 1:
        ax.set_yticks([])
    return style.label_axes(ax, axis_names[0], axis_names[1], title)


def _compute_logit(threshold: float) -> float:
    if not 0 < threshold < 1:
        raise ValueError(f"threshold must be between 0 and 1 after a sigmoid, got {threshold}")
    return float(np.log(threshold / (1 - threshold)))


def _to_matrix(node: Node) -> Array:
    return to_numpy(node).reshape(node.shape[0], -1).astype(float)


def _compute_projection(hidden: Array) -> tuple[Array, Array, list[str]]:
    """Return the origin, the two directions and the axis names of the plotted plane."""
    unit_count = hidden.shape[1]
    if unit_count <= 2:
        names = [f"h{format_subscript(i + 1)}" if i < unit_count else "" for i in range(2)]
        return np.zeros(unit_count), np.eye(2, unit_count), names
    mean = hidden.mean(0)
    # A row of zeros changes no direction, and ensures two directions even for a single point.
    directions, ratios = compute_principal_axes(np.vstack([hidden - mean, np.zeros(unit_count)]))
    return mean, directions, [f"component {i + 1} ({ratio:.0%})" for i, ratio in enumerate(ratios)]


def _make_mesh(features: Array) -> Array:
    """Return the points of a grid's lines over the range of `features`, line by line."""
    limits = [compute_limits(column, margin=0.0) for column in features.T]
    grid = make_grid(limits, _POINTS_PER_MESH_LINE)[2].reshape(_POINTS_PER_MESH_LINE, -1, 2)
    stride = _POINTS_PER_MESH_LINE // (_MESH_LINE_COUNT - 1)
    return np.concatenate([grid[::stride], grid.swapaxes(0, 1)[::stride]]).reshape(-1, 2)


def _find_output_layer(output: Node, hidden: Node) -> tuple[Array, Array | float] | None:
    """Return the weight and bias that map `hidden` to the logits, if a single layer does so."""
    logits = output.parents[0] if find_output_kind(output) == "probabilities" else output
    if logits.operation not in (affine, matmul) or logits.ndim != 2:
        return None
    if logits.parents[0] is not hidden:
        return None
    weight = to_numpy(logits.parents[1])
    return (weight.T, to_numpy(logits.parents[2])) if logits.operation is affine else (weight, 0.0)
