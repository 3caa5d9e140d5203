"""The `Flatten` layer."""

import math

import autograd as ag
from autograd.core.operands import ArrayLike, as_operand
from nn.modules.module import LayerOutput, Module


class Flatten(Module):
    """Flattens every axis except the first."""

    def forward(self, x: ArrayLike) -> LayerOutput:
        """Reshape `x` from `(N, d1, d2, ...)` to `(N, d1 * d2 * ...)`."""
        batch = as_operand(x)
        output: LayerOutput = ag.reshape(batch, (len(batch), math.prod(batch.shape[1:])))
        return output
