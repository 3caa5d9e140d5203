"""`Plan`: the steps, buffer addresses and machine code of graphs that share their inputs."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

from autograd.compiler.codegen import jit, target
from autograd.compiler.codegen.memory import View, allocate_buffers
from autograd.compiler.codegen.target import Target
from autograd.compiler.passes.layout import Layout
from autograd.compiler.planning.outputs import (
    add_write_back,
    assign_external_results,
    find_large_results,
)
from autograd.compiler.planning.scan_steps import add_groups
from autograd.compiler.planning.step_types import Call, Kernel, Step
from autograd.compiler.planning.steps import StepWriter
from autograd.compiler.planning.views import Storage
from autograd.core.arrays import Array, Shape
from autograd.tracing.ir import Graph

_SECONDARY_GRAPH_WEIGHT = 0.2  # The step for a shorter last batch runs once in each epoch.
_STRIDED_COPY_CYCLES = 2.0  # For each element of an input or an output.


@dataclass
class GraphPlan:
    """The steps of one graph. The dictionaries are keyed by value ID."""

    steps: list[Step]
    outputs: dict[int, View]
    group_indices: dict[int, int]


@dataclass(eq=False)
class Plan:
    """Everything that executors of the same graphs share. It owns no memory."""

    graph_plans: list[GraphPlan]
    storage: Storage
    byte_count: int
    machine_code: dict[Kernel, jit.CompiledKernel]


def get_plan(
    graphs: tuple[Graph, ...], external_inputs: Mapping[int, Array], is_repeated: bool
) -> Plan:
    """Return the cached or new plan of `graphs` for the host processor.

    Args:
        graphs: Graphs that share their inputs.
        external_inputs: The arrays that are read in place, which have the first slots.
        is_repeated: Whether the first graph runs many times for each load of its inputs.
    """
    strides = tuple([(slot, _get_strides(array)) for slot, array in external_inputs.items()])
    return make_plan(graphs, strides, is_repeated, target.get_host_target())


def _get_strides(array: Array) -> Shape:
    axes = zip(array.shape, array.strides, strict=True)
    return tuple([0 if size == 1 else stride // array.itemsize for size, stride in axes])


@lru_cache(maxsize=32)
def make_plan(
    graphs: tuple[Graph, ...],
    external_strides: tuple[tuple[int, Shape], ...],
    is_repeated: bool,
    target: Target,
) -> Plan:
    """As `get_plan`, given the slot and the strides, in elements, of each external input."""
    weights = [1.0] + [_SECONDARY_GRAPH_WEIGHT] * (len(graphs) - 1)
    layout = Layout(graphs, weights, target, 0.0 if is_repeated else _STRIDED_COPY_CYCLES)
    storage = Storage(dict(external_strides))
    writers, group_indices = [], []
    for graph_index, graph in enumerate(graphs):
        dense_ids = () if is_repeated else find_large_results(graph)
        writers.append(StepWriter(graph, graph_index, layout, storage, dense_ids))
        groups = enumerate(add_groups(writers[-1], graph))
        group_indices.append({member: index for index, group in groups for member in group.members})
        for value_id in graph.outputs:  # An output may be an input that no step reads.
            writers[-1].get_view(value_id)
    graph_plans = []
    for writer, graph, indices in zip(writers, graphs, group_indices, strict=True):
        outputs = add_write_back(writer, graph)
        if writer.dense_ids:
            assign_external_results(writer, graph, outputs, first_slot=len(external_strides))
        graph_plans.append(GraphPlan(writer.steps, outputs, indices))
    steps = [step for graph_plan in graph_plans for step in graph_plan.steps]
    permanent = [view.buffer for view in storage.inputs.values()] + storage.constants
    byte_count = allocate_buffers([[v.buffer for v in step.views] for step in steps], permanent)
    kernels = {kernel for step in steps if isinstance(step, Call) for kernel in step.kernels}
    return Plan(graph_plans, storage, byte_count, jit.compile_kernels(kernels, target))
