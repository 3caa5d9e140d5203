"""Classifies instructions, and fuses elementwise ones into groups that run as one loop."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from operator import attrgetter
from typing import NamedTuple

from autograd.compiler.codegen.expressions import CASTS, has_native_dtypes
from autograd.compiler.codegen.lowering import REDUCTIONS, get_lowering
from autograd.compiler.passes.contractions import is_matmul, is_native_matmul
from autograd.compiler.passes.operations import OTHER_SHARD
from autograd.compiler.passes.tape import TAPE
from autograd.core.operation import Operation
from autograd.ops.indexing import index_operation, is_basic_key, is_gather_key, scatter_operation
from autograd.ops.multi_result import get_result
from autograd.ops.random import uniform
from autograd.ops.shapes import (
    broadcast_operation,
    concatenate_operation,
    reshape_operation,
    stack_operation,
    transpose_operation,
)
from autograd.tracing.ir import INPUT, LITERAL, Graph, Instruction
from autograd.transforms.scan_operation import scan_operation

# Above this size, NumPy's ufuncs are faster than a call of the C library for each element.
_MAX_LIBRARY_CALL_SIZE = 4096
# Longer loops spill registers, and a repeated pattern would no longer share one kernel.
_MAX_GROUP_SIZE = 64
# An epilogue is emitted once for each register of a matmul's tile.
_MAX_EPILOGUE_SIZE = 4


class OpCategory(Enum):
    """How an instruction is executed."""

    SOURCE = auto()
    VIEW = auto()  # Changes only strides, so it needs no kernel.
    ELEMENTWISE = auto()
    REDUCTION = auto()
    MATMUL = auto()
    COPY = auto()
    SCAN = auto()
    NUMPY = auto()


def _squeeze_shape(shape: Sequence[int]) -> list[int]:
    return [size for size in shape if size != 1]


def classify_instruction(
    instruction: Instruction, instructions: Sequence[Instruction]
) -> OpCategory:
    """Return the category of `instruction`, whose operands are among `instructions`."""
    op, args, params, array_type = instruction
    if op is INPUT or op is LITERAL:
        return OpCategory.SOURCE
    if op is OTHER_SHARD or op is get_result:
        return OpCategory.VIEW
    shapes = [instructions[arg].type.shape for arg in args]
    if type(op) is not Operation or any(0 in shape for shape in (array_type.shape, *shapes)):
        return OpCategory.NUMPY
    if op is scan_operation:
        body = params["loop"].body
        live = [body.instructions[value_id] for value_id in body.find_live_values()]
        categories = {classify_instruction(each, body.instructions) for each in live}
        is_native = OpCategory.NUMPY not in categories and all(each.type.size for each in live)
        return OpCategory.SCAN if is_native else OpCategory.NUMPY
    if not has_native_dtypes(instruction, instructions):
        return OpCategory.NUMPY
    if lowering := get_lowering(op):
        is_slow = lowering.calls_library and array_type.size > _MAX_LIBRARY_CALL_SIZE
        return OpCategory.NUMPY if is_slow else OpCategory.ELEMENTWISE
    if op in CASTS:
        keeps_dtype = instructions[args[0]].type.dtype == array_type.dtype
        return OpCategory.VIEW if keeps_dtype else OpCategory.ELEMENTWISE
    if op is uniform:
        return OpCategory.ELEMENTWISE
    if op in (transpose_operation, broadcast_operation) or (
        op is index_operation and is_basic_key(params["key"])
    ):
        return OpCategory.VIEW
    if op is reshape_operation:
        keeps_axes = _squeeze_shape(shapes[0]) == _squeeze_shape(array_type.shape)
        return OpCategory.VIEW if keeps_axes else OpCategory.COPY
    if op in REDUCTIONS and any(shapes[0][axis] > 1 for axis in params["axes"]):
        return OpCategory.REDUCTION
    if is_matmul(instruction):
        return OpCategory.MATMUL if is_native_matmul(*shapes) else OpCategory.NUMPY
    if op in (TAPE, stack_operation, concatenate_operation):
        return OpCategory.COPY
    if op is index_operation and is_gather_key(params["key"]):
        return OpCategory.COPY
    if op is scatter_operation and all(
        is_basic_key(key) or is_gather_key(key) for key in params["keys"]
    ):
        return OpCategory.COPY
    return OpCategory.NUMPY


@dataclass(eq=False)
class Group:
    """Instructions that run as one kernel, at the position of the last."""

    last: int  # A value ID, as in `members` and `stored`.
    category: OpCategory
    shape: tuple[int, ...]  # The iteration space.
    members: list[int] = field(default_factory=list)
    stored: set[int] = field(default_factory=set)  # The members that are used outside the group.


class _Use(NamedTuple):
    group: Group
    is_fusible: bool  # False if the group reads the value through a view or as a matmul's operand.


def fuse_graph(graph: Graph) -> list[Group]:
    """Return the groups of `graph`, in execution order.

    In reverse order, each instruction joins the first group that uses it. A value that no other
    group uses stays in a register.
    """
    instructions, outputs = graph.instructions, set(graph.outputs)
    groups: list[Group] = []
    uses_by_value: dict[int, list[_Use]] = {}
    scalar_group: Group | None = None
    for value_id in reversed(graph.find_live_values()):
        instruction = instructions[value_id]
        category = classify_instruction(instruction, instructions)
        uses = uses_by_value.pop(value_id, [])
        if category is OpCategory.SOURCE:
            continue
        if category is OpCategory.VIEW:
            base_id = instruction.args[0]
            uses_by_value.setdefault(base_id, []).extend(_Use(use.group, False) for use in uses)
            if value_id in outputs:
                outputs.add(base_id)
            continue
        group = min((use.group for use in uses), key=attrgetter("last"), default=None)
        iterated_id = instruction.args[0] if category is OpCategory.REDUCTION else value_id
        shape = instructions[iterated_id].type.shape
        if not shape and scalar_group and (group is None or scalar_group.last < group.last):
            group = scalar_group  # Scalars share a kernel even if they are independent.
        is_fusible = all(use.is_fusible for use in uses if use.group is group)
        is_stored = value_id in outputs or any(use.group is not group for use in uses)
        if group and is_fusible and group.shape == shape and _can_join(group, category, graph):
            if category is OpCategory.MATMUL:
                group.category = category
        else:
            group, is_stored = Group(value_id, category, shape), True
            groups.append(group)
            if category is OpCategory.ELEMENTWISE and not shape:
                scalar_group = group
        group.members.insert(0, value_id)
        if is_stored:
            group.stored.add(value_id)
        for arg in instruction.args:
            uses_by_value.setdefault(arg, []).append(_Use(group, category is not OpCategory.MATMUL))
    return groups[::-1]


def _can_join(group: Group, category: OpCategory, graph: Graph) -> bool:
    is_loop = group.category in (OpCategory.ELEMENTWISE, OpCategory.REDUCTION)
    if category is OpCategory.ELEMENTWISE and is_loop:
        return len(group.members) < _MAX_GROUP_SIZE
    if category is not OpCategory.MATMUL or group.category is not OpCategory.ELEMENTWISE:
        return False
    lowerings = [get_lowering(graph.instructions[member].op) for member in group.members]
    is_cheap = all(lowering and lowering.cost < 1 for lowering in lowerings)
    return is_cheap and len(lowerings) <= _MAX_EPILOGUE_SIZE
