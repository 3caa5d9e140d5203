"""The trace of a whole program. Nodes from outside become inputs, and writes to them, outputs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from autograd.core.array_type import WEAK_FLOAT, ArrayType, get_type, make_zeros
from autograd.core.arrays import Numeric
from autograd.core.mode import NodeState, override_mode
from autograd.core.operands import Operand, Params, as_operand
from autograd.core.operation import Operation
from autograd.core.traits import Function
from autograd.graph.dispatch import record
from autograd.graph.node import Node, make_leaf, next_sequence_number
from autograd.ops import shapes
from autograd.tracing.errors import make_leak_error
from autograd.tracing.graph_trace import GraphTrace
from autograd.tracing.interpreter import interpret
from autograd.tracing.monitor import run_unmonitored
from autograd.tracing.tracer import Tracer


@dataclass(slots=True)
class InputBinding:
    """Where an input comes from: a field of a node, a constant array, or else an argument."""

    node: Node | None = None
    field: str = ""
    constant: Numeric = None


@dataclass(slots=True)
class _CapturedState:
    """What the traced function sees of a node that was made outside it."""

    payload: Numeric
    grad_payload: Numeric


class TraceResult(NamedTuple):
    """What one run of a function did, as value IDs and input slots."""

    results: tuple[int, ...]
    updates: tuple[tuple[int, int], ...]  # Pairs of a slot and the ID of its new value.
    cleared: tuple[int, ...]  # The slots of the gradients that it set to None.
    checks: tuple[int, ...]
    error_count: int | None


class StatefulTrace(GraphTrace):
    def __init__(self) -> None:
        super().__init__()
        self.bindings: list[InputBinding] = []  # By slot.
        # Each is a function, and the value that it must return for the trace to be valid.
        self.assumptions: list[tuple[Callable[[], object], object]] = []
        # Native code only counts failed checks. If there are any, NumPy runs again to raise.
        self.checks: list[int] = []
        self.error_count: Numeric = 0.0
        self._node_inputs: dict[Node, tuple[Tracer, Tracer]] = {}
        self._captured: dict[Node, _CapturedState] = {}
        self._first_sequence_number = 0
        self._example_inputs: list[Numeric] = []
        self._example_values: list[Numeric] = []

    def bind_input(self, example: Numeric, binding: InputBinding) -> Tracer:
        self.bindings.append(binding)
        self._example_inputs.append(example)
        return self.add_input(get_type(example))

    def get_slot(self, tracer: Tracer) -> int:
        slot: int = self.instructions.params[tracer.value]["slot"]
        return slot

    def capture(self, value: Numeric) -> Tracer:
        if isinstance(value, Operand):
            raise make_leak_error()
        constant = np.array(value, order="C")
        bits = constant.reshape(-1).view(f"u{constant.itemsize}")
        if bits.size and bits[0] == bits[-1] and (bits == bits[0]).all():
            return self.lift(shapes.broadcast_to(self.add_literal(constant.flat[0]), value.shape))
        return self.bind_input(constant, InputBinding(constant=constant))

    def infer_opaque_type(self, op: Operation, args: list[Tracer], params: Params) -> ArrayType:
        """Call a user's primitive. It may refuse made-up numbers, so it gets the example's."""

        def evaluate_on_examples() -> Numeric:
            values = interpret(self.instructions, self._example_inputs, self._example_values)
            return op.bind(*[values[arg.value] for arg in args], **params)

        with override_mode(trace=None):
            return get_type(run_unmonitored(evaluate_on_examples))

    def capture_node(self, node: Node) -> NodeState:
        """Make a node from outside the function an input. The node itself is never written to."""
        if node.sequence_number > self._first_sequence_number:
            return node
        state = self._captured.get(node)
        if state is None:
            if isinstance(node.payload, Operand):
                raise make_leak_error()
            if node not in self._node_inputs:
                gradient = node.grad_payload
                gradient = make_zeros(get_type(node.payload)) if gradient is None else gradient
                self._node_inputs[node] = (
                    self.bind_input(node.payload, InputBinding(node, "payload")),
                    self.bind_input(gradient, InputBinding(node, "grad_payload")),
                )
            state = self._captured[node] = _CapturedState(*self._node_inputs[node])
        return state

    def add_output(self, value: Numeric) -> Node:
        """Return a node whose payload each run sets to `value`."""
        tracer = self.lift(value)
        output: Node = make_leaf(make_zeros(tracer.type), requires_grad=False)
        output.sequence_number = -1  # As if it was made before the trace.
        self.capture_node(output).payload = tracer
        return output

    def record(self, op: Operation, args: Sequence[Numeric], params: Params) -> Numeric:
        return record(op, args, params)

    def has_grad(self, node: Node) -> bool:
        state = self.capture_node(node)
        if state is not node and state.grad_payload is self._node_inputs[node][1]:
            return self.assume(lambda: node.grad_payload is not None)
        return state.grad_payload is not None

    def assume[T](self, read: Callable[[], T]) -> T:
        value = read()
        self.assumptions.append((read, value))
        return value

    def run(self, function: Function, *args: Numeric) -> TraceResult:
        """Trace one call of `function`, which returns a flat list."""
        self._first_sequence_number, self._captured = next_sequence_number(), {}
        self.checks, self.error_count = [], 0.0
        with override_mode(trace=self, anomaly_enabled=False), np.errstate(all="ignore"):
            results = self._lift_results(function(*args))
            updates, cleared = [], []
            for node, state in self._captured.items():
                new_values = state.payload, state.grad_payload
                for old, new in zip(self._node_inputs[node], new_values, strict=True):
                    if new is None:
                        cleared.append(self.get_slot(old))
                    elif type(new) is not Tracer or new.value != old.value:
                        updates.append((self.get_slot(old), self._cast_like(new, old).value))
        error_count = self.error_count.value if self.checks else None
        return TraceResult(results, tuple(updates), tuple(cleared), tuple(self.checks), error_count)

    def _lift_results(self, results: Sequence[Numeric]) -> tuple[int, ...]:
        payloads = [x.get_state().payload if isinstance(x, Node) else x for x in results]
        keeps_dtype = (bool, np.bool_, np.integer, np.ndarray)
        return tuple(
            [self.lift(x if isinstance(x, keeps_dtype) else as_operand(x)).value for x in payloads]
        )

    def _cast_like(self, new: Numeric, old: Tracer) -> Tracer:
        tracer = self.lift(new)
        if tracer.type == old.type:
            return tracer
        cast = shapes.broadcast_to(shapes.astype(tracer, old.dtype), old.shape)
        return self.lift(shapes.to_weak_scalar(cast) if old.type is WEAK_FLOAT else cast)

    def close(self) -> None:
        """Refuse any later use of the tracers, and release their example values."""
        self.is_open = False
        self._known, self._node_inputs, self._captured = {}, {}, {}
        self._example_inputs, self._example_values, self.error_count = [], [], 0.0
