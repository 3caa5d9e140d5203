"""The type of an operation's result, from its declaration. Nothing here runs a kernel."""

from collections.abc import Sequence

import numpy as np

from autograd.core.array_type import ArrayType, promote_dtypes, promote_to_float
from autograd.core.arrays import BOOL, Shape
from autograd.core.operands import Params
from autograd.core.operation import Operation
from autograd.core.traits import Category


def infer_result_type(
    op: Operation, types: Sequence[ArrayType], params: Params
) -> ArrayType | None:
    """Return the result type of `op` on `types`, or None if it declares no type rule."""
    if op.infer_type is not None:
        return op.infer_type(*types, **params)
    if op.category is Category.ELEMENTWISE:
        return _infer_elementwise_type(op, types)
    if op.category is Category.NORMALIZATION:
        return ArrayType(types[0].shape, promote_to_float(types[0]))
    if op.category is Category.REDUCTION:
        shape = get_reduced_shape(types[0].shape, params["axes"], params["keepdims"])
        return ArrayType(shape, promote_to_float(types[0]))
    return None


def broadcast_shapes(types: Sequence[ArrayType]) -> Shape:
    """Return the shape that operands of `types` broadcast to."""
    shapes = {t.shape for t in types} - {()}
    return (
        np.broadcast_shapes(*[t.shape for t in types])
        if len(shapes) > 1
        else min(shapes, default=())
    )


def _infer_elementwise_type(op: Operation, types: Sequence[ArrayType]) -> ArrayType:
    shape, is_weak_scalar = broadcast_shapes(types), all(t.is_weak_scalar for t in types)
    if op.accepts_masks:  # A condition, which has no VJP, does not affect the dtype.
        types = [t for t, vjp in zip(types, op.vjps, strict=True) if vjp is not None]
    dtype = (promote_dtypes if op.accepts_integers else promote_to_float)(*types)
    return ArrayType(shape, dtype, is_weak_scalar)


def infer_predicate_type(*types: ArrayType) -> ArrayType:
    """Return the result type of a comparison or a logical operation on `types`."""
    return ArrayType(broadcast_shapes(types), BOOL, all(t.is_weak_scalar for t in types))


def get_reduced_shape(shape: Shape, axes: Shape, keepdims: bool) -> Shape:
    """Return `shape` without `axes`, or with size 1 along them if `keepdims`."""
    if keepdims:
        return tuple([1 if axis in axes else size for axis, size in enumerate(shape)])
    return tuple([size for axis, size in enumerate(shape) if axis not in axes])
