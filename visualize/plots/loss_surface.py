"""Contours of the loss over a plane of parameters, with optimisation paths."""

from collections.abc import Callable, Mapping

import numpy as np
lazy from matplotlib import colormaps
lazy from matplotlib.axes import Axes

from autograd import Node
from autograd.core.arrays import Array
from autograd.core.operands import ArrayLike
from nn import History, Module
from visualize.plots import style
from visualize.plots.geometry import compute_limits, compute_principal_axes, make_grid
from visualize.plots.inputs import read_floats, to_numpy
from visualize.plots.probing import make_loss_closure, probe_model
from visualize.plots.protocols import Limits, LossFunction, TableLike

# More points per path would slow the SVD, and barely change the principal axes.
_MAX_PCA_POINTS_PER_PATH = 200


def plot_loss_surface(
    model: Module | Callable[[float, float], ArrayLike],
    X: TableLike | None = None,
    y: TableLike | None = None,
    *,
    loss: LossFunction | None = None,
    paths: History | TableLike | Mapping[str, History | TableLike] | None = None,
    ax: Axes | None = None,
    limits: Limits | None = None,
    resolution: int | None = None,
    title: str | None = None,
) -> Axes:
    """Plot the contours of a model's loss around its weights, or those of a function `f(a, b)`.

    Two parameters provide the two axes. With more, the plane passes through the model's weights
    along the principal axes of `paths`, or along random directions if there are no paths. The
    paths are then projected on it.

    Args:
        model: A module, or a function of two numbers.
        X: The module's inputs.
        y: The module's targets.
        loss: The module's loss function, such as `nn.mse_loss`.
        paths: The result of `fit(..., record=True)`, a list of points, or a dict of those. By
            default, the model's last run if it was recorded.
        ax: The axes to draw on. By default, those of a new figure.
        limits: `((left, right), (bottom, top))`. By default, around the paths, or 2 on each side
            of the model.
        resolution: The number of grid points per axis. The default is 120 for a function, 50 for
            two parameters, and 35 for more.
        title: The title of the axes.

    Returns:
        The axes.

    Raises:
        TypeError: If a module lacks `X`, `y` or `loss`, or a function has any of them.
        ValueError: If a path has the wrong shape, or the loss is nowhere finite.
    """
    objective: Callable[[Array], ArrayLike]
    if isinstance(model, Module):
        objective, weights = _make_objective(model, X, y, loss), _flatten_parameters(model)
        if paths is None and model.last_history is not None and model.last_history.path:
            paths = model.last_history
    elif callable(model) and X is None and y is None and loss is None:
        # Outside the function's domain NumPy's floats give NaN or infinity, where Python's raise.
        objective, weights = (lambda point: model(*point)), np.zeros(2)
    else:
        raise TypeError(
            "model must be an nn.Module with X, y and loss, or a function f(a, b) without them, "
            f"got {model!r:.60}"
        )
    named_paths = paths if isinstance(paths, Mapping) else {} if paths is None else {"path": paths}
    style.check_series_count(len(named_paths) or 1)
    trajectories = {name: _read_path(path, len(weights)) for name, path in named_paths.items()}
    origin, directions, axis_names = _compute_projection(model, weights, [*trajectories.values()])
    projections = {name: (path - origin) @ directions.T for name, path in trajectories.items()}
    model_point = (weights - origin) @ directions.T
    if limits is None and projections:
        model_points = [model_point] if isinstance(model, Module) else []
        limits = _compute_path_limits(np.vstack([*projections.values(), *model_points]))
    elif limits is None:
        limits = model_point[:, None] + [-2, 2]
    if resolution is None:  # Each point of a module's surface costs a forward pass.
        resolution = 120 if not isinstance(model, Module) else 50 if len(weights) == 2 else 35
    xs, ys, grid_points = make_grid(limits, resolution)
    with probe_model(model), np.errstate(all="ignore"):
        losses = np.array(
            [to_numpy(objective(origin + p @ directions)).item() for p in grid_points]
        )
    if not np.isfinite(losses).any():
        raise ValueError("the loss is NaN or infinite at every grid point: pass other limits")

    ax = style.ensure_axes(ax, (6.0, 4.8))
    _draw_contours(ax, xs, ys, losses.reshape(len(ys), len(xs)))
    entries = []
    for index, (name, points) in enumerate(projections.items()):
        properties = style.get_line_properties(index, len(projections))
        properties |= {"marker": style.get_marker(index), "markersize": 4}
        properties |= {"markevery": max(1, len(points) // 40), "linewidth": 1.4}
        entries.append((ax.plot(*points.T, label=str(name), **properties)[0], name))
    properties = {"linestyle": "", "color": style.FOREGROUND_COLOR, "markerfacecolor": "white"}
    if projections:
        starts = np.array([points[0] for points in projections.values()])
        properties |= {"marker": "o", "markersize": 8}
        entries.append((ax.plot(*starts.T, **properties)[0], "start"))
    if isinstance(model, Module):
        properties |= {"marker": "*", "markersize": 13}
        entries.append((ax.plot(*model_point, **properties)[0], "model"))
    if entries:
        style.add_legend(ax, entries)
    ax.set(xlim=(xs[0], xs[-1]), ylim=(ys[0], ys[-1]))
    style.format_data_axes(ax)
    return style.label_axes(ax, axis_names[0], axis_names[1], title)


def _flatten_parameters(model: Module) -> Array:
    vectors = [np.ravel(parameter.data) for parameter in model.parameters()]
    if (count := sum(map(len, vectors))) < 2:
        raise ValueError(f"model must have at least two parameters for a surface, got {count}")
    return np.concatenate(vectors, dtype=float)


def _make_objective(
    model: Module, X: object, y: object, loss: LossFunction | None
) -> Callable[[Array], Node]:
    """Return the loss as a function of a flat weight vector."""
    compute_loss, parameters = make_loss_closure(model, X, y, loss), model.parameters()
    end_offsets = np.cumsum([parameter.size for parameter in parameters]).tolist()

    def objective(weights: Array) -> Node:
        # Assign to the model's own parameters, since `loss` may read them for a penalty.
        for parameter, end in zip(parameters, end_offsets, strict=True):
            parameter.data = weights[end - parameter.size : end].reshape(parameter.shape)
        return compute_loss()

    return objective


def _read_path(path: object, parameter_count: int) -> Array:
    if isinstance(path, History):
        if not path.path:
            raise ValueError("the History has no path: pass record=True or record='steps' to fit")
        path = path.path
    points = read_floats(path, "paths")
    if points.shape[1:] != (parameter_count,) or not len(points):
        raise ValueError(
            f"each of paths must have shape (N, {parameter_count}) with N > 0, got {points.shape}"
        )
    return points


def _compute_projection(
    model: object, weights: Array, paths: list[Array]
) -> tuple[Array, Array, list[str]]:
    """Return the origin, the two directions and the axis names of the plotted plane."""
    if not isinstance(model, Module):
        code = getattr(model, "__code__", None)
        argument_names = code.co_varnames[: code.co_argcount][-2:] if code else ()
        return np.zeros(2), np.eye(2), list(argument_names if len(argument_names) == 2 else "ab")
    if len(weights) == 2:
        names = [
            name if parameter.size == 1 else f"{name}[{i}]"
            for name, parameter in model.named_parameters()
            for i in range(parameter.size)
        ]
        return np.zeros(2), np.eye(2), names
    offsets = [path[:: 1 + len(path) // _MAX_PCA_POINTS_PER_PATH] - weights for path in paths]
    if any(offset.any() for offset in offsets):
        directions, ratios = compute_principal_axes(np.vstack([*offsets, np.zeros_like(weights)]))
        names = [f"direction {i + 1} ({ratio:.0%})" for i, ratio in enumerate(ratios)]
        return weights, directions, names
    random_vectors = np.random.default_rng(0).standard_normal((2, len(weights)))
    directions, _ = compute_principal_axes(random_vectors)
    return weights, directions, ["random direction 1", "random direction 2"]


def _compute_path_limits(points: Array) -> Array:
    """Return padded limits around `points`, with an aspect ratio of at most 2."""
    limits = np.array([compute_limits(column, margin=0.3) for column in points.T])
    widths = limits[:, 1] - limits[:, 0]
    limits += np.maximum(0.5 * widths.max() - widths, 0)[:, None] * [-0.5, 0.5]
    return limits


def _draw_contours(ax: Axes, xs: Array, ys: Array, losses: Array) -> None:
    # Squared quantiles put more levels near the minimum, where the loss is flattest.
    levels = np.unique(np.quantile(losses[np.isfinite(losses)], np.linspace(0, 1, 13) ** 2))
    if len(levels) < 2:
        levels = np.array(compute_limits(levels))
    colors = colormaps["Greys"](np.linspace(0.0, 0.42, len(levels) - 1))
    filled = ax.contourf(xs, ys, np.ma.masked_invalid(losses), levels, colors=colors)
    ax.contour(filled, levels=levels[1:], colors="#888888", linewidths=0.5, linestyles="solid")
    ticks = levels[::2]
    digits = next(n for n in range(3, 18) if len({f"{t:.{n}g}" for t in ticks}) == len(ticks))
    ax.figure.colorbar(filled, ax=ax, label="loss", ticks=ticks.tolist(), format=f"%.{digits}g")
