"""Fast paths for tracing float64 scalars, of which a scalar network has hundreds of thousands.

They skip type inference, rewrites and common subexpression elimination. Each one appends to the
instruction list inline, because a call of `emit` would take as long as the rest of the work.
"""

from collections.abc import Hashable, Sequence

from autograd.compiler.codegen.lowering import get_float_lowering
from autograd.core.array_type import SCALAR_FLOAT, WEAK_FLOAT, get_type
from autograd.core.arrays import Numeric
from autograd.core.mode import Mode
from autograd.core.operands import Operand, Params
from autograd.core.operation import Operation
from autograd.graph.fast_paths.tensors import make_tensor
from autograd.graph.node import Node
from autograd.ops import elementwise as ew
from autograd.ops.indexing import index_operation
from autograd.tracing import graph_trace
from autograd.tracing.ir import NO_PARAMS
from autograd.tracing.stateful_trace import StatefulTrace
from autograd.tracing.tracer import Tracer, View

_allocate = object.__new__
# Eliminating common subexpressions pays for an optimiser's few scalars, but not in a long trace.
_MAX_INSTRUCTIONS_WITH_SCALAR_CSE = 4096
_ARITHMETIC = frozenset({ew.add, ew.sub, ew.mul, ew.div})


class ScalarTrace(StatefulTrace):
    """A trace that handles scalars, and elements of vectors, faster than `process` does."""

    def __init__(self) -> None:
        super().__init__()
        self._elements: dict[tuple[int, int], Numeric] = {}  # By value ID and index.
        # The parents, inputs and params of a node that reads an element.
        self._element_reads: dict[Hashable, tuple[tuple[Node], tuple[Tracer], Params]] = {}

    def is_scalar(self, value: Numeric) -> bool:
        """Return whether `value` is a float64 scalar: a constant, or a tracer of this trace."""
        if type(value) is Tracer:
            is_float = value.type is WEAK_FLOAT or value.type is SCALAR_FLOAT
            return is_float and value.owning_trace is self
        return not isinstance(value, Operand) and get_type(value) in (WEAK_FLOAT, SCALAR_FLOAT)

    def apply(self, op: Operation, args: Sequence[Numeric], params: Params) -> Numeric:
        """As `BaseTrace.apply`, with a fast path for a differentiable function of one scalar."""
        if (
            len(self.instructions.ops) > _MAX_INSTRUCTIONS_WITH_SCALAR_CSE
            and len(args) == 1
            and op.vjps
            and self.is_open
            and self.is_scalar(args[0])
            and get_float_lowering(op)
        ):
            return self.emit(op, (args[0].value,), NO_PARAMS, args[0].type)
        return super().apply(op, args, params)

    def apply_binary(self, op: Operation, left: Numeric, right: Numeric) -> Numeric:
        """Return `op(left, right)`. Arithmetic that needs no promotion skips the dispatch."""
        if not (self.is_open and op in _ARITHMETIC) or type(left) is type(right) is float:
            return op(left, right)
        # A factor of 1 takes the general path, which elides the product.
        first = self.add_literal(left) if type(left) is float and left != 1.0 else left
        second = self.add_literal(right) if type(right) is float else right
        if not (
            type(first) is type(second) is Tracer
            and first.owning_trace is second.owning_trace is self
        ):
            return op(left, right)
        result_type = second.type if first.type is WEAK_FLOAT else first.type
        if not (second.type is WEAK_FLOAT or second.type == result_type):
            return op(left, right)
        instructions = self.instructions
        is_long = (
            _MAX_INSTRUCTIONS_WITH_SCALAR_CSE < len(instructions.ops) < graph_trace.MAX_INSTRUCTIONS
        )
        if not (is_long and (result_type is WEAK_FLOAT or result_type is SCALAR_FLOAT)):
            is_view = type(first.owner) is View or type(second.owner) is View
            if is_view or result_type.dtype.kind != "f" or (type(right) is float and right == 1.0):
                return op(left, right)
            key = op, (first.value, second.value), None
            result = self._known.get(key)
            if result is None:
                result = self._known[key] = self.emit(op, key[1], NO_PARAMS, result_type)
            return Tracer(self, result.value, result.type) if result_type.shape else result
        instructions.ops.append(op)
        instructions.types.append(result_type)
        operands = instructions.operands
        operands.append(first.value)
        operands.append(second.value)
        instructions.starts.append(len(operands))
        result = _allocate(Tracer)
        result.owning_trace, result.level, result.owner = self, 0, None
        result.value, result.type = len(instructions.ops) - 1, result_type
        return result

    def emit_ternary(self, op: Operation, x: Numeric, y: Numeric, z: Numeric) -> Tracer:
        """Return the float64 scalar `op(x, y, z)`. Each operand is a constant or a tracer."""
        x = x if type(x) is Tracer else self.lift(x)
        y = y if type(y) is Tracer else self.lift(y)
        if type(z) is not Tracer:
            z = self.add_literal(z) if type(z) is float else self.lift(z)
        instructions = self.instructions
        is_weak = x.type.is_weak_scalar and y.type.is_weak_scalar and z.type.is_weak_scalar
        result = _allocate(Tracer)
        result.owning_trace, result.level, result.owner = self, 0, None
        result.value, result.type = len(instructions.ops), WEAK_FLOAT if is_weak else SCALAR_FLOAT
        instructions.ops.append(op)
        instructions.types.append(result.type)
        operands = instructions.operands
        operands.fromlist([x.value, y.value, z.value])
        instructions.starts.append(len(operands))
        return result

    def read_element(self, vector: Tracer, index: int) -> Numeric:
        """Return `vector[index]`, which is traced only once."""
        if vector.owner is not None:
            vector.check_not_stale()
        element = self._elements.get((vector.value, index))
        if element is None:
            element = self._elements[vector.value, index] = super().read_element(vector, index)
        return element

    def record_scalar(
        self, op: Operation, args: Sequence[Numeric], params: Params, mode: Mode
    ) -> Node | None:
        """Return the tracked 0-d `Tensor` for `op(*args, **params)`, or None for any other case."""
        left, right = args[0], args[-1]
        if not (isinstance(left, Node) and isinstance(right, Node) and mode.grad_enabled):
            return None
        first_number = self._first_sequence_number  # Only an older node needs to be captured.
        x = (left if left.sequence_number > first_number else self.capture_node(left)).payload
        if op in _ARITHMETIC:
            y = (
                right if right.sequence_number > first_number else self.capture_node(right)
            ).payload
            is_tensor = (type(x) is Tracer and x.type is SCALAR_FLOAT) or (
                type(y) is Tracer and y.type is SCALAR_FLOAT
            )
            if is_tensor and (left.requires_grad or right.requires_grad):
                result = self.apply_binary(op, x, y)
                return make_tensor(result, mode.scope, op, (left, right), (x, y))
        elif len(args) == 1 and left.requires_grad and type(x) is Tracer and x.owning_trace is self:
            if op is index_operation and len(x.type.shape) == len(params["key"]) == 1:
                if type(index := params["key"][0]) is int:
                    # Sharing these tuples and `params` halves the garbage collector's work.
                    key = id(left), id(x), index
                    if (read := self._element_reads.get(key)) is None:
                        read = self._element_reads[key] = (left,), (x,), params
                    parents, inputs, params = read
                    element = self.read_element(x, index)
                    return make_tensor(element, mode.scope, op, parents, inputs, params)
            elif x.type is SCALAR_FLOAT and op.vjps and get_float_lowering(op):
                return make_tensor(self.apply(op, (x,), params), mode.scope, op, (left,), (x,))
        return None

    def close(self) -> None:
        """Refuse any later use of the tracers, and release the cached elements."""
        super().close()
        self._elements, self._element_reads = {}, {}
