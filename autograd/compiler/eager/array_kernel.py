"""One native loop nest over NumPy arrays, in place. Its machine code serves arrays of any size.

The iteration space is viewed as a matrix whose columns are the last axis. Each operand is the full
matrix, a row, a column or a scalar. Each result is a full matrix or a reduction of one.
"""

import ctypes
import math
import struct
from collections.abc import Callable, Container, Sequence
from enum import Enum
from functools import lru_cache
from typing import NamedTuple, Protocol

import numpy as np

from autograd.compiler.codegen import jit
from autograd.compiler.codegen.body import Body, bind_operands, emit_elementwise_nest
from autograd.compiler.codegen.expressions import (
    Opcode,
    ScalarExpression,
    estimate_cycles,
    make_expression,
    make_literal,
)
from autograd.compiler.codegen.llvm_ir import FunctionBuilder
from autograd.compiler.codegen.loop_nest import Axis, LoopNest, Tail, count_trips
from autograd.compiler.codegen.lowering import REDUCTIONS
from autograd.compiler.codegen.memory import get_element_type
from autograd.compiler.codegen.target import ITEM_BYTES, get_host_target
from autograd.compiler.runtime import driver
from autograd.core.array_type import ArrayType
from autograd.core.arrays import Array, Shape
from autograd.core.operation import Operation
from autograd.ops.reductions import sum_operation
from autograd.tracing.ir import LITERAL, InstructionList, find_live_values

_KERNEL_TYPE = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_int64, ctypes.c_int64)
# In NumPy's C API, an array's data pointer follows the object header. Loading it in the kernel
# avoids `x.ctypes.data`, which takes longer than the loop over a small array.
_DATA_POINTER_INDEX = object.__basicsize__ // 8

_CYCLES_PER_MEMORY_ACCESS = 4  # For one vector.
_MIN_PARALLEL_CYCLES = 2_000_000  # A shorter kernel loses more to cache misses than it gains.
_UNROLL_FACTOR = 4  # Independent vectors hide each other's latency.
_MIN_VECTORS_TO_UNROLL = 32


class Broadcast(Enum):
    """How an array covers the matrix. A value says whether it varies along (rows, columns)."""

    FULL = 1, 1
    COLUMN = 1, 0
    ROW = 0, 1
    SCALAR = 0, 0


class BoundKernel(Protocol):
    """A kernel for one shape. It takes C-contiguous arrays of the traced dtypes, and scalars."""

    def __call__(self, arrays: Sequence[Array], scalars: Sequence[float] = ()) -> list[Array]: ...


def classify_broadcast(shape: Shape, loop_shape: Shape) -> Broadcast | None:
    """Return how an array of `shape` covers `loop_shape`, or None if no kernel can read it."""
    aligned_shape = (1,) * (len(loop_shape) - len(shape)) + shape
    patterns = {
        (1,) * (len(loop_shape) - 1) + loop_shape[-1:]: Broadcast.ROW,
        (*loop_shape[:-1], 1): Broadcast.COLUMN,
        (1,) * len(loop_shape): Broadcast.SCALAR,
        loop_shape: Broadcast.FULL,
    }
    return patterns.get(aligned_shape)


def classify_reduction(op: Operation, axes: Shape, loop_shape: Shape) -> Broadcast | None:
    """Return what reducing `loop_shape` along `axes` leaves, or None if no kernel can do it."""
    last_axis = len(loop_shape) - 1
    if op not in REDUCTIONS or not last_axis:
        return None
    if axes == (last_axis,):
        return Broadcast.COLUMN
    return Broadcast.ROW if op is sum_operation and sorted(axes) == [*range(last_axis)] else None


def find_backward_slice(
    results: Sequence[int], instructions: InstructionList, inputs: Container[int]
) -> list[int]:
    """Return the IDs of the values from `inputs` to `results`, both included."""
    return find_live_values(
        lambda value_id: () if value_id in inputs else instructions.get_args(value_id), results
    )


