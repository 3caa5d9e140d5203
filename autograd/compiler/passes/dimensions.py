"""Groups the axes of a step's arrays into dimensions, such as the batch or a layer's units."""

from collections.abc import Iterator, Sequence

from autograd.compiler.codegen.lowering import get_lowering
from autograd.compiler.codegen.memory import get_nontrivial_axes
from autograd.compiler.passes.contractions import is_matmul
from autograd.compiler.passes.fusion import OpCategory, classify_instruction
from autograd.compiler.passes.union_find import INPUT_GRAPH, Key, UnionFind
from autograd.ops.indexing import index_operation, is_gather_key
from autograd.ops.reductions import sum_operation
from autograd.ops.shapes import (
    astype_operation,
    broadcast_operation,
    reshape_operation,
    transpose_operation,
)
from autograd.tracing.ir import INPUT, Graph, Instruction

type Dimension = Key  # The root of a set of axes. The key of an axis ends with its index.
type OperandAxis = tuple[int, int]  # An operand's index, or `_RESULT`, and one of its axes.

_RESULT = -1
_MIN_SHARDED_AXIS_SIZE = 8


class Dimensions:
    """The dimensions of `graphs`. Either every axis of a dimension is sharded, or none is."""

    def __init__(self, graphs: Sequence[Graph]) -> None:
        self.graphs = graphs
        self._axis_sets = UnionFind()
        values = [
            (graph_index, value_id)
            for graph_index, graph in enumerate(graphs)
            for value_id in graph.find_live_values()
        ]
        unmatched_axes = [axis for value in values for axis in self._merge_axes(*value)]
        for graph_index, graph in enumerate(graphs):
            for slot, value_id in graph.updates:
                for axis, key in enumerate(self._get_axis_keys(graph_index, value_id)):
                    self._axis_sets.merge_sets(key, (INPUT_GRAPH, slot, axis))
        find_root = self._axis_sets.find_root
        # The dimension of each axis of a value, by graph index and value ID.
        self.by_value = {v: list(map(find_root, self._get_axis_keys(*v))) for v in values}
        self.unshardable = set(map(find_root, unmatched_axes))
        for (graph_index, value_id), dimensions in self.by_value.items():
            shape = graphs[graph_index].instructions[value_id].type.shape
            for dimension, size in zip(dimensions, shape, strict=True):
                if dimensions.count(dimension) > 1 or size % 2 or size < _MIN_SHARDED_AXIS_SIZE:
                    self.unshardable.add(dimension)

    def get_input_dimension(self, slot: int, axis: int) -> Dimension:
        """Return the dimension of `axis` of the input in `slot`."""
        return self._axis_sets.find_root((INPUT_GRAPH, slot, axis))

    def get_summed_dimensions(self, graph_index: int, value_id: int) -> list[Dimension]:
        """Return the dimensions that the instruction `value_id` sums or contracts over."""
        op, args, params, _ = instruction = self.graphs[graph_index].instructions[value_id]
        axes = (-1,) if is_matmul(instruction) else params["axes"] if op is sum_operation else ()
        return [self.by_value[graph_index, args[0]][axis] for axis in axes]

    def _get_axis_keys(self, graph_index: int, value_id: int) -> list[Key]:
        op, _, params, array_type = self.graphs[graph_index].instructions[value_id]
        array_key = (INPUT_GRAPH, params["slot"]) if op is INPUT else (graph_index, value_id)
        return [(*array_key, axis) for axis in range(len(array_type.shape))]

    def _merge_axes(self, graph_index: int, value_id: int) -> set[Key]:
        """Merge an instruction's matching axes. Return its other axes, which cannot be sharded."""
        instructions = self.graphs[graph_index].instructions
        instruction = instructions[value_id]
        if not instruction.args:
            return set()
        keys = [self._get_axis_keys(graph_index, each) for each in (*instruction.args, value_id)]
        unmatched = {key for axis_keys in keys for key in axis_keys}
        for pair in _match_axes(instruction, instructions):
            first, second = (keys[operand][axis] for operand, axis in pair)
            self._axis_sets.merge_sets(first, second)
            unmatched -= {first, second}
        return unmatched


def _only_inserts_axes(instruction: Instruction) -> bool:
    full_entries = None, Ellipsis, slice(None)
    return instruction.op is index_operation and all(
        entry in full_entries for entry in instruction.params["key"]
    )


def _match_axes(
    instruction: Instruction, instructions: Sequence[Instruction]
) -> Iterator[tuple[OperandAxis, OperandAxis]]:
    """Yield the pairs of axes that can be sharded together.

    An axis that is paired with itself can be sharded independently of the others.
    """
    op, args, params, result_type = instruction
    category = classify_instruction(instruction, instructions)
    shapes = [instructions[arg].type.shape for arg in args]
    result_axes = get_nontrivial_axes(result_type.shape)
    if is_matmul(instruction):
        yield from [((0, -2), (_RESULT, -2)), ((0, -1), (1, -2)), ((1, -1), (_RESULT, -1))]
        for axis in range(len(result_type.shape) - 2):
            yield from [((operand, axis), (_RESULT, axis)) for operand in (0, 1)]
    elif op is transpose_operation:
        yield from [((0, old), (_RESULT, new)) for new, old in enumerate(params["axes"])]
    elif category is OpCategory.VIEW and (
        op is reshape_operation or _only_inserts_axes(instruction)
    ):
        for old, new in zip(get_nontrivial_axes(shapes[0]), result_axes, strict=True):
            yield (0, old), (_RESULT, new)
    elif category is OpCategory.REDUCTION:
        kept_axes = [axis for axis in get_nontrivial_axes(shapes[0]) if axis not in params["axes"]]
        for old, new in zip(kept_axes, result_axes, strict=True):
            yield (0, old), (_RESULT, new)
        yield from [((0, axis), (0, axis)) for axis in params["axes"] if op is sum_operation]
    elif op is index_operation and is_gather_key(params["key"]) and len(args) == 2:
        yield from [((1, axis), (_RESULT, axis)) for axis in range(len(shapes[1]))]
        yield from [((0, axis), (_RESULT, axis)) for axis in range(1 - len(shapes[0]), 0)]
    elif op in (astype_operation, broadcast_operation) or get_lowering(op):
        for axis in range(-len(result_type.shape), 0):
            yield (_RESULT, axis), (_RESULT, axis)
            for operand, shape in enumerate(shapes):
                if -axis <= len(shape) and shape[axis] > 1:
                    yield (operand, axis), (_RESULT, axis)
