"""The state that is sent to the browser: a configuration per settings change, a frame per step."""

from dataclasses import asdict
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

import nn
from autograd import no_grad
from autograd.core.arrays import Array
from visualize.plots import style
from visualize.plots.geometry import compute_limits, format_coordinate, make_grid
from visualize.plots.inputs import to_numpy
from visualize.plots.labels import format_class
from visualize.widget.experiment import MAX_CLASSES, Dataset, Experiment, generate_dataset
from visualize.widget.script import write_script
from visualize.widget.settings import CHOICES, DATASETS, MAX_LAYERS, MAX_UNITS, USER_DATA

# Odd, so that the units' heat maps, which take every second point, include the corners.
_GRID_RESOLUTION = 63
_MAX_SCATTER_POINTS, _MAX_THUMBNAIL_POINTS, _MAX_CURVE_POINTS = 600, 100, 160

# (row index, x, y, class index, is in the validation set), with x and y from 0 to 1.
type _Point = tuple[int, float, float, int, bool]


def _compute_plane_limits(dataset: Dataset) -> Array:
    return np.array([compute_limits(column) for column in dataset.X.T])


def _sample_indices(length: int, max_count: int) -> list[int]:
    """Return at most `max_count` evenly spaced indices into a sequence of `length`."""
    return [round(index) for index in np.linspace(0, length - 1, min(length, max_count)).tolist()]


def _sample_points(dataset: Dataset, max_count: int) -> list[_Point]:
    rows = _sample_indices(len(dataset.X), max_count)
    low, high = _compute_plane_limits(dataset).T
    positions = ((dataset.X[rows] - low) / (high - low)).round(4).tolist()
    return [
        (row, x, y, int(dataset.y[row]), row >= dataset.training_row_count)
        for row, (x, y) in zip(rows, positions, strict=True)
    ]


@cache
def _build_thumbnails() -> dict[str, list[_Point]]:
    return {
        name: _sample_points(generate_dataset(name), _MAX_THUMBNAIL_POINTS) for name in DATASETS
    }


def build_configuration(experiment: Experiment) -> dict[str, object]:
    """Return the state of `experiment` that changes only with its settings."""
    dataset, user_dataset = experiment.dataset, experiment.user_dataset
    settings, generator = asdict(experiment.settings), DATASETS.get(experiment.settings.data)
    if generator is None or settings["noise"] is None:
        settings["noise"] = generator and generator.noise
    thumbnails = _build_thumbnails()
    if user_dataset:
        thumbnails = {USER_DATA: _sample_points(user_dataset, _MAX_THUMBNAIL_POINTS)} | thumbnails
    limits = _compute_plane_limits(dataset)
    return {
        "settings": settings,
        "choices": CHOICES,
        "max_layers": MAX_LAYERS,
        "max_units": MAX_UNITS,
        "thumbnails": thumbnails,
        "layer_sizes": [2, *experiment.layer_sizes],
        "points": _sample_points(dataset, _MAX_SCATTER_POINTS),
        "row_count": len(dataset.X),
        "limits": limits.tolist(),
        "limit_labels": [
            [format_coordinate(low, high - low), format_coordinate(high, high - low)]
            for low, high in limits
        ],
        "is_standardized": dataset is user_dataset,
        "columns": [style.truncate_label(name, 18) for name in dataset.columns],
        "classes": [style.truncate_label(format_class(label), 18) for label in dataset.classes],
        "colors": [style.get_class_color(index) for index in range(MAX_CLASSES)],
    }


def build_frame(experiment: Experiment) -> dict[str, object]:
    """Return the state of `experiment` that changes as it trains."""
    dataset, history, model = experiment.dataset, experiment.history, experiment.model
    layers = list(experiment.network)  # Linear layers alternate with activations.
    _, _, grid_points = make_grid(_compute_plane_limits(dataset), _GRID_RESOLUTION)
    splits = np.split(np.arange(len(dataset.X)), [dataset.training_row_count])
    splits = [rows for rows in splits if len(rows)]
    with no_grad(), np.errstate(all="ignore"):
        outputs = [to_numpy(experiment.scaler(grid_points))]
        for layer in layers:
            outputs.append(to_numpy(layer(outputs[-1])))
        # The inputs, each hidden layer after its activation, and the network's outputs.
        units = np.hstack([*outputs[::2], outputs[-1]]).T
        activations = units.reshape(-1, _GRID_RESOLUTION, _GRID_RESOLUTION)[:, ::2, ::2]
        ranges = np.nan_to_num([activations.min((1, 2)), activations.max((1, 2))]).T
        normalized = activations / np.maximum(abs(ranges).max(1), 1e-300)[:, None, None]
        scores = model.predict(dataset.X)
        losses = [
            to_numpy(experiment.loss(scores[rows], dataset.y[rows])).item() for rows in splits
        ]
    epochs = _sample_indices(len(history.loss), _MAX_CURVE_POINTS)
    return {
        "epoch": len(history.loss),
        "scores": np.nan_to_num(outputs[-1].T).clip(-1e30, 1e30).astype("<f4").tobytes(),
        "activations": np.nan_to_num(127 * normalized).round().astype(np.int8).tobytes(),
        "activation_ranges": ranges.tolist(),
        "weights": [_to_json_list(layer.weight.data) for layer in layers[::2]],
        "biases": [_to_json_list(layer.bias.data) for layer in layers[::2]],
        "loss_curves": [
            _to_json_list([curve[epoch] for epoch in epochs])
            for curve in (history.loss, history.val_loss)
            if curve
        ],
        "losses": _to_json_list(losses),
        "accuracies": [nn.accuracy(scores[rows], dataset.y[rows], model=model) for rows in splits],
        "code": write_script(experiment),
    }


def _to_json_list(values: ArrayLike) -> object:
    """Return `values` as nested lists, with None for NaN and infinity, which JSON lacks."""
    array = np.asarray(values, float)
    return np.where(np.isfinite(array), array, np.array(None)).tolist()
