"""The native form of each base elementwise operation and reduction, by operation object."""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from autograd.compiler.codegen import integer_math, vector_math
from autograd.compiler.codegen.accumulations import ADD_MASKED, ADD_PRODUCT, ADD_SCALED
from autograd.compiler.codegen.integer_math import MAX_INT64, MIN_INT64
from autograd.compiler.codegen.llvm_ir import FLOATS, Register
from autograd.core.operation import Operation
from autograd.ops import elementwise as ew
from autograd.ops import reductions
from autograd.ops.integers import INTEGER_OPERATIONS


class Lowering(NamedTuple):
    """How to emit one elementwise operation."""

    arity: int
    emit: Callable[..., Register]
    cost: float = 0.5  # Approximate cycles per vector.
    mask_operands: tuple[int, ...] = ()  # The operands that it reads as `i1`.
    calls_library: bool = False


class Reduction(NamedTuple):
    """A reduction's binary operation, and the identity element of that."""

    combine: Operation
    identity: float


def _make_extremum(prefers_second: Callable[[Register, Register], Register]) -> Lowering:
    """A tie returns `b`, as in NumPy, which decides the sign of relu(-0.0). NaN propagates."""

    def emit(a: Register, b: Register) -> Register:
        if b.element not in FLOATS or (b.constant is not None and not math.isnan(b.constant)):
            return prefers_second(a, b).select(b, a)
        return (prefers_second(a, b) | b.not_equals(b)).select(b, a)

    return Lowering(2, emit)


def _emit_sign(x: Register) -> Register:
    return (x > 0.0).select(1.0, (x < 0.0).select(-1.0, abs(x)))


def _emit_add_masked(g: Register, cotangent: Register, total: Register) -> Register:
    """Add `cotangent` unless `g` is -0.0, the only double whose bits are the lowest i64."""
    is_structural_zero = g.to("double").convert("bitcast", "i64").equals(MIN_INT64)
    return is_structural_zero.select(total, total + (cotangent + 0.0))


def _emit_add_product(g: Register, slope: Register, total: Register) -> Register:
    return _emit_add_masked(g, g * slope, total)


def _emit_add_scaled(g: Register, constant: Register, total: Register) -> Register:
    return constant.equals(0.0).select(total, _emit_add_product(g, constant, total))


@cache
def _make_libm_call(name: str, arity: int) -> Lowering:
    def emit(*args: Register) -> Register:
        builder, lanes = args[0].builder, args[0].lanes
        doubles = [arg.to("double") for arg in args]
        results = [
            builder.call(name, [arg.extract(lane) for arg in doubles], "double")
            for lane in range(lanes)
        ]
        return builder.build_vector(results, lanes).to(args[0].element)

    return Lowering(arity, emit, 300, calls_library=True)


ELEMENTWISE: Mapping[Operation, Lowering] = {
    ew.add: Lowering(2, operator.add),
    ew.sub: Lowering(2, operator.sub),
    ew.mul: Lowering(2, operator.mul),
    ew.div: Lowering(2, operator.truediv, 3),
    ew.neg: Lowering(1, operator.neg),
    ew.absolute: Lowering(1, abs),
    ew.sign: Lowering(1, _emit_sign, 2),
    ew.sqrt: Lowering(1, lambda x: x.intrinsic("sqrt"), 4),
    ew.floor: Lowering(1, lambda x: x.intrinsic("floor")),
    ew.maximum: _make_extremum(operator.le),
    ew.minimum: _make_extremum(operator.ge),
    ew.less: Lowering(2, operator.lt),
    ew.less_equal: Lowering(2, operator.le),
    ew.equal: Lowering(2, Register.equals),
    ew.not_equal: Lowering(2, Register.not_equals),
    ew.logical_and: Lowering(2, operator.and_, mask_operands=(0, 1)),
    ew.logical_or: Lowering(2, operator.or_, mask_operands=(0, 1)),
    ew.select: Lowering(3, Register.select, mask_operands=(0,)),
    ew.apply_mask: Lowering(2, lambda x, mask: mask.select(x, 0.0), mask_operands=(1,)),
    ew.exp: Lowering(1, vector_math.exp, 10),
    ew.expm1: Lowering(1, vector_math.expm1, 12),
    ew.tanh: Lowering(1, vector_math.tanh, 12),
    ew.log: Lowering(1, vector_math.log, 14),
    ew.log1p: Lowering(1, vector_math.log1p, 18),
    ew.log2: Lowering(1, vector_math.log2, 14),
    ADD_MASKED: Lowering(3, _emit_add_masked, 2),
    ADD_PRODUCT: Lowering(3, _emit_add_product, 2),
    ADD_SCALED: Lowering(3, _emit_add_scaled, 3),
}

