"""Trigonometric and hyperbolic functions, and their inverses."""

import math

import numpy as np

from autograd.core.arrays import Numeric
from autograd.core.operation import Operation
from autograd.ops import kernels
from autograd.ops.elementwise.arithmetic import sqrt
from autograd.ops.elementwise.definition import define_elementwise
from autograd.ops.elementwise.selection import apply_mask, select

# fmt: off
sin = define_elementwise("sin", math.sin, np.sin,
    lambda g, out, x: g * cos(x),
    libm_name="sin", doc="Return the sine of `x`, an angle in radians.")

cos: Operation = define_elementwise("cos", math.cos, np.cos,
    lambda g, out, x: -g * sin(x),
    libm_name="cos", doc="Return the cosine of `x`, an angle in radians.")

tan = define_elementwise("tan", math.tan, np.tan,
    lambda g, out, x: g * (1.0 + out * out),
    libm_name="tan", doc="Return the tangent of `x`, an angle in radians.")

arcsin = define_elementwise("arcsin", math.asin, np.arcsin,
    lambda g, out, x: g / sqrt(_subtract_square_from_one(x)),
    is_singular=True, libm_name="asin", doc="Return the inverse sine of `x`, in [-π/2, π/2].")

arccos = define_elementwise("arccos", math.acos, np.arccos,
    lambda g, out, x: -g / sqrt(_subtract_square_from_one(x)),
    is_singular=True, libm_name="acos", doc="Return the inverse cosine of `x`, in [0, π].")

arctan = define_elementwise("arctan", math.atan, np.arctan,
    lambda g, out, x: _compute_arctan_vjp(g, x),
    libm_name="atan", doc="Return the inverse tangent of `x`, in [-π/2, π/2].")

arctan2 = define_elementwise("arctan2", math.atan2, np.arctan2,
    lambda g, out, y, x: g * _divide_by_squared_radius(x, y),
    lambda g, out, y, x: -g * _divide_by_squared_radius(y, x),
    is_singular=True, libm_name="atan2", doc="Return the angle of the point (x, y), in [-π, π].")

hypot = define_elementwise("hypot", math.hypot, kernels.hypot,
    lambda g, out, a, b: divide_by_norm(g, a, out),
    lambda g, out, a, b: divide_by_norm(g, b, out),
    ufunc=np.hypot, is_composite=True, doc="Return `sqrt(a² + b²)`, without overflow.")

sinh = define_elementwise("sinh", math.sinh, np.sinh,
    lambda g, out, x: g * cosh(x),
    is_singular=True, libm_name="sinh", doc="Return the hyperbolic sine of `x`.")

cosh: Operation = define_elementwise("cosh", math.cosh, np.cosh,
    lambda g, out, x: g * sinh(x),
    is_singular=True, libm_name="cosh", doc="Return the hyperbolic cosine of `x`.")

arctanh = define_elementwise("arctanh", math.atanh, kernels.arctanh,
    lambda g, out, x: g / _subtract_square_from_one(x),
    ufunc=np.arctanh, is_singular=True, is_composite=True,
    doc="Return the inverse hyperbolic tangent of `x`.")
# fmt: on


def divide_by_norm(g: Numeric, x: Numeric, norm: Numeric) -> Numeric:
    """Return `g * x / norm`, or 0 where `norm` is 0. Dividing `x` first cannot overflow."""
    return g * apply_mask(x / select(norm == 0.0, 1.0, norm), norm != 0.0)


def _subtract_square_from_one(x: Numeric) -> Numeric:
    # `1 - x * x` cancels near ±1, and the derivative of its factored form cancels near 0.
    return select(abs(x) < 0.5, 1.0 - x * x, (1.0 - x) * (1.0 + x))


def _compute_arctan_vjp(g: Numeric, x: Numeric) -> Numeric:
    radius = hypot(x, 1.0)  # `1 + x * x` would overflow.
    return g / radius / radius


def _divide_by_squared_radius(a: Numeric, b: Numeric) -> Numeric:
    """Return `a / (a² + b²)` without overflow or underflow in the squares, or 0 at the origin."""
    radius = hypot(a, b)
    divisor = select(radius == 0.0, 1.0, radius)
    return apply_mask(a, radius != 0.0) / divisor / divisor
