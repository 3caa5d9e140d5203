"""A kernel's body: scalar expressions in SSA form, independent of the arrays' addresses."""

from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from autograd.compiler.codegen.lowering import INTEGER_ELEMENTWISE, REDUCTIONS, get_lowering
from autograd.compiler.codegen.memory import get_element_type
from autograd.core.array_type import promote_dtypes
from autograd.core.arrays import DType, Shape
from autograd.core.operation import Operation
from autograd.core.traits import Category
from autograd.ops.indexing import scatter_operation
from autograd.ops.integers import INTEGER_OPERATIONS, to_integer
from autograd.ops.random import uniform
from autograd.ops.reductions import prod_operation, sum_operation
from autograd.ops.shapes import astype_operation, to_weak_scalar
from autograd.tracing.ir import Instruction, InstructionList

type Instructions = Sequence[Instruction] | InstructionList

CASTS = frozenset({astype_operation, to_weak_scalar, to_integer})
# On a uint64 that is held as an i64, these give the right bits.
_SIGN_AGNOSTIC = frozenset({
    *map(INTEGER_OPERATIONS.get, (np.add, np.subtract, np.multiply, np.negative, np.left_shift)),
    *map(INTEGER_OPERATIONS.get, (np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.invert)),
    sum_operation, prod_operation, to_integer,
})  # fmt: skip


class Opcode(Enum):
    """The expressions that are not lowered operations."""

    LOAD = auto()
    STORE = auto()
    LITERAL = auto()
    CAST = auto()
    UNIFORM = auto()
    PRODUCT = auto()  # The accumulator of the enclosing matrix product.


class ScalarExpression(NamedTuple):
    """One value of a kernel's body. Each that accesses memory takes the kernel's next address."""

    op: Operation | Opcode
    args: tuple[int, ...]
    element: str
    strides: Shape = ()
    literal: str = ""  # In hexadecimal, since as floats 0.0 == -0.0 and NaN != NaN.
    integer_dtype: DType | None = None  # The dtype whose range an i64 result wraps to.
    # Its operand is a mask. Through `i1`, that converts to i64 in vector instructions.
    counts_mask: bool = False

    def get_literal(self) -> float:
        """Return the value of a literal."""
        return int(self.literal, 16) if self.element == "i64" else float.fromhex(self.literal)


def accesses_memory(expression: ScalarExpression) -> bool:
    """Return whether `expression` is a load, a store or a reduction."""
    return expression.op in (Opcode.LOAD, Opcode.STORE) or expression.op in REDUCTIONS


def get_stored_elements(expressions: Sequence[ScalarExpression]) -> set[str]:
    """Return the element types that `expressions` write to memory."""
    return {e.element for e in expressions if e.op is Opcode.STORE or e.op in REDUCTIONS}


def estimate_cycles(expressions: Sequence[ScalarExpression]) -> float:
    """Return the approximate cost of evaluating `expressions` for one vector."""

    def estimate(op: Operation | Opcode) -> float:
        if isinstance(op, Opcode):
            return {Opcode.UNIFORM: 6.0, Opcode.LITERAL: 0.0}.get(op, 0.5)
        return lowering.cost if (lowering := get_lowering(op)) else 0.5

    return sum(estimate(expression.op) for expression in expressions)


def has_native_dtypes(instruction: Instruction, instructions: Instructions) -> bool:
    """Return whether native code computes `instruction` exactly, given its operands' dtypes."""
    op, dtype = instruction.op, instruction.type.dtype
    if op in INTEGER_ELEMENTWISE and dtype.kind == "f":
        return False
    if op is scatter_operation and dtype.kind != "f":  # Its sums would not wrap.
        return False
    dtypes = [dtype, *(instructions[arg].type.dtype for arg in instruction.args)]
    if not any(each.kind == "u" and each.itemsize == 8 for each in dtypes):
        return True
    if op.category is Category.VIEW:
        return len(instruction.args) == 1
    return op in _SIGN_AGNOSTIC and all(each.kind != "f" for each in dtypes)


def make_literal(instruction: Instruction) -> ScalarExpression:
    """Return the expression for a `LITERAL` instruction."""
    value, element = instruction.params["value"], get_element_type(instruction.type.dtype)
    text = hex(value.astype(np.int64)) if element == "i64" else float(value).hex()
    return ScalarExpression(Opcode.LITERAL, (), element, literal=text)


def make_expression(
    instruction: Instruction, instructions: Instructions, args: Sequence[int]
) -> ScalarExpression:
    """Return the expression that computes `instruction` from the expressions numbered `args`."""
    op, dtype = instruction.op, instruction.type.dtype
    element = get_element_type(dtype)
    if dtype.kind == "b":  # A comparison computes in its operands' promoted dtype.
        promoted = promote_dtypes(*[instructions[arg].type for arg in instruction.args])
        element = "double" if promoted.kind == "b" else get_element_type(promoted)
    opcode = Opcode.CAST if op in CASTS else Opcode.UNIFORM if op is uniform else op
    if dtype.kind not in "iu":
        return ScalarExpression(opcode, tuple(args), element)
    counts_mask = [instructions[arg].type.dtype.kind for arg in instruction.args] == ["b"]
    return ScalarExpression(
        opcode, tuple(args), element, integer_dtype=dtype, counts_mask=counts_mask
    )
