"""Functions of one variable: an activation with its derivatives, and a model with its data."""

from collections.abc import Callable, Mapping, Sequence
from numbers import Integral

import numpy as np
lazy from matplotlib.axes import Axes

import autograd as ag
from autograd.core.arrays import Array
from autograd.core.operands import ArrayLike
from nn import Module, Softmax
from nn.modules.activations import make_activation
from visualize.plots import style
from visualize.plots.inputs import (
    check_lengths,
    get_data_names,
    read_features,
    read_floats,
    to_numpy,
)
from visualize.plots.probing import compute_outputs, probe_model, record_activations
from visualize.plots.protocols import Activation, Model, TableLike

_MAX_HIDDEN_UNITS = 50

type _ElementwiseFunction = Callable[[ArrayLike], ArrayLike]


def plot_activation(
    activation: Activation | Sequence[Activation] | Mapping[str, Activation],
    *,
    ax: Axes | None = None,
    limits: tuple[float, float] = (-4.0, 4.0),
    derivatives: int = 1,
    title: str | None = None,
) -> Axes:
    """Plot an elementwise function and its derivatives, computed by automatic differentiation.

    Args:
        activation: A name such as "tanh", a module, a function, or a list or dict of those.
        ax: The axes to draw on. By default, those of a new figure.
        limits: The range of the input, `(left, right)`.
        derivatives: The highest order of derivative to draw, from 0 to 3.
        title: The title of the axes.

    Returns:
        The axes.

    Raises:
        ValueError: If an activation is unknown or not elementwise, or an option is out of range.
    """
    named_activations: Sequence[tuple[str, Activation]]
    if isinstance(activation, Mapping):
        named_activations = [*activation.items()]
    elif isinstance(activation, Sequence) and not isinstance(activation, str):
        named_activations = [(_get_activation_name(item), item) for item in activation]
    else:
        named_activations = [(_get_activation_name(activation), activation)]
    style.check_series_count(len(named_activations))
    if not isinstance(derivatives, Integral) or derivatives not in range(len(style.LINE_STYLES)):
        raise ValueError(f"derivatives must be 0, 1, 2 or 3, got {derivatives!r}")
    if np.shape(limits) != (2,) or not -np.inf < limits[0] < limits[1] < np.inf:
        raise ValueError(f"limits must be (left, right), finite and increasing, got {limits!r:.60}")
    x = np.linspace(*limits, 801)
    series = [
        (name, _compute_derivatives(item, x, derivatives)) for name, item in named_activations
    ]

    ax = style.ensure_axes(ax)
    for draw_axis_line in ax.axhline, ax.axvline:
        draw_axis_line(0, color="#999999", linewidth=0.8, zorder=1)
    entries = []
    for index, (name, curves) in enumerate(series):
        for order, values in enumerate(curves):
            properties = style.LineProperties(
                color=style.get_color(order), linestyle=style.LINE_STYLES[order]
            )
            if len(series) > 1:
                properties["color"] = style.get_color(index)
                properties |= style.get_sparse_markers(index)
            label = style.truncate_label(name, 24) + "′" * order
            (line,) = ax.plot(*_split_at_discontinuities(x, values), label=label, **properties)
            entries.append((line, label))
    ax.set_xlim(limits)
    style.add_grid(ax)
    style.add_legend(ax, entries)
    return style.label_axes(ax, "x", "", title)


def _get_activation_name(activation: object) -> str:
    if isinstance(activation, str):
        return activation
    fallback = getattr(activation, "name", type(activation).__name__)
    name = getattr(activation, "__name__", None) or fallback
    return "f" if name == "<lambda>" else str(name)


