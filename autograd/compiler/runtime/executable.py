"""`Executable`: the graphs of a finished trace, bound to the nodes that they read and update."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NoReturn

import numpy as np

from autograd.compiler.passes.tape import compact_trace
from autograd.compiler.runtime.executor import Executor
from autograd.compiler.runtime.memory import Values
from autograd.graph.node import Node
from autograd.tracing.interpreter import interpret
from autograd.tracing.ir import Graph, InstructionList
from autograd.tracing.stateful_trace import StatefulTrace, TraceResult

_MAX_CACHED_INSTRUCTIONS = 5000


def _compact_traces(
    instructions: InstructionList, trace_results: tuple[TraceResult, ...]
) -> tuple[Graph, ...]:
    return tuple([compact_trace(instructions, trace_result) for trace_result in trace_results])


# Each call of `fit` traces its step again, and usually gets the same instructions.
_compact_traces_cached = lru_cache(maxsize=32)(_compact_traces)


class Executable:
    """A graph for each of the `trace_results` of `trace`. Without an executor, it interprets."""

    executor: Executor | None = None

    def __init__(self, trace: StatefulTrace, trace_results: Sequence[TraceResult]) -> None:
        self.bindings = trace.bindings
        is_small = len(trace.instructions) <= _MAX_CACHED_INSTRUCTIONS
        compact = _compact_traces_cached if is_small else _compact_traces
        self.graphs = compact(trace.instructions, tuple(trace_results))
        trace.instructions = InstructionList()  # A leaked tracer must not keep them alive.

        self.constants: Values = {}
        self._payload_inputs: list[tuple[int, Node]] = []
        self._gradient_inputs: list[tuple[int, Node]] = []
        used_slots = {slot for graph in self.graphs for slot in graph.get_input_types()}
        for slot in used_slots:
            binding = self.bindings[slot]
            if binding.node is not None:
                is_payload = binding.field == "payload"
                node_inputs = self._payload_inputs if is_payload else self._gradient_inputs
                node_inputs.append((slot, binding.node))
            elif binding.constant is not None:
                self.constants[slot] = binding.constant
        self._updates = [
            [(self._get_node(slot), self.bindings[slot].field, new) for slot, new in graph.updates]
            for graph in self.graphs
        ]
        self._cleared_nodes = [list(map(self._get_node, each.cleared)) for each in trace_results]
        # Such a gradient has to be zeroed from Python between runs.
        self.reads_cleared_gradient = any(used_slots.intersection(r.cleared) for r in trace_results)

    def _get_node(self, slot: int) -> Node:
        node = self.bindings[slot].node
        assert node is not None
        return node

    def set_executor(self, executor: Executor) -> None:
        """Run the graphs with `executor` from now on."""
        self.executor = executor
        # Arguments never stay resident, because the caller may change them in place.
        node_slots = [slot for slot, _ in self._payload_inputs + self._gradient_inputs]
        slots = executor.input_arrays.keys() & [*self.constants, *node_slots]
        # For each graph, those slots, with the ID of the new value if the graph updates them.
        self._resident_slots = [
            [(slot, updates.get(slot)) for slot in slots]
            for updates in (dict(graph.updates) for graph in self.graphs)
        ]

    def get_state_inputs(self) -> Values:
        """Return the current value of each input that is not an argument, by slot."""
        inputs = self.constants.copy()
        for slot, node in self._payload_inputs:
            inputs[slot] = node.payload
        for slot, node in self._gradient_inputs:
            inputs[slot] = node.get_grad_payload()
        return inputs

    def run(self, graph_index: int, inputs: Values) -> Values:
        """Run a graph on `inputs`, update the nodes, and return the outputs by value ID."""
        executor = self.executor
        if executor is None:
            outputs = self._interpret_graph(graph_index, inputs)
        else:
            executor.load_inputs(inputs)
            outputs = executor.run_graph(graph_index)
            error_count_id = self.graphs[graph_index].error_count
            if error_count_id is not None and outputs[error_count_id]:
                self.raise_check_error(graph_index, inputs)
        self.commit_outputs(graph_index, inputs, outputs)
        return outputs

    def _interpret_graph(self, graph_index: int, inputs: Values) -> Values:
        graph = self.graphs[graph_index]
        values = interpret(graph.instructions, inputs, [])
        outputs = {value_id: values[value_id] for value_id in graph.outputs}
        for value_id, value in outputs.items():
            if isinstance(value, np.ndarray):  # It may be a view of an input.
                outputs[value_id] = np.array(value, order="C")
        return outputs

    def raise_check_error(self, graph_index: int, inputs: Values) -> NoReturn:
        """Raise the error of the check that failed on `inputs`. Native code only counts them."""
        self._interpret_graph(graph_index, inputs)
        raise ValueError("a value is out of range by no more than rounding: clip it into range")

    def commit_outputs(self, graph_index: int, inputs: Values, outputs: Values) -> None:
        """Store the `outputs` of a run in the nodes. Defer KeyboardInterrupt until all are set."""
        try:
            for node, field, value_id in self._updates[graph_index]:
                setattr(node, field, outputs[value_id])
            for node in self._cleared_nodes[graph_index]:
                node.grad_payload = None
        except KeyboardInterrupt:
            self.commit_outputs(graph_index, inputs, outputs)
            raise
        if self.executor is not None and (slots := self._resident_slots[graph_index]):
            self.executor.resident_inputs = {
                slot: inputs[slot] if value_id is None else outputs[value_id]
                for slot, value_id in slots
            }
