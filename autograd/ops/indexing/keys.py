"""Index keys: the tuple between the brackets of `x[...]`, in the form that a graph stores."""

import operator
from collections.abc import Sequence
from enum import Enum
from types import EllipsisType
from typing import Any

import numpy as np

from autograd.core.arrays import Array
from autograd.core.operands import ArrayLike

# Each entry is an int, a slice, None, Ellipsis, an array or a `KeyPlaceholder`.
type Key = tuple[Any, ...]
_BOUND_TYPES = (int, type(None))


class KeyPlaceholder(Enum):
    """The entry of a key for an index array that is an operand, such as a traced one."""

    OPERAND = 0


def as_integer_indices(index: ArrayLike) -> Array:
    """Return `index` as an integer array. Raise IndexError if an element has a fractional part."""
    array = np.asarray(index)
    with np.errstate(invalid="ignore"):
        integers = array.astype(np.intp)
    if (is_fractional := integers != array).any():
        raise IndexError(f"indices must be whole numbers, not {array[is_fractional].flat[0]}")
    return integers


def fill_placeholders(key: Key, indices: Sequence[ArrayLike]) -> Key:
    """Return `key` with its placeholders replaced by `indices`, in order."""
    if not indices:
        return key
    remaining = iter(indices)
    return tuple(
        as_integer_indices(next(remaining)) if k is KeyPlaceholder.OPERAND else k for k in key
    )


def is_basic_key(key: Key) -> bool:
    """Return whether `key` holds no array, so that it selects a view."""
    return all(entry is None or entry is Ellipsis or type(entry) in (int, slice) for entry in key)


def is_gather_key(key: Key) -> bool:
    """Return whether `key` is index operands for the leading axes, and nothing else."""
    return bool(key) and all(entry is KeyPlaceholder.OPERAND for entry in key)


def has_python_bounds(span: slice) -> bool:
    """Return whether each bound of `span` is a Python int or None, and so is immutable."""
    return (
        type(span.start) in _BOUND_TYPES
        and type(span.stop) in _BOUND_TYPES
        and type(span.step) in _BOUND_TYPES
    )


def copy_key_entry(entry: object) -> int | slice | EllipsisType | Array | None:
    """Return one entry of a key, in a form that the caller cannot mutate afterwards."""
    if entry is None or entry is Ellipsis or type(entry) is int:
        return entry
    if type(entry) is slice:
        if has_python_bounds(entry):
            return entry
        bounds = entry.start, entry.stop, entry.step
        return slice(*[None if bound is None else operator.index(bound) for bound in bounds])
    if isinstance(entry, np.integer):
        return int(entry)
    array = np.array(entry)
    if array.dtype.kind in "iu" or (array.size == 0 and array.dtype.kind != "b"):
        return array.astype(np.intp, copy=False)
    return array
