"""Operations that return indices. They have no derivative, so their results are not nodes."""

import math

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from autograd.core.array_type import ArrayType
from autograd.core.arrays import Numeric
from autograd.core.batching import BatchedCall
from autograd.core.operation import Operation, define
from autograd.core.traits import Function
from autograd.core.type_rules import get_reduced_shape
from autograd.ops.shapes import reshape_operation

_INDEX_DTYPE = np.dtype(np.intp)


def _infer_arg_extremum_type(x: ArrayType, axis: int | None, keepdims: bool) -> ArrayType:
    ndim = len(x.shape)
    axes = tuple(range(ndim)) if axis is None else (normalize_axis_index(axis, ndim),)
    return ArrayType(get_reduced_shape(x.shape, axes, keepdims), _INDEX_DTYPE)


def _infer_argsort_type(x: ArrayType, axis: int | None) -> ArrayType:
    return ArrayType((x.size,) if axis is None or not x.shape else x.shape, _INDEX_DTYPE)


def _batch_along_axis(call: BatchedCall, axis: int | None, **params: bool) -> Numeric:
    shape = call.get_example_shape(0)
    if axis is not None and shape:
        return call.op.bind(*call.args, axis=normalize_axis_index(axis, len(shape)) + 1, **params)
    rows = reshape_operation.bind(*call.args, shape=(call.size, math.prod(shape)))
    result = call.op.bind(rows, axis=1, **params)
    if params.get("keepdims"):
        return reshape_operation.bind(result, shape=(call.size, *[1] * len(shape)))
    return result


def _define_index_operation(name: str, kernel: Function, infer_type: Function) -> Operation:
    return define(
        name, kernel, infer_type=infer_type, batch=_batch_along_axis, accepts_integers=True
    )


argmax = _define_index_operation("argmax", np.argmax, _infer_arg_extremum_type)
argmin = _define_index_operation("argmin", np.argmin, _infer_arg_extremum_type)
argsort = _define_index_operation(
    "argsort", lambda x, axis: np.argsort(x, axis, kind="stable"), _infer_argsort_type
)
