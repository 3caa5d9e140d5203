"""Powers, and the functions that derive from `exp` and `log`."""

import math

import numpy as np

from autograd.core.arrays import Numeric
from autograd.ops import kernels
from autograd.ops.elementwise.arithmetic import exp, log, sigmoid
from autograd.ops.elementwise.definition import define_elementwise
from autograd.ops.elementwise.selection import apply_mask, select


def _compute_base_vjp(g: Numeric, out: Numeric, base: Numeric, exponent: Numeric) -> Numeric:
    # x**0 is constant, even at 0, where the formula would give 0 × inf.
    if type(exponent) is not float:
        base = select((base == 0.0) & (exponent == 0.0), 1.0, base)
    elif exponent == 0.0:
        return apply_mask(g, False)
    elif exponent == 2.0:
        return (g + g) * base
    return g * exponent * power(base, exponent - 1.0)


def _compute_exponent_vjp(g: Numeric, out: Numeric, base: Numeric, exponent: Numeric) -> Numeric:
    # The derivative of 0**y is 0 for y >= 0, where the formula would give 0 × log(0).
    return g * out * log(select((base == 0.0) & (exponent >= 0.0), 1.0, base))


def _subtract_unless_equal(a: Numeric, b: Numeric) -> Numeric:
    """Return `a - b`, but 0 instead of NaN where both are the same infinity."""
    return apply_mask(a - b, (a != b) | (abs(a) < math.inf))


# fmt: off
power = define_elementwise("pow", math.pow, kernels.power,
    _compute_base_vjp,
    _compute_exponent_vjp,
    ufunc=np.power, is_singular=True, libm_name="pow", doc="Return `base ** exponent`.")

expm1 = define_elementwise("expm1", math.expm1, kernels.expm1,
    lambda g, out, x: g * exp(x),
    is_singular=True, doc="Return `exp(x) - 1`, without cancellation near 0.")

log1p = define_elementwise("log1p", math.log1p, kernels.log1p,
    lambda g, out, x: g / (1.0 + x),
    is_singular=True, doc="Return `log(1 + x)`, without loss of precision near 0.")

# These are not log(x) / log(base), which is inexact at powers of the base.
log2 = define_elementwise("log2", math.log2, kernels.log2,
    lambda g, out, x: g / math.log(2) / x,
    is_singular=True, doc="Return the base-2 logarithm of `x`.")

log10 = define_elementwise("log10", math.log10, np.log10,
    lambda g, out, x: g / math.log(10) / x,
    is_singular=True, libm_name="log10", doc="Return the base-10 logarithm of `x`.")

softplus = define_elementwise("softplus", lambda x: math.log1p(math.exp(x)), kernels.softplus,
    lambda g, out, x: g * sigmoid(x),
    is_composite=True, doc="Return `log(1 + exp(x))`, without overflow.")

logaddexp = define_elementwise("logaddexp", lambda a, b: float(np.logaddexp(a, b)),
    kernels.logaddexp,
    lambda g, out, a, b: g * sigmoid(_subtract_unless_equal(a, b)),
    lambda g, out, a, b: g * sigmoid(_subtract_unless_equal(b, a)),
    ufunc=np.logaddexp, is_composite=True, doc="Return `log(exp(a) + exp(b))`, without overflow.")

normal_cdf = define_elementwise("normal_cdf", lambda x: math.erfc(-x / math.sqrt(2)) / 2,
    kernels.normal_cdf,
    lambda g, out, x: g * exp(-0.5 * x * x) / math.sqrt(math.tau),
    is_composite=True, doc="Return the standard normal cumulative distribution function at `x`.")
# fmt: on
