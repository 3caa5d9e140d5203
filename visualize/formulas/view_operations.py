"""Views: nodes that only rearrange other nodes' elements, such as `W[0, 1]` and `W.T`."""

from collections.abc import Container, Mapping

import numpy as np

from autograd import Node, topological_order
from autograd.core.operands import zeros_like
from autograd.core.traits import Category
from autograd.ops import elementwise as ew
from autograd.ops import shapes
from visualize.formulas.definitions import format_call, format_literal, format_operation
from visualize.formulas.symbolic import ZERO, Symbol, make_symbol

_VIEW_CATEGORIES = {Category.VIEW, Category.CAST}
# These also copy each element or replace it by 0, and do no arithmetic.
_COPY_OPERATIONS = {
    shapes.identity,
    shapes.concatenate_operation,
    shapes.stack_operation,
    ew.apply_mask,
}


def find_bases(node: Node, graph: Container[Node]) -> tuple[list[Node], bool]:
    """Return the nearest tracked ancestors of `node` in `graph`, and whether it is their view."""
    bases: dict[Node, None] = {}
    dependents: set[Node] = set()
    for ancestor in topological_order(node, lambda x: x not in graph):
        parents = [x for x in ancestor.parents if x in graph and x.requires_grad]
        if parents or not dependents.isdisjoint(ancestor.parents):
            dependents.add(ancestor)
            bases |= dict.fromkeys(parents)
    return list(bases), bool(bases) and all(map(_is_view, dependents))


def _is_view(node: Node) -> bool:
    op = node.operation
    return op is not None and (op.category in _VIEW_CATEGORIES or op in _COPY_OPERATIONS)


def apply_view(view: Node, bases: Mapping[Node, Symbol], precision: int) -> Symbol:
    """Repeat the operations of `view` on `bases`, with zeros in place of any other operand."""
    symbols = dict(bases)
    for node in topological_order(view, lambda x: x not in bases):
        if node.operation is None or not any(parent in symbols for parent in node.parents):
            continue
        operands = [symbols[x] if x in symbols else _make_zeros(x, precision) for x in node.parents]
        if node.operation is ew.apply_mask:  # The mask of np.tril or np.triu.
            operands[1] = make_symbol(node.saved_inputs[1], precision)
        value = node.operation(*[x.value for x in operands], **node.params)
        formulas = [x.formula for x in operands]
        formula = format_operation(node.operation, formulas, node.params, np.ndim(value))
        symbols[node] = Symbol(value, formula, precision)
    return symbols[view]


def _make_zeros(node: Node, precision: int) -> Symbol:
    formula = format_call("zeros", format_literal(node.shape)) if node.shape else ZERO
    return Symbol(zeros_like(node), formula, precision)