# These hold for i64 only. On floats, `floor_divide` and `remainder` run in NumPy.
INTEGER_ELEMENTWISE: Mapping[Operation, Lowering] = {
    INTEGER_OPERATIONS[ufunc]: lowering
    for ufunc, lowering in {
        np.add: ELEMENTWISE[ew.add],
        np.subtract: ELEMENTWISE[ew.sub],
        np.multiply: ELEMENTWISE[ew.mul],
        np.negative: ELEMENTWISE[ew.neg],
        np.absolute: ELEMENTWISE[ew.absolute],
        np.maximum: ELEMENTWISE[ew.maximum],
        np.minimum: ELEMENTWISE[ew.minimum],
        np.sign: Lowering(1, integer_math.sign, 1),
        np.floor_divide: Lowering(2, integer_math.floor_divide, 60),
        np.remainder: Lowering(2, integer_math.remainder, 60),
        np.bitwise_and: Lowering(2, operator.and_),
        np.bitwise_or: Lowering(2, operator.or_),
        np.bitwise_xor: Lowering(2, operator.xor),
        np.invert: Lowering(1, lambda x: x ^ -1),
        np.left_shift: Lowering(2, integer_math.left_shift, 1),
        np.right_shift: Lowering(2, integer_math.right_shift, 1),
    }.items()
}

REDUCTIONS: Mapping[Operation, Reduction] = {
    reductions.sum_operation: Reduction(ew.add, 0.0),
    reductions.prod_operation: Reduction(ew.mul, 1.0),
    reductions.max_operation: Reduction(ew.maximum, -math.inf),
    reductions.min_operation: Reduction(ew.minimum, math.inf),
}


def get_float_lowering(op: Operation) -> Lowering | None:
    """Return the lowering of `op` for floats: its row of `ELEMENTWISE`, or a C library call."""
    if op in ELEMENTWISE or op.libm_name is None or not op.is_elementwise:
        return ELEMENTWISE.get(op)
    return _make_libm_call(op.libm_name, len(op.vjps) or getattr(op.array_kernel, "nin", 1))


def get_lowering(op: Operation) -> Lowering | None:
    """Return the lowering of the elementwise operation `op`, or None if it has none."""
    return get_float_lowering(op) or INTEGER_ELEMENTWISE.get(op)


def _require_lowering(op: Operation) -> Lowering:
    lowering = get_lowering(op)
    assert lowering is not None, op
    return lowering


def get_arity(op: Operation) -> int:
    """Return the operand count of `op`, which must have a lowering."""
    return _require_lowering(op).arity


def get_operand_elements(op: Operation, element: str) -> list[str]:
    """Return the type in which `op` reads each operand, if it computes in `element`."""
    lowering = _require_lowering(op)
    return ["i1" if i in lowering.mask_operands else element for i in range(lowering.arity)]


def get_identity(op: Operation, element: str) -> float:
    """Return the identity element of the reduction `op`, in the range of `element`."""
    identity = REDUCTIONS[op].identity
    return identity if element in FLOATS else max(MIN_INT64, min(identity, MAX_INT64))


def lower(op: Operation, args: Sequence[Register], element: str) -> Register:
    """Emit `op` on `args`, converted to `element`. A comparison returns `i1`."""
    elements = get_operand_elements(op, element)
    return _require_lowering(op).emit(*map(Register.to, args, elements, strict=True))


def reduce_lanes(combine: Operation, vector: Register) -> Register:
    """Reduce `vector` to a scalar, by applying `combine` to its two halves repeatedly."""
    while vector.lanes > 1:
        lanes, middle = range(vector.lanes), vector.lanes // 2
        halves = vector.shuffle(lanes[:middle]), vector.shuffle(lanes[middle:])
        vector = lower(combine, halves, vector.element)
    return vector
