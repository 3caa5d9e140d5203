"""Vectorized exp, log and related functions, accurate to a few ulps.

The C library is scalar, which would be slower than NumPy.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from autograd.compiler.codegen.llvm_ir import Register


class _FloatFormat(NamedTuple):
    integer: str
    fraction_bits: int
    bias: int
    exp_limit: float  # Beyond ±this, exp is zero or infinite.
    exp_terms: int
    log_terms: int
    pade_degree: int


_FORMATS = {
    "float": _FloatFormat("i32", 23, 127, 105.0, 7, 5, 3),
    "double": _FloatFormat("i64", 52, 1023, 750.0, 13, 10, 6),
}
# ln 2 in two parts. The first is short, so that multiples of it are exact.
_LN2_HIGH, _LN2_LOW = 0.693359375, -2.1219444005469058e-4


def _evaluate_polynomial(x: Register, coefficients: Sequence[float]) -> Register:
    """Return the sum of `coefficients[i] * x**i`, by Horner's method."""
    total = x.coerce(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total.fma(x, coefficient)
    return total


def _clamp_above(x: Register, limit: float) -> Register:
    return (x > limit).select(limit, x)  # NaN stays NaN.


def _reduce_range(x: Register) -> tuple[Register, Register]:
    """Return the integer n and the small r for which `x` = n·ln 2 + r."""
    spec = _FORMATS[x.element]
    # Adding this pushes the fraction out of the float, leaving n in its lowest bits.
    rounder = x.coerce(1.5 * 2.0**spec.fraction_bits)
    shifted = x.fma(1 / math.log(2), rounder)
    n = shifted - rounder
    r = n.fma(-_LN2_LOW, n.fma(-_LN2_HIGH, x))
    exponent = shifted.convert("bitcast", spec.integer) - rounder.convert("bitcast", spec.integer)
    return exponent, r


def _make_power_of_two(n: Register, element: str) -> Register:
    spec = _FORMATS[element]
    return ((n + spec.bias) << spec.fraction_bits).convert("bitcast", element)


def _split_exp(x: Register) -> tuple[Register, Register, Register]:
    """Return exp(r) - 1 and two factors of 2**n, where `x` = n·ln 2 + r."""
    spec = _FORMATS[x.element]
    n, r = _reduce_range(
        _clamp_above((x < -spec.exp_limit).select(-spec.exp_limit, x), spec.exp_limit)
    )
    series = _evaluate_polynomial(r, [1 / math.factorial(k) for k in range(2, spec.exp_terms + 1)])
    expm1_r = (r * r).fma(series, r)
    # 2**n is split in two, so that results near overflow and underflow are correct.
    half = n.arithmetic_shift_right(1)
    return expm1_r, _make_power_of_two(half, x.element), _make_power_of_two(n - half, x.element)


def exp(x: Register) -> Register:
    """Return e**`x`."""
    expm1_r, first, second = _split_exp(x)
    return expm1_r.fma(first, first) * second


def expm1(x: Register) -> Register:
    """Return e**`x` - 1, accurate near 0."""
    expm1_r, first, second = _split_exp(x)
    scale = first * second
    result = (x > 40.0).select(expm1_r.fma(first, first) * second, expm1_r.fma(scale, scale - 1.0))
    return result.intrinsic("copysign", x)


def tanh(x: Register) -> Register:
    """Return the hyperbolic tangent of `x`."""
    n, r = _reduce_range(_clamp_above(abs(x) * 2.0, 40.0))
    # tanh has to divide anyway, so take exp(r) as the Padé approximant (even + odd) / (even - odd),
    # which needs half the terms of the series.
    degree, square = _FORMATS[x.element].pade_degree, r * r
    coefficients = [math.comb(degree, k) / math.perm(2 * degree, k) for k in range(degree + 1)]
    even, odd = (
        _evaluate_polynomial(square, coefficients[::2]),
        r * _evaluate_polynomial(square, coefficients[1::2]),
    )
    scale = _make_power_of_two(n, x.element)
    scale_minus_one, scale_plus_one = scale - 1.0, scale + 1.0
    return (
        scale_minus_one.fma(even, scale_plus_one * odd)
        / scale_plus_one.fma(even, scale_minus_one * odd)
    ).intrinsic("copysign", x)


def _split_log(x: Register) -> tuple[Register, Register]:
    """Return n and log(m), where x = 2**n · m and m is between √½ and √2."""
    spec = _FORMATS[x.element]
    is_subnormal = x < 2.0 ** (1 - spec.bias)
    bits = is_subnormal.select(x * 2.0**64, x).convert("bitcast", spec.integer)
    root_half = x.coerce(math.sqrt(0.5)).convert("bitcast", spec.integer)
    n = (bits - root_half).arithmetic_shift_right(spec.fraction_bits)
    m = (bits - (n << spec.fraction_bits)).convert("bitcast", x.element)
    power = (n if spec.integer == "i32" else n.convert("trunc", "i32")).to(x.element)
    power = is_subnormal.select(power - 64.0, power)
    # log m = 2 artanh s = f - s·(f - 2s²/3 - 2s⁴/5 - ...), in which f = m - 1 is exact.
    f = m - 1.0
    s = f / (m + 1.0)
    series = _evaluate_polynomial(s * s, [-2 / (2 * k + 1) for k in range(1, spec.log_terms + 1)])
    return power, (-s).fma((s * s).fma(series, f), f)


def _select_log_special_values(x: Register, result: Register) -> Register:
    """Return `result` where x is positive and finite, and IEEE 754's logarithm elsewhere."""
    result = (x < math.inf).select(result, x)
    return (x <= 0.0).select(x.equals(0.0).select(x.coerce(-math.inf), math.nan), result)


def log(x: Register) -> Register:
    """Return the natural logarithm of `x`."""
    power, remainder = _split_log(x)
    return _select_log_special_values(x, power.fma(_LN2_HIGH, power.fma(_LN2_LOW, remainder)))


def log2(x: Register) -> Register:
    """Return the base-2 logarithm of `x`, exact at powers of 2."""
    power, remainder = _split_log(x)
    return _select_log_special_values(x, remainder.fma(1 / math.log(2), power))


def log1p(x: Register) -> Register:
    """Return log(1 + `x`), accurate near 0."""
    rounded = x + 1.0
    correction = (x - (rounded - 1.0)) / rounded  # For the rounding error of 1 + x.
    result = log(rounded) + correction.not_equals(correction).select(0.0, correction)
    return result.intrinsic("copysign", x)
