"""`backpropagate`, specialised for graphs that hold only floats.

With no broadcasting to undo, it adds each cotangent directly to the parent's gradient, which is
several times as fast. It uses the same VJPs.
"""

from math import isfinite

from autograd.core.arrays import Numeric
from autograd.core.mode import get_current_mode
from autograd.core.operands import NO_PARAMS
from autograd.graph.backward import GRADIENT_LOCK
from autograd.graph.cotangents import apply_vjp
from autograd.graph.mixin import NodeMixin
from autograd.graph.node import get_sequence_number
from autograd.graph.value import Value
from autograd.ops.elementwise import add, mul
from autograd.ops.linalg import compute_dot_cotangents, scalar_dot


def run_scalar_backward(root: Value, seed: float) -> None:
    """Run the backward pass from `root`. Fall back to the general pass where it is needed."""
    if not (get_current_mode().is_eager and _try_float_pass(root, seed)):
        NodeMixin._run_backward(root, seed)


def _try_float_pass(root: Value, seed: float) -> bool:
    """Run the pass and return True, or return False with every gradient unchanged."""
    nodes: list[Value] = []
    previous_gradients: list[float | None] = []
    is_complete = False
    with GRADIENT_LOCK:  # The nodes hold partial sums, so other threads must wait.
        try:
            if _collect_nodes(root, nodes, previous_gradients):
                root.grad_payload = seed
                is_complete = _apply_vjps(sorted(nodes, key=get_sequence_number, reverse=True))
        finally:
            for node, gradient in zip(nodes, previous_gradients):  # noqa: B905
                if not is_complete:
                    node.grad_payload = gradient
                elif gradient is not None and node.operation is None:
                    node.grad_payload += gradient
    return is_complete


def _collect_nodes(root: Value, nodes: list[Value], previous_gradients: list[float | None]) -> bool:
    """Fill `nodes` with the tracked ancestors of `root`, and save and zero their gradients.

    Return False if one of them was computed from a tensor.
    """
    zero = float("0")  # A new object, so holding it marks a node as visited in this pass.
    # A layer's neurons share a sample, and keep their weights, so most add no new parent.
    weights: set[Value] = set()
    sample = None
    parents: tuple[Value, ...]
    nodes.append(root)
    previous_gradients.append(root.grad_payload)
    for node in nodes:  # The list grows during the loop.
        op = node.operation
        if op is None:
            continue
        if not op.is_elementwise:
            return False
        left, right = node._left, node._right
        if right is None:
            parents = (left,)
        elif type(left) is not tuple:
            parents = left, right
        elif right is sample and weights.issuperset(left):
            continue
        else:
            parents, sample = left + right, right
            weights.update(left)
        for parent in parents:
            if parent.grad_payload is not zero and parent.requires_grad:
                nodes.append(parent)
                previous_gradients.append(parent.grad_payload)
                parent.grad_payload = zero
    return True


def _apply_vjps(reverse_order: list[Value]) -> bool:
    """Accumulate the cotangents. Return False at a NaN, which a mask may remove."""
    vjps: tuple[Numeric, ...]
    for node in reverse_order:
        g, op = node.grad_payload, node.operation
        if g != g:
            return False
        if op is None:
            continue
        # A finite product has finite factors, so the inputs of an inactive neuron get exactly zero.
        if (
            g == 0.0
            and (op is add or op is mul or op is scalar_dot)
            and isfinite(node.saved_output)
        ):
            continue
        left, right, vjps = node._left, node._right, op.vjps
        try:
            if right is None:
                if left.requires_grad:
                    left.grad_payload += vjps[0](g, node.saved_output, node._left_input)
                continue
            x, y = node._left_input, node._right_input
            if type(left) is tuple:
                if op is scalar_dot:
                    for parent, cotangent in zip(left + right, compute_dot_cotangents(g, y + x)):  # noqa: B905
                        if parent.requires_grad:
                            parent.grad_payload += cotangent
                    continue
            elif vjps and vjps[1] is not None:
                (left_vjp, right_vjp), out = vjps, node.saved_output
                # Both cotangents are computed first, so that an error leaves neither added.
                left_cotangent = left_vjp(g, out, x, y) if left.requires_grad else None
                if right.requires_grad:
                    right.grad_payload += right_vjp(g, out, x, y)
                if left_cotangent is not None:
                    left.grad_payload += left_cotangent
                continue
        except ZeroDivisionError, OverflowError:
            pass  # `apply_vjp` repeats the call with NumPy's scalars, which return inf or NaN.
        inputs = node.saved_inputs
        for index, parent in enumerate(node.parents):
            if parent.requires_grad:
                cotangent = apply_vjp(op, index, g, node.saved_output, inputs, NO_PARAMS)
                parent.grad_payload += 0.0 if cotangent is None else float(cotangent)
    return True
