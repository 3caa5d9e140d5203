"""Traces the backward pass of a graph of scalars, with about one instruction for each edge.

A mask beside each gradient would double the tape. Instead a structural zero is -0.0 and an
arithmetic zero is 0.0. An IEEE sum is -0.0 only if every term is, so addition also merges masks.
"""

from collections.abc import Container, Sequence
from math import copysign

from autograd.compiler.codegen.accumulations import ADD_MASKED, ADD_PRODUCT, ADD_SCALED
from autograd.compiler.scalar_trace import ScalarTrace
from autograd.core.array_type import SCALAR_FLOAT, WEAK_FLOAT, get_type
from autograd.core.arrays import FLOAT64, Numeric
from autograd.core.operation import Operation
from autograd.graph.backward import Gradients
from autograd.graph.cotangents import sum_to_shape
from autograd.graph.mask_analysis import MaskPlan
from autograd.graph.masked import Masked
from autograd.graph.masked_pass import MaskedVjps
from autograd.graph.node import Node
from autograd.ops import elementwise as ew
from autograd.ops.indexing import SparseGradient, index_operation, scatter
from autograd.ops.linalg import scalar_dot
from autograd.tracing.ir import NO_PARAMS
from autograd.tracing.tracer import Tracer

type Scalar = float | Tracer

_STRUCTURAL_ZERO = -0.0
# Below this, the general pass is fast enough to trace, and its instructions are simpler.
_MIN_NODE_COUNT = 96


def trace_scalar_backward(
    trace: ScalarTrace, seeds: Gradients, order: Sequence[Node], targets: Container[Node] | None
) -> Gradients | None:
    """As `backpropagate`, under `trace`. Return None unless `order` is a graph of scalars.

    Such a graph has only elementwise operations on float64 scalars, and reads of one element of a
    vector that has no parent in `order`.
    """
    is_value_backward = targets is None and all(node.is_weak_scalar for node in seeds)
    if len(order) < _MIN_NODE_COUNT and not is_value_backward:
        return None
    # A leaf's mask is never read, and starting from 0.0 gives it the sign that eager code does.
    totals: Gradients = {
        node: 0.0 if node.operation is None else _STRUCTURAL_ZERO for node in order
    }
    vectors = _find_vectors(trace, totals)
    if vectors is None or not vectors.isdisjoint(seeds):
        return None
    if not all(node in totals and trace.is_scalar(seed) for node, seed in seeds.items()):
        return None
    aliases = {} if targets is None else _find_repeated_reads(order, targets)
    backward = _BackwardPass(trace, totals, aliases)
    for node, seed in seeds.items():
        backward.accumulate(
            ADD_SCALED, 1.0, seed if type(seed) is float else trace.lift(seed), node
        )
    backward.visit_nodes([node for node in reversed(order) if node not in vectors])
    gradients = {
        node: _cast_gradient(total, node)
        for node, total in totals.items()
        if (targets is None or node in targets) and node not in vectors
    }
    for vector, elements in backward.element_totals.items():
        if targets is None or vector in targets:
            parts = [SparseGradient(g, (index,), ()) for index, g in elements.items()]
            gradients[vector] = scatter(parts, vector.shape)
    return gradients


def _find_vectors(trace: ScalarTrace, nodes: Gradients) -> set[Node] | None:
    """Return the vectors among `nodes`, or None if they are not a graph of scalars."""
    vectors = set()
    for node in nodes:
        op = node.operation
        if not trace.is_scalar(node.payload):
            if (
                node.ndim != 1
                or node.dtype != FLOAT64
                or any(map(nodes.__contains__, node.parents))
            ):
                return None
            vectors.add(node)
        elif op is index_operation:
            key = node.params["key"]
            if len(key) != 1 or type(key[0]) is not int or node.parents[0] not in vectors:
                return None
        elif op is not None and not op.is_elementwise:
            return None
    return vectors


def _find_repeated_reads(order: Sequence[Node], targets: Container[Node]) -> dict[Node, Node]:
    """Map each read of a vector's element, except those in `targets`, to the first such read."""
    first_reads: dict[tuple[int, int], Node] = {}
    return {
        node: first_reads.setdefault((id(node.parents[0]), node.params["key"][0]), node)
        for node in order
        if node.operation is index_operation and node not in targets
    }


