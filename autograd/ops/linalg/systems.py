"""Inverses, linear systems and determinants."""

from typing import NamedTuple

import numpy as np

from autograd.core.array_type import ArrayType, promote_to_float
from autograd.core.arrays import Numeric, Shape, get_shape
from autograd.core.batching import BatchedCall
from autograd.core.operands import ArrayLike, as_operand
from autograd.core.operation import Operation, define
from autograd.ops.linalg.products import infer_matmul_type
from autograd.ops.shapes import align_ranks
from autograd.ops.signatures import preserve_operand_type


def _check_square(shape: Shape) -> None:
    if len(shape) < 2 or shape[-1] != shape[-2]:
        raise np.linalg.LinAlgError(f"expected square matrices, got shape {shape}")


def _infer_solution_type(a: ArrayType, b: ArrayType | None = None) -> ArrayType:
    _check_square(a.shape)
    return infer_matmul_type(a, b or a)


def _infer_determinant_type(a: ArrayType) -> ArrayType:
    _check_square(a.shape)
    return ArrayType(a.shape[:-2], promote_to_float(a))


def _batch_matrices(call: BatchedCall) -> Numeric:
    """NumPy's linear algebra takes stacks of matrices, so the batch axis is one more."""
    _check_square(call.get_example_shape(0))
    return call.op(*align_ranks(call))


# fmt: off
inv = define("inv", np.linalg.inv, lambda g, out, a: -(out.mT @ g @ out.mT),
    infer_type=_infer_solution_type, batch=_batch_matrices, is_singular=True,
    doc="Return the inverse of the square matrix `a`, or of each matrix in a stack.")
solve_operation: Operation = define("solve", np.linalg.solve,
    lambda g, out, a, b: -(solve_operation(a.mT, g) @ out.mT),
    lambda g, out, a, b: solve_operation(a.mT, g),
    infer_type=_infer_solution_type, batch=_batch_matrices, is_singular=True)
log_abs_det = define("slogdet", lambda a: np.linalg.slogdet(a).logabsdet,
    lambda g, out, a: g[..., None, None] * inv(a).mT,
    infer_type=_infer_determinant_type, batch=_batch_matrices, is_singular=True)
det_sign = define("det_sign", lambda a: np.linalg.slogdet(a).sign,
    infer_type=_infer_determinant_type, batch=_batch_matrices)
# fmt: on


@preserve_operand_type
def solve(a: ArrayLike, b: ArrayLike) -> Numeric:
    """Return the solution `x` of `a @ x == b`.

    Args:
        a: A square matrix, or a stack of them with shape (..., M, M).
        b: A vector of shape (M,), or matrices of shape (..., M, K).

    Raises:
        numpy.linalg.LinAlgError: If `a` is singular or not square.
    """
    right_side = as_operand(b)
    if len(get_shape(right_side)) == 1:
        return solve_operation(a, right_side[:, None])[..., 0]
    return solve_operation(a, right_side)


class SlogdetResult(NamedTuple):
    """The determinant `sign * exp(logabsdet)`. Only `logabsdet` is differentiable."""

    sign: Numeric
    logabsdet: Numeric


def slogdet(a: ArrayLike) -> SlogdetResult:
    """Return the sign of the determinant of `a`, and the logarithm of its absolute value.

    Args:
        a: A square matrix, or a stack of them with shape (..., M, M).
    """
    return SlogdetResult(det_sign(a), log_abs_det(a))
