"""Softmax cross-entropy, as one fused operation."""

from typing import Any

import numpy as np
from numpy import ndarray

import autograd as ag
from autograd import Node, Tensor
from autograd.core import eager_jit
from autograd.core.arrays import FLOAT64, Array, Numeric, get_shape
from autograd.core.mode import get_current_mode
from autograd.core.operands import ArrayLike, as_operand
from autograd.core.operation import Operation, define
from autograd.graph.fast_paths.tensors import make_tensor, record_tensor
from autograd.ops import elementwise as ew
from autograd.ops import kernels
from autograd.ops.checks import require
from autograd.ops.reductions import log_softmax_operation, softmax_operation
from autograd.ops.shapes import to_weak_scalar
from nn.losses.targets import (
    Reduction,
    check_reduction,
    convert_target,
    format_first_invalid,
    get_payload,
    require_probabilities,
)

# Logits and their log-probabilities.
type LogSoftmaxCache = tuple[Array, Array] | None

_MAX_TRANSPOSED_CLASSES = 32
_MAX_DOT_SIZE = 1 << 16


def cross_entropy(
    prediction: ArrayLike, target: ArrayLike, reduction: Reduction = "mean"
) -> Tensor | Any:
    """Return the cross-entropy between `softmax(prediction)` and `target`.

    Args:
        prediction: Logits of shape `(N, C)`, or `(C,)` for one sample, with `C >= 2`.
        target: For each sample, a class index in `[0, C)` or a row of `C` probabilities.
        reduction: "mean", "sum", or "none" for the loss of each sample.

    Returns:
        A tensor for tensors, a `Value` for `Value`s, and a NumPy value for arrays.

    Raises:
        ValueError: A shape is invalid, or a target is out of range.
    """
    check_reduction(reduction)
    logits = as_operand(prediction)
    shape = get_shape(logits)
    if shape[-1:] in ((), (1,)):
        raise ValueError(
            f"cross_entropy needs a logit for each of at least 2 classes, but got shape {shape}: "
            "add outputs, or use binary_cross_entropy_with_logits"
        )
    if len(shape) > 2 or 0 in shape:
        raise ValueError(f"cross_entropy takes logits of shape (samples, classes), not {shape}")
    if not (len(shape) == 2 and _is_integer_vector(target)):  # A batch's indices stay integers.
        target = convert_target(target, logits)
    target_shape = get_shape(target)
    if target_shape == shape[:-1]:
        target = encode_one_hot(get_payload(target), shape[-1], logits.dtype)
    elif target_shape == shape:
        require_probabilities(target)
    elif target_shape == (*shape[:-1], 1):
        target = encode_one_hot(get_payload(target)[..., 0], shape[-1], logits.dtype)
    else:
        raise ValueError(
            f"prediction has shape {shape}, but target has shape {target_shape}: pass a class "
            "index or a row of probabilities for each sample"
        )
    sample_count = shape[0] if len(shape) == 2 else 1
    scale = 1 / sample_count if reduction == "mean" else 1.0 if reduction == "sum" else None
    is_one_hot = target_shape != shape
    params: dict[str, object] = {"scale": scale, "hard": is_one_hot, "known": None}
    mode = get_current_mode()
    if mode.records_eagerly and isinstance(logits, Node):
        # The kernel and the VJP both need the log-probabilities, so the node caches them.
        params["known"] = (
            logits.payload,
            _apply_along_classes(log_softmax_operation, logits.payload),
        )
        target = make_tensor(target, mode.scope) if is_one_hot else target
        loss = record_tensor(_cross_entropy, (logits, target), params)
    else:
        loss = _cross_entropy(logits, target, **params)
    is_scalar_graph = isinstance(prediction, (list, tuple)) and not loss.shape
    return to_weak_scalar(loss) if is_scalar_graph else loss


