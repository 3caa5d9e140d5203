"""Class labels: their encoding as indices, and the thresholds and margins that select a class."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from autograd.core.arrays import Array
from nn.core.fit_records import OutputKind
from nn.losses.metrics import has_one_class_per_row, list_thresholds, select_threshold
from visualize.plots.inputs import to_numpy
from visualize.plots.style import check_series_count


@dataclass
class Labels:
    """The distinct `classes`, and for each row the index of its class in `codes`."""

    classes: list[object]
    codes: Array


def format_class(label: object) -> str:
    """Return the legend text of the class `label`."""
    return label if isinstance(label, str) else f"class {label}"


def encode_labels(
    y: object, model_classes: ArrayLike | None = None, output_count: int = 1
) -> Labels:
    """Encode the labels `y` as class indices.

    Args:
        y: Numbers, strings or one-hot rows.
        model_classes: The `classes_` of an estimator, which fix the order.
        output_count: The number of outputs of the model.
    """
    values = to_numpy(y)
    if values.ndim == 2 and values.shape[1] > 1:
        if values.dtype.kind not in "biuf" or not has_one_class_per_row(values):
            raise ValueError(
                f"y has shape {values.shape} and rows that are not one-hot: pass one label per "
                "row, or plot multi-label targets one output and one column of y at a time"
            )
        values, output_count = values.argmax(1), max(output_count, values.shape[1])
    if values.ndim not in (1, 2):
        raise ValueError(f"y must have one label per row, got shape {values.shape}")
    values = values.reshape(-1)
    try:
        unique, codes = np.unique(values, return_inverse=True)
    except TypeError:
        raise ValueError(
            "y has missing labels or labels of mixed types: pass one label per row"
        ) from None
    present = [int(x) if isinstance(x, float) and x.is_integer() else x for x in unique.tolist()]
    if any(label != label for label in present):
        raise ValueError(f"y has NaN at row {np.argmax(values != values)}: pass one label per row")
    check_series_count(len(present), "classes")
    # If the labels are output indices or signs, a class keeps its index even when no row has it.
    for encoding in list(range(max(output_count, 2))), [-1, 1]:
        is_match = set(present) <= set(encoding) and len(encoding) >= output_count
        if model_classes is None and is_match:
            model_classes = present if len(present) == len(encoding) else encoding
    classes = present if model_classes is None else np.asarray(model_classes).tolist()
    if not set(present) <= set(classes):
        raise ValueError(f"y has the classes {present}, but the model's classes are {classes}")
    return Labels(classes, np.array([classes.index(label) for label in present], int)[codes])


def find_threshold(kind: OutputKind | None, scores: Array, labels: Labels | None) -> float:
    """Return the threshold that `nn.accuracy` uses for outputs of `kind` and for `labels`.

    Raises:
        ValueError: If several thresholds are plausible, and they classify `scores` differently.
    """
    classes = [] if labels is None else [labels.classes[code] for code in np.unique(labels.codes)]
    candidates = list_thresholds(kind, scores, classes)
    return select_threshold(candidates, lambda threshold: scores > threshold)


def compute_margins(scores: Array) -> Array:
    """Return each element of `scores` minus the largest other element of its row."""
    partitioned = np.partition(scores, -2, axis=1)
    best, second_best = partitioned[:, -1:], partitioned[:, -2:-1]
    margins: Array = scores - np.where(scores == best, second_best, best)
    return margins
