"""Splits a training step into two shards along one dimension, so that each runs on its own core.

Parallelising each kernel makes a core read what the other has just written, which is slow. A shard
keeps its own rows of the batch, or its own hidden units, in its own memory. Instructions without
the dimension are replicated. The shards synchronise only for an all-reduce, which follows each sum
over the dimension. Both shards run the same graph.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from autograd.compiler.codegen.lowering import get_lowering
from autograd.compiler.codegen.memory import get_element_type
from autograd.compiler.codegen.target import Target
from autograd.compiler.passes.dimensions import Dimension, Dimensions
from autograd.compiler.passes.fusion import OpCategory, classify_instruction
from autograd.compiler.passes.operations import OTHER_SHARD
from autograd.ops import elementwise as ew
from autograd.tracing.ir import INPUT, NO_PARAMS, Graph, Instruction

# The cost of an all-reduce between cores that share no cache.
_ALL_REDUCE_CYCLES = 1500
_ALL_REDUCE_CYCLES_PER_BYTE = 0.6
# Sharding fixes the order of summation, so it cannot depend on the number of cores. It requires
# this speedup on two cores, and at most this slowdown on one core that runs both shards.
_MIN_SPEEDUP = 1.25
_MAX_SINGLE_CORE_SLOWDOWN = 1.25
# Longer steps exceed the caches anyway, and parallel kernels can use more than two cores.
_MAX_STEP_CYCLES = 3_000_000


class Sharding(NamedTuple):
    """The graphs of one shard, and the sharded axis of their inputs and outputs."""

    graphs: tuple[Graph, ...]
    input_axes: dict[int, int]  # By slot.
    output_axes: list[list[int | None]]  # In the order of each graph's outputs.


@lru_cache(maxsize=32)
def shard_graphs(
    graphs: tuple[Graph, ...], row_slots: tuple[int, ...], target: Target
) -> Sharding | None:
    """Return one shard of each graph, or None if sharding is not estimated to be faster.

    Args:
        graphs: One training step for each batch size. The first is the most frequent.
        row_slots: The input slot of each graph's row indices.
        target: The processor.
    """
    instructions = graphs[0].instructions
    cycles = sum(
        _estimate_cycles(instructions[value_id], instructions, target)
        for value_id in graphs[0].find_live_values()
    )
    if cycles > _MAX_STEP_CYCLES or cycles / _MIN_SPEEDUP < cycles / 2 + 2 * _ALL_REDUCE_CYCLES:
        return None
    dimensions = Dimensions(graphs)
    best = _choose_dimension(dimensions, target)
    if best is None:
        return None
    batch_dimensions = {dimensions.get_input_dimension(slot, 0) for slot in row_slots}
    # A shorter last batch has its own dimension. If that is unshardable, its step is replicated.
    sharded = batch_dimensions - dimensions.unshardable if best in batch_dimensions else {best}
    sharders = [_GraphSharder(dimensions, index, sharded) for index in range(len(graphs))]
    input_axes = {
        sharder.graph.instructions[value_id].params["slot"]: axis
        for sharder in sharders
        for value_id in sharder.graph.find_live_values()
        if sharder.graph.instructions[value_id].op is INPUT
        and (axis := sharder.get_sharded_axis(value_id)) is not None
    }
    output_axes = [list(map(each.get_sharded_axis, each.graph.outputs)) for each in sharders]
    return Sharding(tuple([sharder.build_shard() for sharder in sharders]), input_axes, output_axes)


def _estimate_cycles(
    instruction: Instruction, instructions: Sequence[Instruction], target: Target
) -> float:
    op, args, _, result_type = instruction
    category = classify_instruction(instruction, instructions)
    if category in (OpCategory.SOURCE, OpCategory.VIEW):
        return 0.0
    size = instructions[args[0]].type.size if category is OpCategory.REDUCTION else result_type.size
    vector_count = size / target.get_lane_count(size, get_element_type(result_type.dtype))
    if category is OpCategory.MATMUL:
        return vector_count * instructions[args[0]].type.shape[-1] / 2
    if lowering := get_lowering(op):
        return vector_count * lowering.cost
    return vector_count * (4 if category is OpCategory.COPY else 1)


def _choose_dimension(dimensions: Dimensions, target: Target) -> Dimension | None:
    """Return the dimension that minimises the first graph's time on two cores, if any qualifies."""
    graph, total_cycles = dimensions.graphs[0], 0.0
    sharded_cycles: defaultdict[Dimension, float] = defaultdict(float)
    reduced_bytes: defaultdict[Dimension, float] = defaultdict(float)
    for value_id in graph.find_live_values():
        instruction = graph.instructions[value_id]
        cycles = _estimate_cycles(instruction, graph.instructions, target)
        total_cycles += cycles
        summed = dimensions.get_summed_dimensions(0, value_id)
        for dimension in *dimensions.by_value[0, value_id], *summed:
            sharded_cycles[dimension] += cycles
        for dimension in summed:
            reduced_bytes[dimension] += instruction.type.size * instruction.type.dtype.itemsize

    def estimate_two_core_cycles(dimension: Dimension) -> float:
        stage_count = 1 + max(_GraphSharder(dimensions, 0, {dimension}).find_stages().values())
        latency = stage_count * _ALL_REDUCE_CYCLES
        transfer = reduced_bytes[dimension] * _ALL_REDUCE_CYCLES_PER_BYTE
        return total_cycles - sharded_cycles[dimension] / 2 + latency + transfer

    candidates = {
        dimension: estimate_two_core_cycles(dimension)
        for dimension, cycles in sharded_cycles.items()
        if dimension not in dimensions.unshardable
        and 2 * total_cycles - cycles <= _MAX_SINGLE_CORE_SLOWDOWN * total_cycles
    }
    best = min(candidates, key=candidates.__getitem__, default=None)
    return best if best is not None and candidates[best] * _MIN_SPEEDUP <= total_cycles else None


