"""The `Embedding` layer."""

import numpy as np
from numpy.typing import DTypeLike

import autograd as ag
from autograd import Node, Tensor
from autograd.core.arrays import Array
from autograd.core.operands import ArrayLike, Operand, as_operand
from autograd.ops.checks import require
from nn.core.arguments import Seed, check_positive_integer
from nn.modules.initialization import sample_normal_weights
from nn.modules.module import Module, Parameter


class Embedding(Module):
    """A lookup table of trainable vectors.

    Args:
        num_embeddings: The number of vectors.
        embedding_dim: The size of each vector.
        dtype: "float64" or "float32".
        seed: The seed of the initial vectors, which are standard normal.

    Attributes:
        weight: A `Parameter` of shape `(num_embeddings, embedding_dim)`.
    """

    nin = 0

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        *,
        dtype: DTypeLike = "float64",
        seed: Seed = None,
    ) -> None:
        row_count = check_positive_integer(num_embeddings, "num_embeddings")
        column_count = check_positive_integer(embedding_dim, "embedding_dim")
        weights = sample_normal_weights(row_count, column_count, seed)
        self.weight = Parameter(weights, "E", dtype=dtype)

    def forward(self, indices: ArrayLike) -> Tensor:
        """Return the vector for each of `indices`, along a new last axis.

        Raises:
            IndexError: An index is not an integer in `[0, num_embeddings)`. Floats are accepted.
        """
        rows = as_operand(indices)
        rows = rows.data if isinstance(rows, Node) else rows
        row_count = float(len(self.weight))
        is_valid = (rows >= 0.0) & (rows < row_count) & (rows == ag.floor(rows))
        require(is_valid, _make_index_error, rows, row_count)
        key = rows if isinstance(rows, Operand) else np.asarray(rows, np.intp)
        output: Tensor = self.weight[key]
        return output

    def _format_arguments(self) -> str:
        return ", ".join(map(str, self.weight.shape))


def _make_index_error(is_valid: Array, indices: Array | float, row_count: float) -> Exception:
    return IndexError(
        f"Embedding has rows 0 to {row_count - 1:.0f}, but got index "
        f"{np.asarray(indices)[~is_valid].flat[0]:.15g}: use zero-based integer indices, or "
        "increase num_embeddings"
    )
