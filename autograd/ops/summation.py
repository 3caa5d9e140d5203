"""Summation kernels whose rounding error does not grow with the length of a float32 axis."""

import math

import numpy as np
from numpy import ndarray

from autograd.core.arrays import FLOAT32, FLOAT64, Array, Shape

# The maximum number of float32 terms to add sequentially. Native loops have the same limit.
MAX_SEQUENTIAL_TERMS = 1024


def sum_array(x: Array, axes: Shape, keepdims: bool = False) -> Array:
    """Sum `x` along `axes`, with a float64 accumulator where a float32 one would drift."""
    total: Array
    if type(x) is ndarray and x.size > MAX_SEQUENTIAL_TERMS and x.dtype == FLOAT32:
        # NumPy sums pairwise only along contiguous memory, and sequentially otherwise.
        is_pairwise = x.flags.c_contiguous and all(axis >= x.ndim - len(axes) for axis in axes)
        if not is_pairwise and math.prod([x.shape[axis] for axis in axes]) > MAX_SEQUENTIAL_TERMS:
            total = np.add.reduce(x, axes, FLOAT64, keepdims=keepdims)
            return total.astype(FLOAT32)
    total = np.add.reduce(x, axes, keepdims=keepdims)
    return total


def accumulate_array(x: Array, axis: int) -> Array:
    """Return `np.cumsum(x, axis)`, with a float64 accumulator along a long float32 axis."""
    if x.dtype == FLOAT32 and x.shape[axis] > MAX_SEQUENTIAL_TERMS:
        return np.cumsum(x, axis, FLOAT64).astype(FLOAT32)
    return np.cumsum(x, axis)
