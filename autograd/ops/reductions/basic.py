"""Sums, means, extrema and products."""

import numpy as np
from numpy import ndarray
from numpy.lib.array_utils import normalize_axis_index

from autograd.core import eager_jit
from autograd.core.array_type import ArrayType
from autograd.core.arrays import FLOATS, DType, Numeric, Shape, get_shape
from autograd.core.operands import ArrayLike, as_operand
from autograd.core.operation import Operation, define
from autograd.core.traits import Function
from autograd.core.type_rules import get_reduced_shape
from autograd.ops import elementwise as ew
from autograd.ops.reductions.definition import (
    apply_along_axes,
    count_reduced_elements,
    define_reduction,
)
from autograd.ops.shapes import concatenate, index_axis, ravel
from autograd.ops.signatures import Axes, preserve_operand_type
from autograd.ops.summation import accumulate_array, sum_array


def _get_accumulator_dtype(x: ArrayType) -> DType:
    """Return the dtype of a sum or a product: NumPy widens masks and small integers."""
    return x.dtype if x.dtype.kind == "f" else np.dtype("u8" if x.dtype.kind == "u" else "i8")


def _infer_accumulation_type(x: ArrayType, axes: Shape, keepdims: bool) -> ArrayType:
    return ArrayType(get_reduced_shape(x.shape, axes, keepdims), _get_accumulator_dtype(x))


def _infer_extremum_type(x: ArrayType, axes: Shape, keepdims: bool) -> ArrayType:
    if any(x.shape[axis] == 0 for axis in axes):
        raise ValueError(f"max and min need an element along axes {axes}, but got shape {x.shape}")
    return ArrayType(get_reduced_shape(x.shape, axes, keepdims), x.dtype)


def _make_reduction_kernel(ufunc: np.ufunc) -> Function:
    def kernel(x: Numeric, axes: Shape, keepdims: bool) -> Numeric:
        if (
            type(x) is ndarray
            and x.size >= eager_jit.MIN_NATIVE_SIZE
            and x.ndim == 2
            and axes == (1,)
        ):
            # NumPy's reductions have an overhead for each row, which dominates on short rows.
            if ufunc is np.add and x.shape[1] <= 512 and x.dtype in FLOATS:
                return np.einsum("ij->i", x).reshape((-1, 1) if keepdims else -1)
            if x.shape[1] <= 32:
                return ufunc.reduce(x.T.copy(), 0, keepdims=keepdims).T
        if ufunc is np.add:
            return sum_array(x, axes, keepdims)
        return ufunc.reduce(x, axes, keepdims=keepdims)

    return kernel


compute_sum, compute_max = _make_reduction_kernel(np.add), _make_reduction_kernel(np.maximum)


def _compute_mean(x: Numeric, axes: Shape, keepdims: bool) -> Numeric:
    return compute_sum(x, axes, keepdims) / float(count_reduced_elements(x, axes))


def _compute_extremum_vjp(g: Numeric, out: Numeric, x: Numeric, axes: Shape) -> Numeric:
    is_extremum = (x == out) | (x != x)  # NaN propagates to the result.
    return ew.apply_mask(g / sum(is_extremum.astype(g.dtype), axes, keepdims=True), is_extremum)


