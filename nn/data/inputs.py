"""Infers the input that a model expects, and reads `X` in that format."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from autograd import Node
from autograd.core.arrays import FLOAT32, FLOAT64, Array
from nn.core.protocols import ModuleLike
from nn.core.provenance import is_built_in
from nn.data.frames import get_row_labels
from nn.data.tabular import match_columns, read_table, reorder_columns


def get_feature_names(model: ModuleLike) -> tuple[str, ...] | None:
    """Return the columns of the `X` that `model` was trained on, or else its first layer."""
    return _find_feature_names(_list_input_modules(model))


def get_target_names(model: ModuleLike) -> tuple[str, ...] | None:
    """Return the columns of the `y` that `model` was trained on, or else its last layer."""
    if model._target_names is not None or not is_built_in(model):
        return model._target_names
    layers = reversed(getattr(model, "layers", ()))
    return next((get_target_names(layer) for layer in layers if layer.parameters()), None)


def _list_input_modules(model: ModuleLike) -> list[ModuleLike]:
    """Return the modules that receive the input: `model` and, recursively, its first layer."""
    layers = getattr(model, "layers", None)
    return [model, *_list_input_modules(layers[0])] if layers and is_built_in(model) else [model]


def _find_feature_names(modules: Iterable[ModuleLike]) -> tuple[str, ...] | None:
    for module in modules:
        if module._feature_names is not None:
            return module._feature_names
    return None


@dataclass(frozen=True)
class IntegerFormat:
    """The dtype and layout of an integer or boolean `X`, before its conversion to float rows."""

    dtype: type[np.intp | np.bool_]
    is_flat: bool = False

    def convert(self, batch: Array) -> Array:
        """Return `batch` in this format, or unchanged if the conversion would change a value."""
        with np.errstate(invalid="ignore"):
            converted = batch.astype(self.dtype)
        if not np.array_equal(converted, batch):
            return batch
        return converted.reshape(len(batch)) if self.is_flat else converted


class InputReader:
    """Reads tables with the shape, dtype and column order that `model` expects.

    Attributes:
        size: The number of features in a sample; 0 for indices, and None if it is unknown.
        names: The expected column names, if the model was trained on a DataFrame.
        working_dtype: The dtype of the model's parameters.
        dtype: The dtype of the rows that are returned.
        reaches_user_code: Whether user-defined code may receive the rows directly.
        integer_formats: After an integer or boolean table is read, the formats to try if
            `forward` rejects floats.
    """

    def __init__(self, model: ModuleLike) -> None:
        *_, layer = input_modules = _list_input_modules(model)
        weight = getattr(layer, "weight", None)
        # Fast path: traversing the model takes a third as long as predicting one row.
        if layer.nin and getattr(weight, "is_parameter", False) and is_built_in(layer):
            sizes, self.reaches_user_code = [layer.nin], False
        else:
            members = [member for _, member in model._list_members()]
            sizes = [size for m in members if (size := getattr(m, "nin", None)) is not None]
            weight = next((m for m in members if isinstance(m, Node) and m.is_parameter), None)
            has_built_in_input_layer = layer.nin is not None and is_built_in(layer)
            self.reaches_user_code = not has_built_in_input_layer and not all(
                is_built_in(m) for m in members if hasattr(m, "forward")
            )
        self.size = sizes[0] if sizes else None
        self.working_dtype = FLOAT32 if weight is not None and weight.dtype == FLOAT32 else FLOAT64
        takes_indices = 0 in sizes  # float32 cannot represent every index.
        self.dtype = FLOAT64 if takes_indices else self.working_dtype
        self.names, self._model = _find_feature_names(input_modules), model
        self.integer_formats: tuple[IntegerFormat, ...] = ()

    def read(self, X: object, name: str = "X") -> Array:
        """Return the rows of `X`. A 1-D `X` becomes a column, unless the model takes indices."""
        rows = self._read_rows(X, name)
        return rows[:, None] if rows.ndim == 1 and self.size != 0 else rows

    def read_for_prediction(self, X: object) -> tuple[Array, bool]:
        """Return the rows of `X`, and whether it was one sample of several features."""
        if not self.size or self.size == 1:
            return self.read(X), False
        if (indices := self._match_row_labels(X)) is not None:
            return self._read_rows(read_table(X, "X", None)[None, indices], "X"), True
        rows = self._read_rows(X, "X")
        if rows.ndim > 1:
            return rows, False
        if len(rows) == self.size or self._is_size_exact():
            self.integer_formats = self.integer_formats[-1:]
            return rows[None], True
        return rows[:, None], False

    def _read_rows(self, X: object, name: str) -> Array:
        X = reorder_columns(X, self.names, name)
        if not self.reaches_user_code:
            return read_table(X, name, self.dtype)
        rows = read_table(X, name, None)
        if rows.dtype.kind == "f":
            return rows if rows.dtype == self.dtype else read_table(X, name, self.dtype)
        dtype = np.bool_ if rows.dtype.kind == "b" else np.intp
        layouts = (True, False) if rows.ndim == 1 else (False,)
        self.integer_formats = tuple(IntegerFormat(dtype, is_flat) for is_flat in layouts)
        # An index must not be rounded, so a dtype is used only if it represents every value.
        max_magnitude = max(-int(rows.min(initial=0)), int(rows.max(initial=0)))
        for candidate in self.dtype, FLOAT64:
            if max_magnitude <= 2 ** (np.finfo(candidate).nmant + 1):
                return rows.astype(candidate)
        return rows

    def _match_row_labels(self, X: object) -> list[int] | None:
        """Return the index of each of `names` in a Series that is labelled with column names."""
        if self.names is None or len(self.names) < 2 or (labels := get_row_labels(X)) is None:
            return None
        actual = tuple(map(str, labels))
        is_named = set(actual) == set(self.names) or any(isinstance(k, str) for k in labels)
        return match_columns(actual, self.names, "X") if is_named else None

    def _is_size_exact(self) -> bool:
        """Return False if user code precedes the first layer, since it may add features."""
        modules = dict(self._model.named_modules()).values()
        return all(map(is_built_in, takewhile(lambda module: module.nin is None, modules)))
