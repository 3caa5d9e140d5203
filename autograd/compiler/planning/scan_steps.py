"""Plans a `scan` as one native call, whatever its length."""

from dataclasses import replace

from autograd.compiler.codegen.kernels.scan import (
    ArrayAccess,
    CallSequenceKernel,
    UnrolledBodyKernel,
)
from autograd.compiler.codegen.kernels.unrolled_graph import count_unrolled_operations
from autograd.compiler.codegen.memory import (
    Buffer,
    View,
    get_element_type,
    make_padded_view,
)
from autograd.compiler.codegen.target import ITEM_BYTES
from autograd.compiler.passes.fusion import Group, OpCategory, fuse_graph
from autograd.compiler.passes.layout import Layout
from autograd.compiler.planning.step_types import Call
from autograd.compiler.planning.steps import StepWriter
from autograd.compiler.planning.views import Storage
from autograd.core.array_type import ArrayType
from autograd.ops.multi_result import get_result
from autograd.tracing.ir import Graph
from autograd.transforms.scan_operation import Loop


def add_groups(writer: StepWriter, graph: Graph) -> list[Group]:
    """Fuse `graph`, add the steps of each group to `writer`, and return the groups."""
    groups = fuse_graph(graph)
    for group in groups:
        if group.category is OpCategory.SCAN:
            _add_scan(writer, group.last)
        else:
            writer.add_group(group)
    return groups


def _allocate(writer: StepWriter, array_type: ArrayType, inner_axis: int | None = None) -> View:
    if not inner_axis:
        return writer.allocate_row_major(array_type)
    element = get_element_type(array_type.dtype)
    return make_padded_view(array_type.shape, element, inner_axis, writer.target)


def _add_scan(writer: StepWriter, value_id: int) -> None:
    scan = writer.instructions[value_id]
    loop: Loop = scan.params["loop"]
    init, xs, constants = loop.split_operands([writer.get_view(arg) for arg in scan.args])
    # A short first axis of the carry, such as a Jacobian's tangents, goes in the vector lanes.
    sizes = [view.shape[0] for view in init if view.shape]
    lanes = max([size for size in sizes if 2 < size <= writer.target.vector_bytes // 8], default=1)
    operation_count = count_unrolled_operations(loop.body, lanes)
    results = []
    for index, result_type in enumerate(loop.get_result_types()):
        # Keeping the lanes contiguous gives a Jacobian its final memory order.
        has_lanes = operation_count is not None and lanes > 1 and result_type.shape[1:2] == (lanes,)
        is_stacked = index >= loop.carry_count
        results.append(_allocate(writer, result_type, 1 if is_stacked and has_lanes else None))
    # A reverse scan is a forward one over reversed views.
    order = (slice(None, None, -1 if loop.reverse else 1),)
    xs, ys = (
        [view.subview(order) for view in views] for views in (xs, results[loop.carry_count :])
    )
    if operation_count is None:
        results[: loop.carry_count] = _add_call_sequence(writer, loop, init, xs, constants, ys)
    else:
        operands, outputs = init + xs + constants, results[: loop.carry_count] + ys
        kernel = UnrolledBodyKernel(
            loop.body,
            loop.carry_count,
            loop.xs_count,
            lanes,
            tuple([ArrayAccess(view.element, view.strides) for view in operands]),
            tuple([ArrayAccess(view.element, view.strides) for view in outputs]),
            cycles=loop.length * operation_count,
        )
        writer.steps.append(Call(kernel, [loop.length, *operands, *outputs]))
    for reader_id in range(value_id + 1, len(writer.instructions)):
        op, args, params, _ = writer.instructions[reader_id]
        if op is get_result and args[0] == value_id:
            writer.views[reader_id] = results[params["index"]]


def _add_call_sequence(
    writer: StepWriter,
    loop: Loop,
    init: list[View],
    xs: list[View],
    constants: list[View],
    ys: list[View],
) -> list[View]:
    """Plan the body as ordinary kernel calls on the first row. Return the views of the carry."""
    body, carry_count = loop.body, loop.carry_count
    # Each row gets a buffer object of its own, which identifies the pointers to advance.
    rows = [view.subview((0,))._replace(buffer=replace(view.buffer)) for view in xs + ys]
    stacked_views = {row.buffer: view for row, view in zip(rows, xs + ys, strict=True)}
    row_slots = range(carry_count, carry_count + len(xs))
    storage = Storage({}, dict(zip(row_slots, rows, strict=False)), writer.storage.constants)
    updates = tuple(enumerate(body.results[:carry_count]))
    layout = Layout([body._replace(updates=updates)], [1.0], writer.target, copy_cost=0.0)
    body_writer = StepWriter(body, 0, layout, storage)
    add_groups(body_writer, body)
    outputs = [body_writer.get_view(value_id) for value_id in body.results]
    for output, row in zip(outputs[carry_count:], rows[len(xs) :], strict=True):
        body_writer.add_copy(output, row)
    carry = [
        storage.inputs.get(slot) or _allocate(writer, body.instructions[value_id].type)
        for slot, value_id in updates
    ]
    carry_buffers = {view.buffer for view in carry}
    for slot, output in enumerate(outputs[:carry_count]):
        if output.buffer in carry_buffers:  # It is part of the old carry, as in a swap.
            outputs[slot] = _allocate(writer, body.instructions[body.results[slot]].type)
            body_writer.add_copy(output, outputs[slot])
    for output, view in zip(outputs, carry, strict=False):
        body_writer.add_copy(output, view)

    # The body's inputs have the layout that suits it, so the constants are copied in once.
    for slot, view in enumerate(init + xs + constants):
        if slot in storage.inputs and slot not in row_slots:
            writer.add_copy(view, storage.inputs[slot])
    calls = [step for step in body_writer.steps if isinstance(step, Call)]
    writer.steps.append(_encode_calls(calls, loop.length, stacked_views))
    return carry


def _encode_calls(calls: list[Call], length: int, stacked_views: dict[Buffer, View]) -> Call:
    """Return the call of a `CallSequenceKernel`, which describes this encoding."""
    table = [
        entry
        for call in calls
        for entry in (call.kernel, call.kernel.parallel_trip_count, len(call.args), *call.args)
    ]
    strides = {}
    for index, entry in enumerate(table):
        if isinstance(entry, View) and (stacked := stacked_views.get(entry.buffer)):
            table[index] = entry._replace(buffer=stacked.buffer)
            strides[index] = stacked.strides[0] * ITEM_BYTES[stacked.element]
    start = 3 + 2 * len(strides)
    pointers = [number for index, stride in strides.items() for number in (start + index, stride)]
    kernel = CallSequenceKernel(cycles=length * sum(call.kernel.cycles for call in calls))
    return Call(kernel, [length, len(calls), len(strides), *pointers, *table])
