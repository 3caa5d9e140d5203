"""Translates a fused group into the scalar expressions of a loop body."""

from autograd.compiler.codegen.expressions import (
    Opcode,
    ScalarExpression,
    make_expression,
    make_literal,
)
from autograd.compiler.codegen.lowering import REDUCTIONS
from autograd.compiler.codegen.memory import (
    Buffer,
    View,
    get_element_type,
    get_nontrivial_axes,
    make_dense_view,
    make_padded_view,
)
from autograd.compiler.passes.contractions import is_matmul
from autograd.compiler.passes.fusion import Group
from autograd.compiler.planning.views import ViewTable
from autograd.tracing.ir import LITERAL


class LoopBody:
    """The `expressions` of `group`, and the `views` that they load and store, in the same order.

    It allocates the group's results in `table`. `needs_padding` is as in `allocate_value`.
    """

    def __init__(
        self, table: ViewTable, group: Group, vector_axis: int | None, needs_padding: bool = True
    ) -> None:
        self._table, self._group = table, group
        self.expressions: list[ScalarExpression] = []
        self.views: list[View] = []
        self._indices: dict[int, int] = {}  # The index in `expressions`, by value ID.
        reduction = None
        for member in group.members:
            expression = self._translate_instruction(member)
            if expression.op in REDUCTIONS:
                reduction = expression
            else:
                self._indices[member] = self._append_expression(expression)
        # Stores follow all loads, so that a result may overwrite its own operand.
        for member in group.members:
            if member in group.stored and member in self._indices:
                view = table.allocate_value(member, vector_axis, needs_padding)
                store = ScalarExpression(Opcode.STORE, (self._indices[member],), view.element)
                self._append_expression(store, view)
        if reduction is not None:
            self._append_reduction(reduction, vector_axis)

    def _append_expression(self, expression: ScalarExpression, view: View | None = None) -> int:
        if view is not None:
            expression = expression._replace(strides=view.strides)
            self.views.append(view)
        self.expressions.append(expression)
        return len(self.expressions) - 1

    def _load_operand(self, value_id: int) -> int:
        if value_id not in self._indices:
            instruction = self._table.instructions[value_id]
            if instruction.op is LITERAL:
                self._indices[value_id] = self._append_expression(make_literal(instruction))
            else:
                view = self._table.get_view(value_id).broadcast_to(self._group.shape)
                load = ScalarExpression(Opcode.LOAD, (), view.element)
                self._indices[value_id] = self._append_expression(load, view)
        return self._indices[value_id]

    def _translate_instruction(self, value_id: int) -> ScalarExpression:
        instructions = self._table.instructions
        instruction = instructions[value_id]
        if is_matmul(instruction):
            return ScalarExpression(Opcode.PRODUCT, (), get_element_type(instruction.type.dtype))
        operands = list(map(self._load_operand, instruction.args))
        expression = make_expression(instruction, instructions, operands)
        if expression.op is Opcode.UNIFORM:  # Each random number depends on its index in C order.
            dense = make_dense_view(self._group.shape, Buffer(expression.element, 0))
            return expression._replace(strides=dense.strides)
        return expression

    def _append_reduction(self, reduction: ScalarExpression, vector_axis: int | None) -> None:
        table, group = self._table, self._group
        _, _, params, result_type = table.instructions[group.last]
        axes = params["axes"]
        kept_shape = tuple([1 if axis in axes else size for axis, size in enumerate(group.shape)])
        if vector_axis in axes:
            vector_axis = max(get_nontrivial_axes(kept_shape), default=None)
        view = make_padded_view(kept_shape, reduction.element, vector_axis, table.target)
        table.views[group.last] = view.reshape(result_type.shape)
        self._append_expression(reduction, view)
