"""The implementation of each NumPy function and ufunc that nodes and tracers support."""

import math
from functools import partial

import numpy as np

from autograd.core.operands import Operand
from autograd.core.traits import Function
from autograd.numpy_api import array_manipulation as manipulation
from autograd.numpy_api import functions
from autograd.numpy_api.array_manipulation import apply_as_gather
from autograd.ops import elementwise as ew
from autograd.ops import linalg, reductions, shapes, sorting
from autograd.ops.elementwise.definition import UFUNC_OPERATIONS


def _combine_masks(operation: Function, *masks: object) -> object:
    if any(isinstance(mask, Operand) and mask.is_node for mask in masks):
        raise TypeError("& and | take masks, but a node holds floats: compare it, as in t != 0")
    return operation(*masks)


# An elementwise operation needs no row here: its declaration registers its ufunc.
UFUNCS: dict[np.ufunc, Function] = {
    **UFUNC_OPERATIONS,
    np.matmul: linalg.matmul,
    np.positive: shapes.identity,
    np.fabs: ew.absolute,
    np.bitwise_and: partial(_combine_masks, ew.logical_and),
    np.bitwise_or: partial(_combine_masks, ew.logical_or),
    np.greater: lambda a, b: ew.less(b, a),
    np.greater_equal: lambda a, b: ew.less_equal(b, a),
    np.logical_not: lambda x: ew.equal(x, 0.0),
    np.isnan: lambda x: ew.not_equal(x, x),
    np.isinf: lambda x: ew.equal(abs(x), math.inf),
    np.isfinite: lambda x: ew.less(abs(x), math.inf),
    np.square: lambda x: ew.power(x, 2.0),
    np.reciprocal: lambda x: ew.div(1.0, x),
    np.ceil: lambda x: -ew.floor(-x),
    np.exp2: lambda x: ew.power(2.0, x),
    **dict.fromkeys([np.deg2rad, np.radians], lambda x: x * (math.pi / 180)),
    **dict.fromkeys([np.rad2deg, np.degrees], lambda x: x * (180 / math.pi)),
}

# `ufunc.reduce` for each ufunc.
REDUCERS: dict[np.ufunc, Function] = {
    np.add: reductions.sum,
    np.multiply: reductions.prod,
    np.maximum: reductions.max,
    np.minimum: reductions.min,
    np.logaddexp: reductions.logsumexp,
}

FUNCTIONS: dict[object, Function] = {
    # Reductions and elementwise functions.
    np.sum: reductions.sum,
    np.mean: reductions.mean,
    np.prod: reductions.prod,
    np.max: reductions.max,
    np.amax: reductions.max,
    np.min: reductions.min,
    np.amin: reductions.min,
    np.var: reductions.var,
    np.std: reductions.std,
    np.cumsum: reductions.cumsum,
    np.average: functions.average,
    np.linalg.norm: reductions.norm,
    np.where: ew.where,
    np.clip: functions.clip,
    np.polyval: functions.polyval,
    # Linear algebra.
    np.dot: linalg.dot,
    np.vdot: functions.vdot,
    np.inner: functions.inner,
    np.outer: linalg.outer,
    np.tensordot: functions.tensordot,
    np.einsum: linalg.einsum,
    np.trace: functions.trace,
    np.linalg.solve: linalg.solve,
    np.linalg.slogdet: linalg.slogdet,
    np.linalg.inv: lambda a: linalg.inv(a),
    np.linalg.matmul: lambda a, b: linalg.matmul(a, b),
    # Shapes.
    np.reshape: shapes.reshape,
    np.ravel: shapes.ravel,
    np.transpose: shapes.transpose,
    np.swapaxes: shapes.swapaxes,
    np.moveaxis: manipulation.moveaxis,
    np.squeeze: shapes.squeeze,
    np.expand_dims: shapes.expand_dims,
    np.broadcast_to: shapes.broadcast_to,
    np.astype: shapes.astype,
    np.concatenate: shapes.concatenate,
    np.stack: shapes.stack,
    np.hstack: manipulation.hstack,
    np.vstack: manipulation.vstack,
    np.column_stack: manipulation.column_stack,
    np.append: lambda x, values, axis=None: shapes.concatenate([x, values], axis),
    np.atleast_1d: lambda x: manipulation.ensure_ndim(x, 1),
    np.atleast_2d: lambda x: manipulation.ensure_ndim(x, 2),
    np.matrix_transpose: lambda x: x.mT,
    np.copy: lambda x: shapes.identity(x),
    # Selections.
    np.flip: manipulation.flip,
    np.diff: functions.diff,
    np.take: manipulation.take,
    np.take_along_axis: manipulation.take_along_axis,
    np.sort: manipulation.sort,
    np.diag: manipulation.diag,
    np.diagonal: manipulation.diagonal,
    np.pad: manipulation.pad,
    np.repeat: manipulation.repeat,
    np.tile: lambda x, reps: apply_as_gather(np.tile, x, reps),
    np.roll: lambda x, shift, axis=None: apply_as_gather(np.roll, x, shift, axis),
    np.split: lambda x, sections, axis=0: apply_as_gather(np.split, x, sections, axis),
    np.array_split: lambda x, sections, axis=0: apply_as_gather(np.array_split, x, sections, axis),
    np.tril: lambda x, k=0: manipulation.mask_triangle(np.tril, x, k),
    np.triu: lambda x, k=0: manipulation.mask_triangle(np.triu, x, k),
    # These return plain numbers and arrays.
    np.argmax: lambda x, axis=None, keepdims=False: sorting.argmax(x, axis=axis, keepdims=keepdims),
    np.argmin: lambda x, axis=None, keepdims=False: sorting.argmin(x, axis=axis, keepdims=keepdims),
    np.argsort: lambda x, axis=-1: sorting.argsort(x, axis=axis),
    np.isclose: functions.isclose,
    np.allclose: lambda a, b, rtol=1e-5, atol=1e-8: bool(
        np.all(functions.isclose(a, b, rtol, atol))
    ),
    np.shape: lambda x: x.shape,
    np.ndim: lambda x: x.ndim,
    np.size: functions.count_elements,
    np.zeros_like: lambda x, dtype=None, shape=None: functions.full_like(x, 0, dtype, shape),
    np.ones_like: lambda x, dtype=None, shape=None: functions.full_like(x, 1, dtype, shape),
    np.full_like: functions.full_like,
}