def encode_one_hot(labels: Numeric, class_count: int, dtype: np.dtype) -> Numeric:
    """Return a one-hot row for each of `labels`. Raise ValueError for an invalid class index."""
    if _is_integer_vector(labels):  # A scatter is faster than a comparison with every class.
        rows = np.zeros((len(labels), class_count), dtype)
        try:
            rows.put(np.ravel_multi_index((np.arange(len(labels)), labels), rows.shape), 1.0)
            return rows
        except ValueError:  # An index is out of range. The check below reports it.
            labels = labels.astype(FLOAT64)
    labels = np.float64(labels) if type(labels) is float else labels
    matches = labels[..., None] == np.arange(class_count, dtype=labels.dtype)
    # For arrays, counting the matches is the fastest check that every label is valid.
    if type(matches) is not ndarray or np.count_nonzero(matches) != labels.size:
        is_valid = (labels == ag.floor(labels)) & (labels >= 0.0) & (labels < float(class_count))
        require(is_valid, _make_label_error, labels, float(class_count))
    return matches.astype(dtype)


def _is_integer_vector(x: object) -> bool:
    return type(x) is ndarray and x.ndim == 1 and x.dtype.kind == "i"


def _make_label_error(is_valid: Array, labels: Array | float, class_count: float) -> Exception:
    return ValueError(
        f"target {format_first_invalid(is_valid, labels)} is not a class index for "
        f"{class_count:.0f} outputs (expected 0 to {class_count - 1:.0f}): use zero-based "
        "indices, and give the model an output for each class"
    )


def _apply_along_classes(op: Operation, logits: Numeric) -> Numeric:
    if type(logits) is not ndarray:
        return op(logits, axes=(logits.ndim - 1,))
    if logits.shape[-1] > _MAX_TRANSPOSED_CLASSES or logits.size >= eager_jit.MIN_NATIVE_SIZE:
        return op.array_kernel(logits, (logits.ndim - 1,))
    # NumPy has an overhead for each reduced row, so a few long rows beat many short ones.
    return op.array_kernel(logits.T.copy(), (0,)).T


def _cross_entropy_kernel(
    logits: Numeric, target: Numeric, scale: float | None, hard: bool, known: LogSoftmaxCache
) -> Numeric:
    """Return each sample's loss, or `scale` times their sum. `hard` marks one-hot targets."""
    if known and known[0] is logits:
        log_p = known[1]
    else:
        log_p = _apply_along_classes(log_softmax_operation, logits)
    # BLAS accumulates in the operands' dtype, so a long float32 dot product would lose precision.
    if scale is not None and type(log_p) is type(target) is ndarray and log_p.size < _MAX_DOT_SIZE:
        total = np.vdot(log_p, target)  # One pass instead of three.
        if total == total:
            return total * -scale
    # A class with target probability 0 contributes 0, even if its logit is -inf.
    masked = ew.apply_mask(log_p, target != 0.0)
    terms = masked if hard else masked * target
    return -terms.sum(-1) if scale is None else terms.sum() * -scale


def _expand_cotangent(g: Numeric, scale: float | None) -> Numeric:
    """Return the cotangent of each sample's loss, in a shape that broadcasts over classes."""
    if scale is None:
        return g[..., None]
    return (g[()] if type(g) is ndarray else g) * scale  # NumPy scalars are faster than 0-d arrays.


@eager_jit.compile_after_warmup
def _scale_difference(y: Numeric, target: Numeric, factor: Numeric) -> Numeric:
    return factor * (y - target)


def _logits_vjp(
    g: Numeric,
    out: Numeric,
    logits: Numeric,
    target: Numeric,
    scale: float | None,
    hard: bool,
    known: LogSoftmaxCache,
) -> Numeric:
    if known and known[0] is logits:
        y = kernels.exp(known[1])
    else:
        y = _apply_along_classes(softmax_operation, logits)
    y = y if hard else y * target.sum(-1, keepdims=True)
    return _scale_difference(y, target, _expand_cotangent(g, scale))


def _target_vjp(
    g: Numeric, out: Numeric, logits: Numeric, target: Numeric, scale: float | None, **_: object
) -> Numeric:
    return -_expand_cotangent(g, scale) * ag.log_softmax(logits)


_cross_entropy = define(
    "cross_entropy", _cross_entropy_kernel, _logits_vjp, _target_vjp, is_composite=True
)
