"""Views: operations that rearrange or repeat the elements of one operand."""

import math
import operator
from collections.abc import Iterable

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from autograd.core.array_type import ArrayType, make_placeholder
from autograd.core.arrays import Numeric, Shape, get_shape
from autograd.core.batching import BatchedCall
from autograd.core.operands import ArrayLike, Operand, as_operand, is_weak_scalar
from autograd.core.operation import Operation, define
from autograd.core.traits import Category, Function
from autograd.ops.shapes.casts import astype_operation
from autograd.ops.signatures import Axes, preserve_operand_type


def _broadcast_array(x: Numeric, shape: Shape) -> Numeric:
    # Filling a small array is faster than np.broadcast_to, and so is all later work on it.
    if len(shape) >= x.ndim and 0 < math.prod(shape) <= 4096:
        filled = np.empty(shape, x.dtype)
        filled[...] = x
        return filled
    return np.broadcast_to(x, shape)


def _define_view(name: str, kernel: Function, vjp: Function, batch: Function) -> Operation:
    """Declare a view. On a placeholder, its kernel gives the shape and allocates nothing."""

    def infer_type(x: ArrayType, **params: object) -> ArrayType:
        return ArrayType(kernel(make_placeholder(x.shape), **params).shape, x.dtype)

    return define(
        name,
        kernel,
        vjp,
        category=Category.VIEW,
        infer_type=infer_type,
        batch=batch,
        is_linear=True,
        accepts_integers=True,
    )


def pad_rank(batch: Numeric, example_ndim: int) -> Numeric:
    """Insert axes of size 1 after the batch axis, until each example has `example_ndim` axes."""
    missing = example_ndim + 1 - batch.ndim
    if missing <= 0:
        return batch
    return reshape_operation.bind(batch, shape=(len(batch), *[1] * missing, *batch.shape[1:]))


def _batch_reshape(call: BatchedCall, shape: Shape) -> Numeric:
    shape = make_placeholder(call.get_example_shape(0)).reshape(shape).shape  # Resolves -1.
    return call.op.bind(*call.args, shape=(call.size, *shape))


# fmt: off
reshape_operation = _define_view("reshape", lambda x, shape: x.reshape(shape),
    lambda g, out, x, shape: g.reshape(get_shape(x)), _batch_reshape)
transpose_operation = _define_view("transpose", lambda x, axes: x.transpose(axes),
    lambda g, out, x, axes: g.transpose([axes.index(i) for i in range(len(axes))]),
    lambda call, axes: call.op.bind(*call.args, axes=(0, *[axis + 1 for axis in axes])))
# The backward pass sums every cotangent to its input's shape, so this VJP has nothing to do.
broadcast_operation = _define_view("broadcast_to", _broadcast_array, lambda g, out, x, shape: g,
    lambda call, shape: call.op.bind(pad_rank(call.args[0], len(shape)), shape=(call.size, *shape)))
# fmt: on


def _to_shape(shape: int | Iterable[int]) -> Shape:
    sizes: Numeric = shape if type(shape) is tuple or np.iterable(shape) else [shape]
    return tuple(map(operator.index, sizes))


@preserve_operand_type
def reshape(x: ArrayLike, shape: int | Iterable[int], *more: int) -> Numeric:
    """Return the elements of `x`, in C order, with a new shape.

    Args:
        x: The input.
        shape: The new shape, or its first size. One size may be -1, which is inferred.
        *more: The remaining sizes, as in `x.reshape(2, 3)`.
    """
    return reshape_operation(x, shape=_to_shape(shape) + more)


@preserve_operand_type
def ravel(x: ArrayLike) -> Numeric:
    """Return the elements of `x`, in C order, as a vector.

    Args:
        x: The input, of any shape.
    """
    return reshape_operation(x, shape=(-1,))


@preserve_operand_type
def transpose(x: ArrayLike, axes: Axes = None, *more: int) -> Numeric:
    """Return `x` with its axes permuted.

    Args:
        x: The input.
        axes: The new order of all axes, or its first entry. None reverses the axes.
        *more: The remaining axes, as in `x.transpose(2, 0, 1)`.

    Raises:
        ValueError: For two separate axes, where PyTorch and NumPy disagree. Use `swapaxes`.
    """
    x = as_operand(x)
    ndim = len(get_shape(x))
    if axes is None:
        return transpose_operation(x, axes=tuple(range(ndim - 1, -1, -1)))
    order = _to_shape(axes) + more
    # PyTorch swaps two separate axes. NumPy agrees only for (1, 0) on a matrix.
    if len(more) == 1 and (ndim != 2 or normalize_axis_tuple(order, ndim) != (1, 0)):
        raise ValueError(
            f"transpose{order} does not swap two axes as in PyTorch: use swapaxes{order}, or "
            f"pass the new order of all {ndim} axes as one tuple"
        )
    return transpose_operation(x, axes=normalize_axis_tuple(order, ndim))


@preserve_operand_type
def swapaxes(x: ArrayLike, axis1: int, axis2: int) -> Numeric:
    """Return `x` with two axes exchanged.

    Args:
        x: The input.
        axis1, axis2: The axes to exchange. Negative values count from the end.
    """
    x = as_operand(x)
    order = list(range(len(get_shape(x))))
    first, second = (normalize_axis_index(axis, len(order)) for axis in (axis1, axis2))
    order[first], order[second] = second, first
    return transpose_operation(x, axes=tuple(order))


def move_axis(x: Numeric, source: int, destination: int) -> Numeric:
    """As `np.moveaxis`, for one axis and non-negative indices."""
    if source == destination:
        return x
    order = [axis for axis in range(x.ndim) if axis != source]
    order.insert(destination, source)
    return transpose_operation.bind(x, axes=tuple(order))


@preserve_operand_type
def squeeze(x: ArrayLike, axis: int | Shape | None = None) -> Numeric:
    """Return `x` without axes of size 1.

    Args:
        x: The input.
        axis: The axis or axes to remove. None removes every axis of size 1.
    """
    x = as_operand(x)
    return reshape_operation(x, shape=make_placeholder(get_shape(x)).squeeze(axis).shape)


@preserve_operand_type
def expand_dims(x: ArrayLike, axis: int | Shape) -> Numeric:
    """Return `x` with new axes of size 1.

    Args:
        x: The input.
        axis: The position of each new axis in the result.
    """
    x = as_operand(x)
    return reshape_operation(x, shape=np.expand_dims(make_placeholder(get_shape(x)), axis).shape)


@preserve_operand_type
def broadcast_to(x: ArrayLike, shape: int | Iterable[int]) -> Numeric:
    """Return `x` broadcast to `shape`. The gradient is summed over the repeated elements.

    Args:
        x: The input.
        shape: The shape of the result.
    """
    return broadcast_operation(x, shape=_to_shape(shape))


def broadcast_like(x: Numeric, like: Numeric) -> Numeric:
    """Return `x` with the dtype and the shape of the array or tensor `like`."""
    if is_weak_scalar(x) or x.dtype != like.dtype:
        x = astype_operation(x, dtype=like.dtype)
    if x.shape == like.shape:
        return x
    return (
        broadcast_operation(x, shape=like.shape)
        if isinstance(x, Operand)
        else _broadcast_array(x, like.shape)
    )
