"""Norms, variances and standard deviations, computed without overflow in their squares."""

import math
from typing import Literal

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from autograd.core.arrays import FLOAT32, FLOAT64, Numeric, Shape, get_shape
from autograd.core.operands import ArrayLike, as_operand
from autograd.ops import elementwise as ew
from autograd.ops.reductions.basic import compute_sum, max, mean, min, sum
from autograd.ops.reductions.definition import (
    apply_along_axes,
    count_reduced_elements,
    define_reduction,
    is_known_false,
    restore_reduced_axes,
)
from autograd.ops.shapes import squeeze, stop_gradient
from autograd.ops.signatures import Axes, preserve_operand_type

# Multiplying by this power of two, or dividing by it, brings any square into the normal range.
_SQUARE_SCALES = frozendict({FLOAT32: 2.0**86, FLOAT64: 2.0**682})


def _count_degrees_of_freedom(x: Numeric, axes: Shape, ddof: float) -> float:
    degrees_of_freedom: float = ew.relu(float(count_reduced_elements(x, axes) - ddof))
    return degrees_of_freedom


def _subtract_mean(x: Numeric, axes: Shape) -> Numeric:
    deviation = x - mean(x, axes, keepdims=True)
    # The second pass removes the rounding error of the mean, so that equal elements give 0.
    return deviation - mean(deviation, axes, keepdims=True)


@np.errstate(over="ignore", under="ignore")
def _sum_scaled_squares(x: Numeric, axes: Shape, keepdims: bool) -> tuple[Numeric, Numeric]:
    """Return `sum((scale * x)²)` and `scale`, a power of two that keeps the sum in range."""
    total = compute_sum(x * x, axes, keepdims)
    limit = _SQUARE_SCALES[total.dtype]
    is_large, is_small = total > limit, total < 1.0 / limit
    if is_known_false(is_large | is_small):
        return total, 1.0
    scale = np.where(is_large, 1.0 / limit, np.where(is_small, limit, total.dtype.type(1)))
    scaled = x * restore_reduced_axes(scale, x, axes)
    return compute_sum(scaled * scaled, axes, keepdims), scale


def _compute_norm(x: Numeric, axes: Shape, keepdims: bool) -> Numeric:
    total, scale = _sum_scaled_squares(x, axes, keepdims)
    return np.sqrt(total) / scale


def _compute_variance(x: Numeric, axes: Shape, keepdims: bool, ddof: float) -> Numeric:
    total, scale = _sum_scaled_squares(_subtract_mean(x, axes), axes, keepdims)
    return total / _count_degrees_of_freedom(x, axes, ddof) / scale / scale


def _compute_std(x: Numeric, axes: Shape, keepdims: bool, ddof: float) -> Numeric:
    total, scale = _sum_scaled_squares(_subtract_mean(x, axes), axes, keepdims)
    return np.sqrt(total / _count_degrees_of_freedom(x, axes, ddof)) / scale


def _compute_p_norm(magnitudes: Numeric, order: float, axes: Shape, keepdims: bool) -> Numeric:
    if order == 1.0 or not count_reduced_elements(magnitudes, axes):
        return sum(magnitudes, axes, keepdims)
    # The norm is homogeneous, so any constant scale is exact. This one keeps the powers within 1.
    payload = stop_gradient(magnitudes)
    extremum = (max if order > 0 else min)(payload, axes, keepdims=True)
    scale = ew.select((extremum > 0.0) & (extremum < math.inf), extremum, 1.0)
    is_nonzero = extremum != 0.0
    total = sum(ew.select(is_nonzero, magnitudes / scale, 1.0) ** order, axes, keepdims=True)
    result = ew.apply_mask(total ** (1.0 / order) * scale, is_nonzero)
    return result if keepdims else squeeze(result, axes)


# fmt: off
var_operation = define_reduction("var", _compute_variance,
    lambda g, out, x, axes, ddof:
    2.0 * g / _count_degrees_of_freedom(x, axes, ddof) * _subtract_mean(x, axes),
    is_composite=True)
std_operation = define_reduction("std", _compute_std,
    lambda g, out, x, axes, ddof:
    ew.divide_by_norm(g / _count_degrees_of_freedom(x, axes, ddof), _subtract_mean(x, axes), out),
    is_composite=True)
norm_operation = define_reduction("norm", _compute_norm,
    lambda g, out, x, axes: ew.divide_by_norm(g, x, out), is_composite=True)
# fmt: on


@preserve_operand_type
def var(x: ArrayLike, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> Numeric:
    """Return the variance of the elements of `x`.

    Args:
        x: The input.
        axis: The axis or axes to reduce. None reduces all axes.
        ddof: The divisor is the element count minus `ddof`. Use 1 for a sample's estimate.
        keepdims: Whether to keep the reduced axes, with size 1.
    """
    return apply_along_axes(var_operation, x, axis, keepdims=keepdims, ddof=ddof)


@preserve_operand_type
def std(x: ArrayLike, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> Numeric:
    """Return the standard deviation of the elements of `x`. Where it is 0, so is its gradient.

    Args:
        x: The input.
        axis: The axis or axes to reduce. None reduces all axes.
        ddof: The divisor is the element count minus `ddof`. Use 1 for a sample's estimate.
        keepdims: Whether to keep the reduced axes, with size 1.
    """
    return apply_along_axes(std_operation, x, axis, keepdims=keepdims, ddof=ddof)


@preserve_operand_type
def norm(
    x: ArrayLike,
    ord: float | Literal["fro"] | None = None,
    axis: Axes = None,
    keepdims: bool = False,
) -> Numeric:
    """Return a vector norm or a matrix norm of `x`, as `np.linalg.norm` does.

    Args:
        x: The input.
        ord: The order: any nonzero number for a vector, and "fro", ±1 or ±inf for a matrix.
            None gives the Euclidean norm of all the reduced elements.
        axis: One axis for vector norms, or two for matrix norms. None reduces all axes.
        keepdims: Whether to keep the reduced axes, with size 1.

    Raises:
        TypeError: For other orders, such as the matrix norms that need singular values.
    """
    x = as_operand(x)
    ndim = len(get_shape(x))
    axes = normalize_axis_tuple(range(ndim) if axis is None else axis, ndim)
    if ord is not None and getattr(ord, "is_node", False):
        ord = float(ord)  # Raises if the node requires a gradient.
    if ord is None or (ord, len(axes)) in ((2, 1), ("fro", 2)):
        return norm_operation(x, axes=axes, keepdims=keepdims)
    magnitudes = ew.absolute(x)
    if not isinstance(ord, str):
        find_extremum = max if ord > 0 else min
        if len(axes) == 1 and math.isinf(ord):
            return find_extremum(magnitudes, axes, keepdims)
        if len(axes) == 1 and ord != 0:
            return _compute_p_norm(magnitudes, float(ord), axes, keepdims)
        if len(axes) == 2 and abs(ord) in (1, math.inf):
            totals = sum(magnitudes, axes[1] if math.isinf(ord) else axes[0], keepdims=True)
            return find_extremum(totals, axes, keepdims)
    raise TypeError(f"norm with ord={ord!r} over {len(axes)} axes is not supported")
