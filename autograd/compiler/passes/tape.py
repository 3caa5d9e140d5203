"""Dead code elimination, and the encoding of long scalar computations as tapes.

A scalar network unrolls to hundreds of thousands of operations, far too many for LLVM. Sorted by
depth and then by operation, they form runs of one operation, which a small interpreter executes.
"""

from collections.abc import Sequence

import numpy as np

from autograd.compiler.codegen.kernels.scalars import MAX_OPERANDS
from autograd.compiler.codegen.lowering import (
    get_arity,
    get_float_lowering,
)
from autograd.compiler.passes.loop_lowering import prune_loops
from autograd.core.array_type import SCALAR_FLOAT, WEAK_FLOAT, ArrayType
from autograd.core.arrays import FLOAT64, Array
from autograd.core.operands import Param
from autograd.core.operation import Operation
from autograd.ops import elementwise as ew
from autograd.ops.indexing import index_operation
from autograd.ops.shapes import (
    astype_operation,
    stack_operation,
    to_weak_scalar,
)
from autograd.tracing.ir import (
    LITERAL,
    NO_PARAMS,
    FrozenParams,
    Graph,
    Instruction,
    InstructionList,
    find_live_values,
)
from autograd.tracing.stateful_trace import TraceResult
from autograd.transforms.scan_operation import scan_operation

_MIN_TAPE_LENGTH = 96


def _run_tape(inputs: Array, ops: Sequence[Operation], runs: Array, operands: Array) -> Array:
    """Return the tape's memory: `inputs`, then a result for each row of `operands`.

    `operands` holds indices into that memory. A row of `runs` is `(index into ops, start, stop)`.
    """
    memory = np.empty(len(inputs) + len(operands))
    memory[: len(inputs)] = inputs
    results = memory[len(inputs) :]
    for opcode, start, stop in runs.tolist():
        op = ops[opcode]
        columns = operands[start:stop].T[: get_arity(op)]
        results[start:stop] = op(*memory[columns])
    return memory


TAPE = Operation("tape", None, _run_tape)


