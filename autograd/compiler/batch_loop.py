"""`BatchLoop`: a training step, compiled to run batch after batch with no return to Python."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from autograd.compiler.codegen import jit, target
from autograd.compiler.codegen.memory import DTYPES, View, get_element_type
from autograd.compiler.passes.fusion import OpCategory, classify_instruction
from autograd.compiler.passes.sharding import shard_graphs
from autograd.compiler.planning.plan import get_plan
from autograd.compiler.program_trace import ProgramTrace, run_program_trace
from autograd.compiler.runtime import training_loop
from autograd.compiler.runtime.calls import BoundCalls
from autograd.compiler.runtime.executable import Executable
from autograd.compiler.runtime.executor import Executor
from autograd.compiler.runtime.memory import Values
from autograd.compiler.runtime.sharded_executor import ShardedExecutor
from autograd.core.arrays import FLOAT64, Array, Numeric
from autograd.core.traits import Function
from autograd.graph.node import Node
from autograd.ops.shapes import reshape, to_weak_scalar
from autograd.tracing.guards import Guards, has_same_bytes
from autograd.tracing.ir import Graph
from autograd.tracing.purity import PureTrace, trace_pure_function
from autograd.tracing.stateful_trace import InputBinding


@lru_cache(maxsize=32)
def _is_native(graphs: tuple[Graph, ...]) -> bool:
    return all(
        classify_instruction(graph.instructions[value_id], graph.instructions)
        is not OpCategory.NUMPY
        for graph in graphs
        for value_id in graph.find_live_values()
    )


class BatchLoop:
    """Runs `step(*[table[rows] for table in tables])` for consecutive batches of rows.

    Args:
        step: The training step, which returns the loss. It is traced once for each batch size.
        tables: The data, with a row for each sample.
        batch_sizes: The size of each batch of an epoch. Only the last may differ.
        learning_rate: The node that a schedule sets.
        is_trusted: Whether to skip the purity analysis, because `step` is known to be pure.
    """

    def __init__(
        self,
        step: Function,
        tables: Sequence[Array],
        batch_sizes: Array,
        learning_rate: Node,
        is_trusted: bool,
    ) -> None:
        guards = Guards()
        # The first slots hold the tables, and the next ones the row indices for each batch size.
        self._tables = dict(enumerate(map(_convert_table, tables)))
        self._dtypes = [
            (stored if table.dtype.kind == "f" else table).dtype
            for table, stored in zip(tables, self._tables.values(), strict=True)
        ]
        for original, table in zip(tables, self._tables.values(), strict=True):
            if table is not original and not is_trusted:  # The copy would miss an edit in place.
                guards.require("{}({}, {})", has_same_bytes, original, original.copy())
        self._batch_sizes = list(dict.fromkeys([int(batch_sizes[0]), int(batch_sizes[-1])]))
        self._zero_rows = {
            slot: np.zeros(size, np.int64)
            for slot, size in enumerate(self._batch_sizes, len(tables))
        }
        self._row_slots = tuple(self._zero_rows)

        trace, pure_traces = run_program_trace(
            lambda trace: self._trace_steps(step, trace, None if is_trusted else guards)
        )
        self.check_guards = guards.compile()  # Returns whether the traces are still valid.
        self._stores = [stores for _, stores in pure_traces]
        self._executable = Executable(trace, [trace_result for trace_result, _ in pure_traces])
        self._learning_rate, self._learning_rate_slot = learning_rate, -1
        for slot, binding in enumerate(trace.bindings):
            if binding.node is learning_rate and binding.field == "payload":
                self._learning_rate_slot = slot
        # By shard and graph index. It stays None if each step has to be run from Python.
        self._descriptor_addresses: Array | None = None
        self._referenced_arrays: list[Array] = []  # Native code holds only their addresses.
        if jit.has_native_code():
            self._build_executors()

    def _trace_steps(
        self, step: Function, trace: ProgramTrace, guards: Guards | None
    ) -> list[PureTrace]:
        def run_step(rows: Numeric) -> list[Numeric]:
            trace.trusts_indices = True
            # `step` sees the original dtypes, as it does when it runs eagerly.
            batch = [x[rows].astype(dtype) for x, dtype in zip(tables, self._dtypes, strict=True)]
            trace.trusts_indices = False
            return [to_weak_scalar(reshape(step(*batch), ()))]

        tables = [trace.bind_input(table, InputBinding()) for table in self._tables.values()]
        batches = [
            trace.bind_input(np.arange(size, dtype=np.int64), InputBinding())
            for size in self._batch_sizes
        ]
        if guards is None:
            return [PureTrace(trace.run(run_step, rows), ()) for rows in batches]
        return [trace_pure_function(trace, guards, run_step, rows) for rows in batches]

    def _build_executors(self) -> None:
        graphs, tables = self._executable.graphs, self._tables
        has_native_loop = _is_native(graphs) and not self._executable.reads_cleared_gradient
        host = target.get_host_target()
        if has_native_loop and (sharding := shard_graphs(graphs, self._row_slots, host)):
            first_shard = ShardedExecutor(sharding, graphs, tables)
            executors = [first_shard, first_shard.second_shard]
        else:
            executors = [Executor(get_plan(graphs, tables, is_repeated=True), graphs, tables)]
        self._executable.set_executor(executors[0])
        if has_native_loop:
            self._descriptor_addresses = np.array([
                [self._make_descriptor(executor, shard, index) for index in range(len(graphs))]
                for shard, executor in enumerate(executors)
            ])  # fmt: skip

    def _retain_array(self, array: Array) -> int:
        """Keep `array` alive, and return its address."""
        self._referenced_arrays.append(array)
        return array.ctypes.data

    def _make_descriptor(self, executor: Executor, shard_index: int, graph_index: int) -> int:
        """Return the address of a new `training_loop.Descriptor`."""
        graph, batch_size = executor.graphs[graph_index], self._batch_sizes[graph_index]
        inputs = executor.plan.storage.inputs
        outputs = executor.plan.graph_plans[graph_index].outputs

        def get_address(view: View | None) -> int:
            if view is None:  # The step lacks this input or output.
                return self._retain_array(np.zeros(batch_size))
            return executor.get_address(view)

        rows = inputs.get(self._row_slots[graph_index])
        row_count = batch_size if rows is None else rows.shape[0]
        error_count = None if graph.error_count is None else outputs[graph.error_count]
        views = rows, inputs.get(self._learning_rate_slot), outputs[graph.results[0]], error_count
        stages = [
            (stage.address, stage.call_count)
            for stage in executor.stages[graph_index]
            if isinstance(stage, BoundCalls)
        ]
        sizes = batch_size, shard_index * (batch_size - row_count), row_count
        stage_table = self._retain_array(np.array([*stages, (0, 0)], np.int64))
        descriptor = np.array([*sizes, *map(get_address, views), stage_table], np.int64)
        return self._retain_array(descriptor)

    def run(self, rows: Array, batch_sizes: Array, learning_rates: Array | None) -> Array:
        """Run a step for each batch, and return the losses.

        Args:
            rows: The row indices of all the batches, concatenated.
            batch_sizes: The size of each batch.
            learning_rates: The learning rate of each step, or None to keep the current one.

        Raises:
            ValueError: If the loop was not compiled for one of `batch_sizes`.
        """
        graph_indices = (batch_sizes != self._batch_sizes[0]).view(np.uint8)
        if np.take(self._batch_sizes, graph_indices).sum() != len(rows):
            raise ValueError("these batches do not have the sizes that the loop was compiled for")
        executable, executor = self._executable, self._executable.executor
        if executor is None or self._descriptor_addresses is None:
            return self._run_from_python(rows, batch_sizes, graph_indices, learning_rates)
        rows = np.ascontiguousarray(rows, np.int64)
        rates = None if learning_rates is None else np.ascontiguousarray(learning_rates, FLOAT64)
        inputs = executable.get_state_inputs() | self._zero_rows
        executor.load_inputs(inputs)
        descriptors = self._descriptor_addresses.take(graph_indices, 1)
        thread_count = executor.get_thread_count(len(batch_sizes))
        losses = training_loop.run_steps(descriptors, rows, rates, thread_count)
        if (step := len(losses)) < len(batch_sizes):
            # The failed step has overwritten the memory, so repeat the steps before it.
            start = batch_sizes[:step].sum()
            if step:
                self.run(rows[:start], batch_sizes[:step], None if rates is None else rates[:step])
            inputs = self._get_inputs(graph_indices[step], rows[start : start + batch_sizes[step]])
            executable.raise_check_error(graph_indices[step], inputs)
        last_index = graph_indices[-1]
        executable.commit_outputs(last_index, inputs, executor.read_outputs(last_index))
        self._apply_stores(last_index)
        if rates is not None:
            self._learning_rate.data = rates[-1]
        return losses

    def _apply_stores(self, graph_index: int) -> None:
        for store in self._stores[graph_index]:
            store.apply()

    def _get_inputs(self, graph_index: int, rows: Array) -> Values:
        batch = {self._row_slots[graph_index]: rows.astype(np.int64)}
        return self._executable.get_state_inputs() | self._tables | self._zero_rows | batch

    def _run_from_python(
        self, rows: Array, batch_sizes: Array, graph_indices: Array, learning_rates: Array | None
    ) -> Array:
        losses = np.empty(len(batch_sizes))
        batches = np.split(rows, np.cumsum(batch_sizes)[:-1])
        for step, graph_index in enumerate(graph_indices.tolist()):
            if learning_rates is not None:
                self._learning_rate.data = learning_rates[step]
            inputs = self._get_inputs(graph_index, batches[step])
            outputs = self._executable.run(graph_index, inputs)
            self._apply_stores(graph_index)
            losses[step] = outputs[self._executable.graphs[graph_index].results[0]]
        return losses


def _convert_table(table: Array) -> Array:
    """Return `table` as a contiguous array of the type in which native code stores it."""
    return np.ascontiguousarray(table, DTYPES[get_element_type(table.dtype)])