class _Nest(NamedTuple):
    """Its `args` are the array objects and the scalars, and then the column count.

    The strides of `expressions` are `Broadcast` values. `begin` and `end` count rows, or vectors
    if the matrix is flattened to one row.
    """

    lanes: int  # At most the column count.
    expressions: tuple[ScalarExpression, ...]
    argument_format: str  # For `struct`.
    is_flat: bool
    flushes_subnormals: bool

    def emit(self, builder: FunctionBuilder) -> None:
        args = builder.parameter("args", "ptr")
        addresses = [
            args.offset(index, "i64")
            if code == "d"
            else args.load("ptr", index=index).load("ptr", index=_DATA_POINTER_INDEX)
            for index, code in enumerate(self.argument_format)
        ]
        column_count = args.load("i64", index=len(addresses))
        operands = bind_operands(self.expressions, addresses)
        for index, operand in operands.items():
            pattern = Broadcast(operand.strides)
            if pattern is Broadcast.FULL:
                operands[index] = operand._replace(strides=(column_count, 1))
            elif pattern is Broadcast.ROW and self.expressions[index].op in REDUCTIONS:
                operands[index] = operand._replace(element="double")
        body = Body(builder, self.expressions, operands, self.lanes, vector_axis=1)
        rows = Axis(1, is_partitioned=not self.is_flat)
        columns = Axis(column_count, self.lanes, Tail.OVERLAP, is_partitioned=self.is_flat)
        with driver.emit_flush_to_zero(builder, builder.constant(self.flushes_subnormals, "i1")):
            emit_elementwise_nest(LoopNest(builder, [rows], [columns]), body)


@lru_cache(256)
def compile_callable(
    kernel: jit.Emitter,
) -> tuple[Callable[[bytes, int, int], None], jit.CompiledKernel]:
    """Return `kernel` as a function of `(args, begin, end)`, and the owner of its machine code."""
    compiled = jit.compile_kernels([kernel], get_host_target())[kernel]
    return _KERNEL_TYPE(compiled.address), compiled


def _get_numpy_element(array_type: ArrayType) -> str:
    return "i8" if array_type.dtype.kind == "b" else get_element_type(array_type.dtype)


