"""What all operations along axes have in common: their declaration and their `axis` argument."""

import math
from typing import Unpack

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from autograd.core.arrays import Numeric, Shape, get_shape
from autograd.core.operands import ArrayLike, Operand, as_operand
from autograd.core.operation import Operation, define
from autograd.core.traits import Category, Function, Traits
from autograd.ops.signatures import Axes


def is_known_false(mask: Numeric) -> bool:
    """Return whether `mask` is known to be all false. A traced mask is not known."""
    return not isinstance(mask, Operand) and not np.count_nonzero(mask)


def count_reduced_elements(x: Numeric, axes: Shape) -> int:
    """Return the number of elements of `x` that reduce to one element along `axes`."""
    shape = get_shape(x)
    return math.prod([shape[axis] for axis in axes])


def restore_reduced_axes(reduced: Numeric, x: Numeric, axes: Shape) -> Numeric:
    """Return `reduced`, a reduction of `x` along `axes`, with those axes restored at size 1."""
    return reduced.reshape([1 if axis in axes else n for axis, n in enumerate(get_shape(x))])


def define_reduction(
    name: str, kernel: Function, vjp: Function, **traits: Unpack[Traits]
) -> Operation:
    """Declare a reduction, and return it.

    Args:
        name: The unique name that pictures show and pickles store.
        kernel: `kernel(x, axes, keepdims, **params)`.
        vjp: `vjp(g, out, x, axes, **params)`, where `g` and `out` broadcast against `x`.
        **traits: The other traits. `category` is implied.
    """

    def compute_vjp(
        g: Numeric, out: Numeric, x: Numeric, axes: Shape, keepdims: bool, **params: object
    ) -> Numeric:
        if not keepdims and len(axes) < len(get_shape(x)):
            g, out = restore_reduced_axes(g, x, axes), restore_reduced_axes(out, x, axes)
        return vjp(g, out, x, axes, **params)

    traits["category"] = Category.REDUCTION
    return define(name, kernel, compute_vjp, **traits)


def apply_along_axes(op: Operation, x: ArrayLike, axis: Axes, **params: object) -> Numeric:
    """Apply `op` to `x`, with `axis` normalized to the tuple of non-negative `axes`."""
    x = as_operand(x)
    ndim = len(get_shape(x))
    if axis is None:
        params["axes"] = tuple(range(ndim))
    elif type(axis) is int:
        params["axes"] = (normalize_axis_index(axis, ndim),)
    elif type(axis) is bool:
        raise TypeError(
            f"{op.name} expected an integer axis, got {axis}: pass keepdims= by name, or ddof= "
            "in place of PyTorch's unbiased"
        )
    else:
        params["axes"] = normalize_axis_tuple(axis, ndim)
    return x.apply_operation(op, (x,), params) if isinstance(x, Operand) else op(x, **params)
