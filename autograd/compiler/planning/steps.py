"""Turns each fused group of instructions into steps."""

import math
from collections.abc import Container

from autograd.compiler.codegen.kernels.elementwise import make_loop_kernel
from autograd.compiler.passes.contractions import is_matmul
from autograd.compiler.passes.fusion import Group, OpCategory
from autograd.compiler.passes.layout import Layout
from autograd.compiler.planning.copy_steps import CopyWriter
from autograd.compiler.planning.loop_bodies import LoopBody
from autograd.compiler.planning.matmul_steps import plan_matmul
from autograd.compiler.planning.step_types import Call, NumpyStep
from autograd.compiler.planning.views import Storage
from autograd.tracing.ir import Graph
from autograd.transforms.scan_operation import scan_operation


class StepWriter(CopyWriter):
    """Collects the `steps` of one graph. The arguments are those of `ViewTable`."""

    def __init__(
        self,
        graph: Graph,
        graph_index: int,
        layout: Layout,
        storage: Storage,
        dense_ids: Container[int] = (),
    ) -> None:
        super().__init__(graph, graph_index, layout, storage, dense_ids)
        self.steps = []

    def add_group(self, group: Group) -> None:
        """Add the steps of `group`. `scan_steps` handles the category `OpCategory.SCAN`."""
        if group.category is OpCategory.NUMPY:
            self._add_numpy_step(group.last)
        elif group.category is OpCategory.COPY:
            self.add_copy_instruction(group.last)
        elif group.category is OpCategory.MATMUL:
            self._add_matmul(group)
        else:
            self._add_loop(group)

    def _add_numpy_step(self, value_id: int) -> None:
        op, args, params, _ = instruction = self.instructions[value_id]
        results = [self.allocate_value(value_id)]
        if op is scan_operation:
            results = list(map(self.allocate_row_major, params["loop"].get_result_types()))
            self.result_views[value_id] = results
        operand_types = [self.instructions[arg].type for arg in args]
        self.steps.append(
            NumpyStep(instruction, operand_types, [*map(self.get_view, args), *results])
        )

    def _add_loop(self, group: Group) -> None:
        last = self.instructions[group.last]
        is_reduction = group.category is OpCategory.REDUCTION
        vector_axis = self.get_vector_axis(last.args[0] if is_reduction else group.last)
        # One operation that writes a large result is bound by memory, so it loses less by using
        # vectors that divide the row than by padding the rows and copying them afterwards.
        divides_rows = not is_reduction and len(group.members) == 1 and group.last in self.dense_ids
        body = LoopBody(self, group, vector_axis, needs_padding=not divides_rows)
        reduced_axes = last.params["axes"] if is_reduction else ()
        kernel = make_loop_kernel(
            group.shape, vector_axis, reduced_axes, body.expressions, self.target
        )
        if divides_rows and body.views[-1].buffer.size == last.type.size:
            kernel = kernel._replace(lanes=math.gcd(kernel.lanes, kernel.shape[kernel.vector_axis]))
        self.steps.append(Call(kernel, [*body.views]))

    def _add_matmul(self, group: Group) -> None:
        (matmul,) = filter(is_matmul, [self.instructions[member] for member in group.members])
        lhs, rhs = map(self.get_view, matmul.args)
        vector_axis = self.get_vector_axis(group.last)
        body = LoopBody(self, group, vector_axis)
        calls = plan_matmul(
            lhs, rhs, vector_axis, body.expressions, body.views, self.target, self.add_copy
        )
        self.steps += [Call(kernel, args) for kernel, args in calls]
