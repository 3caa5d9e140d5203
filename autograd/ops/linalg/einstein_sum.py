"""`einsum`: sums of products, described by subscripts."""

from collections.abc import Sequence
from string import ascii_letters

import numpy as np

from autograd.core.array_type import ArrayType, promote_to_float
from autograd.core.arrays import FLOAT32, FLOAT64, Numeric, get_shape
from autograd.core.batching import BatchedCall
from autograd.core.operands import ArrayLike, as_operand
from autograd.core.operation import define
from autograd.core.traits import Category
from autograd.ops.indexing import SparseGradient, scatter
from autograd.ops.shapes import broadcast_to
from autograd.ops.summation import MAX_SEQUENTIAL_TERMS


def _compute_einsum(*arrays: Numeric, terms: Sequence[str], result: str) -> Numeric:
    # Planning the order of the products, and using BLAS, is faster only for large or many operands.
    should_optimize = len(arrays) > 1 and sum(map(np.size, arrays)) > (
        2048 if len(arrays) == 2 else 128
    )
    subscripts, first = f"{','.join(terms)}->{result}", arrays[0]
    is_sum = len(arrays) == 1 and len(set(terms[0])) > len(result)
    if is_sum and first.size > MAX_SEQUENTIAL_TERMS and first.dtype == FLOAT32:
        return np.einsum(subscripts, first, dtype=FLOAT64).astype(FLOAT32)
    return np.einsum(subscripts, *arrays, optimize=should_optimize)


def _compute_einsum_vjp(
    i: int, g: Numeric, out: Numeric, arrays: Sequence[Numeric], terms: Sequence[str], result: str
) -> Numeric:
    """Swap the result with input `i`: the gradient is an einsum of `g` and the other inputs."""
    term, shape = terms[i], get_shape(arrays[i])
    other_terms = (result, *terms[:i], *terms[i + 1 :])
    sizes = dict(zip(term, shape, strict=True))
    shared_letters = "".join(c for c in sizes if sizes[c] != 1 and c in "".join(other_terms))
    cotangent = einsum_operation(
        g, *arrays[:i], *arrays[i + 1 :], terms=other_terms, result=shared_letters
    )
    # The gradient is constant along an axis that only this input has.
    cotangent_sizes = dict(zip(shared_letters, cotangent.shape, strict=True))
    cotangent = broadcast_to(
        cotangent.reshape([cotangent_sizes.get(c, 1) for c in sizes]), sizes.values()
    )
    if len(sizes) == len(term):
        return cotangent
    # A repeated letter read a diagonal, so the gradient is scattered onto that diagonal.
    grid = dict(zip(sizes, np.indices(tuple(sizes.values()), sparse=True), strict=True))
    return scatter([SparseGradient(cotangent, tuple(grid[c] for c in term))], shape)


def _infer_einsum_type(*types: ArrayType, terms: Sequence[str], result: str) -> ArrayType:
    sizes: dict[str, int] = {}
    for term, operand_type in zip(terms, types, strict=True):
        if len(term) != len(operand_type.shape):
            raise ValueError(f"einsum subscripts {term!r} do not fit shape {operand_type.shape}")
        for letter, size in zip(term, operand_type.shape, strict=True):
            (sizes[letter],) = np.broadcast_shapes(sizes.get(letter, 1), size)
    if len(set(result) & sizes.keys()) != len(result):
        raise ValueError(f"einsum result {result!r} must name input subscripts, once each")
    dtype = promote_to_float(*[t._replace(is_weak_scalar=False) for t in types])
    return ArrayType(tuple([sizes[letter] for letter in result]), dtype)


def _batch_einsum(call: BatchedCall, terms: Sequence[str], result: str) -> Numeric:
    letter = next(letter for letter in ascii_letters if letter not in "".join(terms))
    terms = [letter * flag + term for term, flag in zip(terms, call.is_batched, strict=True)]
    return call.op(*call.args, terms=tuple(terms), result=letter + result)


einsum_operation = define(
    "einsum",
    _compute_einsum,
    variadic_vjp=_compute_einsum_vjp,
    category=Category.CONTRACTION,
    infer_type=_infer_einsum_type,
    batch=_batch_einsum,
    is_multilinear=True,
)


def einsum(subscripts: str, *operands: ArrayLike, optimize: object = None) -> Numeric:
    """Return the sum of products that `subscripts` describes, as `np.einsum` does.

    Args:
        subscripts: One term for each operand and an optional result, as in "ij,jk->ik".
            "..." stands for axes that broadcast.
        *operands: Nodes, arrays or numbers.
        optimize: Ignored. The contraction order is chosen from the operands' sizes.

    Returns:
        A `Tensor` if any operand is a node, otherwise an array.
    """
    if not isinstance(subscripts, str):
        raise TypeError(
            f"einsum takes its subscripts as a string such as 'ij,jk->ik', got {subscripts!r:.60}"
        )
    arrays = [as_operand(x) for x in operands]
    inputs, arrow, result = subscripts.replace(" ", "").partition("->")
    terms = inputs.split(",")
    if len(terms) != len(arrays):
        raise ValueError(f"{subscripts!r} names {len(terms)} operands, but got {len(arrays)}")
    # Replace each ellipsis with unused letters, aligned from the right as in broadcasting.
    unused_letters = "".join(c for c in ascii_letters if c not in subscripts)
    ellipsis_ndims = [
        max(len(get_shape(x)) - len(term) + 3, 0) if "..." in term else 0
        for term, x in zip(terms, arrays, strict=True)
    ]
    ellipsis_letters = unused_letters[: max(ellipsis_ndims)]
    if not arrow:
        result = "..." + "".join(sorted(c for c in ascii_letters if inputs.count(c) == 1))
    if ellipsis_letters and "..." not in result:
        raise ValueError(f"the result of {subscripts!r} needs '...' too, as its inputs have")
    terms = [
        t.replace("...", ellipsis_letters[len(ellipsis_letters) - n :])
        for t, n in zip(terms, ellipsis_ndims, strict=True)
    ]
    return einsum_operation(
        *arrays, terms=tuple(terms), result=result.replace("...", ellipsis_letters)
    )
