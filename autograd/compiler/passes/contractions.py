"""Rewrites `matmul`, `einsum` and `dot_general` to the one contraction that the back end knows.

That is a `dot_general` in matmul form, `(*batch, m, k) @ (*batch, k, n)`, with one dtype and no
axis of size 1. Transposes and broadcasts around it are views. A product with a vector becomes a
multiplication and a sum, which fuse with their neighbours.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from autograd.core.array_type import ArrayType, get_type, make_placeholder, promote_to_float
from autograd.core.arrays import Numeric, Shape, get_shape
from autograd.core.operands import Params
from autograd.core.operation import Operation
from autograd.core.traits import Function
from autograd.ops.contraction import (
    AxisPairs,
    dot_general,
    get_free_axes,
    get_sizes,
)
from autograd.ops.integers import convert
from autograd.ops.linalg import einsum_operation, matmul
from autograd.ops.shapes import broadcast_to, move_axis
from autograd.tracing.graph_trace import GraphTrace, infer_type
from autograd.tracing.ir import FrozenParams, Instruction
from autograd.tracing.tracer import Tracer

type _Labeled = tuple[Numeric, str]  # An einsum operand and its subscripts.

_MAX_NATIVE_MULTIPLY_ADDS = 1 << 28  # For one matrix. Past this, BLAS is faster.
# With a shared `rhs`, shorter matrices are concatenated, so that they fill the register tiles.
_MIN_ROWS_PER_BATCH_ELEMENT = 16


def _get_matmul_params(rank: int) -> Params:
    batch = tuple(range(rank - 2))
    return {"contracting_axes": ((rank - 1,), (rank - 2,)), "batch_axes": (batch, batch)}


def is_matmul(instruction: Instruction) -> bool:
    """Return whether `instruction` is `(*batch, m, k) @ (*batch, k, n)`."""
    op, _, params, result_type = instruction
    return op is dot_general and dict(params) == _get_matmul_params(len(result_type.shape))


def is_native_matmul(lhs_shape: Shape, rhs_shape: Shape) -> bool:
    """Return whether a product of these shapes runs as a native kernel, rather than in BLAS."""
    return math.prod(lhs_shape[-2:]) * rhs_shape[-1] <= _MAX_NATIVE_MULTIPLY_ADDS


def _infer_shape(op: Operation, operands: Sequence[Numeric], params: Params) -> Shape:
    """Return the shape of the result. The type rule raises if the operands do not match."""
    result_type = infer_type(op, tuple(map(get_type, operands)), FrozenParams(params))
    assert result_type is not None
    return result_type.shape


def _promote_operands(*operands: Numeric) -> list[Numeric]:
    dtype = promote_to_float(*[ArrayType((), get_type(x).dtype) for x in operands])
    return [x if type(x) is Tracer and x.dtype == dtype else convert(x, dtype) for x in operands]


def _rewrite_matmul(lhs: Numeric, rhs: Numeric) -> Numeric:
    lhs_shape, rhs_shape = get_shape(lhs), get_shape(rhs)
    shape = _infer_shape(matmul, (lhs, rhs), {})
    if 0 in lhs_shape + rhs_shape:
        return None
    product = _multiply_matrices(*_promote_operands(lhs, rhs))
    return product if product.shape == shape else product.reshape(shape)


def _multiply_matrices(lhs: Numeric, rhs: Numeric) -> Numeric:
    """Return the elements of `lhs @ rhs`, in a shape that may differ by a reshape."""
    if rhs.ndim == 1:
        return (lhs * rhs).sum(-1)
    if lhs.ndim == 1:
        return (lhs[:, None] * rhs).sum(-2)
    (row_count, contraction_size), column_count = lhs.shape[-2:], rhs.shape[-1]
    if contraction_size == 1:
        return lhs * rhs
    if lhs.ndim > 2 and math.prod(rhs.shape[:-2]) == 1 and column_count > 1:
        concatenated_shape = lhs.size // contraction_size, contraction_size
        is_short = row_count < _MIN_ROWS_PER_BATCH_ELEMENT
        if is_short or not is_native_matmul(concatenated_shape, rhs.shape):
            return _multiply_matrices(lhs.reshape(concatenated_shape), rhs.reshape(rhs.shape[-2:]))
    if row_count == 1:
        return (lhs.mT * rhs).sum(-2, keepdims=True)
    if column_count == 1:
        return (lhs * rhs.mT).sum(-1, keepdims=True)
    if lhs.ndim > 2 or rhs.ndim > 2:
        batch_shape = np.broadcast_shapes(lhs.shape[:-2], rhs.shape[:-2])
        squeezed_shape = tuple([size for size in batch_shape if size != 1])
        lhs, rhs = (
            broadcast_to(x, batch_shape + x.shape[-2:]).reshape(squeezed_shape + x.shape[-2:])
            for x in _lift_constant(lhs, rhs)
        )
    return dot_general(lhs, rhs, **_get_matmul_params(lhs.ndim))


def _lift_constant(*operands: Numeric) -> Sequence[Numeric]:
    """Return tracers for `operands`, since a trace would store a broadcast constant in full."""
    trace = next(x.owning_trace for x in operands if isinstance(x, Tracer))
    return list(map(trace.lift, operands)) if isinstance(trace, GraphTrace) else operands


def _rewrite_dot_general(
    lhs: Numeric, rhs: Numeric, contracting_axes: AxisPairs, batch_axes: AxisPairs
) -> Numeric:
    lhs_shape, rhs_shape = get_shape(lhs), get_shape(rhs)
    params = {"contracting_axes": contracting_axes, "batch_axes": batch_axes}
    shape = _infer_shape(dot_general, (lhs, rhs), params)
    is_matmul_form = (
        len(lhs_shape) == len(rhs_shape)
        and params == _get_matmul_params(len(lhs_shape))
        and 1 not in lhs_shape + rhs_shape
        and lhs.dtype == rhs.dtype == promote_to_float(get_type(lhs))
    )
    if is_matmul_form or 0 in lhs_shape + rhs_shape:
        return None
    lhs, rhs = _promote_operands(lhs, rhs)
    lhs_free = get_free_axes(lhs.ndim, contracting_axes[0], batch_axes[0])
    rhs_free = get_free_axes(rhs.ndim, contracting_axes[1], batch_axes[1])
    lhs = lhs.transpose((*batch_axes[0], *lhs_free, *contracting_axes[0]))
    rhs = rhs.transpose((*batch_axes[1], *rhs_free, *contracting_axes[1]))
    batch = get_sizes(lhs_shape, batch_axes[0])
    contracted = get_sizes(lhs_shape, contracting_axes[0])
    rows = [size for size in get_sizes(lhs_shape, lhs_free) if size != 1]
    columns = [size for size in get_sizes(rhs_shape, rhs_free) if size != 1]
    contraction_size = math.prod(contracted)
    if not rows or not columns or contraction_size == 1:
        lhs = lhs.reshape((*batch, *rows, *[1] * len(columns), *contracted))
        rhs = rhs.reshape((*batch, *[1] * len(rows), *columns, *contracted))
        axes = tuple(range(lhs.ndim - len(contracted), lhs.ndim))
        return ((lhs * rhs).sum(axes) if axes else lhs * rhs).reshape(shape)
    # Each operand's last free axis is in the matrix. Its others are batch axes, along which the
    # other operand is broadcast.
    (*outer_rows, row_count), (*outer_columns, column_count) = rows, columns
    lhs = lhs.reshape((*batch, *outer_rows, *[1] * len(outer_columns), row_count, contraction_size))
    rhs = rhs.reshape(
        (*batch, *[1] * len(outer_rows), *outer_columns, column_count, contraction_size)
    )
    product = _multiply_matrices(lhs, rhs.mT)
    product = product.reshape((*batch, *outer_rows, *outer_columns, row_count, column_count))
    return move_axis(product, product.ndim - 2, len(batch) + len(outer_rows)).reshape(shape)


def _rewrite_einsum(*operands: Numeric, terms: Sequence[str], result: str) -> Numeric:
    """Contract two operands at a time. A repeated subscript, for a diagonal, stays in NumPy."""
    shape = _infer_shape(einsum_operation, operands, {"terms": terms, "result": result})
    is_empty = any(0 in get_shape(x) for x in operands)
    if any(len(set(term)) < len(term) for term in terms) or is_empty:
        return None
    # Without the axes of size 1, nothing is broadcast.
    remaining = [
        (
            x.reshape(tuple([size for size in x.shape if size != 1])),
            "".join(letter for letter, size in zip(term, x.shape, strict=True) if size != 1),
        )
        for x, term in zip(_promote_operands(*operands), terms, strict=True)
    ]
    result = "".join(letter for letter, size in zip(result, shape, strict=True) if size != 1)
    subscripts = ",".join(term for _, term in remaining) + "->" + result
    placeholders = [make_placeholder(x.shape) for x, _ in remaining]
    _, *path = np.einsum_path(subscripts, *placeholders, optimize="greedy")[0]
    for indices in path:
        first, *others = [remaining.pop(index) for index in sorted(indices, reverse=True)][::-1]
        while others:
            second = others.pop(0)
            needed = result + "".join(term for _, term in remaining + others)
            first = _contract_pair(first, second, needed)
        remaining.append(first)
    x, term = _sum_unneeded_axes(remaining[0], result)
    return x.transpose(tuple(map(term.index, result))).reshape(shape)


def _sum_unneeded_axes(operand: _Labeled, needed: str) -> _Labeled:
    x, term = operand
    axes = tuple([axis for axis, letter in enumerate(term) if letter not in needed])
    return x.sum(axes) if axes else x, "".join(letter for letter in term if letter in needed)


def _contract_pair(first: _Labeled, second: _Labeled, needed: str) -> _Labeled:
    """Multiply two operands, and sum over each subscript that is not in `needed`."""
    lhs, lhs_term = _sum_unneeded_axes(first, needed + second[1])
    rhs, rhs_term = _sum_unneeded_axes(second, needed + first[1])
    shared = [letter for letter in lhs_term if letter in rhs_term]
    batch = [letter for letter in shared if letter in needed]
    contracted = [letter for letter in shared if letter not in needed]

    def find_axes(letters: Sequence[str]) -> AxisPairs:
        return tuple(map(lhs_term.index, letters)), tuple(map(rhs_term.index, letters))

    product = dot_general(
        lhs, rhs, contracting_axes=find_axes(contracted), batch_axes=find_axes(batch)
    )
    free = [letter for letter in lhs_term + rhs_term if letter not in shared]
    return product, "".join(batch + free)


CONTRACTION_REWRITES: Mapping[Operation, Function] = {
    matmul: _rewrite_matmul,
    dot_general: _rewrite_dot_general,
    einsum_operation: _rewrite_einsum,
}