class _GraphSharder:
    """Shards one graph along the dimensions `sharded`."""

    def __init__(self, dimensions: Dimensions, graph_index: int, sharded: set[Dimension]) -> None:
        self.graph = dimensions.graphs[graph_index]
        self._dimensions, self._graph_index, self._sharded = dimensions, graph_index, sharded

    def get_sharded_axis(self, value_id: int) -> int | None:
        axes = enumerate(self._dimensions.by_value[self._graph_index, value_id])
        return next((axis for axis, dimension in axes if dimension in self._sharded), None)

    def _needs_all_reduce(self, value_id: int) -> bool:
        summed = self._dimensions.get_summed_dimensions(self._graph_index, value_id)
        return not self._sharded.isdisjoint(summed)

    def find_stages(self) -> dict[int, int]:
        """Return, for each live value, the length of its longest chain of all-reduces."""
        stages: dict[int, int] = {}
        for value_id in self.graph.find_live_values():
            args = self.graph.instructions[value_id].args
            operand_stage = max(map(stages.__getitem__, args), default=0)
            stages[value_id] = operand_stage + self._needs_all_reduce(value_id)
        return stages

    def _schedule_instructions(self) -> list[tuple[int, int, bool]]:
        """Return `(stage, value_id, is_all_reduce)` in execution order.

        Scheduling as late as possible lets all-reduces share a synchronisation, and keeps each
        value next to the loop that reads it.
        """
        stages = self.find_stages()
        latest_stages = dict.fromkeys(stages, max(stages.values()))
        schedule = []
        for value_id in reversed(stages):
            stage = latest_stages[value_id]
            if self._needs_all_reduce(value_id):
                schedule.append((stage, value_id, True))
                stage -= 1
            schedule.append((stage, value_id, False))
            for arg in self.graph.instructions[value_id].args:
                latest_stages[arg] = min(latest_stages[arg], stage)
        return sorted(schedule)

    def build_shard(self) -> Graph:
        graph = self.graph
        instructions: list[Instruction] = []
        new_ids: dict[int, int] = {}
        for _, value_id, is_all_reduce in self._schedule_instructions():
            op, args, params, full_type = graph.instructions[value_id]
            sharded_axis = self.get_sharded_axis(value_id)
            sizes = enumerate(full_type.shape)
            shape = tuple([size // 2 if axis == sharded_axis else size for axis, size in sizes])
            shard_type = full_type._replace(shape=shape)
            if is_all_reduce:  # Addition commutes, so both shards get the same bits.
                addends = new_ids[value_id], len(instructions)
                instructions.append(Instruction(OTHER_SHARD, addends[:1], NO_PARAMS, shard_type))
                instructions.append(Instruction(ew.add, addends, NO_PARAMS, shard_type))
            else:
                new_args = tuple([new_ids[arg] for arg in args])
                instructions.append(Instruction(op, new_args, params, shard_type))
            new_ids[value_id] = len(instructions) - 1
        return Graph(
            tuple(instructions),
            tuple([new_ids[value_id] for value_id in graph.results]),
            tuple([(slot, new_ids[value_id]) for slot, value_id in graph.updates]),
            None if graph.error_count is None else new_ids[graph.error_count],
        )
