"""Softmax and its relatives, computed without overflow in `exp`."""

import numpy as np

from autograd.core import eager_jit
from autograd.core.arrays import Numeric, Shape
from autograd.core.operands import ArrayLike
from autograd.core.operation import define
from autograd.core.traits import Category
from autograd.ops import elementwise as ew
from autograd.ops.reductions.basic import compute_max, compute_sum, sum_operation
from autograd.ops.reductions.definition import apply_along_axes, define_reduction, is_known_false
from autograd.ops.signatures import Axes, preserve_operand_type


def _subtract_max(x: Numeric, axes: Shape) -> Numeric:
    # With its largest entry at zero, exp(x) cannot overflow.
    return x - compute_max(x, axes, True) if x.size else x


@eager_jit.compile_always
def _compute_logsumexp(x: Numeric, axes: Shape, keepdims: bool) -> Numeric:
    shift = compute_max(x, axes, True) if x.size else compute_sum(x, axes, True)
    shift = np.where(abs(shift) < np.inf, shift, 0.0)
    with np.errstate(divide="ignore", over="ignore"):  # Only where the result is infinite.
        logarithm = np.log(compute_sum(np.exp(x - shift), axes, keepdims))
    return logarithm + shift.reshape(logarithm.shape)


def _compute_logsumexp_vjp(g: Numeric, out: Numeric, x: Numeric, axes: Shape) -> Numeric:
    # Elements that equal an infinite result tie, as they do in `max`. Softmax would give NaN.
    is_infinite = (out == np.inf) | (out == -np.inf)
    if not is_known_false(is_infinite):
        x = ew.select(is_infinite & (x == out), 0.0, ew.select(is_infinite, -np.inf, x))
    return g * softmax(x, axes)


@eager_jit.compile_always
def _compute_softmax(x: Numeric, axes: Shape) -> Numeric:
    weights = np.exp(_subtract_max(x, axes))
    return weights / compute_sum(weights, axes, True)


@eager_jit.compile_always
def _compute_log_softmax(x: Numeric, axes: Shape) -> Numeric:
    shifted = _subtract_max(x, axes)
    return shifted - np.log(compute_sum(np.exp(shifted), axes, True)) if x.size else x


@eager_jit.compile_always
def _compute_softmax_vjp(g: Numeric, out: Numeric, x: Numeric, axes: Shape) -> Numeric:
    return out * (g - sum_operation(g * out, axes=axes, keepdims=True))


@eager_jit.compile_always
def _compute_log_softmax_vjp(g: Numeric, out: Numeric, x: Numeric, axes: Shape) -> Numeric:
    return g - ew.exp(out) * sum_operation(g, axes=axes, keepdims=True)


# fmt: off
logsumexp_operation = define_reduction("logsumexp", _compute_logsumexp, _compute_logsumexp_vjp,
    is_composite=True)
softmax_operation = define("softmax", _compute_softmax, _compute_softmax_vjp,
    category=Category.NORMALIZATION, is_composite=True)
log_softmax_operation = define("log_softmax", _compute_log_softmax, _compute_log_softmax_vjp,
    category=Category.NORMALIZATION, is_composite=True)
# fmt: on


@preserve_operand_type
def logsumexp(x: ArrayLike, axis: Axes = None, keepdims: bool = False) -> Numeric:
    """Return `log(sum(exp(x)))`, without overflow.

    Args:
        x: The input.
        axis: The axis or axes to reduce. None reduces all axes.
        keepdims: Whether to keep the reduced axes, with size 1.
    """
    return apply_along_axes(logsumexp_operation, x, axis, keepdims=keepdims)


@preserve_operand_type
def softmax(x: ArrayLike, axis: Axes = -1) -> Numeric:
    """Return `exp(x) / sum(exp(x))`, without overflow.

    Args:
        x: The logits.
        axis: The axis or axes along which the probabilities sum to 1. None means all axes.
    """
    return apply_along_axes(softmax_operation, x, axis)


@preserve_operand_type
def log_softmax(x: ArrayLike, axis: Axes = -1) -> Numeric:
    """Return `log(softmax(x))`, which stays finite where the softmax underflows.

    Args:
        x: The logits.
        axis: The axis or axes along which the probabilities sum to 1. None means all axes.
    """
    return apply_along_axes(log_softmax_operation, x, axis)
