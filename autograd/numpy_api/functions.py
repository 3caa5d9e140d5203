"""NumPy functions composed of operations, so that they need no VJPs of their own.

Users call them through NumPy, which documents their parameters. Optional parameters have NumPy's
names, since `dispatch` passes them by name. `array_manipulation` has those that only move elements.
"""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.typing import DTypeLike

from autograd.core.arrays import Array, Numeric, Shape, get_shape
from autograd.core.operands import ArrayLike, Operand, as_operand
from autograd.numpy_api.array_manipulation import diagonal
from autograd.ops import elementwise as ew
from autograd.ops import linalg, reductions, shapes
from autograd.ops.checks import require
from autograd.ops.signatures import Axes, preserve_operand_type


def diff(x: Operand, n: int = 1, axis: int = -1) -> Operand:
    """Return the `n`-th discrete difference of `x` along `axis`."""
    if n < 0:
        raise ValueError(f"numpy.diff expected an order n >= 0, got {n}")
    for _ in range(n):
        axis = normalize_axis_index(axis, len(x.shape))
        x = shapes.index_axis(x, axis, slice(1, None)) - shapes.index_axis(x, axis, slice(-1))
    return x


@preserve_operand_type
def trace(x: ArrayLike, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Numeric:
    """Return the sum along a diagonal of `x`.

    Args:
        x: The input, with at least two axes.
        offset: The diagonal's distance above the main one, or below it if negative.
        axis1, axis2: The axes of the rows and of the columns.
    """
    return diagonal(x, offset, axis1, axis2).sum(-1)


def clip(
    x: ArrayLike,
    a_min: ArrayLike | None = None,
    a_max: ArrayLike | None = None,
    min: ArrayLike | None = None,
    max: ArrayLike | None = None,
) -> Numeric:
    """Return `x` limited to its bounds, which NumPy accepts under two pairs of names."""
    return ew.clip(x, min if a_min is None else a_min, max if a_max is None else a_max)


def _align_weights(weights: Numeric, shape: Shape, axis: Axes) -> Numeric:
    """Reshape `weights`, whose axes correspond to `axis`, to broadcast against `shape`."""
    if get_shape(weights) == shape:
        return weights
    if axis is None:
        raise TypeError(f"weights of shape {get_shape(weights)} need an axis, or shape {shape}")
    axes = normalize_axis_tuple(axis, len(shape))
    if get_shape(weights) != (expected := tuple(shape[i] for i in axes)):
        raise ValueError(
            f"weights for axis={axis} need shape {expected} or {shape}, got {get_shape(weights)}"
        )
    weights = shapes.transpose(weights, np.argsort(axes).tolist())
    return weights.reshape([size if i in axes else 1 for i, size in enumerate(shape)])


def _make_zero_weights_error(is_nonzero: Array) -> Exception:
    return ZeroDivisionError("the weights of numpy.average sum to 0, so they cannot be normalised")


def average(
    x: ArrayLike,
    axis: Axes = None,
    weights: ArrayLike | None = None,
    returned: bool = False,
    keepdims: bool = False,
) -> Numeric:
    """Return the mean of `x` along `axis` under `weights`, and their sum too if `returned`."""
    x = as_operand(x)
    if weights is None:
        result = reductions.mean(x, axis, keepdims)
        total: Numeric = np.asarray(count_elements(x, axis), getattr(x, "dtype", float))
    else:
        aligned_weights = _align_weights(as_operand(weights), get_shape(x), axis)
        total = reductions.sum(aligned_weights, axis, keepdims)
        require(total != 0.0, _make_zero_weights_error)
        result = reductions.sum(x * aligned_weights, axis, keepdims) / total
    return (result, shapes.broadcast_to(total, get_shape(result))) if returned else result


def count_elements(x: ArrayLike, axis: Axes = None) -> int:
    """Return the number of elements of `x` along `axis`, as `np.size` does."""
    shape = get_shape(x)
    axes = normalize_axis_tuple(range(len(shape)) if axis is None else axis, len(shape))
    return math.prod(shape[i] for i in axes)


def tensordot(a: ArrayLike, b: ArrayLike, axes: int | Iterable[int | Sequence[int]] = 2) -> Numeric:
    """Contract `a` with `b` over `axes`: a count of axes, or the axes of each operand."""
    a, b = as_operand(a), as_operand(b)
    a_shape, b_shape = get_shape(a), get_shape(b)
    if isinstance(axes, np.ndarray):
        axes = axes.tolist()
    a_axes, b_axes = axes if isinstance(axes, Iterable) else (range(-axes, 0), range(axes))
    a_axes = normalize_axis_tuple(a_axes, len(a_shape))
    b_axes = normalize_axis_tuple(b_axes, len(b_shape))
    if [a_shape[i] for i in a_axes] != [b_shape[i] for i in b_axes]:
        raise ValueError(f"shapes {a_shape} and {b_shape} differ along axes {a_axes} and {b_axes}")
    row_axes = [i for i in range(len(a_shape)) if i not in a_axes]
    column_axes = [i for i in range(len(b_shape)) if i not in b_axes]
    row_shape, column_shape = [a_shape[i] for i in row_axes], [b_shape[i] for i in column_axes]
    contraction_size = math.prod(a_shape[i] for i in a_axes)
    left = shapes.transpose(a, [*row_axes, *a_axes]).reshape(math.prod(row_shape), contraction_size)
    right = shapes.transpose(b, [*b_axes, *column_axes])
    product = left @ right.reshape(contraction_size, math.prod(column_shape))
    return product.reshape(row_shape + column_shape)


def inner(a: ArrayLike, b: ArrayLike) -> Numeric:
    """Contract the last axis of `a` with the last axis of `b`."""
    a, b = as_operand(a), as_operand(b)
    return tensordot(a, b, (-1, -1)) if get_shape(a) and get_shape(b) else ew.mul(a, b)


def vdot(a: ArrayLike, b: ArrayLike) -> Numeric:
    """Return the dot product of `a` and `b`, both flattened."""
    return linalg.matmul(shapes.ravel(a), shapes.ravel(b))


def polyval(coefficients: Iterable[ArrayLike], x: ArrayLike) -> Numeric:
    """Evaluate a polynomial at `x`. `coefficients` start with that of the highest power."""
    x = as_operand(x)
    total = ew.apply_mask(x, False)
    for coefficient in coefficients:
        total = total * x + coefficient
    return total


def full_like(
    x: Operand, fill_value: ArrayLike, dtype: DTypeLike | None = None, shape: Shape | None = None
) -> Array:
    """Return a plain array of `fill_value`. `dtype` and `shape` default to those of `x`."""
    return np.full(
        x.shape if shape is None else shape, fill_value, x.dtype if dtype is None else dtype
    )


def isclose(a: ArrayLike, b: ArrayLike, rtol: float = 1e-5, atol: float = 1e-8) -> Numeric:
    """Return the mask of the elements where `abs(a - b) <= atol + rtol * abs(b)`."""
    actual, expected = as_operand(a), as_operand(b)
    with np.errstate(invalid="ignore"):
        is_within_tolerance = abs(actual - expected) <= atol + rtol * abs(expected)
        is_close = ew.logical_and(is_within_tolerance, abs(expected) < math.inf)
    return ew.logical_or(is_close, actual == expected)
