"""`ShardedExecutor`: two executors, one for each shard, whose inputs and outputs are unsharded."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from autograd.compiler.codegen import target
from autograd.compiler.passes.sharding import Sharding
from autograd.compiler.planning.plan import get_plan
from autograd.compiler.runtime.executor import Executor
from autograd.compiler.runtime.memory import Values, allocate_memory, copy_as
from autograd.core.array_type import ArrayType
from autograd.core.arrays import Array, Numeric
from autograd.tracing.ir import Graph

_THREAD_WAKEUP_CYCLES = 400_000


class ShardedExecutor(Executor):
    """The executor of the first shard, which also loads and reads `second_shard`.

    Only `training_loop` runs it, because the shards must synchronise between stages.

    Args:
        sharding: The result of `shard_graphs` for `full_graphs`.
        full_graphs: The graphs before sharding.
        external_inputs: The unsharded arrays that are read in place, by slot.
    """

    def __init__(
        self, sharding: Sharding, full_graphs: Sequence[Graph], external_inputs: Mapping[int, Array]
    ) -> None:
        self._sharding, self._full_graphs = sharding, full_graphs
        first, second = self._split_inputs(external_inputs, {})
        plan = get_plan(sharding.graphs, first, is_repeated=True)
        memories = [allocate_memory(plan.byte_count) for _ in range(2)]
        super().__init__(plan, sharding.graphs, first, memories)
        self.second_shard = Executor(plan, sharding.graphs, second, memories[::-1])
        self._output_readers: dict[int, dict[int, Callable[[], Numeric]]] = {}

    def _split_inputs(
        self, inputs: Mapping[int, Numeric], resident: Values
    ) -> tuple[Values, Values]:
        """Return the `inputs` of each shard. Those in `resident` are not read, so not split."""
        first, second = dict(inputs), dict(inputs)
        for slot, axis in self._sharding.input_axes.items():
            if slot in inputs and resident.get(slot) is not (array := inputs[slot]):
                leading, middle = (slice(None),) * axis, array.shape[axis] // 2
                first[slot] = array[*leading, :middle]
                second[slot] = array[*leading, middle:]
        return first, second

    def get_thread_count(self, run_count: int) -> int:
        """Return 2 if `run_count` runs take long enough to wake a worker, or else 1."""
        is_long = run_count * self.cycles > _THREAD_WAKEUP_CYCLES
        return min(target.get_thread_count(), 2) if is_long else 1

    def load_inputs(self, inputs: Values) -> None:
        """Copy each shard's part of `inputs` into its memory, and clear `resident_inputs`."""
        resident = self.second_shard.resident_inputs = self.resident_inputs
        first, second = self._split_inputs(inputs, resident)
        super().load_inputs(first)
        self.second_shard.load_inputs(second)

    def read_outputs(self, graph_index: int) -> Values:
        """Return the unsharded outputs, by their value IDs in the full graph."""
        if graph_index not in self._output_readers:
            self._output_readers[graph_index] = dict(self._make_readers(graph_index))
        return {value_id: read() for value_id, read in self._output_readers[graph_index].items()}

    def _make_readers(self, graph_index: int) -> Iterator[tuple[int, Callable[[], Numeric]]]:
        graph, views = self._full_graphs[graph_index], self.plan.graph_plans[graph_index].outputs
        shard_ids, axes = self.graphs[graph_index].outputs, self._sharding.output_axes[graph_index]
        for value_id, shard_id, axis in zip(graph.outputs, shard_ids, axes, strict=True):
            output_type = graph.instructions[value_id].type
            shards = [views[shard_id].as_array(each.memory) for each in (self, self.second_shard)]
            if axis is None:
                yield value_id, partial(copy_as, shards[0], output_type)
            else:
                yield value_id, partial(_concatenate_shards, shards, axis, output_type)


def _concatenate_shards(shards: Sequence[Array], axis: int, result_type: ArrayType) -> Array:
    result = np.empty(result_type.shape, result_type.dtype)
    return np.concatenate(shards, axis, result, casting="unsafe")
