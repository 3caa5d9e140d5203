"""`Executor`: a plan with its own memory. It loads inputs, runs the steps and reads outputs."""

from collections.abc import Mapping, Sequence

import numpy as np

from autograd.compiler.codegen import target
from autograd.compiler.codegen.memory import View, make_dense_view
from autograd.compiler.passes.contractions import is_matmul
from autograd.compiler.planning.plan import Plan
from autograd.compiler.planning.step_types import NumpyStep
from autograd.compiler.runtime import driver
from autograd.compiler.runtime.calls import (
    EXTERNAL,
    OTHER_SHARD_MEMORY,
    OWN_MEMORY,
    BoundCalls,
    CallTable,
    get_relocation,
    get_stages,
)
from autograd.compiler.runtime.memory import (
    OutputReader,
    Values,
    allocate_memory,
    allocate_result,
    copy_as,
)
from autograd.core.array_type import get_type
from autograd.core.arrays import FLOAT64, Array
from autograd.ops.multi_result import MultiResult
from autograd.tracing.ir import Graph

# In a shorter run, moving data between the cores' caches costs more than parallelism saves.
_MIN_THREAD_GROUP_CYCLES = 400_000


class Executor:
    """Runs `graphs` by their `plan`. It is not thread-safe.

    Args:
        plan: The plan of `graphs`.
        graphs: Graphs that share their inputs.
        external_inputs: The arrays that are read in place, which have the first slots.
        shard_memories: For a shard, its own memory and then the other shard's.
    """

    def __init__(
        self,
        plan: Plan,
        graphs: Sequence[Graph],
        external_inputs: Mapping[int, Array],
        shard_memories: Sequence[Array] = (),
    ) -> None:
        self.plan, self.graphs = plan, graphs
        self._external_inputs = external_inputs  # Native code holds only their addresses.
        self._run_calls = driver.get_library()["run_calls"]
        self.memory, other_memory = shard_memories or [allocate_memory(plan.byte_count)] * 2
        for buffer in plan.storage.constants:
            assert buffer.initial_value is not None
            view = make_dense_view(buffer.initial_value.shape, buffer)
            view.as_array(self.memory)[...] = buffer.initial_value

        self._doubles = self.memory.view(FLOAT64).data
        self._scalar_inputs: list[tuple[int, int]] = []  # Slots, with indices into `_doubles`.
        self.input_arrays: dict[int, Array] = {}
        for slot, view in plan.storage.inputs.items():
            if not view.shape and view.element == "double":
                self._scalar_inputs.append((slot, view.address // 8))
            else:
                self.input_arrays[slot] = view.as_array(self.memory)
        # Payloads are immutable, so one that the memory already holds need not be copied again.
        self.resident_inputs: Values = {}
        self._readers: dict[int, OutputReader] = {}
        self._external_results = [
            [
                (value_id, view.buffer.external_slot, graph.instructions[value_id].type)
                for value_id, view in graph_plan.outputs.items()
                if view.buffer.external_slot is not None
            ]
            for graph, graph_plan in zip(graphs, plan.graph_plans, strict=True)
        ]

        external_count = len(external_inputs) + max(len(graph.results) for graph in graphs)
        self._base_addresses = np.zeros(EXTERNAL + external_count, np.int64)
        self._base_addresses[OWN_MEMORY] = self.memory.ctypes.data
        self._base_addresses[OTHER_SHARD_MEMORY] = other_memory.ctypes.data
        for slot, array in external_inputs.items():
            self._base_addresses[EXTERNAL + slot] = array.ctypes.data
        self._unbound_stages = get_stages(plan)
        self.stages = [
            [s.bind(self._base_addresses) if isinstance(s, CallTable) else s for s in stages]
            for stages in self._unbound_stages
        ]
        tables = [stage for stage in self._unbound_stages[0] if isinstance(stage, CallTable)]
        self.cycles = sum(table.cycles for table in tables)
        # Spinning workers would compete with the threads of BLAS, which a NumPy step may start.
        self._is_parallel = (
            len(tables) == len(self.stages[0])
            and sum(table.parallel_cycles for table in tables) > _MIN_THREAD_GROUP_CYCLES
        )

    def get_address(self, view: View) -> int:
        """Return the absolute address of `view`."""
        base_index, offset = get_relocation(view)
        return int(self._base_addresses[base_index]) + offset

    def get_thread_count(self, run_count: int) -> int:
        """Return the number of threads to use for `run_count` consecutive runs."""
        return target.get_thread_count() if self._is_parallel else 1

    def load_constants(self, constants: Values) -> None:
        """Copy the arrays among `constants` into the memory. `load_inputs` then skips them."""
        for slot in self.input_arrays.keys() & constants:
            self.input_arrays.pop(slot)[...] = np.asarray(constants[slot])

    def load_inputs(self, inputs: Values) -> None:
        """Copy `inputs`, by slot, into the memory, and clear `resident_inputs`."""
        resident, self.resident_inputs = self.resident_inputs, {}
        doubles = self._doubles
        for slot, index in self._scalar_inputs:
            doubles[index] = inputs[slot]
        for slot, array in self.input_arrays.items():
            if resident.get(slot) is not inputs[slot]:
                # Assigning a uint64 scalar directly would overflow an i64.
                array[...] = inputs[slot] if array.ndim else np.asarray(inputs[slot])

    def run_graph(self, graph_index: int) -> Values:
        """Run a graph on the loaded inputs, and return its outputs by value ID."""
        results = self._bind_results(graph_index) if self._external_results[graph_index] else None
        for stage in self.stages[graph_index]:
            if isinstance(stage, NumpyStep):
                self._run_numpy_step(stage)
            elif self._is_parallel:
                driver.run_in_thread_group(stage.address, stage.call_count)
            else:
                self._run_calls(stage.address, stage.call_count, driver.SINGLE_THREAD_GROUP)
        reader = self._readers.get(graph_index)
        outputs = reader.read_outputs() if reader else self.read_outputs(graph_index)
        return outputs | results if results else outputs

    def read_outputs(self, graph_index: int) -> Values:
        """Return copies of the outputs of a graph that are in the memory, by value ID."""
        reader = self._readers.get(graph_index)
        if reader is None:
            graph, views = self.graphs[graph_index], self.plan.graph_plans[graph_index].outputs
            reader = self._readers[graph_index] = OutputReader(graph, views, self.memory)
        return reader.read_outputs()

    def _bind_results(self, graph_index: int) -> Values:
        """Allocate the external results of a graph, and make its kernels write to them."""
        results = {}
        for value_id, slot, result_type in self._external_results[graph_index]:
            results[value_id], self._base_addresses[EXTERNAL + slot] = allocate_result(result_type)
        stages = zip(self._unbound_stages[graph_index], self.stages[graph_index], strict=True)
        for table, calls in stages:
            if isinstance(table, CallTable) and isinstance(calls, BoundCalls):
                table.rebind(calls, self._base_addresses)
        return results

    @np.errstate(all="ignore")
    def _run_numpy_step(self, step: NumpyStep) -> None:
        op, args, params, result_type = step.instruction
        arrays = [view.as_array(self.memory) for view in step.views]
        operands, destinations = arrays[: len(args)], arrays[len(args) :]
        has_one_dtype = all(each.dtype == result_type.dtype for each in step.operand_types)
        if is_matmul(step.instruction) and has_one_dtype:
            np.matmul(operands[0], operands[1], out=destinations[0])  # BLAS needs no copies.
            return
        result = op.bind(*map(copy_as, operands, step.operand_types, strict=True), **params)
        if isinstance(result, MultiResult):
            for index, value in result.values.items():
                destinations[index][...] = np.asarray(value)
            return
        if get_type(result).shape != result_type.shape:
            raise ValueError(
                f"{op.name} gave shape {get_type(result).shape}, but {result_type.shape} when "
                "it was traced: in a compiled function, a result's shape cannot depend on values"
            )
        destinations[0][...] = np.asarray(result)
