"""Linear algebra."""

from autograd.ops.contraction import dot_general
from autograd.ops.linalg.einstein_sum import einsum, einsum_operation
from autograd.ops.linalg.products import (
    affine,
    compute_dot_cotangents,
    dot,
    matmul,
    outer,
    scalar_dot,
)
from autograd.ops.linalg.systems import (
    SlogdetResult,
    det_sign,
    inv,
    log_abs_det,
    slogdet,
    solve,
    solve_operation,
)

# fmt: off
__all__ = [
    "SlogdetResult",
    "affine",
    "compute_dot_cotangents",
    "det_sign",
    "dot",
    "dot_general",
    "einsum",
    "einsum_operation",
    "inv",
    "log_abs_det",
    "matmul",
    "outer",
    "scalar_dot",
    "slogdet",
    "solve",
    "solve_operation",
]
# fmt: on
