"""The checks behind `detect_anomaly()`."""

import linecache
import sys
from collections.abc import Container, Sequence
from functools import reduce

import numpy as np

from autograd.core.arrays import Numeric
from autograd.core.mode import Origin
from autograd.core.operands import Operand, Params
from autograd.core.operation import Operation
from autograd.graph.backward import ApplyVjp, GetArguments, Gradients, backpropagate
from autograd.graph.masked import get_value
from autograd.graph.node import Node, topological_order
from autograd.ops.elementwise import select
from autograd.ops.indexing import to_dense

_LIBRARIES = ("autograd", "nn", "numpy")
_MAX_SHOWN_OPERANDS = 8


def format_user_line() -> str:
    """Return the location and text of the innermost running line outside chainrule and NumPy."""
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _LIBRARIES:
        frame = frame.f_back
    file, line = frame.f_code.co_filename, frame.f_lineno
    return f'File "{file}", line {line}: {linecache.getline(file, line).strip()}'


def _get_concrete_value(x: Numeric) -> Numeric | None:
    """Return the float or array behind `x`, or None for a tracer."""
    x = get_value(x)
    if isinstance(x, Node):
        return _get_concrete_value(x.payload)
    return None if isinstance(x, Operand) else x


def _format_first_anomaly(values: Numeric, is_anomalous: Numeric) -> str | None:
    indices = np.argwhere(is_anomalous)
    if not len(indices):
        return None
    index = tuple(indices[0].tolist())
    return f"{np.asarray(values)[index]}" + (f" at index {list(index)}" if index else "")


def _find_nonfinite(x: Numeric) -> str | None:
    values = _get_concrete_value(x)
    return None if values is None else _format_first_anomaly(values, ~np.isfinite(values))


@np.errstate(all="ignore")
def find_new_anomalies(
    op: Operation, result: Numeric, inputs: Sequence[Numeric], params: Params
) -> Numeric:
    """Return where `result` is NaN, or is an infinity that no infinite input accounts for."""
    is_infinite = [np.isinf(x) for x in inputs]
    if not any(map(np.any, is_infinite)):
        return ~np.isfinite(result)
    if op.is_elementwise:
        is_inherited = reduce(np.logical_or, is_infinite)
    else:
        # An element that is still infinite without the infinite inputs has overflowed.
        finite_inputs = [select(mask, 1.0, x) for x, mask in zip(inputs, is_infinite, strict=True)]
        is_inherited = np.isfinite(op(*finite_inputs, **params))
    return np.isnan(result) | (np.isinf(result) & ~is_inherited)


def _has_only_deliberate_infinities(node: Node) -> bool:
    """Return whether every infinity in `node` goes back to one that the user wrote, as a mask."""
    if not np.isinf(node.payload).any():
        return True
    # A node created under detect_anomaly has been checked already.
    for ancestor in topological_order(
        node, lambda parent: not isinstance(parent.creation_scope, Origin)
    ):
        op, result = ancestor.operation, ancestor.saved_output
        if op is None and ancestor.is_parameter and np.isinf(ancestor.payload).any():
            return False  # Training has diverged.
        if op is None or isinstance(ancestor.creation_scope, Origin):
            continue
        if find_new_anomalies(op, result, ancestor.saved_inputs, ancestor.params).any():
            return False
    return True


def _format_operands(parents: Sequence[Node], inputs: Sequence[Numeric]) -> str:
    def format_operand(parent: Node, payload: Numeric) -> str:
        text = np.array2string(np.asarray(payload), threshold=8, edgeitems=2, separator=", ")
        text = " ".join(text.split()) if parent.shape else repr(float(payload))
        return f"{parent.label}={text}" if parent.label else text

    texts = list(map(format_operand, parents[:_MAX_SHOWN_OPERANDS], inputs, strict=False))
    return ", ".join(texts + ["..."] * (len(parents) > _MAX_SHOWN_OPERANDS))


def _format_origin(node: Node) -> str:
    if isinstance(node.creation_scope, Origin):
        return node.creation_scope.name
    return "it was created outside detect_anomaly(): run the forward pass inside to see its line"


def call_checked(
    op: Operation, parents: Sequence[Node], inputs: Sequence[Numeric], params: Params
) -> Numeric:
    """Return `op(*inputs, **params)`. Raise `FloatingPointError` at a NaN or a new infinity."""
    with np.errstate(all="ignore"):  # The error below says more than NumPy's warning.
        result = op(*inputs, **params)
    anomaly = _find_nonfinite(result)
    if anomaly and all(map(_has_only_deliberate_infinities, parents)):
        anomaly = _format_first_anomaly(result, find_new_anomalies(op, result, inputs, params))
    if anomaly:
        raise FloatingPointError(
            f"{op.name}({_format_operands(parents, inputs)}) gave {anomaly} in the forward pass\n"
            f"  {format_user_line()}"
        )
    return result


def backpropagate_checked(
    seeds: Gradients,
    order: Sequence[Node],
    get_arguments: GetArguments | None = None,
    targets: Container[Node] | None = None,
    apply_vjp: ApplyVjp | None = None,
) -> Gradients:
    """As `backpropagate`, but raise `FloatingPointError` at a NaN or infinite cotangent."""
    checked_node = None

    def apply_checked_vjp(
        node: Node, index: int, g: Numeric, out: Numeric, inputs: Sequence[Numeric]
    ) -> Numeric:
        nonlocal checked_node
        assert node.operation is not None
        if node is not checked_node:  # Once for each node, rather than for each of its parents.
            _check_gradient(checked_node := node, g)
        if apply_vjp is None:
            cotangent = node.operation.apply_vjp(index, g, out, inputs, node.params)
        else:
            cotangent = apply_vjp(node, index, g, out, inputs)
        if cotangent is not None:
            _check_cotangent(node, index, to_dense(cotangent, inputs[index]))
        return cotangent

    gradients = backpropagate(seeds, order, get_arguments, targets, apply_checked_vjp)
    for node, g in gradients.items():
        if node.operation is None or targets is not None:  # It may have run no VJP.
            _check_gradient(node, g)
    return gradients


def _check_cotangent(node: Node, index: int, cotangent: Numeric) -> None:
    if anomaly := _find_nonfinite(cotangent):
        operands = _format_operands(node.parents, node.saved_inputs)
        raise FloatingPointError(
            f"the gradient of {node.op}({operands}) for input {index} is {anomaly} in the "
            f"backward pass\n  {_format_origin(node)}"
        )


def _check_gradient(node: Node, g: Numeric) -> None:
    if anomaly := _find_nonfinite(g):
        raise FloatingPointError(
            f"the cotangents of {node.label or node.op or 'a leaf'} add up to {anomaly} in the "
            f"backward pass\n  {_format_origin(node) if node.op else format_user_line()}"
        )
