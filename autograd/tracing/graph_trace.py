"""The base of the traces that build instructions. A tracer's value is an instruction's ID."""

from collections.abc import Hashable, Sequence
from functools import lru_cache

import numpy as np

from autograd.core.array_type import SCALAR_FLOAT, WEAK_FLOAT, ArrayType, get_type
from autograd.core.arrays import Numeric
from autograd.core.operands import Params
from autograd.core.operation import Operation
from autograd.core.type_rules import infer_result_type
from autograd.tracing.ir import INPUT, LITERAL, NO_PARAMS, FrozenParams, InstructionList
from autograd.tracing.tracer import BaseTrace, Tracer

MAX_INSTRUCTIONS = 5_000_000
_CANONICAL_TYPES = {WEAK_FLOAT: WEAK_FLOAT, SCALAR_FLOAT: SCALAR_FLOAT}


@lru_cache(2048)
def infer_type(
    op: Operation, types: tuple[ArrayType, ...], params: FrozenParams = NO_PARAMS
) -> ArrayType | None:
    """As `infer_result_type`, with a cache."""
    return infer_result_type(op, types, params)


@lru_cache(2048)
def _make_input_params(slot: int) -> FrozenParams:
    return FrozenParams({"slot": slot})


class GraphTrace(BaseTrace):
    def __init__(self) -> None:
        self.instructions = InstructionList()
        self.input_count = 0
        self._known: dict[Hashable, Tracer] = {}  # For common subexpression elimination.

    def emit(
        self, op: Operation, args: Sequence[int], params: FrozenParams, result_type: ArrayType
    ) -> Tracer:
        """Append an instruction."""
        instructions = self.instructions
        value_id = len(instructions.ops)
        if value_id >= MAX_INSTRUCTIONS:
            raise ValueError(
                f"this function takes over {MAX_INSTRUCTIONS:,} operations, the most that can be "
                "compiled: use tensors, or scan in place of a loop"
            )
        if result_type is not WEAK_FLOAT and not result_type.shape:
            result_type = _CANONICAL_TYPES.get(result_type, result_type)  # Compared with `is`.
        instructions.ops.append(op)
        instructions.types.append(result_type)
        instructions.operands.extend(args)
        instructions.starts.append(len(instructions.operands))
        if params:
            instructions.params[value_id] = params
        return Tracer(self, value_id, result_type)

    def add_input(self, input_type: ArrayType) -> Tracer:
        self.input_count += 1
        return self.emit(INPUT, (), _make_input_params(self.input_count - 1), input_type)

    def add_literal(self, value: Numeric) -> Tracer:
        """Return the tracer for a Python or NumPy scalar."""
        key = value.hex() if type(value) is float else f"{type(value).__name__} {value}"
        tracer = self._known.get(key)
        if tracer is None:
            params = FrozenParams({"value": value})
            tracer = self._known[key] = self.emit(LITERAL, (), params, get_type(value))
        return tracer

    def lift(self, value: Numeric) -> Tracer:
        """Return `value` as a tracer of this trace."""
        if type(value) is Tracer and value.owning_trace is self:
            value.check_not_stale()
            return value
        if isinstance(value, float | int | np.generic):
            return self.add_literal(float(value) if type(value) is int else value)
        if isinstance(value, np.ndarray) and not value.ndim:
            return self.add_literal(value[()])
        return self.capture(value)

    def capture(self, value: Numeric) -> Tracer:
        """Return a tracer for an array, or for an operand from outside this trace."""
        raise NotImplementedError

    def infer_opaque_type(self, op: Operation, args: list[Tracer], params: Params) -> ArrayType:
        """Return the result type of an operation that has no type rule."""
        raise NotImplementedError

    def process(self, op: Operation, args: Sequence[Numeric], params: Params) -> Numeric:
        tracers = [
            x if type(x) is Tracer and x.owning_trace is self and not x.owner else self.lift(x)
            for x in args
        ]
        value_ids = tuple([tracer.value for tracer in tracers])
        frozen = FrozenParams(params) if params else NO_PARAMS
        key = op, value_ids, frozen or None
        result = self._known.get(key)
        if result is None:
            types = tuple([tracer.type for tracer in tracers])
            result_type = infer_type(op, types, frozen) if params else infer_type(op, types)
            result_type = result_type or self.infer_opaque_type(op, tracers, params)
            result = self._known[key] = self.emit(op, value_ids, frozen, result_type)
        return result
