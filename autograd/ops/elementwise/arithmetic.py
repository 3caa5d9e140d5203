"""Arithmetic and the basic functions: each operation is a name, two kernels and its VJPs.

The first kernel computes the result from Python floats, and the second from NumPy arrays. Then
comes one VJP (vector-Jacobian product) for each input, `vjp(g, out, *inputs)`. It multiplies `g`,
the gradient at the result `out`, by the local derivative: this is one step of the chain rule.

`is_singular` says that a derivative can be infinite, `is_piecewise_linear` that it is a constant
on each piece, and `is_composite` that the array kernel is built from other operations. The other
files of this package declare `power`, `sin`, `maximum` and the rest in the same way.
"""

import math
import operator

import numpy as np

from autograd.core.arrays import check_matrix_factors
from autograd.ops import kernels
from autograd.ops.elementwise.definition import define_elementwise
from autograd.ops.elementwise.selection import apply_mask

# fmt: off
# A sum passes the gradient to both inputs unchanged.
add = define_elementwise("add", operator.add, np.add,
    lambda g, out, a, b: g,
    lambda g, out, a, b: g,
    is_piecewise_linear=True, doc="Return `a + b`.")

sub = define_elementwise("sub", operator.sub, np.subtract,
    lambda g, out, a, b: g,
    lambda g, out, a, b: -g,
    is_piecewise_linear=True, doc="Return `a - b`.")

neg = define_elementwise("neg", operator.neg, np.negative,
    lambda g, out, x: -g,
    is_piecewise_linear=True, doc="Return `-x`.")

# A product scales the gradient of each factor by the other factor.
mul = define_elementwise("mul", operator.mul, np.multiply,
    lambda g, out, a, b: g * b,
    lambda g, out, a, b: g * a,
    check_operands=check_matrix_factors, doc="Return `a * b`.")

# The derivative with respect to b is -a / b², which is -out / b.
div = define_elementwise("div", operator.truediv, np.divide,
    lambda g, out, a, b: g / b,
    lambda g, out, a, b: -g * out / b,
    is_singular=True, doc="Return `a / b`.")

# The exponential is its own derivative, so its VJP reuses the result.
exp = define_elementwise("exp", math.exp, kernels.exp,
    lambda g, out, x: g * out,
    is_singular=True, doc="Return e to the power `x`.")

log = define_elementwise("log", math.log, kernels.log,
    lambda g, out, x: g / x,
    is_singular=True, doc="Return the natural logarithm of `x`.")

sqrt = define_elementwise("sqrt", math.sqrt, np.sqrt,
    lambda g, out, x: g / (2.0 * out),
    is_singular=True, doc="Return the square root of `x`.")

# The gradients of tanh and sigmoid vanish where their results saturate.
tanh = define_elementwise("tanh", math.tanh, kernels.tanh,
    lambda g, out, x: g * (1.0 - out * out),
    doc="Return the hyperbolic tangent of `x`.")

sigmoid = define_elementwise("sigmoid", lambda x: 1.0 / (1.0 + math.exp(-x)), kernels.sigmoid,
    lambda g, out, x: g * out * (1.0 - out),
    is_composite=True, doc="Return `1 / (1 + exp(-x))`.")

# `apply_mask(g, mask)` is `g` where `mask` is true, and 0 elsewhere.
relu = define_elementwise("relu", lambda x: 0.0 if x <= 0.0 else x, kernels.relu,
    lambda g, out, x: apply_mask(g, out != 0.0),
    is_piecewise_linear=True, is_composite=True,
    doc="Return `max(x, 0)`. The derivative at 0 is 0.")
# fmt: on