def _compute_derivatives(activation: Activation, x: Array, max_order: int) -> list[Array]:
    """Return the derivatives of `activation` at `x`, from order 0 to `max_order`."""
    module = activation if isinstance(activation, Module) else make_activation(activation)
    if isinstance(module, Softmax):
        raise ValueError("Softmax is not elementwise: plot 'sigmoid', its two-class form")
    with probe_model(module), np.errstate(all="ignore"):
        curves = [to_numpy(module(x)).astype(float)]
        if curves[0].shape != x.shape:
            raise ValueError(
                f"{_get_activation_name(activation)} must be elementwise, but returned shape "
                f"{curves[0].shape} for an input of shape {x.shape}"
            )
        function: _ElementwiseFunction = module
        for _ in range(max_order):
            function = _differentiate_elementwise(function)
            curves.append(to_numpy(function(x)))
    return [style.mask_out_of_range(values) for values in curves]


def _differentiate_elementwise(function: _ElementwiseFunction) -> _ElementwiseFunction:
    # The Jacobian is diagonal, so the gradient of the sum holds every derivative.
    return ag.grad(lambda x: ag.sum(function(x)))


def _split_at_discontinuities(x: Array, values: Array) -> tuple[Array, Array]:
    """Insert NaN where a difference far exceeds its neighbours, so that no vertical is drawn."""
    differences = abs(np.diff(values))
    padded = np.pad(differences, 2, "edge")
    jumps = np.flatnonzero(differences > 20 * np.maximum(padded[:-4], padded[4:]) + 1e-9) + 1
    return np.insert(x, jumps, x[jumps]), np.insert(values, jumps, np.nan)


def plot_fit(
    model: Model | Mapping[str, Model],
    X: TableLike,
    y: TableLike,
    *,
    ax: Axes | None = None,
    hidden: bool = False,
    title: str | None = None,
) -> Axes:
    """Plot the curve of a model with one input and one output, over its data.

    Args:
        model: A module, an estimator, a function, or a dict of those.
        X: The inputs, with shape (N,) or (N, 1).
        y: The targets, with shape (N,) or (N, 1).
        ax: The axes to draw on. By default, those of a new figure.
        hidden: Whether to add the first 50 units of the last hidden layer, as dashed curves.
        title: The title of the axes.

    Returns:
        The axes.

    Raises:
        ValueError: If the data or a model has more than one input or output, or if `hidden` is
            set for several models.
    """
    models = model if isinstance(model, Mapping) else {"model": model}
    style.check_series_count(len(models))
    if hidden and len(models) > 1:
        raise ValueError(
            f"hidden=True requires one model, got {len(models)}: plot each on its own axes"
        )
    first_model = next(iter(models.values()))
    (points, axis_names), targets = read_features(first_model, X), read_floats(y, "y")
    check_lengths(points, targets)
    if points.shape[1:] != (1,) or targets.size != len(targets):
        raise ValueError(
            f"plot_fit expected one input and one target, got X of shape {points.shape} and y of "
            f"shape {targets.shape}: for two inputs use plot_decision_boundary"
        )
    x = np.linspace(points.min(), points.max(), 400)[:, None]
    curves = {name: compute_outputs(item, x, like=X) for name, item in models.items()}
    if (output_count := max(curve.shape[1] for curve in curves.values())) != 1:
        raise ValueError(f"plot_fit expected a model with one output, got {output_count}")
    last_hidden = record_activations(first_model, x).hidden[-1] if hidden else None

    ax = style.ensure_axes(ax)
    scatter = ax.plot(points, targets, "o", color="#777777", markersize=3.5, label="data")
    entries = [(scatter[0], "data")]
    for index, (name, curve) in enumerate(curves.items()):
        properties = style.get_line_properties(index, len(curves)) | {"linewidth": 2}
        entries.append((ax.plot(x, curve, label=str(name), **properties)[0], name))
    if last_hidden is not None:
        units = to_numpy(last_hidden)[:, :_MAX_HIDDEN_UNITS]
        lines = ax.plot(x, units, "--", color=style.get_color(1), linewidth=1, zorder=1, gid="unit")
        entries.append((lines[0], "hidden units"))
    style.add_grid(ax)
    style.format_data_axes(ax)
    style.add_legend(ax, entries)
    return style.label_axes(ax, axis_names[0], (get_data_names(y) or "y")[0], title)
