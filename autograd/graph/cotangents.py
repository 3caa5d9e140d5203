"""Computes one input's cotangent from payloads, and reduces it to the shape of that input."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy import ndarray  # Python is slow to look up `np.ndarray`.

from autograd.core import eager_jit
from autograd.core.arrays import Array, Numeric, Shape, get_shape
from autograd.core.operands import NO_PARAMS, Params, is_weak_scalar
from autograd.core.operation import Operation
from autograd.ops import elementwise as ew
from autograd.ops.multi_result import MultiResult
from autograd.ops.shapes import broadcast_like, broadcast_to, to_weak_scalar
from autograd.ops.summation import sum_array

MAX_SMALL_ARRAY_SIZE = 4096

_apply_plain_vjp = Operation.apply_vjp  # Read before `install_fast_paths` replaces it.
_get_ones = lru_cache(16)(np.ones)


def apply_vjp(
    op: Operation, index: int, g: Numeric, out: Numeric, inputs: Sequence[Numeric], params: Params
) -> Numeric:
    """Return the cotangent of `inputs[index]`, given `g` for `out`. None if it has no VJP.

    This is `Operation.apply_vjp`, with a fused native kernel for large arrays.
    """
    if op.is_elementwise and type(g) is ndarray and g.size > MAX_SMALL_ARRAY_SIZE:
        return _apply_large_vjp(op, index, g, out, inputs)
    if op.variadic_vjp is not None:
        return op.variadic_vjp(index, g, out, inputs, **params)
    if (vjp := op.vjps[index]) is not None:  # Inlined, since this runs for every edge.
        try:
            if len(inputs) == 2 and not params:
                return vjp(g, out, inputs[0], inputs[1])
            return vjp(g, out, *inputs, **params)
        except ZeroDivisionError, OverflowError:
            pass  # The plain method repeats the call with NumPy's scalars.
    return _apply_plain_vjp(op, index, g, out, inputs, params)


def _apply_large_vjp(
    op: Operation, index: int, g: Array, out: Numeric, inputs: Sequence[Numeric]
) -> Numeric:
    # The cotangent of a sum's input is one broadcast number, so compute with that number alone.
    compact_g = g if any(g.strides) else g.flat[0]
    has_arithmetic = op.vjps and op.vjps[index] and op is not ew.add
    compute = _compute_fused_cotangent if has_arithmetic else _compute_cotangent
    cotangent = compute(out, compact_g, op, index, *inputs)
    if cotangent is None or get_shape(cotangent) == g.shape:
        return cotangent
    return broadcast_to(cotangent, np.broadcast_shapes(g.shape, get_shape(cotangent)))


def _compute_cotangent(
    out: Numeric, g: Numeric, op: Operation, index: int, *inputs: Numeric
) -> Numeric:
    return _apply_plain_vjp(op, index, g, out, inputs, NO_PARAMS)


_compute_fused_cotangent = eager_jit.compile_after_warmup(_compute_cotangent)


def sum_to_shape(cotangent: Numeric, like: Numeric) -> Numeric:
    """Give `cotangent` the shape and dtype of the input `like`: sum broadcast axes, then cast."""
    if type(cotangent) is type(like) is ndarray:
        actual_shape, shape = cotangent.shape, like.shape
        if cotangent.dtype is like.dtype or cotangent.dtype == like.dtype:
            if actual_shape == shape:
                return cotangent
            if not actual_shape:  # The cotangent of a sum.
                return broadcast_like(cotangent, like)
            if shape and actual_shape[1:] == shape:
                return _sum_rows(cotangent)  # A bias, which was added to every row.
    elif type(cotangent) is float:
        is_scalar = type(like) is float or is_weak_scalar(like)
        return cotangent if is_scalar else broadcast_like(cotangent, like)
    elif type(cotangent) is MultiResult:
        return cotangent
    shape = get_shape(like)
    # A cotangent with fewer axes than its input is constant along them, and is broadcast below.
    if cotangent.shape != shape and len(cotangent.shape) >= len(shape):
        cotangent = _unbroadcast(cotangent, shape)
    if not is_weak_scalar(like):
        return broadcast_like(cotangent, like)
    return cotangent if is_weak_scalar(cotangent) else to_weak_scalar(cotangent)


def _sum_rows(x: Array) -> Numeric:
    if x.ndim == 2 and x.size < MAX_SMALL_ARRAY_SIZE:  # A product is three times as fast as a sum.
        return _get_ones(len(x), x.dtype).dot(x)
    return sum_array(x, (0,))


def _unbroadcast(cotangent: Numeric, shape: Shape) -> Numeric:
    """Sum over the axes that broadcasting prepended to `shape`, and over those that it expanded."""
    prepended_count = len(cotangent.shape) - len(shape)
    if prepended_count:
        cotangent = sum_array(cotangent, tuple(range(prepended_count)))
    if cotangent.shape == shape:
        return cotangent
    axes = [axis for axis, size in enumerate(cotangent.shape) if size != 1 and shape[axis] == 1]
    return sum_array(cotangent, tuple(axes), keepdims=True) if axes else cotangent
