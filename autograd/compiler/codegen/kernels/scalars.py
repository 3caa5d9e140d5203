"""Kernels that loop over a list of scalars: scalar copies, and the tape's interpreter."""

from typing import NamedTuple

from autograd.compiler.codegen.llvm_ir import FunctionBuilder, Register
from autograd.compiler.codegen.loop_nest import load_arguments
from autograd.compiler.codegen.lowering import get_arity, lower
from autograd.core.operation import Operation

MAX_OPERANDS = 3  # The width of a tape's operand table.


class ScalarCopyKernel(NamedTuple):
    """Copies or adds scalars. Its `args` are a count, then (source, destination) address pairs."""

    source_element: str
    destination_element: str
    accumulates: bool
    parallel_trip_count: int = 1
    cycles: float = 0

    def emit(self, builder: FunctionBuilder) -> None:
        """Emit the kernel's body into `builder`."""
        args, element = builder.parameter("args", "ptr"), self.destination_element
        with builder.loop(0, args.load("i64")) as loop:
            pair = args.offset(loop.index * 2, "ptr")
            value = pair.load("ptr", index=1).load(self.source_element).to(element)
            destination = pair.load("ptr", index=2)
            destination.store(destination.load(element) + value if self.accumulates else value)


class TapeKernel(NamedTuple):
    """Interprets a tape, whose runs are rows of (index into `ops`, start, stop).

    Its `args` are the addresses of the tape's values, its first result, the runs and the operand
    table, and then the run count.
    """

    ops: tuple[Operation, ...]
    parallel_trip_count: int = 1
    cycles: float = 0

    def emit(self, builder: FunctionBuilder) -> None:
        """Emit the kernel's body into `builder`."""
        values, results, runs, operand_table = load_arguments(builder, 4)
        (run_count,) = load_arguments(builder, 1, "i64", start=4)
        with builder.loop(0, run_count) as run:
            op_index, start, stop = _load_indices(runs.offset(run.index * 3, "i32"), 3)
            for index, op in enumerate(self.ops):
                with builder.if_then(op_index.equals(index)), builder.loop(start, stop) as loop:
                    row = operand_table.offset(loop.index * MAX_OPERANDS, "i32")
                    args = [
                        values.load("double", index=i) for i in _load_indices(row, get_arity(op))
                    ]
                    results.store(lower(op, args, "double").to("double"), index=loop.index)


def _load_indices(row: Register, count: int) -> list[Register]:
    return [row.load("i32", index=index).convert("zext", "i64") for index in range(count)]
