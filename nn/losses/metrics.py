"""Classification metrics, and the choice of decision threshold that the plots share."""

import math
from collections.abc import Callable, Sequence
from numbers import Real

import numpy as np

from autograd import Node, topological_order
from autograd.core.arrays import Array
from autograd.core.mode import override_mode
from autograd.core.operands import as_operand
from autograd.core.operation import Operation
from autograd.core.traits import Category
from autograd.ops.elementwise import sigmoid
from autograd.ops.indexing import scatter_operation
from autograd.ops.reductions import softmax_operation
from autograd.ops.shapes import identity
from nn.core.fit_records import OutputKind
from nn.data.frames import as_frame, as_series, series_to_array
from nn.losses.multiclass import encode_one_hot
from nn.losses.targets import get_payload, reshape_target
from nn.modules.activations import Sigmoid
from nn.modules.module import Module
from nn.modules.sequential import Sequential

_COPY_CATEGORIES = (Category.VIEW, Category.CAST, Category.ASSEMBLY)


def _preserves_values(node: Node) -> bool:
    """Return whether `node` only selects or rearranges elements. A scatter also sums them."""
    if (op := node.operation) is None or op is scatter_operation:
        return False
    return op is identity or op.category in _COPY_CATEGORIES


def find_output_operations(output: object) -> set[Operation | None]:
    """Return the operations that computed the elements of `output`, with None for a leaf."""
    if not isinstance(output, Node):
        return {None}
    sources = {output}
    for node in reversed(topological_order(output, _preserves_values)):
        if node in sources and _preserves_values(node):
            sources.update(node.parents)
    return {node.operation for node in sources if not _preserves_values(node)}


def find_output_kind(output: object, model: object = None) -> OutputKind | None:
    """Return the kind of `output`, from its graph or else the loss that `model` was fit with."""
    if find_output_operations(output) <= {sigmoid, softmax_operation}:
        return "probabilities"
    kind = None
    while isinstance(model, Module):  # A Sequential returns the output of its last layer.
        if type(model) is Sigmoid:
            return "probabilities"
        kind = kind or model._output_kind
        if not isinstance(model, Sequential) or type(model).forward is not Sequential.forward:
            break
        model = model[-1] if len(model) else None
    return kind


def list_thresholds(
    kind: OutputKind | None, scores: Array, classes: Sequence[object]
) -> list[float]:
    """Return each threshold that is consistent with `kind`, `scores` and the target `classes`."""
    if kind == "probabilities":
        return [0.5]
    if kind in ("logits", "margins"):
        return [0.0]
    numbers = [float(name) for name in classes if isinstance(name, Real)]
    if numbers in ([0], [-1]):  # The only encodings with these negative classes.
        numbers.append(1)
    midpoints = [sum(numbers) / 2] if len(numbers) == 2 else []
    if kind == "values" and midpoints:
        return midpoints
    # A score outside [0, 1] rules out probabilities, but scores inside it prove nothing.
    if -1 in classes and ((scores < 0) | (scores > 1)).any():
        return [0.0]
    return sorted({0.0, 0.5, *midpoints})


def select_threshold(
    thresholds: Sequence[float], compute_result: Callable[[float], Array | float]
) -> float:
    """Return one of `thresholds`. Raise ValueError if `compute_result` differs between them."""
    first, *others = map(compute_result, thresholds)
    if not all(np.array_equal(first, other) for other in others):
        raise ValueError(
            "the result depends on the threshold, which neither the graph nor the model's loss "
            "determines: pass threshold=0 for logits or margins, threshold=0.5 for probabilities, "
            "or the midpoint of the two classes for outputs trained towards the classes"
        )
    return thresholds[-1]


def check_threshold(threshold: float | None) -> None:
    """Raise ValueError unless `threshold` is None or a finite number."""
    if threshold is not None and not (isinstance(threshold, Real) and math.isfinite(threshold)):
        raise ValueError(f"threshold must be a finite number, not {threshold!r:.60}")


def has_one_class_per_row(targets: Array) -> bool:
    """Return whether each row of `targets` is one-hot (0 or -1 elsewhere) or a distribution."""
    weights = np.where(targets == -1, 0, targets).astype(float)
    return bool((weights >= 0).all() and np.allclose(weights.sum(1), 1, atol=0.02))


