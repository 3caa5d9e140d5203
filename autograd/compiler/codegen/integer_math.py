"""NumPy's integer semantics on i64 registers, free of traps and poison for any operands.

Every integer dtype is held as an i64, sign-extended or zero-extended. An operation on a narrower
dtype computes in 64 bits and then wraps.
"""

from autograd.compiler.codegen.llvm_ir import FLOATS, Register
from autograd.core.arrays import DType

MIN_INT64, MAX_INT64 = -(1 << 63), (1 << 63) - 1


def wrap_integer(value: Register, dtype: DType) -> Register:
    """Return `value` reduced to the range of `dtype`, as overflow does."""
    unused_bits = 64 - 8 * dtype.itemsize
    if not unused_bits:
        return value
    if dtype.kind == "u":
        return value & (1 << 8 * dtype.itemsize) - 1
    return (value << unused_bits).arithmetic_shift_right(unused_bits)


def cast_to_integer(value: Register, dtype: DType) -> Register:
    """Return `value.astype(dtype)`. For a float out of range, NumPy's result is unspecified."""
    if value.element in FLOATS and dtype.itemsize + (dtype.kind == "u") <= 4:
        value = value.to("i32")  # As C does, and a vector instruction even without AVX-512.
    return wrap_integer(value.to("i64"), dtype)


def _divide_with_remainder(dividend: Register, divisor: Register) -> tuple[Register, Register]:
    # `sdiv` traps on a zero divisor, and on the lowest integer divided by -1.
    is_zero, is_minus_one = divisor.equals(0), divisor.equals(-1)
    divisor = (is_zero | is_minus_one).select(1, divisor)
    quotient = dividend.signed_divide(divisor)
    remainder = dividend - quotient * divisor
    is_rounded_up = remainder.not_equals(0) & ((remainder ^ divisor) < 0)
    quotient = is_minus_one.select(-dividend, is_rounded_up.select(quotient - 1, quotient))
    return is_zero.select(0, quotient), is_rounded_up.select(remainder + divisor, remainder)


def floor_divide(dividend: Register, divisor: Register) -> Register:
    """Return the quotient, rounded down, or 0 where `divisor` is 0."""
    return _divide_with_remainder(dividend, divisor)[0]


def remainder(dividend: Register, divisor: Register) -> Register:
    """Return the remainder, with the sign of `divisor`, or 0 where `divisor` is 0."""
    return _divide_with_remainder(dividend, divisor)[1]


def sign(value: Register) -> Register:
    """Return -1, 0 or 1."""
    return (value > 0).select(1, value.arithmetic_shift_right(63))


def left_shift(value: Register, count: Register) -> Register:
    """Return `value << count`, or 0 where `count` is negative or over 63."""
    return (count >> 6).equals(0).select(value << (count & 63), 0)


def right_shift(value: Register, count: Register) -> Register:
    """Return `value >> count`. Only the sign is left where `count` is negative or over 63."""
    return value.arithmetic_shift_right(count.intrinsic("umin", 63))
