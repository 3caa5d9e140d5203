"""Assigns a strided view of a buffer to each value of a graph."""

from collections.abc import Container
from dataclasses import dataclass, field, replace

import numpy as np

from autograd.compiler.codegen.memory import (
    DTYPES,
    Buffer,
    View,
    get_element_type,
    get_nontrivial_axes,
    make_dense_view,
    make_padded_view,
)
from autograd.compiler.passes.layout import Layout
from autograd.compiler.passes.operations import OTHER_SHARD
from autograd.core.array_type import ArrayType
from autograd.core.arrays import Array, Shape
from autograd.ops.indexing import index_operation
from autograd.ops.multi_result import get_result
from autograd.ops.shapes import broadcast_operation, transpose_operation
from autograd.tracing.ir import INPUT, LITERAL, Graph


@dataclass
class Storage:
    """The buffers that persist between runs. All the graphs of a plan share them."""

    external_strides: dict[int, Shape]  # By slot, for the inputs that are read in place.
    inputs: dict[int, View] = field(default_factory=dict)  # By slot, for the other inputs.
    constants: list[Buffer] = field(default_factory=list)

    def add_constant(self, array: Array, element: str) -> View:
        """Return a view of a new buffer that holds `array`, converted to the type `element`."""
        array = np.asarray(array).astype(DTYPES[element], copy=False)
        self.constants.append(Buffer(element, array.size, is_persistent=True, initial_value=array))
        return make_dense_view(array.shape, self.constants[-1])


class ViewTable:
    """The view of each value of `graph`, which has the index `graph_index` in `layout`.

    The values in `dense_ids` get C-contiguous buffers wherever their kernels allow it.
    """

    def __init__(
        self,
        graph: Graph,
        graph_index: int,
        layout: Layout,
        storage: Storage,
        dense_ids: Container[int] = (),
    ) -> None:
        self.instructions, self.storage, self.target = graph.instructions, storage, layout.target
        self._graph_index, self._layout, self.dense_ids = graph_index, layout, dense_ids
        self.views: dict[int, View] = {}
        self.result_views: dict[int, list[View]] = {}  # For operations with several results.

    def get_view(self, value_id: int) -> View:
        """Return the view of `value_id`. For a source or a view operation, create it if needed."""
        chain = [value_id]
        while chain[-1] not in self.views and self.instructions[chain[-1]].args:
            chain.append(self.instructions[chain[-1]].args[0])
        for each in reversed(chain):
            if each not in self.views:
                self.views[each] = self._derive_view(each)
        return self.views[value_id]

    def get_vector_axis(self, value_id: int) -> int | None:
        """Return the axis of `value_id` that the layout makes contiguous."""
        return self._layout.get_vector_axis(self._graph_index, value_id)

    def allocate_value(
        self, value_id: int, vector_axis: int | None = None, needs_padding: bool = True
    ) -> View:
        """Give `value_id` a new buffer that is contiguous along `vector_axis`, and return its view.

        `needs_padding` says that the kernel writes whole vectors past the end of a row.
        """
        shape, dtype, _ = self.instructions[value_id].type
        element = get_element_type(dtype)
        axis = self.get_vector_axis(value_id) if vector_axis is None else vector_axis
        view = make_padded_view(shape, element, axis, self.target)
        if value_id in self.dense_ids and axis == get_nontrivial_axes(shape)[-1]:
            lane_count = self.target.get_lane_count(shape[axis], element)
            if not needs_padding or shape[axis] % lane_count == 0:
                view = make_dense_view(
                    shape, Buffer(element, self.instructions[value_id].type.size)
                )
        self.views[value_id] = view
        return view

    def allocate_row_major(self, array_type: ArrayType) -> View:
        """Return the view of a new buffer for `array_type`, contiguous along its last axis."""
        last_axis = max(get_nontrivial_axes(array_type.shape), default=None)
        element = get_element_type(array_type.dtype)
        return make_padded_view(array_type.shape, element, last_axis, self.target)

    def _derive_view(self, value_id: int) -> View:
        op, args, params, result_type = self.instructions[value_id]
        if op is LITERAL:
            return self.storage.add_constant(params["value"], get_element_type(result_type.dtype))
        if op is INPUT:
            return self._get_input_view(value_id, params["slot"])
        if op is get_result:
            return self.result_views[args[0]][params["index"]]
        base = self.views[args[0]]
        if op is OTHER_SHARD:
            base.buffer.is_persistent = True  # The other shard may read it until the step ends.
            buffer = replace(base.buffer, alias_of=base.buffer, is_in_other_shard=True)
            return base._replace(buffer=buffer)
        if op is transpose_operation:
            return base.transpose(params["axes"])
        if op is index_operation:
            return base.subview(params["key"])
        if op is broadcast_operation:
            return base.broadcast_to(result_type.shape)
        return base.reshape(result_type.shape)

    def _get_input_view(self, value_id: int, slot: int) -> View:
        storage, input_type = self.storage, self.instructions[value_id].type
        if slot in storage.external_strides:
            element = get_element_type(input_type.dtype)
            buffer = Buffer(element, input_type.size, is_persistent=True, external_slot=slot)
            return View(buffer, 0, input_type.shape, storage.external_strides[slot])
        if slot not in storage.inputs:
            storage.inputs[slot] = self.allocate_value(value_id)
            storage.inputs[slot].buffer.is_persistent = True
        return storage.inputs[slot]


def reshape_view(view: View, shape: Shape) -> View | None:
    """Return `view` reshaped to `shape`, or None if no strides express that without a copy."""
    # With one-byte elements, NumPy's strides equal ours. The array is never read.
    layout = np.lib.stride_tricks.as_strided(np.empty(1, np.uint8), view.shape, view.strides)
    try:
        strides = layout.reshape(shape, copy=False).strides
    except ValueError:
        return None
    strides = tuple([0 if size == 1 else n for size, n in zip(shape, strides, strict=True)])
    return view._replace(shape=shape, strides=strides)
