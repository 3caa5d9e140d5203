"""The backward pass: visit the nodes from last to first, and apply the chain rule at each."""

from collections.abc import Callable, Container, Sequence

from autograd.core.arrays import Numeric
from autograd.core.forking import make_fork_safe_lock
from autograd.core.mode import get_current_mode
from autograd.graph.cotangents import sum_to_shape
from autograd.graph.node import Node, get_requires_grad, topological_order
from autograd.ops.indexing import SparseGradient, scatter

type Gradients = dict[Node, Numeric]
type GetArguments = Callable[[Node], tuple[Numeric, Sequence[Numeric]]]
type ApplyVjp = Callable[[Node, int, Numeric, Numeric, Sequence[Numeric]], Numeric]

# Held while gradients are stored, so that threads that share a leaf lose none of its gradient.
GRADIENT_LOCK = make_fork_safe_lock()


def run_backward(
    root: Node, seed: Numeric, propagate: Callable[[Gradients, list[Node]], Gradients]
) -> None:
    """Set `.grad` on the ancestors of `root`. `propagate` is `backpropagate`, or wraps it."""
    order = topological_order(root, get_requires_grad)
    gradients = propagate({root: seed}, order)
    is_traced = get_current_mode().trace is not None  # A trace has private copies of the nodes.
    with GRADIENT_LOCK:  # Every VJP has run by now, so an error leaves the nodes unchanged.
        for node in order:
            state, g = node.get_state() if is_traced else node, gradients.get(node)
            if node.operation is not None or state.grad_payload is None:
                state.grad_payload = g
            elif g is not None:  # A leaf accumulates its gradient over passes.
                state.grad_payload = state.grad_payload + g


def backpropagate(
    seeds: Gradients,
    order: Sequence[Node],
    get_arguments: GetArguments | None = None,
    targets: Container[Node] | None = None,
    apply_vjp: ApplyVjp | None = None,
) -> Gradients:
    """Return the gradient of each node in `order` that one reaches. No node is modified.

    Args:
        seeds: The gradient of each output.
        order: The nodes to visit, in topological order.
        get_arguments: Replaces the output and inputs that a node saved for its VJPs.
        targets: If given, only these gradients are returned, and the rest are freed early.
        apply_vjp: Called as `apply_vjp(node, index, g, out, inputs)` instead of the node's VJP.
    """
    totals: Gradients = dict.fromkeys(order)  # The sum of the cotangents that each has received.
    totals.update(seeds)
    slices: dict[Node, list[SparseGradient]] = {}  # The cotangent of `x[i]` covers part of `x`.
    gradients: Gradients = {}
    inputs: Sequence[Numeric]
    for node in reversed(order):
        g, op = totals.pop(node), node.operation  # Its children came first, so `g` is complete.
        if slices and node in slices:
            scattered = scatter(slices.pop(node), node.shape)
            g = scattered if g is None else g + scattered
        if g is not None and (targets is None or node in targets):
            gradients[node] = g
        if g is None or op is None:
            continue
        if get_arguments is None:
            out, inputs = node.saved_output, node.saved_inputs
        else:
            out, inputs = get_arguments(node)
        for index, parent in enumerate(node.parents):
            if parent not in totals:  # A constant.
                continue
            if apply_vjp is None:
                cotangent = op.apply_vjp(index, g, out, inputs, node.params)
            else:
                cotangent = apply_vjp(node, index, g, out, inputs)
            if type(cotangent) is SparseGradient:
                slices.setdefault(parent, []).append(cotangent)
            elif cotangent is not None:
                cotangent, total = sum_to_shape(cotangent, inputs[index]), totals[parent]
                totals[parent] = cotangent if total is None else total + cotangent
    return gradients