class ArrayKernel:
    """Computes some values of a trace from others. The caller checks that all of it is supported.

    Args:
        instructions: The trace.
        loop_shape: The shape of the iteration space.
        inputs: The IDs of the values that the caller provides.
        results: The IDs of the values to return.
        scalar_count: How many of the last `inputs` are Python floats, rather than arrays.
        flushes_subnormals: Whether subnormal results become zero.
    """

    def __init__(
        self,
        instructions: InstructionList,
        loop_shape: Shape,
        inputs: Sequence[int],
        results: Sequence[int],
        scalar_count: int = 0,
        flushes_subnormals: bool = False,
    ) -> None:
        expressions: list[ScalarExpression] = []
        indices: dict[int, int] = {}  # Into `expressions`, by value ID.

        def add_access(
            op: Operation | Opcode, args: Shape, value_id: int, pattern: Broadcast | None
        ) -> None:
            assert pattern is not None
            element = _get_numpy_element(instructions[value_id].type)
            expressions.append(ScalarExpression(op, args, element, pattern.value))

        for value_id in inputs:
            indices[value_id] = len(expressions)
            pattern = classify_broadcast(instructions[value_id].type.shape, loop_shape)
            add_access(Opcode.LOAD, (), value_id, pattern)
        for value_id in find_backward_slice(results, instructions, inputs):
            op, args, _, _ = instruction = instructions[value_id]
            if value_id not in indices and op not in REDUCTIONS:
                indices[value_id] = len(expressions)
                expressions.append(
                    make_literal(instruction)
                    if op is LITERAL
                    else make_expression(instruction, instructions, [indices[a] for a in args])
                )
        for value_id in results:
            op, args, params, _ = instructions[value_id]
            if value_id in indices:
                add_access(Opcode.STORE, (indices[value_id],), value_id, Broadcast.FULL)
            else:
                pattern = classify_reduction(op, params["axes"], loop_shape)
                add_access(op, (indices[args[0]],), value_id, pattern)

        self._expressions, self._flushes_subnormals = tuple(expressions), flushes_subnormals
        self._result_types = [instructions[value_id].type for value_id in results]
        self._argument_format = (
            "Q" * (len(inputs) - scalar_count) + "d" * scalar_count + "Q" * len(results)
        )
        patterns = {Broadcast(e.strides) for e in expressions if e.strides}
        self._is_flat = patterns <= {Broadcast.FULL, Broadcast.SCALAR}
        item_sizes = [
            ITEM_BYTES[e.element] for e in expressions if e.strides == Broadcast.FULL.value
        ]
        self._lanes = get_host_target().vector_bytes // max(ITEM_BYTES["float"], *item_sizes)
        varying = [expressions[i] for v, i in indices.items() if instructions[v].type.shape]
        cycles_per_vector = estimate_cycles(varying) + _CYCLES_PER_MEMORY_ACCESS * len(item_sizes)
        self._cycles_per_element = cycles_per_vector / self._lanes

    def bind_shape(self, loop_shape: Shape) -> BoundKernel:
        """Compile for `loop_shape`, which must be the traced one unless all arrays are full."""
        size = math.prod(loop_shape)
        column_count = size if self._is_flat else loop_shape[-1]
        is_long = column_count >= _MIN_VECTORS_TO_UNROLL * self._lanes
        max_lanes = _UNROLL_FACTOR * self._lanes if is_long else self._lanes
        lanes = min(max_lanes, 1 << max(column_count, 1).bit_length() - 1)
        expressions, argument_format = self._expressions, self._argument_format
        call, compiled = compile_callable(
            _Nest(lanes, expressions, argument_format, self._is_flat, self._flushes_subnormals)
        )
        trip_count = count_trips(size, lanes) if self._is_flat else size // column_count
        shapes = [loop_shape if self._is_flat else t.shape for t in self._result_types]
        dtypes = [t.dtype for t in self._result_types]
        is_column_sum = [e.strides == Broadcast.ROW.value for e in expressions[-len(shapes) :]]
        cycles = size * self._cycles_per_element
        # Every row adds to the same column sums, so threads would race.
        is_parallel = cycles > _MIN_PARALLEL_CYCLES and not any(is_column_sum)
        chunk_count = driver.get_chunk_count(cycles)
        pack = struct.Struct(f"{argument_format}q").pack

        def launch(results: list[Array], arrays: Sequence[Array], scalars: Sequence[float]) -> None:
            args = pack(*map(id, arrays), *scalars, *map(id, results), column_count)
            if is_parallel:
                args_address = np.frombuffer(args, np.int64).ctypes.data
                row = np.array([compiled.address, args_address, trip_count, chunk_count], np.int64)
                driver.run_in_thread_group(row.ctypes.data, 1)
            elif trip_count:
                call(args, 0, trip_count)

        def run(arrays: Sequence[Array], scalars: Sequence[float] = ()) -> list[Array]:
            launch(results := [*map(np.empty, shapes, dtypes, strict=True)], arrays, scalars)
            return results

        def run_with_sums(arrays: Sequence[Array], scalars: Sequence[float] = ()) -> list[Array]:
            """Column sums accumulate in memory, from zero and in float64."""
            results = [
                np.zeros(shape) if is_sum else np.empty(shape, dtype)
                for shape, dtype, is_sum in zip(shapes, dtypes, is_column_sum, strict=True)
            ]
            launch(results, arrays, scalars)
            return [x.astype(dtype, copy=False) for x, dtype in zip(results, dtypes, strict=True)]

        return run_with_sums if any(is_column_sum) else run
