"""Converts lists, arrays, nodes and DataFrames to validated numeric arrays.

In every function, `name` is the argument's name in error messages.
"""

from collections.abc import Collection, Sequence
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any, SupportsFloat, SupportsIndex

import numpy as np

from autograd import Node
from autograd.core.arrays import FLOAT64, NUMBERS, Array, as_real_array
from autograd.core.mode import get_current_mode
from autograd.graph.active_transforms import is_being_differentiated
from nn.data.frames import as_frame, as_series, frame_to_numbers, series_to_array

_NUMERIC_TYPES = (*NUMBERS, Decimal)


def read_table(data: object, name: str, dtype: np.dtype | None) -> Array:
    """Return `data` as a C-ordered array of finite numbers with at least one axis.

    Args:
        data: A list, array, constant node, DataFrame or Series.
        name: The argument's name in error messages.
        dtype: The result's dtype. None preserves that of `data`, including integer dtypes.

    Raises:
        TypeError: `data` is not numeric, or is a node that requires a gradient.
        ValueError: `data` is ragged or a scalar, has no columns, or has a non-finite element.
    """
    if (series := as_series(data)) is not None and series.name not in (None, ""):
        name = f"{name} ({series.name!r})"
    original = read_numbers(data, name)
    if original.shape[1:2] == (0,):
        raise ValueError(f"{name} has no columns: if it came from a file, check the separator")
    if not original.ndim:
        raise ValueError(f"{name} must have a row for each sample, but is the scalar {original}")
    array = np.ascontiguousarray(original)
    if dtype is not None and array.dtype != dtype:
        with np.errstate(over="ignore"):
            array = array.astype(dtype)
    # This check avoids BLAS, whose spinning threads would compete with the compiled step's.
    if array.dtype.kind == "f" and not (is_finite := np.isfinite(array)).all():
        index = np.unravel_index(is_finite.argmin(), array.shape)
        cell = original[index]
        raise ValueError(
            f"{name} has {'NaN' if cell != cell else cell} at "
            f"{_format_index(index, get_column_names(data))}, which is not a finite {array.dtype}: "
            "impute it, rescale it, or drop the row"
        )
    return array


def read_numbers(data: object, name: str) -> Array:
    """Return `data` as an array of real numbers, which may share the caller's memory."""
    if type(data) is np.ndarray and data.dtype.kind in "fiub":
        return data
    if isinstance(data, Node):
        check_table_node(data, name)
        return np.asarray(data.data)
    if (series := as_series(data)) is not None:
        return _convert_objects(series_to_array(series), name)
    if (frame := as_frame(data, name)) is not None:
        if 0 in frame.shape:
            return np.empty(frame.shape)
        if (array := frame_to_numbers(frame)) is not None:
            return array
        columns = [
            _convert_objects(series_to_array(column), f"column {column.name!r} of {name}")
            for column in frame.iter_columns()
        ]
        return np.column_stack(columns)
    if hasattr(data, "toarray"):
        raise TypeError(f"{name} is a sparse matrix: pass {name}.toarray()")
    try:
        return as_real_array(data)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None
    except TypeError:
        cells = np.array(data, dtype=object)
    if not cells.ndim or (getattr(data, "dtype", None) or cells.dtype).kind in "mM":
        raise TypeError(f"{name} must be a list, array or table of numbers, not {data!r:.60}")
    return _convert_objects(cells, name)


def check_table_node(node: Node, name: str, optimized: Collection[Node] = ()) -> None:
    """Raise TypeError if reading `node` as a constant would drop a gradient that is expected.

    A plain `Tensor(data)` is accepted unless it is in `optimized`, since `requires_grad=True` is
    merely its default.
    """
    if not (node.requires_grad and get_current_mode().grad_enabled):
        return
    if (
        node.operation is not None
        or node.is_parameter
        or node in optimized
        or is_being_differentiated(node)
    ):
        raise TypeError(
            f"{name} is a tracked node, but is read as a constant, so its gradient would be lost: "
            "call model(x) to record the graph (after model.eval(), instead of predict), or pass "
            f"{name}.detach()"
        )


def get_column_names(data: object, name: str = "X") -> tuple[str, ...] | None:
    """Return the column names of `data` as strings, or None if it is not a DataFrame."""
    frame = as_frame(data, name)
    return None if frame is None else tuple(map(str, frame.columns))


def reorder_columns(data: object, expected: tuple[str, ...] | None, name: str = "X") -> Any:
    """Return a DataFrame with its columns in the `expected` order, and other `data` unchanged."""
    if expected is None or (frame := as_frame(data, name)) is None:
        return data
    actual = tuple(map(str, frame.columns))
    if actual == expected:
        return data
    return frame[:, match_columns(actual, expected, name)].to_native()


def match_columns(actual: tuple[str, ...], expected: tuple[str, ...], name: str) -> list[int]:
    """Return the index in `actual` of each `expected` column. Raise ValueError on a mismatch."""
    if sorted(actual) != sorted(set(expected)):
        raise ValueError(
            f"the model was trained on columns {list(expected)}, but {name} has {list(actual)}: "
            "select or rename them, or pass a NumPy array to match columns by position"
        )
    indices = {column: index for index, column in enumerate(actual)}
    return [indices[column] for column in expected]


def _convert_objects(cells: Array, name: str) -> Array:
    """Convert an object array of numbers, such as a database's decimals, to a numeric dtype."""
    if cells.dtype != object:
        return cells
    types = set(map(type, cells.flat))
    if all(issubclass(cls, _NUMERIC_TYPES) for cls in types):
        return cells.astype(np.intp if types == {int} and abs(cells).max() < 2**53 else FLOAT64)
    invalid = [index for index, x in np.ndenumerate(cells) if not isinstance(x, _NUMERIC_TYPES)]
    # One non-numeric cell makes a parser read its whole column as strings. Report that cell.
    index = next((index for index in invalid if not _can_parse_float(cells[index])), invalid[0])
    cell = cells[index]
    description = "a date or time" if isinstance(cell, date | time | timedelta) else f"{cell!r:.40}"
    raise TypeError(
        f"{name} holds {description} at {_format_index(index, None)}, not a number: convert it to "
        "a numeric dtype, encode it (as class indices or one-hot columns) or drop it"
    )


def _can_parse_float(cell: str | SupportsFloat) -> bool:
    try:
        float(cell)
    except TypeError, ValueError:
        return False
    return True


def _format_index(index: Sequence[SupportsIndex], names: tuple[str, ...] | None) -> str:
    if len(index) < 2:
        return f"row {index[0]}"
    return f"row {index[0]}, column {names[index[1]] if names else int(index[1])!r}"
