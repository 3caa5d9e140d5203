"""The two native forms of a `scan`. Both take the number of steps as their first argument."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from autograd.compiler.codegen.kernels.unrolled_graph import GraphUnroller, Registers, unpack
from autograd.compiler.codegen.llvm_ir import FunctionBuilder, Register
from autograd.core.arrays import Shape
from autograd.tracing.ir import Graph


class CallSequenceKernel(NamedTuple):
    """Calls the body's kernels on each step, and advances their pointers into the stacked arrays.

    Its arguments are the step count, the call count and the pointer count; for each pointer, its
    index among these arguments and its stride in bytes; and for each call, its kernel's address,
    trip count, argument count and arguments.
    """

    cycles: float
    parallel_trip_count: int = 1

    def emit(self, builder: FunctionBuilder) -> None:
        args = builder.parameter("args", "ptr")
        step_count, call_count, pointer_count = (args.load("i64", index=i) for i in range(3))

        def advance_pointers(steps: Register | int) -> None:
            with builder.if_then(pointer_count > 0), builder.loop(0, pointer_count) as loop:
                entry = args.offset(loop.index * 2 + 3, "i64")
                pointer = args.offset(entry.load("i64"), "i64")
                pointer.store(pointer.load("i64") + entry.load("i64", index=1) * steps)

        first_call = args.offset(pointer_count * 2 + 3, "i64")
        with builder.loop(0, step_count):
            with builder.loop(0, call_count, [first_call]) as calls:
                (call,) = calls.carried
                trip_count, call_args = call.load("i64", index=1), call.offset(3, "i64")
                builder.call(call.load("ptr"), [call_args, builder.constant(0, "i64"), trip_count])
                calls.carried = [call_args.offset(call.load("i64", index=2), "i64")]
            advance_pointers(1)
        advance_pointers(0 - step_count)  # Ready for the next run.


class ArrayAccess(NamedTuple):
    element: str
    strides: Shape


class UnrolledBodyKernel(NamedTuple):
    """One loop whose body is unrolled to scalars, so that a small carry stays in registers.

    After the step count come the addresses of the operands and of the results.
    """

    body: Graph
    carry_count: int
    xs_count: int
    lanes: int  # See `GraphUnroller`.
    operands: tuple[ArrayAccess, ...]
    results: tuple[ArrayAccess, ...]
    cycles: float
    parallel_trip_count: int = 1

    def emit(self, builder: FunctionBuilder) -> None:
        args, carry_count = builder.parameter("args", "ptr"), self.carry_count
        accesses = self.operands + self.results
        pointers = [args.load("ptr", index=1 + i) for i in range(len(accesses))]
        output_types = [self.body.instructions[value_id].type for value_id in self.body.results]
        shapes = {slot: t.shape for slot, t in self.body.get_input_types().items()}
        shapes |= {slot: t.shape for slot, t in enumerate(output_types[:carry_count])}
        stacked_slots = range(carry_count, carry_count + self.xs_count)

        def locate(index: int, step: Register | int | None) -> tuple[Register, ArrayAccess]:
            """Return where an array is, or where its row `step` is."""
            element, strides = accesses[index]
            if step is None:
                return pointers[index], accesses[index]
            return pointers[index].offset(step * strides[0], element), ArrayAccess(
                element, strides[1:]
            )

        unroller = GraphUnroller(builder, self.body, self.lanes)
        inputs = {
            slot: unroller.pack(_load_array(*locate(slot, None), shape))
            for slot, shape in shapes.items()
            if slot not in stacked_slots
        }
        init = [inputs[slot] for slot in range(carry_count)]
        first_carry = [x for array in init for x in array.flat]
        with builder.loop(0, args.load("i64"), first_carry) as loop:
            inputs |= enumerate(_split_carry(loop.carried, init))
            for slot in shapes.keys() & stacked_slots:
                inputs[slot] = _load_array(*locate(slot, loop.index), shapes[slot])
            values = unroller.emit(inputs)
            for index in range(carry_count, len(values)):
                _store_array(*locate(len(self.operands) + index, loop.index), unpack(values[index]))
            new_carry = [x for value in values[:carry_count] for x in unroller.pack(value).flat]
            loop.carried = [
                x.to(old.element) for x, old in zip(new_carry, first_carry, strict=True)
            ]
        for slot, value in enumerate(_split_carry(loop.carried, init)):
            _store_array(*locate(len(self.operands) + slot, None), unpack(value))


def _list_offsets(shape: Shape, strides: Shape) -> list[int]:
    return [sum(map(math.prod, zip(index, strides, strict=True))) for index in np.ndindex(shape)]


def _load_array(pointer: Register, access: ArrayAccess, shape: Shape) -> Registers:
    offsets = _list_offsets(shape, access.strides)
    return np.array([pointer.load(access.element, index=i) for i in offsets]).reshape(shape)


def _store_array(pointer: Register, access: ArrayAccess, array: Registers) -> None:
    for offset, value in zip(_list_offsets(array.shape, access.strides), array.flat, strict=True):
        pointer.store(value.to(access.element), index=offset)


def _split_carry(registers: Sequence[Register], like: Sequence[Registers]) -> list[Registers]:
    remaining = iter(registers)
    return [np.fromiter(remaining, object, array.size).reshape(array.shape) for array in like]
