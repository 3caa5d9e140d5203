"""Conversion of data and model outputs to NumPy arrays, with column names for the axes."""

import numpy as np

from autograd import Node, no_grad
from autograd.core.arrays import FLOAT64, Array
from nn import Module
from nn.data.frames import as_series
from nn.data.inputs import get_feature_names
from nn.data.tabular import get_column_names, read_table, reorder_columns
from nn.losses.metrics import convert_frame


def to_numpy(data: object) -> Array:
    """Return the values of `data`, which is a node, a data frame or an array-like."""
    return np.asarray(data.data if isinstance(data, Node) else convert_frame(data))


def read_floats(data: object, argument_name: str) -> Array:
    """Return `data` as a float64 array. Unlike `read_table`, accept a node that requires grad."""
    with no_grad():
        return read_table(data, argument_name, FLOAT64)


def read_features(model: object, X: object) -> tuple[Array, list[str]]:
    """Return `X` as an array with its columns in the order of `model`, and the column names."""
    fitted_names = _get_fitted_feature_names(model)
    X = reorder_columns(X, fitted_names)
    features = read_floats(X, "X")
    if not features.size:
        raise ValueError(f"X must have at least one row and column, got shape {features.shape}")
    features = features[:, None] if features.ndim == 1 else features
    count = features.shape[1]
    default_names = ["x"] if count == 1 else [f"x{format_subscript(i + 1)}" for i in range(count)]
    return features, list(get_data_names(X) or fitted_names or default_names)


def get_data_names(data: object) -> tuple[str, ...] | None:
    """Return the column names of a DataFrame or the name of a Series, if `data` has any."""
    series = as_series(data)
    name = None if series is None else series.name
    return get_column_names(data) or (None if name in (None, "") else (str(name),))


def _get_fitted_feature_names(model: object) -> tuple[str, ...] | None:
    if hasattr(model, "feature_names_in_"):
        return tuple(model.feature_names_in_)
    return get_feature_names(model) if isinstance(model, Module) else None


def format_subscript(number: int) -> str:
    """Return `number` in Unicode subscript digits."""
    return str(number).translate(str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉"))


def check_lengths(X: Array, y: Array) -> None:
    """Raise ValueError unless `X` and `y` have the same number of rows."""
    if len(X) != len(y):
        raise ValueError(f"X has {len(X)} rows, but y has {len(y)}: pass one target per row")
