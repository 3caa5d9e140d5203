"""Checks the estimators' X and y by scikit-learn's rules, and converts them to dense arrays."""

from collections.abc import Iterator
from typing import Protocol, Self

import numpy as np
from numpy.typing import DTypeLike
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils.validation import check_array, check_is_fitted, check_X_y, validate_data

from autograd.core.arrays import FLOAT32, FLOAT64, FLOATS, Array, to_float_dtype
from nn.data.frames import as_frame, as_series, series_to_array
from nn.data.tabular import get_column_names, read_numbers, reorder_columns

MAX_DENSE_ELEMENTS = 1 << 28  # 1 GiB of float32.
_ELEMENTS_PER_CHUNK = 1 << 20
# Above this, float32 skips integers, and not far above, Adam's squared gradients overflow it.
_MAX_FLOAT32_MAGNITUDE = 1 << 24
_CHECK_OPTIONS = {"accept_sparse": "csr", "dtype": list(FLOATS)}


class SparseMatrix(Protocol):
    """The part of SciPy's sparse arrays and matrices that is used here."""

    @property
    def shape(self) -> tuple[int, int]: ...
    @property
    def dtype(self) -> np.dtype: ...
    def __getitem__(self, rows: slice, /) -> Self: ...
    def astype(self, dtype: DTypeLike, /) -> Self: ...
    def min(self) -> float: ...
    def max(self) -> float: ...
    def toarray(self) -> Array: ...


type Features = Array | SparseMatrix


def _is_valid_array(estimator: BaseEstimator, X: Array, is_new: bool) -> bool:
    """Return whether `X` can skip `validate_data`, which is slower than a small network."""
    return (
        X.ndim == 2
        and X.size > 0
        and X.dtype in FLOATS
        and (is_new or X.shape[1] == getattr(estimator, "n_features_in_", None))
        and not hasattr(estimator, "feature_names_in_")
        and bool(np.isfinite(X).all())
    )


def validate_features(estimator: BaseEstimator, X: object) -> Features:
    """Return `X` as a float array or a CSR matrix, for prediction by the fitted `estimator`."""
    if type(X) is np.ndarray and _is_valid_array(estimator, X, is_new=False):
        return X
    check_is_fitted(estimator)
    features: Features
    if (rows := _read_frame(estimator, X, is_new=False)) is not None:
        features = check_array(rows, input_name="X", estimator=estimator, **_CHECK_OPTIONS)
    else:
        features = validate_data(estimator, X, reset=False, **_CHECK_OPTIONS)
    return features


def _read_frame(estimator: BaseEstimator, X: object, is_new: bool) -> Array | None:
    """Check or record a DataFrame's column names and return its values. None for any other `X`.

    scikit-learn's own conversion depends on the library: it reads polars' dates as numbers.
    """
    if (frame := as_frame(X)) is None:
        return None
    validate_data(estimator, frame.to_native(), reset=is_new, skip_check_array=True)
    return read_numbers(X, "X")


def _read_targets(estimator: BaseEstimator, y: object, is_new: bool) -> object:
    """Return a Series or DataFrame as an array, with the columns in the first call's order."""
    y = y if is_new else reorder_columns(y, estimator._target_names, "y")
    if is_new or estimator._target_names is None:
        names = get_column_names(y, "y")
        estimator._target_names = names if names and len(names) > 1 else None
    frame, series = as_frame(y, "y"), as_series(y)
    if frame is not None and (frame.shape[1] != 1 or not is_classifier(estimator)):
        return read_numbers(y, "y")
    if frame is not None:
        return series_to_array(frame[:, 0])[:, None]
    if series is not None:
        return series_to_array(series) if is_classifier(estimator) else read_numbers(y, "y")
    return y


def _is_valid_vector(y: Array) -> bool:
    is_discrete = y.dtype.kind in "iubU"
    return y.ndim == 1 and (is_discrete or (y.dtype in FLOATS and bool(np.isfinite(y).all())))


def validate_training_data(
    estimator: BaseEstimator, X: object, y: object, is_new: bool
) -> tuple[Features, Array]:
    """Return validated `X` and dense `y`. If `is_new`, record their columns in `estimator`."""
    y = _read_targets(estimator, y, is_new)
    if (
        type(X) is np.ndarray
        and type(y) is np.ndarray
        and _is_valid_vector(y)
        and _is_valid_array(estimator, X, is_new)
        and len(X) == len(y)
    ):
        estimator.n_features_in_ = X.shape[1]
        return X, y
    options = _CHECK_OPTIONS | {"multi_output": True}
    if (rows := _read_frame(estimator, X, is_new)) is not None:
        features, targets = check_X_y(rows, y, estimator=estimator, **options)
    else:
        features, targets = validate_data(estimator, X, y, reset=is_new, **options)
    return features, densify(targets, targets.dtype)


def choose_training_dtype(dtype: DTypeLike, X: Features, targets: Array) -> np.dtype:
    """Return `dtype`, or for "auto" the narrowest dtype that suits `X` and `targets`."""
    if not (isinstance(dtype, str) and dtype == "auto"):
        return to_float_dtype(dtype)
    magnitude = max(abs(float(x)) for data in (X, targets) for x in (data.min(), data.max()))
    return FLOAT32 if magnitude <= _MAX_FLOAT32_MAGNITUDE else FLOAT64


def densify(matrix: Features, dtype: np.dtype) -> Array:
    """Return a sparse `matrix` as a dense array of `dtype`, and a dense one unchanged."""
    if isinstance(matrix, np.ndarray):
        return matrix
    row_count, column_count = matrix.shape
    if row_count * column_count > MAX_DENSE_ELEMENTS:
        raise ValueError(
            f"sparse data is made dense for training, and {row_count:,} × {column_count:,} "
            f"elements exceed the limit of {MAX_DENSE_ELEMENTS:,}: call partial_fit on slices of "
            "it, or reduce the columns (TruncatedSVD)"
        )
    return np.asarray(matrix.astype(dtype).toarray())


def iterate_dense_chunks(matrix: SparseMatrix) -> Iterator[Array]:
    """Yield consecutive rows of `matrix` as dense arrays of bounded size."""
    row_count, column_count = matrix.shape
    size = max(1, _ELEMENTS_PER_CHUNK // column_count)
    return (matrix[start : start + size].toarray() for start in range(0, row_count, size))
