"""Products of vectors and matrices."""

import math
import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import repeat
from string import ascii_letters
from typing import TypeGuard

import numpy as np
from numpy import ndarray

from autograd.core import eager_jit
from autograd.core.array_type import ArrayType, promote_to_float
from autograd.core.arrays import FLOAT64, NUMBERS, Numeric, Shape, get_shape
from autograd.core.batching import BatchedCall
from autograd.core.operands import ArrayLike, Operand, as_operand
from autograd.core.operation import define
from autograd.core.traits import Category
from autograd.ops import elementwise as ew
from autograd.ops.linalg.einstein_sum import einsum
from autograd.ops.shapes import align_ranks, ravel
from autograd.ops.signatures import preserve_operand_type


def _make_shape_error(left: Shape, right: Shape) -> ValueError:
    return ValueError(
        f"cannot multiply shapes {left} and {right} as matrices: the first's columns must match "
        "the second's rows, and any leading axes must broadcast"
    )


def _multiply_matrices(a: Numeric, b: Numeric) -> Numeric:
    try:
        return a @ b
    except ValueError, TypeError:
        raise _make_shape_error(get_shape(a), get_shape(b)) from None


def _compute_left_vjp(g: Numeric, out: Numeric, a: Numeric, b: Numeric) -> Numeric:
    if b.ndim == 1:
        return g[..., None] * b
    return (g[..., None, :] if a.ndim == 1 and b.ndim > 2 else g) @ b.mT


def _compute_right_vjp(g: Numeric, out: Numeric, a: Numeric, b: Numeric) -> Numeric:
    if a.ndim == 1:
        return g * a if b.ndim == 1 else a[:, None] * g[..., None, :]
    if b.ndim == 1:
        return (g[..., None, :] if a.ndim > 2 else g) @ a
    return a.mT @ g


def infer_matmul_type(a: ArrayType, b: ArrayType) -> ArrayType:
    """Return the type of `a @ b`. Raise ValueError if the shapes are incompatible."""
    try:
        if not a.shape or not b.shape or a.shape[-1] != b.shape[-min(len(b.shape), 2)]:
            raise ValueError
        batch_shape = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    except ValueError:
        raise _make_shape_error(a.shape, b.shape) from None
    columns = b.shape[-1:] if len(b.shape) > 1 else ()
    return ArrayType((*batch_shape, *a.shape[-2:-1], *columns), promote_to_float(a, b))


def _batch_matmul(call: BatchedCall) -> Numeric:
    (a, b), (is_a_batched, is_b_batched) = call.args, call.is_batched
    left, right = call.get_example_shape(0), call.get_example_shape(1)
    shape = infer_matmul_type(ArrayType(left, FLOAT64), ArrayType(right, FLOAT64)).shape
    # With a shared matrix, the examples are more rows of one product.
    if not is_b_batched and len(right) <= 2:
        rows = a if len(left) == 1 else a.reshape((math.prod(a.shape[:-1]), left[-1]))
        product = matmul(rows, b)
        return product if len(left) == 1 else product.reshape((call.size, *shape))
    if not is_a_batched and len(left) <= 2 and len(right) == 1:
        return matmul(b, a.T)
    a, b = a[..., None, :] if len(left) == 1 else a, b[..., None] if len(right) == 1 else b
    product = matmul(*align_ranks(call._replace(args=(a, b))))
    return product.reshape((call.size, *shape))


matmul = define(
    "matmul",
    _multiply_matrices,
    _compute_left_vjp,
    _compute_right_vjp,
    category=Category.CONTRACTION,
    infer_type=infer_matmul_type,
    batch=_batch_matmul,
    is_multilinear=True,
    doc="Return the matrix product `a @ b`. Leading axes broadcast, as in NumPy.",
)


def _multiply_2d(a: Numeric, b: Numeric) -> Numeric:
    # On small matrices, `dot` takes about half as long as `@`.
    return a.dot(b) if type(a) is type(b) is ndarray and a.size < 4096 else a @ b


_add_row = eager_jit.compile_after_warmup(operator.add)  # NumPy is slow to broadcast a short row.


def _compute_affine(x: Numeric, weight: Numeric, bias: Numeric) -> Numeric:
    product = _multiply_2d(x, weight.T)
    return product + bias if product.size < eager_jit.MIN_NATIVE_SIZE else _add_row(product, bias)


def _compute_affine_jvp(
    tangents: Mapping[int, Numeric], out: Numeric, inputs: Sequence[Numeric]
) -> Numeric:
    x, weight, _ = inputs
    terms = [t @ weight.T if i == 0 else x @ t.T if i == 1 else t for i, t in tangents.items()]
    return sum(terms[1:], terms[0])


# x @ weight.T + bias, for a matrix x with a sample in each row. One node rather than three.
affine = define(
    "affine",
    _compute_affine,
    lambda g, out, x, weight, bias: _multiply_2d(g, weight),
    lambda g, out, x, weight, bias: _multiply_2d(g.T, x),
    lambda g, out, x, weight, bias: g,
    category=Category.CONTRACTION,
    jvp=_compute_affine_jvp,
    is_composite=True,
)


def _sum_products(*factors: Numeric) -> Numeric:
    count = len(factors) // 2
    return math.sumprod(factors[:count], factors[count:])


def compute_dot_cotangents(g: Numeric, other_factors: Iterable[Numeric]) -> Iterator[Numeric]:
    """Return the cotangent of each factor of a `scalar_dot`, given the factor it multiplies."""
    return map(operator.mul, repeat(g), other_factors)


# The inputs are both sequences, concatenated: input i multiplies input i ± len(inputs) / 2.
scalar_dot = define(
    "dot",
    _sum_products,
    float_kernel=_sum_products,
    variadic_vjp=lambda i, g, out, factors: next(
        compute_dot_cotangents(g, [factors[i - len(factors) // 2]])
    ),
    category=Category.ELEMENTWISE,
    is_composite=True,
)


def _is_scalar_sequence(x: object) -> TypeGuard[Sequence[ArrayLike]]:
    return isinstance(x, list | tuple) and all(
        entry.is_weak_scalar if isinstance(entry, Operand) else isinstance(entry, NUMBERS)
        for entry in x
    )


def dot(a: ArrayLike, b: ArrayLike) -> Numeric:
    """Return the dot product of `a` and `b`, as `np.dot` defines it.

    Args:
        a, b: Nodes, arrays or numbers. Two sequences of `Value`s or numbers give one `Value`,
            and add a single node to the graph.

    Raises:
        ValueError: If the contracted axes differ in size.
    """
    if _is_scalar_sequence(a) and _is_scalar_sequence(b):
        if len(a) != len(b):
            raise ValueError(f"dot needs two sequences of one length, not {len(a)} and {len(b)}")
        return scalar_dot(*a, *b)
    a, b = as_operand(a), as_operand(b)
    a_ndim, b_ndim = len(get_shape(a)), len(get_shape(b))
    if not a_ndim or not b_ndim:
        return ew.mul(a, b)
    if b_ndim <= 2 or a_ndim == 1:
        return matmul(a, b)
    left, right = ascii_letters[: a_ndim - 1], ascii_letters[a_ndim : a_ndim + b_ndim - 2]
    return einsum(f"{left}Y,{right}YZ->{left}{right}Z", a, b)


@preserve_operand_type
def outer(a: ArrayLike, b: ArrayLike) -> Numeric:
    """Return the matrix whose element (i, j) is `a[i] * b[j]`.

    Args:
        a, b: The factors. Each is flattened first.
    """
    return ravel(a)[:, None] * ravel(b)
