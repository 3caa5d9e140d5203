"""The types of the records that `fit` stores on a model."""

from dataclasses import dataclass, field
from typing import Literal

from autograd.core.arrays import Array
from autograd.core.stored_names import Picklable

# The meaning of a model's outputs, which follows from the loss that it was trained with.
type OutputKind = Literal["logits", "probabilities", "margins", "values"]


@dataclass(repr=False)
class History(Picklable):
    """The results of one call of `fit`.

    Attributes:
        loss: Each epoch's mean training loss.
        val_loss: The validation loss after each epoch, if there is validation data.
        compiled: Whether every epoch ran compiled.
        path: With `record`, all parameters as one vector, initially and at each record.
        gradient_norms: With `record`, each layer's gradient norm at each record, by layer name.
    """

    loss: list[float] = field(default_factory=list)
    val_loss: list[float] = field(default_factory=list)
    compiled: bool = False
    path: list[Array] = field(default_factory=list)
    gradient_norms: dict[str, list[float]] = field(default_factory=dict)

    def __repr__(self) -> str:
        curves = {"loss": self.loss, "val_loss": self.val_loss}
        latest = "".join(f", {name}={curve[-1]:.4g}" for name, curve in curves.items() if curve)
        return f"History(epochs={len(self.loss)}{latest}, compiled={self.compiled})"
