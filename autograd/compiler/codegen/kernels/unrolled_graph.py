"""Emits a small graph as straight-line code, with each array held in registers."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from autograd.compiler.codegen.expressions import CASTS, make_expression
from autograd.compiler.codegen.llvm_ir import FunctionBuilder, Register
from autograd.compiler.codegen.lowering import REDUCTIONS, lower
from autograd.compiler.codegen.memory import get_element_type
from autograd.core.arrays import Shape
from autograd.core.traits import Category
from autograd.ops.indexing import index_operation, is_basic_key, scatter_operation
from autograd.ops.shapes import broadcast_operation, reshape_operation, transpose_operation
from autograd.tracing.ir import INPUT, LITERAL, Graph, Instruction

# An object array of `Register`s, so that NumPy does the indexing and the broadcasting. If they are
# vectors, their lanes run along axis 0 of the array that it stands for, and its own has size 1.
type Registers = NDArray[np.object_]

# LLVM takes about 15 microseconds for each scalar operation.
_MAX_SCALAR_OPERATIONS = 2000
# A call of a vector kernel takes about as long as this many scalar operations.
_SCALAR_OPERATIONS_PER_CALL = 16


def count_unrolled_operations(body: Graph, lanes: int) -> int | None:
    """Return the size of `body` in scalar operations, or None if vector kernels suit it better."""
    operation_count = kernel_count = 0
    for value_id in body.find_live_values():
        op, args, params, result_type = body.instructions[value_id]
        keys = params.get("keys", [params.get("key", ())])
        size = max([result_type.size, *(body.instructions[arg].type.size for arg in args)])
        if not all(map(is_basic_key, keys)) or op.category in (Category.LOOP, Category.OTHER):
            return None
        # Integers need the wraparound of their dtype, which the vector kernels apply.
        if result_type.dtype.kind in "iu" or any(
            body.instructions[a].type.dtype.kind in "iu" for a in args
        ):
            return None
        if op.category is Category.CONTRACTION:
            sizes = [body.instructions[arg].type.size for arg in args]
            size = math.isqrt(math.prod(sizes) * result_type.size) * 2
        operation_count += (
            0
            if op.category is Category.VIEW
            else size // (lanes if result_type.shape[:1] == (lanes,) else 1)
        )
        kernel_count += op.category not in (Category.VIEW, Category.SOURCE)
    limit = min(_MAX_SCALAR_OPERATIONS, _SCALAR_OPERATIONS_PER_CALL * max(kernel_count, 1))
    return operation_count if operation_count <= limit else None


def map_elements(function: Callable[..., Register], *arrays: Registers) -> Registers:
    return np.asarray(np.frompyfunc(function, len(arrays), 1)(*arrays), object)


def _count_lanes(array: Registers) -> int:
    first: Register = array.item(0)
    return first.lanes


def unpack(array: Registers) -> Registers:
    """Return `array` with one scalar register for each element."""
    lanes = range(_count_lanes(array))
    if len(lanes) == 1:
        return array
    return np.concatenate([map_elements(partial(Register.extract, lane=i), array) for i in lanes])


class GraphUnroller:
    """Arrays whose axis 0 has size `lanes`, as a batch from `vmap` does, are held in vectors."""

    def __init__(self, builder: FunctionBuilder, graph: Graph, lanes: int) -> None:
        self._builder, self._graph, self._lanes = builder, graph, lanes

    def pack(self, array: Registers) -> Registers:
        """Return `array` in vectors if its shape allows that, and otherwise as it is."""
        if self._lanes == 1 or array.shape[:1] != (self._lanes,):
            return array
        rows = [array[lane : lane + 1] for lane in range(self._lanes)]
        return map_elements(
            lambda *scalars: self._builder.build_vector(scalars, self._lanes), *rows
        )

    def emit(self, inputs: dict[int, Registers]) -> list[Registers]:
        """Return the graph's results, given its `inputs` by slot."""
        values: dict[int, Registers] = {}
        for value_id in self._graph.find_live_values():
            op, args, params, result_type = instruction = self._graph.instructions[value_id]
            if op is LITERAL or (op is INPUT and "value" in params):
                element = get_element_type(result_type.dtype)
                numbers = np.asarray(params["value"]).astype(object)
                value = map_elements(partial(self._builder.constant, element=element), numbers)
            elif op is INPUT:
                value = inputs[params["slot"]]
            else:
                value = self._emit_instruction(instruction, [values[arg] for arg in args])
            values[value_id] = value
        return [values[value_id] for value_id in self._graph.results]

    def _emit_instruction(self, instruction: Instruction, operands: list[Registers]) -> Registers:
        shape = instruction.type.shape
        if self._lanes == 1 or shape[:1] != (self._lanes,) or not self._keeps_lanes(instruction):
            return self._apply(instruction, list(map(unpack, operands)), shape)
        # An operand without the lane axis is broadcast along it.
        types = [self._graph.instructions[arg].type for arg in instruction.args]
        broadcasts = instruction.op.is_elementwise or instruction.op is broadcast_operation
        vectors = [
            self.pack(x) if len(t.shape) == len(shape) or not broadcasts else unpack(x)
            for x, t in zip(operands, types, strict=True)
        ]
        vectors = [map_elements(lambda x: x.splat(self._lanes), array) for array in vectors]
        return self._apply(instruction, vectors, (1, *shape[1:]))

    def _keeps_lanes(self, instruction: Instruction) -> bool:
        """Return whether each index along the result's axis 0 reads only that index of operands."""
        op, args, params, _ = instruction
        if op.is_elementwise or op in CASTS or op is broadcast_operation:
            return True
        if any(self._graph.instructions[arg].type.shape[:1] != (self._lanes,) for arg in args):
            return False
        if op is index_operation or op is scatter_operation:
            return all(key[:1] == (slice(None),) for key in params.get("keys", [params.get("key")]))
        if op is transpose_operation:
            return bool(params["axes"][0] == 0)
        if op.category is Category.ASSEMBLY:
            return bool(params["axis"] > 0)
        return op is reshape_operation or (op in REDUCTIONS and 0 not in params["axes"])

    def _apply(
        self, instruction: Instruction, operands: list[Registers], shape: Shape
    ) -> Registers:
        op, _, params, result_type = instruction
        element = get_element_type(result_type.dtype)
        if op.is_elementwise or op in CASTS:
            working = make_expression(instruction, self._graph.instructions, ()).element
            if op in CASTS:
                return map_elements(lambda x: x.to(working), *operands)
            return map_elements(lambda *args: lower(op, args, working), *operands)
        if op.category is not Category.VIEW:
            operands = [map_elements(lambda x: x.to(element), array) for array in operands]
        if op in REDUCTIONS:
            combine = np.frompyfunc(lambda a, b: lower(REDUCTIONS[op][0], [a, b], element), 2, 1)
            (total,) = operands
            for axis in params["axes"]:
                total = combine.reduce(total, axis, keepdims=True)
            return total.reshape(shape)
        if op is not scatter_operation:  # The kernels of views and products work on any objects.
            sized = params | {"shape": shape} if "shape" in params else params
            return np.asarray(op.array_kernel(*operands, **sized), object)
        zero = self._builder.constant(0, element, _count_lanes(operands[0]))
        total = np.full(shape, zero, object)
        for part, key in zip(operands, params["keys"], strict=True):
            total[key] = map_elements(lambda a, b: b if a is zero else a + b, total[key], part)[()]
        return total
