"""Decides where a graph's outputs are stored, to avoid copying them."""

from collections import Counter

from autograd.compiler.codegen.expressions import Opcode, accesses_memory
from autograd.compiler.codegen.kernels.elementwise import LoopKernel
from autograd.compiler.codegen.kernels.matmul import MatmulKernel
from autograd.compiler.codegen.memory import DTYPES, Buffer, View, make_dense_view, make_padded_view
from autograd.compiler.passes.fusion import OpCategory, classify_instruction
from autograd.compiler.planning.step_types import Call, Step
from autograd.compiler.planning.steps import StepWriter
from autograd.ops.shapes import reshape_operation
from autograd.tracing.ir import Graph

# A smaller result is copied in less time than it takes to allocate an array and bind its address.
_MIN_EXTERNAL_RESULT_SIZE = 4096


def find_large_results(graph: Graph) -> set[int]:
    """Return the IDs of the large results of `graph`, and of the values that they are views of."""
    instructions, value_ids = graph.instructions, set()
    for value_id in graph.results:
        while instructions[value_id].type.size >= _MIN_EXTERNAL_RESULT_SIZE:
            value_ids.add(value_id)
            instruction = instructions[value_id]
            is_view = classify_instruction(instruction, instructions) is OpCategory.VIEW
            if not (is_view or instruction.op is reshape_operation):
                break
            value_id = instruction.args[0]
    return value_ids


def assign_external_results(
    writer: StepWriter, graph: Graph, outputs: dict[int, View], first_slot: int
) -> None:
    """Give an external slot, from `first_slot` on, to each large result that fills its buffer.

    The executor allocates a new array for each such slot on every run, and returns that array.
    """
    if not all(isinstance(step, Call) for step in writer.steps):
        return  # A NumPy step addresses only the executor's own memory.
    view_counts = Counter(outputs[value_id].buffer for value_id in graph.outputs)
    view_counts.update(view.buffer for view in writer.storage.inputs.values())
    for slot, value_id in enumerate(graph.results, first_slot):
        view, result_type = outputs[value_id], graph.instructions[value_id].type
        buffer = view.buffer
        if (
            value_id in writer.dense_ids
            and view_counts[buffer] == 1
            and buffer.initial_value is None
            and buffer.external_slot is None
            and buffer.size == result_type.size
            and DTYPES[buffer.element] == result_type.dtype
            and view == make_dense_view(view.shape, buffer)
        ):
            buffer.external_slot = slot


def add_write_back(writer: StepWriter, graph: Graph) -> dict[int, View]:
    """Store each update of `graph` in its input's buffer. Return the outputs' views by value ID."""
    inputs = writer.storage.inputs
    outputs = {value_id: writer.get_view(value_id) for value_id in graph.outputs}
    updates = [(inputs[slot], value_id) for slot, value_id in graph.updates if slot in inputs]
    updated_buffers = {view.buffer for view, _ in updates}
    for value_id, view in outputs.items():
        if view.buffer in updated_buffers:  # Copy it before the input is overwritten.
            outputs[value_id] = make_padded_view(view.shape, view.element, None, writer.target)
            writer.add_copy(view, outputs[value_id])
        outputs[value_id].buffer.is_persistent = True
    first_use: dict[Buffer, int] = {}
    last_use: dict[Buffer, int] = {}
    for step_index, step in enumerate(writer.steps):
        for view in step.views:
            first_use.setdefault(view.buffer, step_index)
            last_use[view.buffer] = step_index
    for old, value_id in updates:
        new = outputs[value_id]
        producer_index = first_use.get(new.buffer, -1)
        is_old_dead = producer_index >= last_use.get(old.buffer, 0)
        if is_old_dead and _can_update_in_place(writer.steps[producer_index], old, new):
            new.buffer.alias_of = old.buffer
        else:
            writer.add_copy(new, old)
    return outputs


def _can_update_in_place(step: Step, old: View, new: View) -> bool:
    """Return whether `step` stores each element of `new` and reads only that element of `old`."""
    if not isinstance(step, Call):
        return False
    kernel, views = step.kernel, step.views
    if isinstance(kernel, MatmulKernel) and not kernel.has_overlapping_tiles:
        if any(factor.buffer is old.buffer for factor in views[:2]):
            return False
        views = views[2:]
    elif not isinstance(kernel, LoopKernel):
        return False
    accesses = zip(filter(accesses_memory, kernel.expressions), views, strict=True)
    stores = [v for access, v in accesses if access.op is Opcode.STORE and v.buffer is new.buffer]
    return (
        len(stores) == 1
        and (stores[0] == new or (len(new.shape) == 2 and stores[0] == new.transpose()))
        and new.buffer.alias_of is None
        and new._replace(buffer=old.buffer) == old
        and new.buffer.size == old.buffer.size
        and all(v._replace(buffer=new.buffer) == stores[0] for v in views if v.buffer is old.buffer)
    )
