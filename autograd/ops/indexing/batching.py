"""Rewrites an index key for one example into a key for a whole batch."""

from collections.abc import Sequence

import numpy as np
from numpy import ndarray

from autograd.core.arrays import Numeric, Shape, get_shape
from autograd.ops.indexing.keys import Key, KeyPlaceholder
from autograd.ops.shapes import pad_rank, transpose_operation


def batch_key(
    key: Key,
    shape: Shape,
    indices: Sequence[Numeric],
    is_batched: Sequence[bool],
    batch_size: int | None,
) -> tuple[Key, list[Numeric], Shape]:
    """Return the key and index operands that apply `key` to every example of this `shape`.

    `batch_size` is None if the indexed array is shared. The last result is the permutation of the
    selection's axes that puts the batch axis first, and then each example's axes in their order.
    """
    remaining = iter(zip(indices, is_batched, strict=True))
    advanced_positions: list[int] = []
    index_shapes, leading_ndim = [], 0
    indexed_ndim = sum(
        entry.ndim if isinstance(entry, ndarray) and entry.dtype.kind == "b" else 1
        for entry in key
        if entry is not None and entry is not Ellipsis
    )
    for position, entry in enumerate(key):
        if entry is KeyPlaceholder.OPERAND:
            index, has_batch_axis = next(remaining)
            index_shapes.append(get_shape(index)[has_batch_axis:])
        elif isinstance(entry, ndarray):
            index_shapes.append((0,) if entry.dtype.kind == "b" else entry.shape)
        if entry is None or entry is Ellipsis or type(entry) is slice:
            width = len(shape) - indexed_ndim if entry is Ellipsis else 1
            leading_ndim += 0 if advanced_positions else width
        else:
            advanced_positions.append(position)
    if not index_shapes:
        return (slice(None), *key), [], ()
    # NumPy keeps the axes of adjacent index arrays in position, and otherwise puts them first.
    is_adjacent = advanced_positions[-1] - advanced_positions[0] < len(advanced_positions)
    preceding_ndim, index_ndim = leading_ndim * is_adjacent, max(map(len, index_shapes))
    if not any(is_batched):
        order = () if is_adjacent else (index_ndim, *range(index_ndim))
        return (slice(None), *key), list(indices), order
    pairs = zip(indices, is_batched, strict=True)
    padded = [
        pad_rank(index, index_ndim) if has_batch_axis else index for index, has_batch_axis in pairs
    ]
    if batch_size is None:
        return key, padded, (preceding_ndim, *range(preceding_ndim))
    example_indices = np.arange(batch_size).reshape(-1, *[1] * index_ndim)
    order = (0, *range(index_ndim + 1, index_ndim + 1 + preceding_ndim), *range(1, index_ndim + 1))
    return (KeyPlaceholder.OPERAND, *key), [example_indices, *padded], order


def permute_leading_axes(x: Numeric, order: Sequence[int]) -> Numeric:
    """Return `x` with its first `len(order)` axes permuted by `order`."""
    axes = (*order, *range(len(order), x.ndim))
    return x if axes == tuple(range(x.ndim)) else transpose_operation.bind(x, axes=axes)
