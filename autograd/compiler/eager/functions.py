"""Compiles functions of arrays to a few native kernels, in place of a NumPy call per operator."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from operator import attrgetter

import numpy as np
from numpy.typing import DTypeLike

from autograd.compiler.codegen.lowering import REDUCTIONS, get_float_lowering
from autograd.compiler.eager.array_kernel import (
    ArrayKernel,
    BoundKernel,
    classify_broadcast,
    classify_reduction,
    find_backward_slice,
)
from autograd.compiler.program_trace import ProgramTrace
from autograd.core.arrays import Array, Numeric, Shape
from autograd.core.operands import Params
from autograd.core.operation import Operation
from autograd.core.traits import Function
from autograd.ops.shapes import astype_operation
from autograd.tracing.errors import TracingError
from autograd.tracing.ir import INPUT, LITERAL, find_live_values
from autograd.tracing.stateful_trace import InputBinding

type _Stage = Callable[[Sequence[Array]], list[Array]]

_get_shape = attrgetter("shape")
_MIN_CYCLES_TO_STORE = 10  # A cheaper value is recomputed by each kernel that reads it.


def _trace_function(
    function: Function, examples: Sequence[Array | float]
) -> tuple[ProgramTrace, tuple[int, ...]]:
    """Return a trace whose first instructions are the inputs, and the IDs of the results."""
    trace = ProgramTrace()
    try:
        inputs = [trace.bind_input(example, InputBinding()) for example in examples]
        trace_result = trace.run(function, *inputs)
    finally:
        trace.close()
    if trace_result.checks:
        raise TracingError("a function that checks its values cannot be fused")
    return trace, trace_result.results


class FusedFunction:
    """An elementwise function as one kernel, for arrays of any one shape. Optimizers use it.

    Args:
        function: Takes the arrays and then the scalars, and returns a list of arrays.
        dtype: The dtype of all the arrays.
        array_count: The number of array arguments.
        scalar_count: The number of float arguments.

    Raises:
        TracingError: If `function` applies an operation that is not elementwise.
    """

    def __init__(
        self, function: Function, dtype: DTypeLike, array_count: int, scalar_count: int
    ) -> None:
        self._dtype, self._array_count = np.dtype(dtype), array_count
        self._argument_count = array_count + scalar_count
        example, inputs = np.zeros(2, dtype), range(self._argument_count)
        trace, results = _trace_function(function, [example] * array_count + [0.0] * scalar_count)
        for value_id in find_backward_slice(results, trace.instructions, inputs):
            op = trace.instructions[value_id].op
            is_supported = op in (astype_operation, LITERAL) or get_float_lowering(op)
            if value_id not in inputs and not is_supported:
                raise TracingError(
                    f"only elementwise operations on the arguments can be fused, got {op.name}"
                )
        kernel = ArrayKernel(
            trace.instructions,
            example.shape,
            inputs,
            results,
            scalar_count,
            flushes_subnormals=True,
        )
        self._bind_shape = lru_cache(64)(kernel.bind_shape)

    def __call__(self, *args: Numeric) -> list[Array]:
        arrays = [np.asarray(x, self._dtype, "C") for x in args[: self._array_count]]
        if len(args) != self._argument_count or len({*map(_get_shape, arrays)}) != 1:
            raise ValueError(
                f"expected {self._argument_count} arguments with arrays of one shape, got "
                f"{len(args)} with shapes {[*map(_get_shape, arrays)]}"
            )
        return self._bind_shape(arrays[0].shape)(arrays, args[self._array_count :])


class StagedFunction:
    """A function of arrays as a sequence of native kernels and NumPy calls.

    Operations over `loop_shape` are fused into kernels. The others, such as the arithmetic on each
    row's sum between two kernels, run as they would eagerly.

    Args:
        function: Takes the arrays and returns a list of arrays.
        examples: Arrays with the shapes and the dtypes of the arguments.
        loop_shape: The iteration space of the kernels.
    """

    def __init__(self, function: Function, examples: Sequence[Array], loop_shape: Shape) -> None:
        trace, self._results = _trace_function(function, examples)
        self._instructions = instructions = trace.instructions
        self._loop_shape = loop_shape
        self._constants: dict[int, Array] = {}
        self._stages: list[tuple[_Stage, Sequence[int], Sequence[int]]] = []
        self.has_kernel = False
        self._materialized = set(range(len(examples)))
        # A value's level is the number of kernels that must finish before it can be computed.
        levels: dict[int, int] = {}
        outputs_by_level: defaultdict[int, list[int]] = defaultdict(list)
        live_ids = find_live_values(instructions.get_args, self._results)
        for value_id in live_ids:
            op, args, params, _ = instructions[value_id]
            levels[value_id] = max([levels[a] + self._ends_kernel(a) for a in args], default=0)
            if op is LITERAL:
                self._constants[value_id] = params["value"]
            elif op is INPUT and value_id not in self._materialized:
                self._constants[value_id] = trace.bindings[params["slot"]].constant
                self._materialized.add(value_id)
            elif args and (value_id in self._results or not self._is_fusible(value_id)):
                outputs_by_level[levels[value_id]].append(value_id)
        read_by_later_level = {
            arg
            for value_id in live_ids
            for arg in instructions.get_args(value_id)
            if levels[arg] < levels[value_id]
        }
        for value_id in filter(self._is_expensive, read_by_later_level):
            outputs_by_level[levels[value_id]].append(value_id)
        for level in sorted(outputs_by_level):
            self._add_level(sorted(set(outputs_by_level[level])))

    def _is_native(self, value_id: int) -> bool:
        op, args, params, result_type = self._instructions[value_id]
        arg_types, loop_shape = [self._instructions[arg].type for arg in args], self._loop_shape
        if any(t.dtype.kind in "iu" for t in (result_type, *arg_types)):
            return False
        if op in REDUCTIONS:
            return (
                arg_types[0].shape == loop_shape
                and arg_types[0].dtype == result_type.dtype
                and result_type.dtype.kind == "f"
                and classify_reduction(op, params["axes"], loop_shape) is not None
            )
        lowering = get_float_lowering(op)
        return (
            (op is astype_operation or (lowering is not None and not lowering.calls_library))
            and result_type.shape == loop_shape
            and all(classify_broadcast(t.shape, loop_shape) for t in arg_types)
        )

    def _is_fusible(self, value_id: int) -> bool:
        return self._is_native(value_id) and self._instructions[value_id].op not in REDUCTIONS

    def _ends_kernel(self, value_id: int) -> bool:
        return self._instructions[value_id].op in REDUCTIONS and self._is_native(value_id)

    def _is_expensive(self, value_id: int) -> bool:
        lowering = get_float_lowering(self._instructions[value_id].op)
        return lowering is not None and lowering.cost >= _MIN_CYCLES_TO_STORE

    def _add_level(self, value_ids: Sequence[int]) -> None:
        for value_id in value_ids:
            if not self._is_native(value_id):
                op, args, params, _ = self._instructions[value_id]
                self._add_kernel([arg for arg in args if arg not in self._constants])
                self._stages.append((partial(_run_eagerly, op, params), args, [value_id]))
                self._materialized.add(value_id)
        self._add_kernel(value_ids)

    def _add_kernel(self, value_ids: Sequence[int]) -> None:
        instructions, materialized = self._instructions, self._materialized
        if results := [i for i in dict.fromkeys(value_ids) if i not in materialized]:
            sliced = find_backward_slice(results, instructions, materialized)
            inputs = [value_id for value_id in sliced if value_id in materialized]
            kernel = ArrayKernel(instructions, self._loop_shape, inputs, results)
            stage = partial(_run_kernel, kernel.bind_shape(self._loop_shape))
            self._stages.append((stage, inputs, results))
            materialized.update(results)
            self.has_kernel = True

    def __call__(self, arrays: Sequence[Array]) -> list[Array]:
        values = self._constants.copy()
        values.update(enumerate(arrays))
        for stage, inputs, results in self._stages:
            values.update(zip(results, stage([values[i] for i in inputs]), strict=True))
        return [values[value_id] for value_id in self._results]


@np.errstate(all="ignore")
def _run_eagerly(op: Operation, params: Params, operands: Sequence[Array]) -> list[Array]:
    return [op.bind(*operands, **params)]


def _run_kernel(kernel: BoundKernel, operands: Sequence[Array]) -> list[Array]:
    return kernel([np.asarray(x, order="C") for x in operands])
