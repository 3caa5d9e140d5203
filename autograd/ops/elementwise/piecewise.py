"""Piecewise functions. Where one is not differentiable, its VJP follows PyTorch's convention."""

import math

import numpy as np

from autograd.core.arrays import Numeric
from autograd.core.operands import ArrayLike
from autograd.ops import kernels
from autograd.ops.elementwise.definition import define_elementwise
from autograd.ops.elementwise.selection import apply_mask, select


def _compute_extremum_vjp(g: Numeric, is_rejected: Numeric, is_tied: Numeric) -> Numeric:
    # Both comparisons are false for NaN, so a NaN operand gets the gradient.
    return apply_mask(select(is_tied, 0.5 * g, g), is_rejected == False)  # noqa: E712 (an array)


# fmt: off
sign = define_elementwise("sign", lambda x: float(np.sign(x)), np.sign,
    lambda g, out, x: apply_mask(g, False),
    is_piecewise_linear=True, doc="Return -1, 0 or 1 by the sign of `x`. The derivative is 0.")

floor = define_elementwise("floor", lambda x: float(math.floor(x)), np.floor,
    lambda g, out, x: apply_mask(g, False),
    is_piecewise_linear=True, doc="Return `x` rounded down to an integer. The derivative is 0.")

absolute = define_elementwise("abs", abs, np.abs,
    lambda g, out, x: g * sign(x),
    doc="Return the absolute value of `x`. The derivative at 0 is 0.")

maximum = define_elementwise("maximum", lambda a, b: a if a >= b or a != a else b, np.maximum,
    lambda g, out, a, b: _compute_extremum_vjp(g, a < b, a == b),
    lambda g, out, a, b: _compute_extremum_vjp(g, b < a, a == b),
    is_piecewise_linear=True, doc="Return the larger of `a` and `b`. A tie splits the gradient.")

minimum = define_elementwise("minimum", lambda a, b: a if a <= b or a != a else b, np.minimum,
    lambda g, out, a, b: _compute_extremum_vjp(g, a > b, a == b),
    lambda g, out, a, b: _compute_extremum_vjp(g, b > a, a == b),
    is_piecewise_linear=True, doc="Return the smaller of `a` and `b`. A tie splits the gradient.")

leaky_relu_operation = define_elementwise("leaky_relu",
    lambda x, slope: x if x > 0.0 else slope * x, kernels.leaky_relu,
    lambda g, out, x, slope: select(x > 0.0, g, g * slope),
    lambda g, out, x, slope: select(x > 0.0, 0.0, g * x),
    is_composite=True)

clip_operation = define_elementwise("clip",
    lambda x, low, high: minimum(maximum(x, low), high), kernels.clip,
    lambda g, out, x, low, high: apply_mask(g, (low <= x) & (x <= high)),
    lambda g, out, x, low, high: apply_mask(g, (x < low) & (low <= high)),
    lambda g, out, x, low, high: apply_mask(g, (x > high) | (low > high)),
    is_piecewise_linear=True, is_composite=True)
# fmt: on


def leaky_relu(x: ArrayLike, negative_slope: ArrayLike = 0.01) -> Numeric:
    """Return `x` where it is positive, and `negative_slope * x` elsewhere.

    Args:
        x: The input.
        negative_slope: The slope for `x <= 0`. If it is a node, it gets a gradient.
    """
    return leaky_relu_operation(x, negative_slope)


def clip(x: ArrayLike, min: ArrayLike | None = None, max: ArrayLike | None = None) -> Numeric:
    """Return `x` limited to the interval [`min`, `max`]. At a bound, `x` gets the gradient.

    Args:
        x: The input.
        min: The lower bound, or None for no lower bound.
        max: The upper bound, or None for no upper bound.
    """
    return clip_operation(x, -math.inf if min is None else min, math.inf if max is None else max)
