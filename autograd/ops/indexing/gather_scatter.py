"""`index`, which reads elements, and its transpose `scatter`, which adds elements into zeros."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from autograd.core import eager_jit
from autograd.core.array_type import ArrayType, make_placeholder
from autograd.core.arrays import Array, Numeric, Shape, get_shape
from autograd.core.batching import BatchedCall
from autograd.core.operands import Operand
from autograd.core.operation import define
from autograd.core.traits import Category
from autograd.ops.indexing.batching import batch_key, permute_leading_axes
from autograd.ops.indexing.keys import (
    Key,
    KeyPlaceholder,
    copy_key_entry,
    fill_placeholders,
    has_python_bounds,
)
from autograd.ops.shapes import broadcast_batch


class SparseGradient(NamedTuple):
    """A gradient that is `g` at `key` and zero elsewhere. `indices` fill the key's placeholders.

    The backward pass collects all the sparse gradients of one tensor and fills a single array, so
    reading many rows of a large tensor costs time in proportion to the rows read.
    """

    g: Numeric
    key: Key
    indices: Sequence[Numeric] = ()


def _add_at(total: Array, key: Key, g: Numeric) -> None:
    if ndarray not in map(type, key):
        region = total[key]
        if type(region) is ndarray and region.base is total:
            region += g  # Half the work of the line below, which copies the sum back over itself.
        else:
            total[key] += g
    elif len(key) == 1 and key[0].dtype.kind != "b" and total.ndim > 1:
        eager_jit.add_rows(total.reshape(len(total), total[:1].size), key[0].reshape(-1), g)
    else:
        np.add.at(total, key, g)  # Unlike +=, this counts an index each time that it appears.


def _scatter_arrays(
    *inputs: Numeric, keys: Sequence[Key], spans: Sequence[Shape], shape: Shape
) -> Array:
    # A single element's gradient may have become a plain float, which has no dtype.
    total = np.zeros(shape, next(g for g in inputs if type(g) is not float).dtype)
    for g, key, (start, stop) in zip(inputs, keys, spans, strict=False):
        _add_at(total, key if start == stop else fill_placeholders(key, inputs[start:stop]), g)
    return total


def _compute_scatter_vjp(
    i: int,
    g: Numeric,
    out: Numeric,
    inputs: Numeric,
    keys: Sequence[Key],
    spans: Sequence[Shape],
    shape: Shape,
) -> Numeric:
    return index_operation.bind(g, *inputs[slice(*spans[i])], key=keys[i])


def _infer_index_type(x: ArrayType, *indices: ArrayType, key: Key) -> ArrayType:
    zeros = [np.broadcast_to(np.intp(0), index.shape) for index in indices]
    return ArrayType(make_placeholder(x.shape)[fill_placeholders(key, zeros)].shape, x.dtype)


def _infer_scatter_type(*inputs: ArrayType, shape: Shape, **params: object) -> ArrayType:
    return ArrayType(shape, next(x.dtype for x in inputs if not x.is_weak_scalar))


def _batch_index(call: BatchedCall, key: Key) -> Numeric:
    x, *indices = call.args
    size = call.size if call.is_batched[0] else None
    shape = call.get_example_shape(0)
    key, indices, order = batch_key(key, shape, indices, call.is_batched[1:], size)
    return permute_leading_axes(call.op.bind(x, *indices, key=key), order)


def _batch_scatter(
    call: BatchedCall, keys: Sequence[Key], spans: Sequence[Shape], shape: Shape
) -> Numeric:
    parts = []
    for g, is_batched, key, span in zip(call.args, call.is_batched, keys, spans, strict=False):
        operands = call.args[slice(*span)], call.is_batched[slice(*span)]
        key, indices, order = batch_key(key, shape, *operands, call.size)
        g = g if is_batched else broadcast_batch(g, call.size)
        g = permute_leading_axes(g, np.argsort(order).tolist())
        parts.append(SparseGradient(g, key, indices))
    return scatter(parts, (call.size, *shape))


index_operation = define(
    "index",
    lambda x, *indices, key: x[fill_placeholders(key, indices) if indices else key],
    variadic_vjp=lambda i, g, out, inputs, key: None if i else SparseGradient(g, key, inputs[1:]),
    category=Category.VIEW,
    infer_type=_infer_index_type,
    batch=_batch_index,
    is_linear=True,
    accepts_integers=True,
)
scatter_operation = define(
    "scatter",
    _scatter_arrays,
    variadic_vjp=_compute_scatter_vjp,
    category=Category.ASSEMBLY,
    infer_type=_infer_scatter_type,
    batch=_batch_scatter,
    accepts_integers=True,
)


def scatter(parts: Sequence[SparseGradient], shape: Shape) -> Numeric:
    """Return the sum of `parts` as a dense array of this `shape`."""
    for part in parts:
        if type(part.g) is not ndarray or part.indices:
            break
    else:
        total = np.zeros(shape, parts[0].g.dtype)  # Plain arrays need no operation to record.
        for g, key, _ in parts:
            _add_at(total, key, g)
        return total
    inputs, spans = [part.g for part in parts], []
    for part in parts:
        spans.append((len(inputs), len(inputs) + len(part.indices)))
        inputs += part.indices
    return scatter_operation.bind(
        *inputs, keys=tuple([p.key for p in parts]), spans=tuple(spans), shape=shape
    )


def index(x: Numeric, key: object) -> Numeric:
    """Return `x[key]`.

    Args:
        x: A tensor or a tracer. It may be a plain array if `key` is a tuple.
        key: Any key that NumPy accepts. Integer index arrays may be tracers.

    Raises:
        TypeError: If `key` holds a node or a traced mask.
    """
    if type(key) is int or (type(key) is slice and has_python_bounds(key)):  # The most common keys.
        return x.apply_operation(index_operation, (x,), {"key": (key,)})
    entries: list[object] = []
    indices = []
    for entry in key if isinstance(key, tuple) else (key,):
        if not isinstance(entry, Operand):
            entries.append(copy_key_entry(entry))
        elif entry.is_node:
            raise TypeError("a node cannot be an index: use an integer array, t.data.astype(int)")
        elif entry.dtype.kind == "b":
            raise TypeError(
                "a compiled function cannot index with a computed mask, since the result's shape "
                "would change from call to call: use where(mask, x, 0)"
            )
        else:
            entries.append(KeyPlaceholder.OPERAND)
            indices.append(entry)
    return index_operation.bind(x, *indices, key=tuple(entries))


def to_dense(cotangent: Numeric, like: Numeric) -> Numeric:
    """Return `cotangent`, expanded to the shape of `like` if it is a `SparseGradient`."""
    return scatter([cotangent], get_shape(like)) if type(cotangent) is SparseGradient else cotangent