def _compute_exclusive_products(rows: Numeric) -> Numeric:
    """Return for each row the product of all other rows. Without division, zeros are exact."""
    count = len(rows)
    one = np.ones((1, *rows.shape[1:]), rows.dtype)
    if count <= 1:
        return one[:count]
    if count % 2:
        rows = concatenate([rows, one])
    first, second = rows[: len(rows) // 2], rows[len(rows) // 2 :]
    other_pairs = _compute_exclusive_products(first * second)
    return concatenate([other_pairs * second, other_pairs * first])[:count]


def _compute_prod_vjp(g: Numeric, out: Numeric, x: Numeric, axes: Shape) -> Numeric:
    if not axes:
        return g
    order = [*axes, *(axis for axis in range(x.ndim) if axis not in axes)]
    moved = x.transpose(order)
    others = _compute_exclusive_products(
        moved.reshape((count_reduced_elements(x, axes), *moved.shape[len(axes) :]))
    )
    return g * others.reshape(moved.shape).transpose(np.argsort(order).tolist())


def _compute_cumsum_vjp(g: Numeric, out: Numeric, x: Numeric, axis: int) -> Numeric:
    reverse = slice(None, None, -1)
    return index_axis(cumsum_operation(index_axis(g, axis, reverse), axis=axis), axis, reverse)


# The backward pass broadcasts each cotangent to its input's shape, so the VJP of `sum` need not.
# fmt: off
sum_operation = define_reduction("sum", compute_sum, lambda g, out, x, axes: g,
    infer_type=_infer_accumulation_type, is_linear=True, accepts_integers=True)
mean_operation = define_reduction("mean", _compute_mean,
    lambda g, out, x, axes: g / float(count_reduced_elements(x, axes)),
    is_linear=True, is_composite=True)
max_operation = define_reduction("max", compute_max, _compute_extremum_vjp,
    infer_type=_infer_extremum_type, accepts_integers=True)
min_operation = define_reduction("min", _make_reduction_kernel(np.minimum), _compute_extremum_vjp,
    infer_type=_infer_extremum_type, accepts_integers=True)
prod_operation = define_reduction("prod", _make_reduction_kernel(np.multiply), _compute_prod_vjp,
    infer_type=_infer_accumulation_type, accepts_integers=True, is_singular=True)
cumsum_operation: Operation = define("cumsum", accumulate_array, _compute_cumsum_vjp,
    infer_type=lambda x, axis: ArrayType(x.shape, _get_accumulator_dtype(x)),
    batch=lambda call, axis: call.op.bind(*call.args, axis=axis + 1),
    is_linear=True, accepts_integers=True)
# fmt: on


@preserve_operand_type
def sum(x: ArrayLike, axis: Axes = None, keepdims: bool = False) -> Numeric:
    """Return the sum of the elements of `x`.

    Args:
        x: The input.
        axis: The axis or axes to reduce. None reduces all axes.
        keepdims: Whether to keep the reduced axes, with size 1.
    """
    return apply_along_axes(sum_operation, x, axis, keepdims=keepdims)


@preserve_operand_type
def mean(x: ArrayLike, axis: Axes = None, keepdims: bool = False) -> Numeric:
    """Return the arithmetic mean of the elements of `x`.

    Args:
        x: The input.
        axis: The axis or axes to reduce. None reduces all axes.
        keepdims: Whether to keep the reduced axes, with size 1.
    """
    return apply_along_axes(mean_operation, x, axis, keepdims=keepdims)


@preserve_operand_type
def max(x: ArrayLike, axis: Axes = None, keepdims: bool = False) -> Numeric:
    """Return the largest element of `x`. Tied elements split the gradient equally.

    Args:
        x: The input.
        axis: The axis or axes to reduce. None reduces all axes.
        keepdims: Whether to keep the reduced axes, with size 1.
    """
    return apply_along_axes(max_operation, x, axis, keepdims=keepdims)


@preserve_operand_type
def min(x: ArrayLike, axis: Axes = None, keepdims: bool = False) -> Numeric:
    """Return the smallest element of `x`. Tied elements split the gradient equally.

    Args:
        x: The input.
        axis: The axis or axes to reduce. None reduces all axes.
        keepdims: Whether to keep the reduced axes, with size 1.
    """
    return apply_along_axes(min_operation, x, axis, keepdims=keepdims)


@preserve_operand_type
def prod(x: ArrayLike, axis: Axes = None, keepdims: bool = False) -> Numeric:
    """Return the product of the elements of `x`. The gradient is exact at zeros too.

    Args:
        x: The input.
        axis: The axis or axes to reduce. None reduces all axes.
        keepdims: Whether to keep the reduced axes, with size 1.
    """
    return apply_along_axes(prod_operation, x, axis, keepdims=keepdims)


@preserve_operand_type
def cumsum(x: ArrayLike, axis: int | None = None) -> Numeric:
    """Return the cumulative sums of `x`.

    Args:
        x: The input.
        axis: The axis to accumulate along. None flattens `x` first.
    """
    x = as_operand(x)
    if axis is None or not get_shape(x):
        x, axis = ravel(x), axis or 0
    return cumsum_operation(x, axis=normalize_axis_index(axis, len(get_shape(x))))
