"""Emits a list of scalar expressions on vectors, as the body of a loop nest."""

import math
from collections.abc import Iterable, Mapping, Sequence

from autograd.compiler.codegen.expressions import Opcode, ScalarExpression, accesses_memory
from autograd.compiler.codegen.integer_math import cast_to_integer, wrap_integer
from autograd.compiler.codegen.llvm_ir import FunctionBuilder, Index, Register, compute_offset
from autograd.compiler.codegen.loop_nest import LoopNest, Operand, count_trips, get_indices
from autograd.compiler.codegen.lowering import (
    REDUCTIONS,
    get_identity,
    get_operand_elements,
    lower,
    reduce_lanes,
)
from autograd.core.operation import Operation
from autograd.ops.random import RANDOM_BITS, generate_random_bits
from autograd.ops.reductions import sum_operation

# A longer float32 sum accumulates in float64. It would drift, where NumPy's pairwise sum does not.
_MAX_FLOAT32_SUM_TRIPS = 1024


def bind_operands(
    expressions: Sequence[ScalarExpression], addresses: Iterable[Register]
) -> dict[int, Operand]:
    """Return an operand at each of `addresses`, by the index of the expression that accesses it."""
    accesses = [(i, e) for i, e in enumerate(expressions) if accesses_memory(e)]
    return {
        index: Operand(address, expression.element, expression.strides)
        for (index, expression), address in zip(accesses, addresses, strict=True)
    }


class Body:
    """Evaluates `expressions` for `lanes` elements along `vector_axis` at a time.

    The constructor emits the loop-invariant expressions, so call it before opening the loops.
    """

    def __init__(
        self,
        builder: FunctionBuilder,
        expressions: Sequence[ScalarExpression],
        operands: Mapping[int, Operand],
        lanes: int,
        vector_axis: int,
    ) -> None:
        self.builder, self.expressions, self.operands = builder, expressions, operands
        self.lanes, self.vector_axis = lanes, vector_axis
        self._scalars: dict[int, Register] = {}
        for index, expression in enumerate(expressions):
            op, args, element = expression[:3]
            if op is Opcode.LITERAL:
                self._scalars[index] = builder.constant(expression.get_literal(), element)
            elif op is Opcode.LOAD and not any(expression.strides):
                self._scalars[index] = operands[index].pointer.load(element)
            elif _is_elementwise(op) and all(arg in self._scalars for arg in args):
                self._scalars[index] = _compute(expression, [self._scalars[arg] for arg in args])
        self._invariants = {index: x.splat(lanes) for index, x in self._scalars.items()}
        # A weak scalar is a double, which would otherwise be narrowed in every iteration.
        self._narrowed = {
            (index, "float"): scalar.to("float").splat(lanes)
            for index, scalar in self._scalars.items()
            if scalar.element == "double" and scalar.constant is None
        }
        # In the loop, the conversion's range check would keep LLVM from hoisting the key's hash.
        seeds = [arg for e in expressions if e.op is Opcode.UNIFORM for arg in e.args]
        self._seeds = {i: self._to_uint32(self._scalars[i]) for i in seeds if i in self._scalars}

    def _to_uint32(self, scalar: Register) -> Register:
        return scalar.to("i64").to("i32").splat(self.lanes)

    def advance(
        self, operands: Mapping[int, Operand], indices: Sequence[Index]
    ) -> dict[int, Operand]:
        """Return those of `operands` that each iteration loads or stores, advanced by `indices`."""
        return {
            index: operand.advance(indices)
            for index, operand in operands.items()
            if self.expressions[index].op not in REDUCTIONS and index not in self._invariants
        }

    def emit(
        self,
        operands: Mapping[int, Operand],
        indices: Sequence[Index],
        product: Register | None = None,
    ) -> dict[int, Register]:
        """Emit one iteration at `indices`, apart from reductions. Return each expression's value.

        Args:
            operands: The operands, already advanced to `indices`.
            indices: The index of the first element along each axis.
            product: The value of `Opcode.PRODUCT`, in the epilogue of a matrix product.
        """
        values = dict(self._invariants)
        for index, expression in enumerate(self.expressions):
            op, args, element = expression[:3]
            if index in values or op in REDUCTIONS:
                continue
            if op is Opcode.LOAD:
                values[index] = operands[index].load(self.vector_axis, self.lanes)
            elif op is Opcode.STORE:
                operands[index].pointer.store(values[args[0]].to(element))
            elif op is Opcode.PRODUCT:
                assert product is not None
                values[index] = product
            elif op is Opcode.UNIFORM:
                values[index] = self._emit_uniform(expression, values, indices)
            elif isinstance(op, Operation):
                keys = zip(args, get_operand_elements(op, element), strict=True)
                inputs = [self._narrowed.get(key, values[key[0]]) for key in keys]
                values[index] = _compute(expression, inputs)
            else:
                values[index] = _cast(expression, values[args[0]])
        return values

    def _emit_uniform(
        self, expression: ScalarExpression, values: Mapping[int, Register], indices: Sequence[Index]
    ) -> Register:
        builder, lanes, strides = self.builder, self.lanes, expression.strides
        key, counter = (
            self._seeds.get(arg) or self._to_uint32(values[arg].extract(0))
            for arg in expression.args
        )
        first = builder.to_register(compute_offset(indices, strides)).convert("trunc", "i32")
        offsets = [lane * strides[self.vector_axis] % 2**32 for lane in range(lanes)]
        flat_indices = first.splat(lanes) + builder.constant_vector(offsets, "i32")
        bits: Register = generate_random_bits(key, counter, flat_indices)
        return bits.to(expression.element) * 2.0**-RANDOM_BITS


