"""Reads the DataFrames and Series of pandas, polars and Arrow through narwhals."""

import re

import numpy as np
lazy import narwhals as nw
lazy from narwhals.typing import IntoDataFrame, IntoSeries

from autograd.core.arrays import Array
from autograd.core.operands import Operand

# Arrow and Parquet store an unnamed pandas index as a column with such a name.
_INDEX_COLUMN = r"__index_level_\d+__"
_ARRAY_LIKE = (np.ndarray, list, tuple, range, float, int, Operand)


def as_frame(data: object, name: str = "X") -> nw.DataFrame[IntoDataFrame] | None:
    """Return `data` as a narwhals DataFrame, or None. Errors refer to it as `name`."""
    if isinstance(data, _ARRAY_LIKE):  # Checked first, so that arrays do not import narwhals.
        return None
    if nw.dependencies.is_into_lazyframe(data):
        raise TypeError(f"{name} is a lazy {type(data).__name__}: collect it into a DataFrame")
    try:
        frame = nw.from_native(data, pass_through=True)
        if not isinstance(frame, nw.DataFrame) and hasattr(data, "column_names"):
            if not hasattr(data, "__arrow_c_stream__"):
                return None
            frame = nw.from_arrow(data, backend="pyarrow")  # A RecordBatch.
    except nw.exceptions.DuplicateError:
        raise ValueError(f"{name} has duplicate column names: rename or drop them") from None
    if not isinstance(frame, nw.DataFrame):
        return None
    index_columns = [c for c in frame.columns if re.fullmatch(_INDEX_COLUMN, str(c))]
    return frame.drop(index_columns) if index_columns else frame


def as_series(data: object) -> nw.Series[IntoSeries] | None:
    """Return `data` as a narwhals Series, or None if it is not a Series."""
    if isinstance(data, _ARRAY_LIKE):
        return None
    series = nw.from_native(data, series_only=True, pass_through=True)
    return series if isinstance(series, nw.Series) else None


def get_row_labels(data: object) -> list[object] | None:
    """Return the index of a Series, or None if `data` has none."""
    series = as_series(data)
    index = None if series is None else nw.maybe_get_index(series)
    return None if index is None else list(index)


def frame_to_numbers(frame: nw.DataFrame[IntoDataFrame]) -> Array | None:
    """Return `frame` as one array, or None if a column needs `series_to_array`."""
    common_dtypes = {nw.Float64, nw.Float32, nw.Int64, nw.Int32, nw.UInt8}
    if not common_dtypes.issuperset(map(type, frame.schema.dtypes())):
        return None
    array = frame.to_numpy()
    return array if array.dtype.kind in "fiu" else None


def series_to_array(series: nw.Series[IntoSeries]) -> Array:
    """Return `series` as a numeric or else an object array. A missing value becomes NaN."""
    if series.dtype in (nw.Int128, nw.UInt128):  # NumPy has no such dtype.
        series = series.cast(nw.Float64)
    if (array := series.to_numpy()).dtype.kind in "fiub":
        return array
    cells = np.fromiter(series.to_list(), object, len(series))
    cells[series.is_null().to_numpy()] = np.nan
    return cells
