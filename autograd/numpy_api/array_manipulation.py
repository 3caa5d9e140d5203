"""NumPy functions that select, repeat or rearrange elements, composed of indexing and views.

Optional parameters have NumPy's names, since `dispatch` passes them by name.
"""

import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import numpy.typing as npt
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from autograd.core.arrays import Array, Numeric, get_shape
from autograd.core.operands import ArrayLike, Operand, as_operand
from autograd.ops import elementwise as ew
from autograd.ops import shapes
from autograd.ops.indexing import as_integer_indices, index
from autograd.ops.signatures import Axes, preserve_operand_type
from autograd.ops.sorting import argsort

_PAD_MODES = ("constant", "edge", "reflect", "symmetric", "wrap")


def ensure_ndim(x: ArrayLike, ndim: int) -> Numeric:
    """Return `x` with leading axes of size 1 added, until it has at least `ndim` axes."""
    x = as_operand(x)
    missing_ndim = ndim - len(get_shape(x))
    return shapes.reshape(x, (1,) * missing_ndim + get_shape(x)) if missing_ndim > 0 else x


def hstack(arrays: Iterable[ArrayLike]) -> Numeric:
    """Join `arrays` along axis 1, or along axis 0 if they are vectors."""
    parts = [ensure_ndim(part, 1) for part in arrays]
    return shapes.concatenate(parts, 0 if parts[0].ndim == 1 else 1)


def vstack(arrays: Iterable[ArrayLike]) -> Numeric:
    """Join `arrays` along axis 0. A vector becomes a row."""
    return shapes.concatenate([ensure_ndim(part, 2) for part in arrays])


def column_stack(arrays: Iterable[ArrayLike]) -> Numeric:
    """Join `arrays` along axis 1. A vector becomes a column."""
    parts = [ensure_ndim(part, 1) for part in arrays]
    return shapes.concatenate([part[:, None] if part.ndim == 1 else part for part in parts], 1)


def moveaxis(x: Operand, source: int | Sequence[int], destination: int | Sequence[int]) -> Numeric:
    """Return `x` with the axes `source` moved to the positions `destination`."""
    # On an empty array whose axis i has size i, the result's shape is the permutation.
    probe = np.empty(range(len(x.shape)))
    return shapes.transpose(x, np.moveaxis(probe, source, destination).shape)


def flip(x: Operand, axis: Axes = None) -> Numeric:
    """Return `x` reversed along `axis`, or along all axes."""
    all_axes = range(len(x.shape))
    axes = normalize_axis_tuple(all_axes if axis is None else axis, len(all_axes))
    return index(x, tuple(slice(None, None, -1 if i in axes else 1) for i in all_axes))


def _make_flat_indices(x: ArrayLike) -> Array:
    if not isinstance(x, Operand):
        raise TypeError("only the first argument of this NumPy function can be a node")
    return np.arange(math.prod(x.shape)).reshape(x.shape)


def apply_as_gather(
    function: Callable[..., Array | list[Array]], x: ArrayLike, *args: object
) -> Numeric:
    """Return `function(x, *args)`, for a NumPy function that only selects elements of `x`.

    It runs on the flat indices of the elements, and its result then indexes `x`.
    """
    indices, elements = function(_make_flat_indices(x), *args), shapes.ravel(x)
    return [elements[part] for part in indices] if isinstance(indices, list) else elements[indices]


def _apply_as_padded_gather(function: Callable[..., Array], x: Operand, *args: object) -> Numeric:
    """As `apply_as_gather`, for a function that also inserts zeros. Index 0 reads a zero."""
    indices = function(_make_flat_indices(x) + 1, *args)
    return shapes.concatenate([np.zeros(1, x.dtype), shapes.ravel(x)])[indices]


def diag(x: Operand, k: int = 0) -> Numeric:
    """Return diagonal `k` of the matrix `x`, or a matrix with the vector `x` on that diagonal."""
    return _apply_as_padded_gather(np.diag, x, k)


def pad(x: Operand, pad_width: npt.ArrayLike, mode: str = "constant") -> Numeric:
    """Return `x` padded by `pad_width` with zeros, or with its own elements as `mode` says."""
    if mode not in _PAD_MODES:
        raise TypeError(
            f"numpy.pad with mode={mode!r} is not supported on nodes: use one of {_PAD_MODES}"
        )
    return _apply_as_padded_gather(np.pad, x, pad_width, mode)


def mask_triangle(function: Callable[[Array, int], Array], x: Operand, k: int) -> Numeric:
    """Return `function(x, k)`, where `function` is `np.tril` or `np.triu`."""
    return ew.apply_mask(x, function(np.ones(x.shape, bool), k))


@preserve_operand_type
def diagonal(x: ArrayLike, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Numeric:
    """Return a diagonal of `x`, along the last axis of the result.

    Args:
        x: The input, with at least two axes.
        offset: The diagonal's distance above the main one, or below it if negative.
        axis1, axis2: The axes of the rows and of the columns.
    """
    return apply_as_gather(np.diagonal, x, offset, axis1, axis2)


def repeat(x: ArrayLike, repeats: npt.ArrayLike, axis: int | None = None) -> Numeric:
    """Repeat each element of `x` `repeats` times along `axis`. None flattens `x` first."""
    return apply_as_gather(np.repeat, x, repeats, axis)


def _convert_indices(indices: Numeric) -> Numeric:
    """Return an integer array or a tracer. Booleans count as 0 and 1, and not as a mask."""
    if getattr(indices, "is_node", False):
        indices = indices.get_untracked_payload("using it as an index")
        if not isinstance(indices, Operand):
            return as_integer_indices(indices)
    if not isinstance(indices, Operand):
        indices = np.asarray(indices)
    return indices * 1 if indices.dtype.kind == "b" else indices


@preserve_operand_type
def take(x: ArrayLike, indices: ArrayLike, axis: int | None = None) -> Numeric:
    """Return the elements of `x` at `indices` along `axis`.

    Args:
        x: The input.
        indices: Integers, or a node that holds integers and requires no gradient.
        axis: The axis to index. None flattens `x` first.
    """
    if axis is None:
        x, axis = shapes.ravel(x), 0
    x = as_operand(x)
    leading_slices = (slice(None),) * normalize_axis_index(axis, len(get_shape(x)))
    return index(x, (*leading_slices, _convert_indices(indices)))


def take_along_axis(x: Operand | Array, indices: Operand | Array, axis: int | None = -1) -> Numeric:
    """Index each 1-D slice of `x` along `axis` by the matching slice of `indices`."""
    if axis is None:
        x, axis = shapes.ravel(x), 0
    ndim, index_ndim = len(x.shape), len(get_shape(indices))
    if index_ndim != ndim:
        raise ValueError(f"take_along_axis expected indices with {ndim} axes, got {index_ndim}")
    key = list(np.indices(x.shape, sparse=True))
    key[normalize_axis_index(axis, ndim)] = _convert_indices(indices)
    return index(x, tuple(key))


def sort(x: Operand, axis: int | None = -1) -> Numeric:
    """Return `x` sorted along `axis`. The sort is stable, which decides the gradient of ties."""
    return take_along_axis(x, argsort(x, axis=axis), axis)
