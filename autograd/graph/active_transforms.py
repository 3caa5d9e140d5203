"""Detects whether a running `grad`, `jvp` or other transform differentiates through a node."""

from contextvars import ContextVar

from autograd.core.mode import get_current_mode
from autograd.graph.node import Node, topological_order

# The inputs of the transforms whose functions are running in this thread.
ACTIVE_INPUTS: ContextVar[tuple[Node, ...]] = ContextVar("active_inputs", default=())


def is_being_differentiated(node: Node) -> bool:
    """Return whether `node` depends on an input of a transform that is running in this thread."""
    inputs = ACTIVE_INPUTS.get()
    if not (inputs and node.requires_grad and get_current_mode().grad_enabled) or node.is_parameter:
        return False
    return not set(inputs).isdisjoint(topological_order(node))


def reject_if_differentiated(node: object, action: str, advice: str) -> None:
    """Raise `TypeError`, with `advice`, if `action` would detach `node` from a transform."""
    if isinstance(node, Node) and is_being_differentiated(node):
        raise TypeError(
            f"{action} takes the numbers of a node that grad or another transform is "
            f"differentiating, so the derivative would be 0: {advice}"
        )
