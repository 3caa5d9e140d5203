"""Gradient clipping, with PyTorch's names and arithmetic."""

from collections.abc import Iterable

import autograd as ag
from autograd import Node
from autograd.ops.shapes import to_weak_scalar
from nn.core.arguments import check_positive
from nn.optim.optimizer import list_unique_leaves


def compute_gradient_norm(parameters: Iterable[Node]) -> float:
    """Return the L2 norm of the concatenated gradients of `parameters`."""
    total = 0.0
    for parameter in parameters:
        g = parameter.get_grad_payload()
        # In float64, so that the square of an exploding float32 gradient does not overflow.
        total += g * g if parameter.is_weak_scalar else ag.sum(ag.astype(g, "float64") ** 2.0)
    norm: float = ag.sqrt(to_weak_scalar(total))
    return norm


def _select_with_gradients(parameters: Node | Iterable[Node]) -> list[Node]:
    return [p for p in list_unique_leaves(parameters) if p.requires_grad and p.has_grad]


def clip_grad_norm_(parameters: Node | Iterable[Node], max_norm: float) -> float:
    """Scale the gradients in place, so that their joint L2 norm is at most `max_norm`.

    Args:
        parameters: Leaf nodes. Those that are frozen or have no gradient are skipped.
        max_norm: The maximum norm, which must be positive.

    Returns:
        The norm before clipping.
    """
    max_norm = check_positive(max_norm, "max_norm")
    selected = _select_with_gradients(parameters)
    norm = compute_gradient_norm(selected)
    scale = ag.minimum(max_norm / (norm + 1e-6), 1.0)
    for parameter in selected:
        parameter.get_state().grad_payload = parameter.get_grad_payload() * scale
    return norm


def clip_grad_value_(parameters: Node | Iterable[Node], clip_value: float) -> None:
    """Clamp each element of each gradient in place to `[-clip_value, clip_value]`.

    Args:
        parameters: Leaf nodes. Those that are frozen or have no gradient are skipped.
        clip_value: The maximum magnitude, which must be positive.
    """
    clip_value = check_positive(clip_value, "clip_value")
    for parameter in _select_with_gradients(parameters):
        parameter.get_state().grad_payload = ag.clip(
            parameter.get_grad_payload(), -clip_value, clip_value
        )
