"""Finds where a graph has structural zeros, and where they can meet an infinite or NaN derivative.

`MaskPlan` reads only the graph's structure, so eager and compiled gradients use the same masks.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from autograd.core.operation import Operation
from autograd.core.traits import Category
from autograd.graph.node import Node
from autograd.ops import elementwise as ew
from autograd.ops import indexing, linalg, reductions, shapes

# They are piecewise linear, but every element of every operand reaches the result.
_SUMS = frozenset({ew.add, ew.sub, ew.neg, shapes.identity})
_ARRAY_SELECTIONS = frozenset({
    reductions.max_operation, reductions.min_operation,
    indexing.index_operation, indexing.scatter_operation,
})  # fmt: skip
_ELEMENTWISE_PRODUCTS = frozenset(
    {ew.mul, ew.div, ew.power, ew.leaky_relu_operation, linalg.scalar_dot}
)
# They are a source of structural zeros only if an operand is a constant.
_MASKED_BY_CONSTANTS = _ELEMENTWISE_PRODUCTS | {
    shapes.stack_operation,
    shapes.concatenate_operation,
}
# A cache of the operations that `has_mask_source` has found irrelevant.
_irrelevant_operations: set[Operation] = set()
# Python is slow to look up the member of an enum.
_CONTRACTION, _VIEW = Category.CONTRACTION, Category.VIEW


def _is_user_defined(op: Operation) -> bool:
    """Return whether `op` is a user's primitive, whose VJPs may do anything."""
    return type(op) is not Operation


def is_contraction(op: Operation | None) -> bool:
    """Return whether `op` is a sum of products, such as a matrix product."""
    return op is not None and op.category is _CONTRACTION


def is_product(op: Operation | None) -> bool:
    """Return whether a zero in one operand of `op` can make another operand's derivative zero."""
    return op in _ELEMENTWISE_PRODUCTS or is_contraction(op)


def is_selection(op: Operation) -> bool:
    """Return whether the derivative of `op` is zero for the elements that it does not select."""
    return op not in _SUMS if op.is_piecewise_linear else op in _ARRAY_SELECTIONS


def is_singular(node: Node) -> bool:
    """Return whether a derivative of `node` can be infinite or NaN at finite inputs."""
    op = node.operation
    if op is ew.div:
        return node.parents[1].requires_grad
    if op is ew.power:
        exponent = node.saved_inputs[1]
        is_polynomial = type(exponent) is float and exponent >= 0.0 and exponent.is_integer()
        return node.parents[1].requires_grad or not is_polynomial
    return op is not None and op.is_singular


def can_block_nan(node: Node) -> bool:
    """Return whether a NaN gradient at `node` can fail to reach any of its parents."""
    op = node.operation
    if op is None:
        return True
    if op.category is _VIEW:  # Even `index` passes on every element of its cotangent.
        return False
    return is_selection(op) or op is ew.power or _is_user_defined(op)


def has_mask_source(seeds: Iterable[object], order: Sequence[Node]) -> bool:
    """Return False if every mask would be all true, so that the IEEE pass is exact.

    It runs before every eager pass, and rules out a dense network without reading its gradients.
    """
    for seed in seeds:
        is_scalar = type(seed) is float or (type(seed) is np.ndarray and seed.size == 1)
        if seed is not None and not (is_scalar and seed):
            return True
    has_contraction = has_singular_operation = False
    for node in order:
        op = node.operation
        if op is None or op in _irrelevant_operations:
            continue
        if op in _MASKED_BY_CONSTANTS:
            for parent in node.parents:
                if not parent.requires_grad:
                    if _has_masking_constant(node):
                        return True
                    break
            if op.is_singular and is_singular(node):
                has_singular_operation = True
        elif op.category is _CONTRACTION:
            has_contraction = True
        elif op is ew.relu:  # It needs no mask in a dense layer: see `MaskPlan`.
            if not is_contraction(node.parents[0].operation):
                return True
        elif is_selection(op) or _is_user_defined(op):
            return True
        elif op.is_singular:
            has_singular_operation = True
        else:
            _irrelevant_operations.add(op)
    return has_contraction and has_singular_operation


def _has_masking_constant(node: Node) -> bool:
    """Return whether `node` has a constant operand that is zero, or may hold zeros."""
    for parent, x in zip(node.parents, node.saved_inputs):  # noqa: B905 (`strict` is slower)
        if not parent.requires_grad and (type(x) is not float or x == 0.0):
            return True
    return False


class MaskPlan:
    """Where masks are computed: everywhere, except in dense layers.

    A dense layer is a node downstream of a matrix product and of no singular operation. Its
    derivatives are finite unless its data is not. `relu` and dropout propagate NaN data, so
    their masks would gain nothing there, and a compiled network computes none. Only the masks that
    can discard NaN data are kept: those of `where`, slices, boolean indices and array seeds.

    Args:
        order: The nodes of the pass, in topological order.
        seeded_nodes: The outputs that a backward pass starts from.
        is_forward: Whether the pass is in forward mode.
    """

    def __init__(
        self, order: Sequence[Node], seeded_nodes: Iterable[Node] = (), is_forward: bool = False
    ) -> None:
        self._dense_layers: set[Node] = set()
        self._singular_operands: set[Node] = set()
        self._discardable = set(order) if is_forward else {n for n in seeded_nodes if n.size != 1}
        singular_nodes = set(filter(is_singular, order))
        if is_forward and singular_nodes:
            return  # A tangent propagates downstream, so it can reach any of them.
        singular_results = set(singular_nodes)
        for node in order:
            parents = node.parents
            if node in singular_results or not singular_results.isdisjoint(parents):
                singular_results.add(node)
            elif is_contraction(node.operation) or not self._dense_layers.isdisjoint(parents):
                self._dense_layers.add(node)
        for node in reversed(order if self._dense_layers else ()):
            is_operand = node in self._singular_operands and not is_contraction(node.operation)
            if node in singular_nodes or is_operand:
                self._singular_operands.update(node.parents)
            if node in self._discardable or _can_discard_nan(node):
                self._discardable.update(node.parents)

    def keeps_mask(self, node: Node) -> bool:
        """Return whether the VJPs of `node` use the mask of its gradient."""
        return node not in self._dense_layers or node in self._discardable

    def adds_zeros(self, node: Node) -> bool:
        """Return whether the selection or constant factors of `node` narrow the mask."""
        if node not in self._dense_layers or _can_discard_nan(node):
            return True
        # In sqrt(A @ x), the zeros of the constant A must block an infinite gradient.
        return node in self._singular_operands and is_contraction(node.operation)


def _can_discard_nan(node: Node) -> bool:
    if node.operation is not indexing.index_operation:
        return node.operation is ew.select
    # Integer arrays select one class for each sample in a loss. Traced ones are operands.
    return len(node.parents) == 1 and not any(
        isinstance(entry, np.ndarray) and entry.dtype.kind != "b" for entry in node.params["key"]
    )
