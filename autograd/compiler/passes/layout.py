"""Chooses row-major or column-major layout for each matrix, which fixes its vector axis.

A batch of 32 two-class logits fills 4 vectors in column-major layout, and a quarter of each of 32
in row-major layout. The matrices of an elementwise operation must agree, so they form a set with
one choice. A local search then minimises the estimated cycles. Every choice gives the same result.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import product
from typing import NamedTuple

from autograd.compiler.codegen.kernels.matmul import (
    choose_inner_product_tiling,
    choose_outer_product_tiling,
    estimate_transpose_cycles,
)
from autograd.compiler.codegen.lowering import get_lowering
from autograd.compiler.codegen.memory import get_element_type, get_nontrivial_axes
from autograd.compiler.codegen.target import Target
from autograd.compiler.passes.fusion import OpCategory, classify_instruction
from autograd.compiler.passes.union_find import INPUT_GRAPH, Key, UnionFind
from autograd.core.array_type import ArrayType
from autograd.ops.multi_result import get_result
from autograd.ops.shapes import transpose_operation
from autograd.tracing.ir import INPUT, Graph

type CycleEstimator = Callable[[Sequence[bool]], float]  # From whether each matrix is column-major.
type Assignment = dict[Key, bool]  # Whether the root of each set of matrices is column-major.
type Roots = tuple[Key, ...]

# An unrolled loop has thousands of cost terms, and the search would take longer than it saves.
_MAX_COST_TERMS = 2000
_SEARCH_ROUNDS = 3
_MAX_NEIGHBOR_TERMS = 16
_STRIDED_COPY_CYCLES = 1.2  # For each element.
_HORIZONTAL_REDUCTION_CYCLES = 4


class _CostTerm(NamedTuple):
    matrices: list[Key]
    estimate_cycles: CycleEstimator
    weight: float


class Layout:
    """The layout of every array in `graphs`.

    Args:
        graphs: Graphs that share their inputs.
        weights: The relative frequency with which each graph runs.
        target: The processor.
        copy_cost: The cycles for each element of an input or an output that is column-major.
    """

    def __init__(
        self, graphs: Sequence[Graph], weights: Sequence[float], target: Target, copy_cost: float
    ) -> None:
        self.graphs, self.target, self._copy_cost = graphs, target, copy_cost
        self._matrix_sets = UnionFind()  # Opposite parities mean opposite layouts.
        self._cost_terms: list[_CostTerm] = []
        for graph_index, graph in enumerate(graphs):
            self._graph_index, self._weight = graph_index, weights[graph_index]
            for value_id in graph.find_live_values():
                self._add_constraints(value_id)
            for slot, value_id in graph.updates:
                if self._is_matrix(value_id):
                    self._matrix_sets.merge_sets((INPUT_GRAPH, slot), self._get_key(value_id))
            for value_id in filter(self._is_matrix, graph.outputs):
                self._add_column_major_cost(value_id, copy_cost)
        is_searchable = len(self._cost_terms) <= _MAX_COST_TERMS
        self._assignment = self._search_assignment() if is_searchable else {}

    def get_vector_axis(self, graph_index: int, value_id: int) -> int | None:
        """Return the contiguous axis of the value `value_id`, or None if it has one element."""
        axes = get_nontrivial_axes(self.graphs[graph_index].instructions[value_id].type.shape)
        if len(axes) != 2:
            return axes[-1] if axes else None
        key = _get_array_key(self.graphs[graph_index], graph_index, value_id)
        root, parity = self._matrix_sets.find_root_and_parity(key)
        is_column_major = self._assignment.get(root, False) != parity
        return axes[0] if is_column_major else axes[1]

    def _get_key(self, value_id: int) -> Key:
        return _get_array_key(self.graphs[self._graph_index], self._graph_index, value_id)

    def _get_type(self, value_id: int) -> ArrayType:
        return self.graphs[self._graph_index].instructions[value_id].type

    def _is_matrix(self, value_id: int) -> bool:
        return len(get_nontrivial_axes(self._get_type(value_id).shape)) == 2

    def _add_constraints(self, value_id: int) -> None:
        """Merge the matrices whose layouts this instruction ties together, and add its cost."""
        instructions = self.graphs[self._graph_index].instructions
        op, args, params, result_type = instruction = instructions[value_id]
        if not result_type.shape and not (args and instructions[args[0]].type.shape):
            return
        category = classify_instruction(instruction, instructions)
        matrix_args = list(filter(self._is_matrix, args))
        preserves_layout = category in (OpCategory.ELEMENTWISE, OpCategory.VIEW)
        if category is OpCategory.MATMUL and len(result_type.shape) == 2:
            self._add_matmul_cost(value_id, *args)
        elif category is OpCategory.REDUCTION and matrix_args:
            self._add_loop_cost(args[0], 1.0, params["axes"])
        elif preserves_layout and op is not get_result and self._is_matrix(value_id):
            swaps_axes = False
            if op is transpose_operation:
                rows, columns = get_nontrivial_axes(result_type.shape)
                swaps_axes = params["axes"][rows] > params["axes"][columns]
            for arg in matrix_args:
                self._matrix_sets.merge_sets(
                    self._get_key(arg), self._get_key(value_id), swaps_axes
                )
            if category is OpCategory.ELEMENTWISE:
                lowering = get_lowering(op)
                self._add_loop_cost(value_id, 0.25 + (lowering.cost if lowering else 2))
        else:
            element_cycles = self._copy_cost if op is INPUT else _STRIDED_COPY_CYCLES
            for matrix_id in matrix_args + [value_id] * self._is_matrix(value_id):
                self._add_column_major_cost(matrix_id, element_cycles)

    def _add_cost(self, value_ids: Sequence[int], estimate_cycles: CycleEstimator) -> None:
        matrices = list(map(self._get_key, value_ids))
        self._cost_terms.append(_CostTerm(matrices, estimate_cycles, self._weight))

    def _add_column_major_cost(self, value_id: int, element_cycles: float) -> None:
        size = self._get_type(value_id).size
        self._add_cost([value_id], lambda column_major: column_major[0] * size * element_cycles)

    def _add_loop_cost(
        self, value_id: int, vector_cycles: float, reduced_axes: Sequence[int] = ()
    ) -> None:
        shape, dtype, _ = self._get_type(value_id)

        def estimate_cycles(column_major: Sequence[bool]) -> float:
            outer, inner = get_nontrivial_axes(shape)[:: -1 if column_major[0] else 1]
            vector_count = self.target.get_vector_count(shape[inner], get_element_type(dtype))
            reduces_lanes = inner in reduced_axes and outer not in reduced_axes
            row_cycles = vector_count * vector_cycles + _HORIZONTAL_REDUCTION_CYCLES * reduces_lanes
            return shape[outer] * row_cycles

        self._add_cost([value_id], estimate_cycles)

    def _add_matmul_cost(self, value_id: int, lhs_id: int, rhs_id: int) -> None:
        shape, dtype, _ = self._get_type(value_id)
        contraction_size = self._get_type(lhs_id).shape[1]
        element, target = get_element_type(dtype), self.target

        def estimate_cycles(column_major: Sequence[bool]) -> float:
            lhs_column_major, rhs_column_major, result_column_major = column_major
            rows, columns = shape[:: -1 if result_column_major else 1]
            vector_count = target.get_vector_count(columns, element)
            cycles = choose_outer_product_tiling(
                rows, vector_count, contraction_size, target
            ).cycles
            if not lhs_column_major if result_column_major else rhs_column_major:
                cycles += estimate_transpose_cycles(contraction_size * columns)
            if rhs_column_major and not lhs_column_major:
                tiling = choose_inner_product_tiling(
                    rows, columns, contraction_size, element, target
                )
                return min(cycles, tiling.cycles)
            return cycles

        self._add_cost([lhs_id, rhs_id, value_id], estimate_cycles)

    def _tabulate_costs(self) -> dict[Roots, dict[tuple[bool, ...], float]]:
        """Return, for each combination of sets in a cost term, the cycles of each choice."""
        tables: dict[Roots, dict[tuple[bool, ...], float]] = {}
        for matrices, estimate_cycles, weight in self._cost_terms:
            members = list(map(self._matrix_sets.find_root_and_parity, matrices))
            roots = tuple(dict.fromkeys(root for root, _ in members))
            table = tables.setdefault(roots, defaultdict(float))
            for choice in product((False, True), repeat=len(roots)):
                column_major = [choice[roots.index(root)] ^ parity for root, parity in members]
                table[choice] += weight * estimate_cycles(column_major)
        return tables

    def _search_assignment(self) -> Assignment:
        """Run a local search from all row-major and from all column-major, and keep the better."""
        tables = self._tabulate_costs()
        terms_by_root: defaultdict[Key, list[Roots]] = defaultdict(list)
        for roots in tables:
            for root in roots:
                terms_by_root[root].append(roots)

        def sum_cycles(assignment: Assignment, terms: Iterable[Roots]) -> float:
            return sum(tables[roots][tuple([assignment[r] for r in roots])] for roots in terms)

        def improve_assignment(assignment: Assignment) -> Assignment:
            for _ in range(_SEARCH_ROUNDS):
                for roots, table in tables.items():
                    neighbors = dict.fromkeys(
                        term for root in roots for term in terms_by_root[root][:_MAX_NEIGHBOR_TERMS]
                    )
                    cycles = {}
                    for choice in table:
                        assignment.update(zip(roots, choice, strict=True))
                        cycles[choice] = sum_cycles(assignment, neighbors)
                    assignment.update(zip(roots, min(cycles, key=cycles.__getitem__), strict=True))
            return assignment

        initial = [dict.fromkeys(terms_by_root, column_major) for column_major in (False, True)]
        return min(map(improve_assignment, initial), key=lambda each: sum_cycles(each, tables))


def _get_array_key(graph: Graph, graph_index: int, value_id: int) -> Key:
    op, _, params, _ = graph.instructions[value_id]
    return (INPUT_GRAPH, params["slot"]) if op is INPUT else (graph_index, value_id)
