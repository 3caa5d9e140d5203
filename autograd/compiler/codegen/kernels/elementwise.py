"""The kernel for a fused group of elementwise operations, which may end in a reduction."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from autograd.compiler.codegen.body import Body, bind_operands, emit_elementwise_nest
from autograd.compiler.codegen.expressions import (
    Opcode,
    ScalarExpression,
    accesses_memory,
    estimate_cycles,
    get_stored_elements,
)
from autograd.compiler.codegen.llvm_ir import FunctionBuilder
from autograd.compiler.codegen.loop_nest import Axis, LoopNest, count_trips, load_arguments
from autograd.compiler.codegen.memory import get_nontrivial_axes
from autograd.compiler.codegen.target import Target
from autograd.core.arrays import Shape

# A short reduction is bound by the latency of its accumulator, so it is unrolled onto several.
_MAX_UNROLLED_EXPRESSIONS = 7
_MAX_ACCUMULATORS = 4


class LoopKernel(NamedTuple):
    """A nest of static sizes over padded buffers. Its `args` are the expressions' addresses."""

    shape: Shape  # Outermost first, with the reduced axes last.
    vector_axis: int
    lanes: int
    reduced_count: int  # How many axes the last expression reduces.
    expressions: tuple[ScalarExpression, ...]

    def _get_step(self, axis: int) -> int:
        return self.lanes if axis == self.vector_axis else 1

    def _count_trips(self, axis: int) -> int:
        return count_trips(self.shape[axis], self._get_step(axis))

    @property
    def parallel_trip_count(self) -> int:
        """The trip count of the loop that threads may partition."""
        return self._count_trips(0) if self.reduced_count < len(self.shape) else 1

    @property
    def cycles(self) -> float:
        """The estimated cost of one call."""
        trip_count = math.prod(map(self._count_trips, range(len(self.shape))))
        return trip_count * estimate_cycles(self.expressions)

    def emit(self, builder: FunctionBuilder) -> None:
        """Emit the kernel's body into `builder`."""
        addresses = load_arguments(builder, sum(map(accesses_memory, self.expressions)))
        operands = bind_operands(self.expressions, addresses)
        body = Body(builder, self.expressions, operands, self.lanes, self.vector_axis)
        axes = [Axis(size, self._get_step(axis)) for axis, size in enumerate(self.shape)]
        axes[0] = axes[0]._replace(is_partitioned=self.parallel_trip_count > 1)
        parallel_count = len(axes) - self.reduced_count
        emit_elementwise_nest(LoopNest(builder, axes[:parallel_count], axes[parallel_count:]), body)


def make_loop_kernel(
    shape: Shape,
    vector_axis: int | None,
    reduced_axes: Sequence[int],
    expressions: Sequence[ScalarExpression],
    target: Target,
) -> LoopKernel:
    """Return the kernel for `expressions` over `shape`, with its loop order and vector width.

    Args:
        shape: The iteration space, to which the strides of `expressions` refer.
        vector_axis: The axis along which results are contiguous, or None for a single element.
        reduced_axes: The axes that the last expression reduces.
        expressions: The body.
        target: The processor.
    """
    if vector_axis is None:
        expressions = [
            e._replace(strides=(0,)) if accesses_memory(e) or e.op is Opcode.UNIFORM else e
            for e in expressions
        ]
        return LoopKernel((1,), 0, 1, 0, tuple(expressions))
    order = sorted(
        get_nontrivial_axes(shape), key=lambda axis: (axis in reduced_axes, axis == vector_axis)
    )
    expressions = [
        e._replace(strides=tuple(e.strides[axis] for axis in order)) if e.strides else e
        for e in expressions
    ]
    shape, vector_axis = tuple(shape[axis] for axis in order), order.index(vector_axis)
    reduced_count = sum(axis in reduced_axes for axis in order)
    elements = get_stored_elements(expressions)

    def get_lane_count(size: int) -> int:
        return min(target.get_lane_count(size, element) for element in elements)

    if len(shape) == 2 and not reduced_count:
        # If all operands have the same row stride, padding included, the two loops collapse.
        all_strides = {e.strides for e in expressions if any(e.strides)}
        row_stride = next(e.strides[0] for e in expressions if e.op is Opcode.STORE)
        if all_strides == {(row_stride, 1)} and row_stride < shape[1] + get_lane_count(shape[1]):
            shape, vector_axis = (shape[0] * row_stride,), 0
            expressions = [e._replace(strides=e.strides[1:]) for e in expressions]
    lanes = get_lane_count(shape[vector_axis])
    if any(e.op is Opcode.LOAD and e.strides[vector_axis] not in (0, 1) for e in expressions):
        # Padding lanes would read far past the end of a strided operand, so there must be none.
        lanes = math.gcd(lanes, shape[vector_axis])
    elif reduced_count and len(expressions) <= _MAX_UNROLLED_EXPRESSIONS:
        # LLVM splits a wide vector into several registers, which are independent accumulators.
        lanes *= math.gcd(count_trips(shape[vector_axis], lanes), _MAX_ACCUMULATORS)
    return LoopKernel(shape, vector_axis, lanes, reduced_count, tuple(expressions))
