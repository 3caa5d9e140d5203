"""Integer and mask arithmetic, for traces. None of it has a derivative.

Eager code does not use it: NumPy computes on eager integer arrays directly.
"""

from collections.abc import Iterable, Mapping

import numpy as np

from autograd.core.array_type import ArrayType, get_type
from autograd.core.arrays import BOOL, FLOAT64, INT64, DType, Numeric
from autograd.core.operands import Operand
from autograd.core.operation import Operation, define
from autograd.core.traits import Category, Function
from autograd.ops import elementwise as ew
from autograd.ops.checks import require
from autograd.ops.shapes import astype_operation


def _define_ufunc(ufunc: np.ufunc) -> Operation:
    """Declare `ufunc` for operands that all have the result's dtype."""
    return define(
        f"{ufunc.__name__}_exact", ufunc, category=Category.ELEMENTWISE, accepts_integers=True
    )


# fmt: off
INTEGER_OPERATIONS: Mapping[np.ufunc, Operation] = {
    ufunc: _define_ufunc(ufunc)
    for ufunc in (
        np.add, np.subtract, np.multiply, np.negative, np.absolute, np.sign, np.power, np.maximum,
        np.minimum, np.floor_divide, np.remainder, np.bitwise_and, np.bitwise_or, np.bitwise_xor,
        np.invert, np.left_shift, np.right_shift,
    )
}
_MASK_FUNCTIONS: Mapping[np.ufunc, Function] = {
    **dict.fromkeys([np.add, np.maximum, np.bitwise_or], ew.logical_or),
    **dict.fromkeys([np.multiply, np.minimum, np.bitwise_and], ew.logical_and),
    np.bitwise_xor: ew.not_equal,
    np.invert: lambda mask: ew.equal(mask, 0.0),
    np.absolute: lambda mask: mask.copy(),
}
# Each comparison's operation, and whether it takes the operands in reverse order.
COMPARISONS: Mapping[np.ufunc, tuple[Operation, bool]] = {
    np.less: (ew.less, False), np.less_equal: (ew.less_equal, False),
    np.greater: (ew.less, True), np.greater_equal: (ew.less_equal, True),
    np.equal: (ew.equal, False), np.not_equal: (ew.not_equal, False),
}
_BITWISE_UFUNCS = (
    np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.invert, np.left_shift, np.right_shift,
)
# fmt: on

to_integer = define(
    "to_integer",
    lambda x, dtype: np.asarray(x).astype(dtype)[()],
    category=Category.ELEMENTWISE,
    infer_type=lambda x, dtype: ArrayType(x.shape, dtype),
    accepts_integers=True,
)


def convert(x: Numeric, dtype: DType) -> Numeric:
    """Return `x.astype(dtype)`, for any real dtype."""
    if not isinstance(x, Operand):
        return np.asarray(x, dtype)[()]
    if dtype.kind == "b":
        return x if x.dtype == BOOL and not x.is_weak_scalar else ew.not_equal(x, np.float64(0))
    if dtype.kind == "f":
        return astype_operation.bind(x, dtype=dtype)
    return x if x.dtype == dtype else to_integer.bind(x, dtype=dtype)


def apply_exact_ufunc(ufunc: np.ufunc, *inputs: Numeric) -> Numeric:
    """Apply one of `INTEGER_OPERATIONS`, with NumPy's promotion, wraparound and errors."""
    inputs = tuple(np.asarray(x) if isinstance(x, list | tuple) else x for x in inputs)
    if all(get_type(x).is_weak_scalar and get_type(x).dtype == BOOL for x in inputs):
        if ufunc is np.invert:
            raise TypeError("~ on a Python bool gives -1 or -2: write `x == False` for a mask")
    elif ufunc in _BITWISE_UFUNCS:
        inputs = tuple(map(_restore_python_integer, inputs))
    dtype = ufunc.resolve_dtypes((*map(_get_promotion_type, inputs), None))[-1]
    if dtype.kind == "b":
        return _MASK_FUNCTIONS[ufunc](*inputs)
    if ufunc is np.power:
        require(
            inputs[1] >= 0, lambda is_valid: ValueError("an integer power needs exponents >= 0")
        )
    return INTEGER_OPERATIONS[ufunc].bind(*[convert(x, dtype) for x in inputs])


def are_integers(operands: Iterable[object]) -> bool:
    """Return whether `operands` are all integers or masks, and include an integer tracer."""
    has_tracer = False
    for x in operands:
        if isinstance(x, Operand | np.ndarray | np.generic) and x.dtype.kind in "iub":
            has_tracer |= isinstance(x, Operand) and x.dtype.kind != "b"
        elif not isinstance(x, int):
            return False
    return has_tracer


def compare_integers(ufunc: np.ufunc, a: Numeric, b: Numeric) -> Numeric:
    """Apply one of `COMPARISONS`, without rounding an integer constant to a float."""
    op, is_reflected = COMPARISONS[ufunc]
    # Past 64 bits, a constant is beyond every element, so it can be clamped.
    a, b = (
        (np.asarray(x)[()] if -(2**63) <= x < 2**64 else 2.0**65 * (1 if x > 0 else -1))
        if type(x) is int
        else x
        for x in (a, b)
    )
    return op.bind(b, a) if is_reflected else op.bind(a, b)


def select_integers(condition: Numeric, a: Numeric, b: Numeric) -> Numeric:
    """Return `np.where(condition, a, b)`, without rounding an integer constant to a float."""
    dtype = np.result_type(*[x if isinstance(x, int) else x.dtype for x in (a, b)])
    return ew.select.bind(convert(condition, BOOL), convert(a, dtype), convert(b, dtype))


def _get_promotion_type(x: Numeric) -> DType | type:
    if type(x) is int or type(x) is float:
        return type(x)
    array_type = get_type(x)
    return float if array_type.is_weak_scalar and array_type.dtype == FLOAT64 else array_type.dtype


def _restore_python_integer(x: Numeric) -> Numeric:
    """A Python integer argument is traced as a float, which keeps it from overflowing."""
    if not (isinstance(x, Operand) and x.is_weak_scalar and x.dtype == FLOAT64):
        return x
    require(
        x == ew.floor(x),
        lambda is_valid, x: TypeError(f"bitwise operators take integers, not {x}"),
        x,
    )
    return convert(x, INT64)
