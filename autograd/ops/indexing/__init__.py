"""Indexing, with every kind of key that NumPy accepts."""

from autograd.ops.indexing.gather_scatter import (
    SparseGradient,
    index,
    index_operation,
    scatter,
    scatter_operation,
    to_dense,
)
from autograd.ops.indexing.keys import (
    Key,
    KeyPlaceholder,
    as_integer_indices,
    is_basic_key,
    is_gather_key,
)

# fmt: off
__all__ = [
    "Key", "KeyPlaceholder", "SparseGradient", "as_integer_indices", "index", "index_operation",
    "is_basic_key", "is_gather_key", "scatter", "scatter_operation", "to_dense",
]
# fmt: on