class _Compactor:
    """Copies the live instructions to a new list, and collects the scalar ones into tapes."""

    def __init__(self, source: InstructionList, roots: Sequence[int]) -> None:
        self._source = source
        self.instructions: list[Instruction] = []
        self._new_ids: dict[int, int] = {}
        # For each source ID that is on a tape: the tape's new ID, and the index in its memory.
        self._tape_locations = np.empty((len(source), 2), np.int32)
        # The scalar instructions for the next tape. Only they have a depth other than 0.
        self._pending_ids: list[int] = []
        self._depths = depths = [0] * len(source)
        scalar_ops = set(filter(get_float_lowering, set(source.ops)))
        ops, types, pending_ids = source.ops, source.types, self._pending_ids
        operands, starts = source.operands.tolist(), source.starts.tolist()
        for value_id in find_live_values(lambda i: operands[starts[i] : starts[i + 1]], roots):
            args = operands[starts[value_id] : starts[value_id + 1]]
            if ops[value_id] in scalar_ops and (
                types[value_id] is WEAK_FLOAT
                or types[value_id] is SCALAR_FLOAT
                or self._is_double_scalar(value_id)
            ):
                depth = 0
                for arg in args:
                    if depths[arg] > depth:
                        depth = depths[arg]
                depths[value_id] = depth + 1
                pending_ids.append(value_id)
                continue
            if args and any(map(depths.__getitem__, args)):
                self._flush_pending()
            self._copy_instruction(value_id)
        self._flush_pending()

    def get_new_id(self, value_id: int) -> int:
        """Return the new ID of `value_id`. For a value on a tape, add instructions that read it."""
        if value_id not in self._new_ids:
            tape_id, index = self._tape_locations[value_id].tolist()
            value_type = self._source.types[value_id]
            new_id = self._emit(index_operation, [tape_id], SCALAR_FLOAT, key=(index,))
            if value_type.is_weak_scalar:
                new_id = self._emit(to_weak_scalar, [new_id], WEAK_FLOAT)
            if value_type.dtype != FLOAT64:
                zero_id = self._emit(LITERAL, [], WEAK_FLOAT, value=0.0)
                new_id = self._emit(ew.not_equal, [new_id, zero_id], value_type)
            self._new_ids[value_id] = new_id
        return self._new_ids[value_id]

    def _is_double_scalar(self, value_id: int) -> bool:
        types = self._source.types
        return types[value_id].is_weak_scalar or all(
            types[each].shape == () and types[each].dtype in (FLOAT64, bool)
            for each in (value_id, *self._source.get_args(value_id))
        )

    def _emit(
        self, op: Operation, args: Sequence[int], result_type: ArrayType, **params: Param
    ) -> int:
        frozen_params = FrozenParams(params) if params else NO_PARAMS
        self.instructions.append(Instruction(op, tuple(args), frozen_params, result_type))
        return len(self.instructions) - 1

    def _copy_instruction(self, value_id: int) -> None:
        op, args, params, result_type = self._source[value_id]
        new_args = tuple([self.get_new_id(arg) for arg in args])
        self._new_ids[value_id] = len(self.instructions)
        self.instructions.append(Instruction(op, new_args, params, result_type))

    def _flush_pending(self) -> None:
        if len(self._pending_ids) < _MIN_TAPE_LENGTH:
            for value_id in self._pending_ids:
                self._copy_instruction(value_id)
        else:
            self._emit_tape()
        for value_id in self._pending_ids:
            self._depths[value_id] = 0
        self._pending_ids.clear()

    def _emit_tape(self) -> None:
        source, pending_ids = self._source, self._pending_ids
        value_ids = np.array(pending_ids)
        depths = np.fromiter(map(self._depths.__getitem__, pending_ids), np.intp)
        ops = list(map(source.ops.__getitem__, pending_ids))
        opcode_by_op = {op: opcode for opcode, op in enumerate(dict.fromkeys(ops))}
        opcodes = np.fromiter(map(opcode_by_op.__getitem__, ops), np.intp)
        # A row of operand IDs for each instruction, padded by repeating the last.
        arities = np.array([get_arity(op) for op in opcode_by_op])[opcodes, None]
        columns = np.minimum(range(MAX_OPERANDS), arities - 1)
        row_starts = np.asarray(source.starts)[value_ids, None]
        operand_ids = np.asarray(source.operands)[row_starts + columns]

        order = np.lexsort((opcodes, depths))
        run_keys = depths[order] * len(opcode_by_op) + opcodes[order]
        run_starts = np.flatnonzero(np.diff(run_keys, prepend=-1))
        run_stops = np.append(run_starts[1:], len(order))
        runs = np.column_stack([opcodes[order][run_starts], run_starts, run_stops])

        input_ids = np.unique(operand_ids[~np.isin(operand_ids, value_ids)])
        inputs = [self._cast_to_double(self.get_new_id(each)) for each in input_ids.tolist()]
        memory_order = np.concatenate([input_ids, value_ids[order]])
        self._tape_locations[memory_order, 1] = np.arange(len(memory_order))
        self._tape_locations[value_ids, 0] = self._emit(
            TAPE,
            [self._emit(stack_operation, inputs, ArrayType((len(inputs),), FLOAT64), axis=0)],
            ArrayType((len(memory_order),), FLOAT64),
            ops=tuple(opcode_by_op),
            runs=runs.astype(np.int32),
            operands=self._tape_locations[operand_ids[order], 1],
        )

    def _cast_to_double(self, new_id: int) -> int:
        if self.instructions[new_id].type.dtype == FLOAT64:
            return new_id
        return self._emit(astype_operation, [new_id], SCALAR_FLOAT, dtype=FLOAT64)


def compact_trace(instructions: InstructionList, trace_result: TraceResult) -> Graph:
    """Return the graph of the `instructions` that `trace_result` depends on."""
    results, updates, _, checks, error_count = trace_result
    roots = [*results, *(value_id for _, value_id in updates), *checks]
    roots += [] if error_count is None else [error_count]
    compactor = _Compactor(instructions, roots)
    get_new_id = compactor.get_new_id
    results = tuple(map(get_new_id, results))
    updates = tuple([(slot, get_new_id(value_id)) for slot, value_id in updates])
    error_count = None if error_count is None else get_new_id(error_count)
    check_ids = list(map(get_new_id, checks))
    graph = Graph(tuple(compactor.instructions), results, updates, error_count)
    if scan_operation not in instructions.ops:
        return graph
    pruned = prune_loops(graph, check_ids)
    return pruned._replace(results=pruned.results[: len(results)])
