"""The `Dropout` layer."""

from autograd.core.arrays import FLOAT64, get_shape
from autograd.core.operands import ArrayLike, as_operand
from autograd.graph.random_stream import RandomStream
from nn.core.arguments import Seed, Setting, check_fraction
from nn.modules.module import Module


class Dropout(Module):
    """In training mode, zeroes random elements and scales the others by `1 / (1 - p)`.

    Args:
        p: The probability that an element is zeroed.
        seed: The seed of the masks.
    """

    p = Setting(check_fraction)

    def __init__(self, p: float = 0.5, *, seed: Seed = None) -> None:
        self.p = p
        self.stream = RandomStream(seed)

    def forward(self, x: ArrayLike) -> ArrayLike:
        """Return `x` with a new random mask applied, or unchanged in evaluation mode."""
        if not self.training or self.p == 0:
            return x
        x = as_operand(x)
        dtype = getattr(x, "dtype", FLOAT64)
        mask = self.stream.uniform(get_shape(x), dtype) >= self.p
        output: ArrayLike = x * (mask.astype(dtype) * (1 / (1 - self.p) if self.p < 1 else 0.0))
        return output

    def _get_signature(self) -> str | None:
        return "Identity()"  # Its behaviour in evaluation mode.
