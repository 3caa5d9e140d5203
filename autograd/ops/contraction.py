"""`dot_general`: the sum of products that the compiler rewrites every other contraction to."""

import math
from functools import partial

import numpy as np

from autograd.core.array_type import ArrayType, promote_to_float
from autograd.core.arrays import Numeric, Shape, get_shape
from autograd.core.batching import BatchedCall
from autograd.core.operation import Operation, define
from autograd.core.traits import Category
from autograd.ops.shapes import move_axis, transpose_operation

# Axes of `lhs`, and the axes of `rhs` that they pair with.
type AxisPairs = tuple[Shape, Shape]


def get_free_axes(rank: int, contracting_axes: Shape, batch_axes: Shape) -> Shape:
    """Return the axes of an operand of `rank` that are neither contracted nor batch axes."""
    return tuple([axis for axis in range(rank) if axis not in (*contracting_axes, *batch_axes)])


def get_sizes(shape: Shape, axes: Shape) -> Shape:
    """Return the sizes of `shape` along `axes`."""
    return tuple([shape[axis] for axis in axes])


def _infer_shape(
    lhs_shape: Shape, rhs_shape: Shape, contracting_axes: AxisPairs, batch_axes: AxisPairs
) -> Shape:
    """Return the result's shape: the batch axes, the free axes of `lhs`, then those of `rhs`.

    Raises:
        ValueError: If an axis is repeated or out of range, or paired axes differ in size.
    """
    paired_sizes = []
    free_sizes: list[int] = []
    operands = zip((lhs_shape, rhs_shape), contracting_axes, batch_axes, strict=True)
    for shape, contracting, batch in operands:
        free = get_free_axes(len(shape), contracting, batch)
        if len(free) + len(contracting) + len(batch) != len(shape):
            raise ValueError(
                f"dot_general expected distinct axes of shape {shape}, got contracting axes "
                f"{contracting} and batch axes {batch}"
            )
        paired_sizes.append((get_sizes(shape, contracting), get_sizes(shape, batch)))
        free_sizes += get_sizes(shape, free)
    if paired_sizes[0] != paired_sizes[1]:
        raise ValueError(
            f"dot_general expected paired axes of equal sizes, got shapes {lhs_shape} and "
            f"{rhs_shape} with contracting_axes={contracting_axes} and batch_axes={batch_axes}"
        )
    return (*get_sizes(lhs_shape, batch_axes[0]), *free_sizes)


def _infer_type(
    lhs: ArrayType, rhs: ArrayType, contracting_axes: AxisPairs, batch_axes: AxisPairs
) -> ArrayType:
    shape = _infer_shape(lhs.shape, rhs.shape, contracting_axes, batch_axes)
    return ArrayType(shape, promote_to_float(*[ArrayType(t.shape, t.dtype) for t in (lhs, rhs)]))


def _compute_dot_general(
    lhs: Numeric, rhs: Numeric, contracting_axes: AxisPairs, batch_axes: AxisPairs
) -> Numeric:
    lhs, rhs = np.asarray(lhs), np.asarray(rhs)
    shape = _infer_shape(lhs.shape, rhs.shape, contracting_axes, batch_axes)
    matrices = []
    for x, contracting, batch in zip((lhs, rhs), contracting_axes, batch_axes, strict=True):
        free = get_free_axes(x.ndim, contracting, batch)
        sizes = [math.prod(get_sizes(x.shape, axes)) for axes in (free, contracting)]
        x = x.transpose((*batch, *free, *contracting))
        matrices.append(x.reshape((*x.shape[: len(batch)], *sizes)))
    return (matrices[0] @ matrices[1].mT).reshape(shape)[()]


def _compute_vjp(
    index: int,
    g: Numeric,
    out: Numeric,
    lhs: Numeric,
    rhs: Numeric,
    contracting_axes: AxisPairs,
    batch_axes: AxisPairs,
) -> Numeric:
    """Contract `g` with the other operand along its free axes, then restore the axis order."""
    operands, other = (lhs, rhs), 1 - index
    ranks = [len(get_shape(x)) for x in operands]
    free_axes = list(map(get_free_axes, ranks, contracting_axes, batch_axes, strict=True))
    batch_rank = len(batch_axes[0])
    start = batch_rank + (len(free_axes[0]) if other else 0)
    cotangent = dot_general(
        g,
        operands[other],
        contracting_axes=(tuple(range(start, start + len(free_axes[other]))), free_axes[other]),
        batch_axes=(tuple(range(batch_rank)), batch_axes[other]),
    )
    pairs = sorted(zip(contracting_axes[other], contracting_axes[index], strict=True))
    order = [*batch_axes[index], *free_axes[index], *(axis for _, axis in pairs)]
    if order == sorted(order):
        return cotangent
    return transpose_operation(cotangent, axes=tuple(map(order.index, range(len(order)))))


def _batch_dot_general(
    call: BatchedCall, contracting_axes: AxisPairs, batch_axes: AxisPairs
) -> Numeric:
    def shift(pairs: AxisPairs) -> AxisPairs:
        lhs_axes, rhs_axes = (
            tuple([axis + is_batched for axis in axes])
            for axes, is_batched in zip(pairs, call.is_batched, strict=True)
        )
        return lhs_axes, rhs_axes

    lhs_batch, rhs_batch = shift(batch_axes)
    bind = partial(dot_general, *call.args, contracting_axes=shift(contracting_axes))
    if all(call.is_batched):
        return bind(batch_axes=((0, *lhs_batch), (0, *rhs_batch)))
    # The new axis is the first free axis of the operand that has it.
    lhs_kept_rank = len(call.get_example_shape(0)) - len(contracting_axes[0])
    axis = len(lhs_batch) if call.is_batched[0] else lhs_kept_rank
    return move_axis(bind(batch_axes=(lhs_batch, rhs_batch)), axis, 0)


dot_general: Operation = define(
    "dot_general",
    _compute_dot_general,
    partial(_compute_vjp, 0),
    partial(_compute_vjp, 1),
    category=Category.CONTRACTION,
    infer_type=_infer_type,
    batch=_batch_dot_general,
    is_multilinear=True,
    doc="""Return the products of `lhs` and `rhs`, summed along `contracting_axes`, as in JAX.

    `contracting_axes` and `batch_axes` are each a tuple of axes of `lhs` and a tuple of the axes
    of `rhs` that they pair with. The result has the batch axes, then the free axes of each operand.
    """,
)
