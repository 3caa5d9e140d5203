"""Rewrites applied as each operation is traced, so that the back end sees fewer operations.

Each takes an operation's arguments, and returns an equivalent result or None to keep the operation.
"""

from collections.abc import Sequence

import numpy as np

from autograd.compiler.passes.contractions import CONTRACTION_REWRITES
from autograd.core.arrays import Array, DType, Numeric, Shape, get_shape
from autograd.core.operation import Operation
from autograd.core.traits import Function
from autograd.ops import elementwise as ew
from autograd.ops import kernels, reductions, shapes
from autograd.ops.checks import require
from autograd.ops.indexing import (
    Key,
    KeyPlaceholder,
    SparseGradient,
    index_operation,
    scatter,
    scatter_operation,
)
from autograd.tracing.tracer import Tracer


def _keeps_type(x: Numeric, scalar: Numeric) -> bool:
    """Return whether `x` is a tracer whose type is unchanged by promotion with `scalar`."""
    if not isinstance(x, Tracer) or x.dtype.kind != "f":
        return False
    return type(scalar) is float or (not x.is_weak_scalar and scalar.dtype <= x.dtype)


def _elide_reshape(x: Numeric, shape: Shape) -> Numeric | None:
    return x if not x.is_weak_scalar and shape == x.shape else None


def _elide_transpose(x: Numeric, axes: tuple[int, ...]) -> Numeric | None:
    return x if not x.is_weak_scalar and axes == tuple(range(x.ndim)) else None


def _elide_astype(x: Numeric, dtype: DType) -> Numeric | None:
    return x if not x.is_weak_scalar and x.dtype == dtype else None


def _elide_mul_by_one(a: Numeric, b: Numeric) -> Numeric | None:
    for factor, other in (a, b), (b, a):
        is_one = issubclass(type(factor), (float, np.floating)) and factor == 1.0
        if is_one and _keeps_type(other, factor):
            return other
    return None


def _is_constant_false(condition: Numeric) -> bool:
    return not isinstance(condition, Tracer) and not np.any(condition)


def _fold_logical_and(a: Numeric, b: Numeric) -> Numeric | None:
    if not (_is_constant_false(a) or _is_constant_false(b)):
        return None
    shape = np.broadcast_shapes(get_shape(a), get_shape(b))
    return np.broadcast_to(False, shape) if shape else False


def _fold_select(condition: Numeric, a: Numeric, b: Numeric) -> Numeric | None:
    selects_b = (
        _is_constant_false(condition) and type(a) is float and get_shape(condition) == get_shape(b)
    )
    return b if selects_b and _keeps_type(b, a) else None


def _expand_power(base: Numeric, exponent: Numeric) -> Numeric | None:
    is_expandable = type(exponent) is float and exponent in (0.5, 1.0, 2.0, 3.0, 4.0)
    return kernels.power(base, exponent) if is_expandable and base.dtype.kind == "f" else None


def _elide_reduction(x: Numeric, axes: tuple[int, ...], keepdims: bool) -> Numeric | None:
    if x.dtype.kind != "f" or any(x.shape[axis] != 1 for axis in axes):
        return None
    return shapes.reshape(x, x.shape) if keepdims else shapes.squeeze(x, axes)


def _elide_sum(x: Numeric, axes: tuple[int, ...], keepdims: bool) -> Numeric | None:
    squeezed = _elide_reduction(x, axes, keepdims)
    # A sum starts from 0.0, so -0.0 loses its sign.
    return None if squeezed is None else squeezed + 0.0


def _make_index_error(is_valid: Array, index: Numeric, size: float) -> Exception:
    invalid = np.asarray(index)[~is_valid].flat[0]
    return IndexError(
        f"index {invalid:.15g} does not fit an axis of size {size:.0f}: "
        f"it must be a whole number from {-size:.0f} to {size - 1:.0f}"
    )


def _has_constant_indices(key: Key) -> bool:
    """Return whether `key` holds only integer arrays, at least one of them constant."""
    arrays = [entry for entry in key if entry is not KeyPlaceholder.OPERAND]
    return bool(arrays) and all(
        isinstance(entry, np.ndarray) and entry.dtype.kind == "i" for entry in arrays
    )


def _to_gather_key(key: Key, indices: Sequence[Numeric]) -> tuple[Key, list[Numeric]]:
    if not _has_constant_indices(key):
        return key, list(indices)
    traced_indices = iter(indices)
    arrays = [
        next(traced_indices) if entry is KeyPlaceholder.OPERAND else entry.astype(float)
        for entry in key
    ]
    return (KeyPlaceholder.OPERAND,) * len(key), arrays


def _index_to_gather(x: Numeric, *indices: Numeric, key: Key) -> Numeric | None:
    if not _has_constant_indices(key):
        return None
    key, arrays = _to_gather_key(key, indices)
    return index_operation.bind(x, *arrays, key=key)


def _scatter_to_gather_keys(
    *inputs: Numeric, keys: Sequence[Key], spans: Sequence[tuple[int, int]], shape: Shape
) -> Numeric | None:
    if not any(map(_has_constant_indices, keys)):
        return None
    parts = zip(inputs, keys, spans, strict=False)
    return scatter(
        [SparseGradient(g, *_to_gather_key(key, inputs[slice(*span)])) for g, key, span in parts],
        shape,
    )


def check_indices(shape: Shape, indices: Sequence[Numeric]) -> None:
    """Trace a check that `indices` are integers within the leading axes of `shape`."""
    for size, index in zip(map(float, shape), indices, strict=False):
        is_valid = (index == ew.floor(index)) & (index >= -size) & (index < size)
        require(is_valid, _make_index_error, index, size)


REWRITES: dict[Operation, Function] = {
    shapes.reshape_operation: _elide_reshape,
    shapes.broadcast_operation: _elide_reshape,
    shapes.transpose_operation: _elide_transpose,
    shapes.astype_operation: _elide_astype,
    ew.mul: _elide_mul_by_one,
    ew.logical_and: _fold_logical_and,
    ew.select: _fold_select,
    ew.power: _expand_power,
    **CONTRACTION_REWRITES,
    index_operation: _index_to_gather,
    scatter_operation: _scatter_to_gather_keys,
    reductions.sum_operation: _elide_sum,
    reductions.max_operation: _elide_reduction,
    reductions.min_operation: _elide_reduction,
    reductions.prod_operation: _elide_reduction,
}
