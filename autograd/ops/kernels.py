"""Array kernels for the elementwise functions that NumPy lacks or computes slowly."""

from collections.abc import Sequence

import numpy as np
from numpy import ndarray

from autograd.core import eager_jit
from autograd.core.arrays import FLOAT32, FLOAT64, Numeric

# Up to this many elements, the cost of a NumPy call outweighs the cost of its loop.
_MAX_SMALL_SIZE = 512
_INTEGER_DTYPES = {size: np.dtype(f"i{size}") for size in (1, 2, 4, 8)}


def _evaluate_polynomial(x: Numeric, coefficients: Sequence[float]) -> Numeric:
    """Apply Horner's method. `coefficients` start with that of the highest power."""
    total, *rest = coefficients
    for coefficient in rest:
        total = total * x + coefficient
    return total


exp, expm1, tanh = map(eager_jit.compile_always, (np.exp, np.expm1, np.tanh))
log, log1p, log2 = map(eager_jit.compile_always, (np.log, np.log1p, np.log2))


def arctanh(x: Numeric) -> Numeric:
    return 0.5 * (log1p(x) - log1p(-x))


@eager_jit.compile_always
@np.errstate(over="ignore")  # Then the result is 1 / inf, which is correct.
def sigmoid(x: Numeric) -> Numeric:
    return 1.0 / (np.exp(-x) + 1.0)


@eager_jit.compile_always
def softplus(x: Numeric) -> Numeric:
    return relu(x) + np.log1p(np.exp(-abs(x)))


def logaddexp(a: Numeric, b: Numeric) -> Numeric:
    high, low = np.maximum(a, b), np.minimum(a, b)
    # Subtracting an infinity from itself would give NaN. Any finite subtrahend is correct.
    return high + log1p(exp(np.minimum(low - np.where(abs(high) < np.inf, high, 0.0), 0.0)))


def hypot(a: Numeric, b: Numeric) -> Numeric:
    # Dividing by the larger magnitude keeps the squares from overflowing.
    larger = np.maximum(abs(a), abs(b))
    scale = np.where((larger > 0.0) & (larger < np.inf), larger, 1.0)
    return scale * np.sqrt(power(a / scale, 2.0) + power(b / scale, 2.0))


def relu(x: Numeric) -> Numeric:
    return (
        _compute_large_relu(x)
        if type(x) is ndarray and x.size > _MAX_SMALL_SIZE
        else np.maximum(x, 0.0)
    )


@eager_jit.compile_after_warmup
def _compute_large_relu(x: Numeric) -> Numeric:
    if type(x) is not ndarray:
        return np.maximum(x, 0.0)
    # NumPy uses vector instructions here only when neither operand is a scalar.
    zeros = np.zeros(x.shape, x.dtype)
    return np.maximum(x, zeros, out=zeros)


@eager_jit.compile_after_warmup
def leaky_relu(x: Numeric, slope: Numeric) -> Numeric:
    return select(x > 0.0, x, slope * x)


@eager_jit.compile_after_warmup
def clip(x: Numeric, low: Numeric, high: Numeric) -> Numeric:
    return np.minimum(np.maximum(x, low), high)


def apply_mask(x: Numeric, mask: Numeric) -> Numeric:
    if type(x) is type(mask) is ndarray and x.size > _MAX_SMALL_SIZE and mask.dtype.kind == "b":
        # np.where branches on each element, and x * mask would turn inf into NaN.
        # Multiplying the bits as integers does neither.
        return (x.view(_INTEGER_DTYPES[x.itemsize]) * mask).view(x.dtype)
    return np.where(mask, x, 0.0)


@eager_jit.compile_after_warmup
def select(condition: Numeric, a: Numeric, b: Numeric) -> Numeric:
    return np.where(condition, a, b)


_square = eager_jit.compile_after_warmup(lambda x: x * x)


def power(base: Numeric, exponent: Numeric) -> Numeric:
    if type(exponent) is float:
        # The powers that losses and their derivatives use, many times faster than pow().
        if exponent == 1.0:
            return base
        if exponent == 2.0:  # On a small array, skip the two calls that `_square` adds.
            return (
                base * base
                if getattr(base, "size", 1) < eager_jit.MIN_NATIVE_SIZE
                else _square(base)
            )
        if exponent == 3.0:
            return base * base * base
        if exponent == 4.0:
            return power(base * base, 2.0)
        if exponent == 0.5:
            return np.sqrt(base)
    return np.power(base, exponent)


# For a >= 0 and t = 1 / (1 + a/4), the normal tail is exp(-a²/2) · t · P(2t - 1). These are the
# coefficients of P, highest first, from mpmath.chebyfit on [-1, 1].
# fmt: off
_TAIL_POLYNOMIAL = {
    FLOAT32: (
        4.06540789120999e-05, 3.2335030768351044e-05, -0.00039393802029191136,
        -0.0008690491150621521, 0.001880313882530566, 0.015098828357548532, 0.04663104607903099,
        0.09678438987361293, 0.15197414889943234, 0.18882128180910995),
    FLOAT64: (
        3.7341198774887576e-11, -4.214620484319719e-10, 1.0443709631083569e-10,
        4.012985628570631e-09, -4.3547812948647285e-09, -1.9686736076177096e-08,
        3.979109847948726e-08, 6.617114031617589e-08, -2.560592247141351e-07,
        -1.5622854202251649e-07, 1.480322355528757e-06, 1.7864506480482754e-07,
        -8.78624703290086e-06, -4.769171283300536e-07, 5.777374668713712e-05,
        3.333605188788428e-05, -0.0004077046156947422, -0.0008699230891126944,
        0.0018850472417491558, 0.01509914372258702, 0.04663046448991294, 0.09678435018555673,
        0.15197416049297302, 0.18882128260393785),
}
# fmt: on


@eager_jit.compile_always
def normal_cdf(x: Numeric) -> Numeric:
    t = 4.0 / (4.0 + abs(x))
    tail = np.exp(-0.5 * x * x) * t * _evaluate_polynomial(2.0 * t - 1.0, _TAIL_POLYNOMIAL[x.dtype])
    return select(x < 0.0, tail, 1.0 - tail)