def _cast_gradient(g: Scalar, node: Node) -> Numeric:
    expected_type = WEAK_FLOAT if node.is_weak_scalar else SCALAR_FLOAT
    actual_type = g.type if type(g) is Tracer else get_type(g)
    return g if actual_type is expected_type else sum_to_shape(g, node.payload)


def _is_structural_zero(g: Scalar) -> bool:
    return type(g) is float and g == 0.0 and copysign(1.0, g) < 0.0


class _BackwardPass:
    """Accumulates cotangents into `totals`, which has an entry for each node that takes part.

    The cotangents of a key of `aliases` go to its value instead, which saves an addition.
    """

    def __init__(self, trace: ScalarTrace, totals: Gradients, aliases: dict[Node, Node]) -> None:
        self._trace, self._totals, self._aliases = trace, totals, aliases
        self._vjps = MaskedVjps(MaskPlan(()))  # A graph of scalars has no dense layers to find.
        self.element_totals: dict[Node, dict[int, Scalar]] = {}  # By vector and index.

    def accumulate(self, op: Operation, g: Scalar, operand: Scalar, node: Node) -> None:
        """Replace the total of `node` by `op(g, operand, total)`."""
        total = self._totals[node]
        if type(g) is type(operand) is type(total) is float:
            self._totals[node] = op(g, operand, total)
        else:
            self._totals[node] = self._trace.emit_ternary(op, g, operand, total)

    def visit_nodes(self, nodes: Sequence[Node]) -> None:
        """Send the total of each of `nodes`, in that order, to its parents."""
        totals, aliases = self._totals, self._aliases
        apply_binary, emit_ternary = self._trace.apply_binary, self._trace.emit_ternary
        for node in nodes:
            g, op = totals[node], node.operation
            if op is None or (type(g) is float and _is_structural_zero(g)):
                continue
            if op is index_operation:
                self._accumulate_element(node.parents[0], node.params["key"][0], g)
                continue
            parents, inputs = node.parents, node.saved_inputs
            for index, operand in enumerate(parents):
                parent = aliases.get(operand, operand)
                total = totals.get(parent)
                if total is None:
                    continue
                if op is ew.add:
                    is_first = type(total) is float and _is_structural_zero(total)
                    totals[parent] = g if is_first else apply_binary(ew.add, total, g)
                elif op is ew.mul or op is scalar_dot:
                    other = index - len(parents) // 2
                    add = ADD_PRODUCT if parents[other].requires_grad else ADD_SCALED
                    if type(g) is float:
                        self.accumulate(add, g, inputs[other], parent)
                    else:  # The common case has no constant to fold.
                        totals[parent] = emit_ternary(add, g, inputs[other], total)
                else:
                    self._apply_vjp(node, op, index, g, parent)

    def _accumulate_element(self, vector: Node, index: int, g: Scalar) -> None:
        elements = self.element_totals.setdefault(vector, {})
        total = elements.get(index)
        elements[index] = g if total is None else self._trace.apply_binary(ew.add, total, g)

    def _apply_vjp(self, node: Node, op: Operation, index: int, g: Scalar, parent: Node) -> None:
        out, inputs = node.saved_output, node.saved_inputs
        if op.is_piecewise_linear:  # Its derivative is piecewise constant.
            slope = op.apply_vjp(index, 1.0, out, inputs, NO_PARAMS)
            if slope is not None:
                self.accumulate(ADD_SCALED, g, slope, parent)
        elif len(inputs) == 1:  # It is neither a selection nor a product, so it adds no mask.
            cotangent = op.apply_vjp(index, g, out, inputs, node.params)
            if cotangent is not None:
                self.accumulate(ADD_MASKED, g, cotangent, parent)
        else:
            masked = self._vjps.apply_vjp(node, index, Masked(g), *self._vjps.get_arguments(node))
            if isinstance(masked, Masked):
                masked_g = g if masked.mask is True else ew.select(masked.mask, g, _STRUCTURAL_ZERO)
                self.accumulate(ADD_MASKED, masked_g, masked.value, parent)
