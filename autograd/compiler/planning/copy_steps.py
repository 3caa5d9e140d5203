"""Plans the instructions that move elements: reshapes, gathers, scatters, joins and tapes."""

import math
from collections.abc import Sequence

import numpy as np

from autograd.compiler.codegen.kernels.copies import make_copy_call
from autograd.compiler.codegen.kernels.scalars import ScalarCopyKernel, TapeKernel
from autograd.compiler.codegen.memory import Buffer, View, make_dense_view
from autograd.compiler.passes.tape import TAPE
from autograd.compiler.planning.step_types import Call, Step
from autograd.compiler.planning.views import ViewTable, reshape_view
from autograd.ops.indexing import index_operation, is_basic_key, scatter_operation
from autograd.ops.shapes import reshape_operation


class CopyWriter(ViewTable):
    """Appends copy kernels to `steps`."""

    steps: list[Step]

    def add_copy(
        self,
        source: View,
        destination: View,
        accumulates: bool = False,
        lookups: Sequence[tuple[View, int, int]] = (),
    ) -> None:
        """Add a step that copies `source` to `destination`, or with `accumulates`, adds it.

        Each of `lookups` is an index array, with the stride and the size of the indexed axis.
        """
        size = math.prod(destination.shape)
        if size == 1 and not lookups:
            self._add_scalar_copy(source, destination, accumulates)
        elif size:
            kernel, args = make_copy_call(source, destination, accumulates, lookups, self.target)
            self.steps.append(Call(kernel, args))

    def _add_scalar_copy(self, source: View, destination: View, accumulates: bool) -> None:
        """Consecutive scalar copies share one call."""
        kernel = ScalarCopyKernel(source.element, destination.element, accumulates)
        call = self.steps[-1] if self.steps else None
        if not (isinstance(call, Call) and call.kernel == kernel):
            self.steps.append(call := Call(kernel, [0]))
        assert isinstance(call.args, list)
        call.args += [source, destination]
        call.args[0] = len(call.args) // 2

    def add_copy_instruction(self, value_id: int) -> None:
        """Add the steps of `value_id`, whose category is `OpCategory.COPY`."""
        op, args, params, _ = self.instructions[value_id]
        sources = [self.get_view(arg) for arg in args]
        if op is reshape_operation:
            self.views[value_id] = self._add_reshape(value_id, sources[0])
            return
        result = self.allocate_value(value_id, needs_padding=False)
        if op is TAPE:
            input_count = sources[0].shape[0]
            self.add_copy(sources[0], result.subview((slice(input_count),)))
            tables = [self.storage.add_constant(params[key], "i32") for key in ("runs", "operands")]
            views = [result, result.subview((slice(input_count, None),)), *tables]
            self.steps.append(Call(TapeKernel(params["ops"]), [*views, len(params["runs"])]))
        elif op is index_operation:
            self._add_indexed_copy(sources[0], sources[1:], result, is_scatter=False)
        elif op is scatter_operation:
            self.add_copy(self.storage.add_constant(np.zeros(()), result.element), result)
            for source, key, span in zip(sources, params["keys"], params["spans"], strict=False):
                if is_basic_key(key):
                    self.add_copy(source, result.subview(key), accumulates=True)
                else:
                    self._add_indexed_copy(result, sources[slice(*span)], source, is_scatter=True)
        else:
            edges = params.get("edges")  # Only a concatenation has them, and not a stack.
            for index, source in enumerate(sources):
                entry = index if edges is None else slice(edges[index], edges[index + 1])
                self.add_copy(source, result.subview((slice(None),) * params["axis"] + (entry,)))

    def _add_reshape(self, value_id: int, source: View) -> View:
        """Return a view of `source` if one keeps the vector axis contiguous, or else of a copy."""
        result_type, vector_axis = self.instructions[value_id].type, self.get_vector_axis(value_id)
        view = reshape_view(source, result_type.shape)
        if view is not None and (vector_axis is None or view.strides[vector_axis] in (0, 1)):
            return view
        buffer = Buffer(source.element, result_type.size)
        self.add_copy(source, make_dense_view(source.shape, buffer))
        return make_dense_view(result_type.shape, buffer)

    def _add_indexed_copy(
        self, table: View, indices: Sequence[View], rows: View, is_scatter: bool
    ) -> None:
        """Copy `table[indices]` to `rows`, or with `is_scatter`, add `rows` to `table[indices]`."""
        first_row = table.subview((0,) * len(indices))
        shape = np.broadcast_shapes(*(index.shape for index in indices)) + first_row.shape
        new_axes = (..., *[None] * len(first_row.shape))
        indices = [index.subview(new_axes).broadcast_to(shape) for index in indices]
        lookups = list(zip(indices, table.strides, table.shape, strict=False))
        first_row, rows = first_row.broadcast_to(shape), rows.broadcast_to(shape)
        source, destination = (rows, first_row) if is_scatter else (first_row, rows)
        self.add_copy(source, destination, is_scatter, lookups)
