"""Classifies the built-in losses by the kind of prediction that they take."""

from functools import partial

from nn.core.fit_records import OutputKind
from nn.core.provenance import is_built_in
from nn.losses.binary import binary_cross_entropy, binary_cross_entropy_with_logits, hinge_loss
from nn.losses.multiclass import cross_entropy
from nn.losses.regression import huber_loss, l1_loss, mse_loss

LOGIT_LOSSES = (cross_entropy, binary_cross_entropy_with_logits)
_LOSSES_BY_KIND: dict[OutputKind, tuple[object, ...]] = {
    "logits": LOGIT_LOSSES,
    "probabilities": (binary_cross_entropy,),
    "margins": (hinge_loss,),
    "values": (mse_loss, l1_loss, huber_loss),
}
BUILT_IN_LOSSES = tuple(loss for losses in _LOSSES_BY_KIND.values() for loss in losses)


def unwrap_loss(loss: object) -> object:
    """Return the function inside any `partial`s. A user's subclass of `partial` is opaque."""
    while isinstance(loss, partial) and (type(loss) is partial or is_built_in(loss)):
        loss = loss.func
    return loss


def get_output_kind(loss: object) -> OutputKind | None:
    """Return the kind of prediction that `loss` takes, or None for a user-defined loss."""
    loss = unwrap_loss(loss)
    return next((kind for kind, losses in _LOSSES_BY_KIND.items() if loss in losses), None)