def _is_elementwise(op: Operation | Opcode) -> bool:
    return isinstance(op, Operation) and op not in REDUCTIONS


def _compute(expression: ScalarExpression, inputs: Sequence[Register]) -> Register:
    assert isinstance(expression.op, Operation)
    result = lower(expression.op, inputs, expression.element)
    dtype = expression.integer_dtype
    return result if dtype is None else wrap_integer(result, dtype)


def _cast(expression: ScalarExpression, value: Register) -> Register:
    dtype = expression.integer_dtype
    value = value.to("i1") if expression.counts_mask else value
    return value.to(expression.element) if dtype is None else cast_to_integer(value, dtype)


def emit_elementwise_nest(nest: LoopNest, body: Body) -> None:
    """Emit `nest` around `body`, with the reductions among its expressions.

    A reduction along the inner axes accumulates in a register. One along the parallel axes, whose
    result varies with the inner ones, accumulates in memory that the caller has initialized.
    """
    builder, parallel_count = nest.builder, len(nest.parallel_axes)
    is_vector_reduced = body.vector_axis >= parallel_count
    reductions = {
        index: e.op
        for index, e in enumerate(body.expressions)
        if isinstance(e.op, Operation) and e.op in REDUCTIONS
    }
    in_registers = [i for i in reductions if not any(body.operands[i].strides[parallel_count:])]
    for outer in nest.emit_parallel_loops():
        accumulators = []
        for index in in_registers:
            element = _choose_accumulator_element(nest, body.expressions[index])
            identity = get_identity(reductions[index], element)
            accumulators.append(builder.constant(identity, element, body.lanes))
        for tile in nest.emit_inner_loops(outer, accumulators):
            indices = get_indices(tile)
            values = body.emit(body.advance(body.operands, indices), indices)
            for index, op in reductions.items():
                expression, combine = body.expressions[index], REDUCTIONS[op].combine
                value = _cast(expression, values[expression.args[0]])
                if is_vector_reduced:
                    value = tile[body.vector_axis].mask_tail(value, get_identity(op, value.element))
                if index in in_registers:
                    slot = in_registers.index(index)
                    total = accumulators[slot]
                    accumulators[slot] = lower(combine, [total, value], total.element)
                else:
                    output = body.operands[index].advance(indices)
                    total = output.load(body.vector_axis, body.lanes)
                    output.pointer.store(lower(combine, [total, value], total.element))
        for index, total in zip(in_registers, accumulators, strict=True):
            if is_vector_reduced:
                total = reduce_lanes(REDUCTIONS[reductions[index]].combine, total)
            output = body.operands[index].advance(get_indices(outer))
            output.pointer.store(total.to(output.element))


def _choose_accumulator_element(nest: LoopNest, reduction: ScalarExpression) -> str:
    if reduction.op is not sum_operation or reduction.element != "float":
        return reduction.element
    trip_count = math.prod(
        count_trips(axis.size, axis.step) if isinstance(axis.size, int) else math.inf
        for axis in nest.inner_axes
    )
    return "double" if trip_count > _MAX_FLOAT32_SUM_TRIPS else "float"