def accuracy(
    prediction: object,
    target: object,
    threshold: float | None = None,
    *,
    model: Module | None = None,
) -> float:
    """Return the fraction of samples whose class, or all of whose labels, are predicted correctly.

    Args:
        prediction: Scores of shape `(N,)` or `(N, C)`: a tensor, array, list or DataFrame. With
            one class for each sample, the largest of several scores selects it.
        target: Class indices, one-hot rows, or binary labels (0 and 1, or -1 and 1).
        threshold: A single score, or each score for multi-label targets, is positive above this.
            The default comes from the graph of `prediction` (0.5 after a sigmoid), or `model`.
        model: The model that made `prediction`. The loss that it was fit with sets the threshold.

    Raises:
        ValueError: A shape or a target is invalid, or the threshold cannot be inferred and 0 and
            0.5 give different results.
    """
    check_threshold(threshold)
    if not isinstance(model, Module | None):
        raise TypeError(f"model must be an nn.Module, not {model!r:.60}")
    with override_mode(grad_enabled=True):  # A list of nodes is stacked, and must keep its graph.
        output = as_operand(convert_frame(prediction))
    scores = np.asarray(get_payload(output))
    labels = np.asarray(get_payload(as_operand(convert_frame(target))))
    if not scores.size:
        raise ValueError("accuracy needs at least one prediction")
    if math.prod(scores.shape[1:]) > 1 and scores.ndim > 2:
        raise ValueError(
            f"prediction has shape {scores.shape}: reshape it to (samples, outputs), or flatten "
            "it and target to score each element"
        )
    kind = find_output_kind(output, model)
    if scores.ndim != 2 or scores.shape[1] == 1:
        columns = scores.reshape(-1, 1), reshape_target(labels, scores).reshape(-1, 1)
        return _compute_multilabel_accuracy(*columns, kind, threshold)
    if labels.shape != scores.shape:
        return _compute_multiclass_accuracy(scores, labels)
    if threshold is not None or not has_one_class_per_row(labels):
        return _compute_multilabel_accuracy(scores, labels, kind, threshold)
    result = _compute_multiclass_accuracy(scores, labels.argmax(1))
    # Independent probabilities may be multi-label outputs, even if these rows are all one-hot.
    is_independent = kind == "probabilities" and find_output_operations(output) != {
        softmax_operation
    }
    if (
        is_independent
        and _is_binary(labels)
        and result != _compute_multilabel_accuracy(scores, labels, kind, None)
    ):
        raise ValueError(
            "target is one-hot, but prediction holds independent probabilities: pass "
            "target.argmax(1) for one class per sample, or threshold=0.5 for multi-label targets"
        )
    return result


def convert_frame(data: object) -> object:
    """Return a DataFrame or Series as an array, and any other `data` unchanged."""
    if (frame := as_frame(data)) is not None:
        return np.column_stack([series_to_array(column) for column in frame.iter_columns()])
    return data if (series := as_series(data)) is None else series_to_array(series)


def _is_binary(targets: Array) -> bool:
    return bool(np.isin(targets, (0, 1)).all() or np.isin(targets, (-1, 1)).all())


def _compute_multiclass_accuracy(scores: Array, classes: Array) -> float:
    classes = reshape_target(classes, scores[:, 0])
    encode_one_hot(classes, scores.shape[1], scores.dtype)  # Validates the class indices.
    return float(np.mean((scores.argmax(1) == classes) & ~np.isnan(scores).any(1)))


def _compute_multilabel_accuracy(
    scores: Array, labels: Array, kind: OutputKind | None, threshold: float | None
) -> float:
    if not _is_binary(labels):
        raise ValueError(
            "with one output or multi-label targets, the classes must be 0 and 1, or -1 and 1, "
            f"but target holds {np.unique(labels)[:6].tolist()}"
        )

    def compute_accuracy(threshold: float) -> float:
        return float(np.where(labels > 0, scores > threshold, scores <= threshold).all(1).mean())

    if threshold is None:
        thresholds = list_thresholds(kind, scores, np.unique(labels).tolist())
        threshold = select_threshold(thresholds, compute_accuracy)
    return compute_accuracy(threshold)
