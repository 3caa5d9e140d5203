"""`Masked`: a gradient paired with a boolean mask that is false at its structural zeros.

A structural zero is an element that the result does not depend on, such as the branch that `where`
did not select. Unlike an arithmetic zero, it stays zero when multiplied by infinity or NaN.

VJPs run on `Masked` operands unchanged. A VJP is linear in its gradient, so only the
linear operations need to propagate masks.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from math import isfinite
from typing import NoReturn

import numpy as np

from autograd.core.arrays import FLOAT64, Array, Numeric, Shape, get_shape
from autograd.core.operands import Operand, Params, is_weak_scalar
from autograd.core.operation import Operation
from autograd.core.traits import Category
from autograd.numpy_api.operators import Indexable, Operators
from autograd.ops import elementwise as ew
from autograd.ops import linalg, reductions, shapes
from autograd.ops.indexing import scatter_operation

# A mask broadcasts against its value. A uniform mask is a `bool`, so it costs no instructions.
type Mask = bool | Array | Operand


class Masked(Operators, Indexable):
    """`value` is zero wherever `mask` is false. It may be a float, an array, a node or a tracer."""

    __slots__ = ("mask", "value")
    level = 1 << 63

    def __init__(self, value: Numeric, mask: Mask = True) -> None:
        self.value = value
        self.mask = mask

    @property
    def shape(self) -> Shape:
        return get_shape(self.value)

    @property
    def dtype(self) -> np.dtype[np.generic]:
        return getattr(self.value, "dtype", FLOAT64)

    @property
    def is_weak_scalar(self) -> bool:
        return is_weak_scalar(self.value)

    def apply_operation(self, op: Operation, args: Sequence[Numeric], params: Params) -> Numeric:
        """Return `op(*args, **params)`, with the mask that those of `args` imply."""
        if op in _MASK_RULES:
            return _MASK_RULES[op](op, args, params)
        if op.category is Category.ASSEMBLY:
            return _apply_assembly(op, args, params)
        if op.is_linear:
            return _apply_linear(op, args, params, 1)
        result = op(*map(get_value, args), **params)
        if not op.vjps and op.variadic_vjp is None:  # A comparison.
            return result
        if not op.is_elementwise:
            return Masked(result)
        # A user's VJP need not be linear, as with clip(g, 1, 2), so keep its nonzero results.
        masks = [arg.mask for arg in args if isinstance(arg, Masked)]
        return make_masked(result, reduce(unite_masks, masks, ew.less(0.0, ew.absolute(result))))

    def _reject_conversion(self, *args: object, **kwargs: object) -> NoReturn:
        raise TypeError("converting a masked gradient would discard its mask")

    __array__ = __bool__ = __float__ = _reject_conversion

    def __repr__(self) -> str:
        return f"Masked({self.value!r}, mask={self.mask!r})"


def get_value(x: Numeric) -> Numeric:
    """Return `x` without its mask, if it has one."""
    return x.value if isinstance(x, Masked) else x


def find_nonzeros(x: Numeric) -> Mask:
    """Return `x != 0`, as a `bool` if it is known to be uniform."""
    is_boolean = type(x) is bool or getattr(x, "dtype", None) == np.bool_
    mask: Mask = x if is_boolean else ew.not_equal(x, 0.0)
    if isinstance(mask, Operand | bool):
        return mask
    nonzero_count = np.count_nonzero(mask)
    return bool(nonzero_count) if nonzero_count in (0, mask.size) else mask


def mask_zeros(x: Numeric) -> Masked:
    """Mark every zero of the constant `x` as structural. A `Masked` keeps its own mask."""
    return x if isinstance(x, Masked) else Masked(x, find_nonzeros(x))


def make_masked(value: Numeric, mask: Mask) -> Masked:
    """Set `value` to zero where `mask` is false, whatever it holds there."""
    return Masked(value if mask is True else ew.apply_mask(value, mask), mask)


def intersect_masks(first: Mask, second: Mask) -> Mask:
    """Return `first & second`, without an operation where either is uniform."""
    if first is True or second is False or first is second:
        return second
    if second is True or first is False:
        return first
    return find_nonzeros(ew.logical_and(first, second))


def unite_masks(first: Mask, second: Mask) -> Mask:
    """Return `first | second`, without an operation where either is uniform."""
    if first is False or second is True or first is second:
        return second
    if second is False or first is True:
        return first
    return find_nonzeros(ew.logical_or(first, second))


def make_indicator(x: Numeric) -> Numeric:
    """Return ones with the shape and dtype of `x`, and zeros at its structural zeros."""
    x = x if isinstance(x, Masked) else Masked(x)
    ones = 1.0 if x.is_weak_scalar else np.broadcast_to(np.ones((), x.dtype), x.shape)
    return make_masked(ones, x.mask).value


def reduce_mask(x: Masked, axes: int | Shape) -> Mask:
    """Return whether any element along `axes` is unmasked. The axes are kept, with size 1."""
    if isinstance(x.mask, bool):
        return x.mask
    return find_nonzeros(reductions.sum(make_indicator(x), axes, keepdims=True))


def _wrap_factor(x: Numeric) -> Masked:
    """A plain factor is a local derivative, so its zeros are arithmetic."""
    return x if isinstance(x, Masked) else Masked(x)


def _apply_sum(op: Operation, args: Sequence[Numeric], params: Params) -> Masked:
    terms = [mask_zeros(arg) for arg in args]
    return Masked(op(*map(get_value, terms)), reduce(unite_masks, [term.mask for term in terms]))


def _apply_scaling(op: Operation, args: Sequence[Numeric], params: Params) -> Masked:
    left, right = map(_wrap_factor, args)
    value = op(left.value, right.value)
    mask = intersect_masks(left.mask, right.mask) if op is ew.mul else left.mask
    # Scaling by a finite, nonzero number keeps the zeros.
    factors = args if op is ew.mul else args[1:]
    if any(type(x) is float and x != 0.0 and isfinite(x) for x in factors):
        return Masked(value, mask)
    return make_masked(value, mask)


def _apply_masking(op: Operation, args: Sequence[Numeric], params: Params) -> Masked:
    x, condition = _wrap_factor(args[0]), get_value(args[1])
    return Masked(op(x.value, condition), intersect_masks(x.mask, find_nonzeros(condition)))


def _apply_where(op: Operation, args: Sequence[Numeric], params: Params) -> Masked:
    condition, if_true, if_false = get_value(args[0]), mask_zeros(args[1]), mask_zeros(args[2])
    mask = if_true.mask
    if mask is not if_false.mask:
        mask = unite_masks(
            intersect_masks(if_true.mask, find_nonzeros(condition)),
            intersect_masks(if_false.mask, find_nonzeros(ew.equal(condition, 0.0))),
        )
    return Masked(op(condition, if_true.value, if_false.value), mask)


def _apply_linear(
    op: Operation, args: Sequence[Numeric], params: Params, data_count: int
) -> Masked:
    """Apply `op` to values and indicators alike. The arguments after `data_count` are indices."""
    data = [mask_zeros(arg) for arg in args[:data_count]]
    indices = [get_value(arg) for arg in args[data_count:]]
    value = op(*map(get_value, data), *indices, **params)
    if op is not scatter_operation and all(x.mask is True for x in data):
        return Masked(value)
    return Masked(value, find_nonzeros(op(*map(make_indicator, data), *indices, **params)))


def _apply_matmul(op: Operation, args: Sequence[Numeric], params: Params) -> Numeric:
    left, right = map(_wrap_factor, args)
    if left.mask is True and right.mask is True:
        return Masked(op(left.value, right.value))
    # A product with a vector has no more terms than elements, so each term gets its own mask.
    if right.ndim == 1:
        return _sum_products(left, right, -1, keepdims=False)
    if left.ndim == 1:
        return _sum_products(left[:, None], right, -2, keepdims=False)
    if right.shape[-1] == 1:
        return _sum_products(left, right.mT, -1, keepdims=True)
    if left.shape[-2] == 1:
        return _sum_products(left.mT, right, -2, keepdims=True)
    # Otherwise mask the operand elements that multiply only structural zeros, and then the result.
    if right.mask is True:
        mask = reduce_mask(left, -1)
    elif left.mask is True:
        mask = reduce_mask(right, -2)
    else:
        mask = find_nonzeros(op(make_indicator(left), make_indicator(right)))
    used_left = make_masked(left.value, _find_used_indices(right, -1))
    used_right = make_masked(right.value, _find_used_indices(left, -2))
    return make_masked(op(used_left.value, used_right.value), mask)


def _sum_products(left: Masked, right: Masked, axis: int, keepdims: bool) -> Numeric:
    return reductions.sum(left * right, axis, keepdims)


def _find_used_indices(matrix: Masked, free_axis: int) -> Mask:
    """Return the contraction indices that `matrix` uses, as a mask for the other operand."""
    if isinstance(matrix.mask, bool):
        return matrix.mask
    counts = reductions.sum(make_indicator(matrix), free_axis, keepdims=True)
    return find_nonzeros(shapes.swapaxes(counts, -1, -2))


def _apply_einsum(op: Operation, args: Sequence[Numeric], params: Params) -> Masked:
    factors = [_wrap_factor(arg) for arg in args]
    if all(factor.mask is True for factor in factors):
        return Masked(op(*map(get_value, factors), **params))
    indicators = [make_indicator(factor) for factor in factors]
    term_counts = op(*indicators, **params)
    ones = np.ones(term_counts.shape, term_counts.dtype)
    # As for matmul. The gradient of the term counts is nonzero at the elements that are used.
    assert op.variadic_vjp is not None
    values = []
    for index, factor in enumerate(factors):
        use_counts = op.variadic_vjp(index, ones, term_counts, indicators, **params)
        values.append(make_masked(factor.value, find_nonzeros(use_counts)).value)
    return make_masked(op(*values, **params), find_nonzeros(term_counts))


def _apply_solve(op: Operation, args: Sequence[Numeric], params: Params) -> Masked:
    return make_masked(op(*map(get_value, args)), reduce_mask(_wrap_factor(args[1]), -2))


def _apply_assembly(op: Operation, args: Sequence[Numeric], params: Params) -> Masked:
    data_count = len(params["keys"] if op is scatter_operation else args)
    return _apply_linear(op, args, params, data_count)


# How each operation that is not simply linear in its first operand propagates masks.
_MASK_RULES: dict[Operation, Callable[[Operation, Sequence[Numeric], Params], Numeric]] = {
    **dict.fromkeys([ew.add, ew.sub, ew.neg, shapes.identity], _apply_sum),
    ew.mul: _apply_scaling,
    ew.div: _apply_scaling,
    ew.apply_mask: _apply_masking,
    ew.select: _apply_where,
    linalg.matmul: _apply_matmul,
    linalg.einsum_operation: _apply_einsum,
    linalg.solve_operation: _apply_solve,
}
