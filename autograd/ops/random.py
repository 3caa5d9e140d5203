"""Random numbers that are a pure function of (key, counter, element index).

With no hidden state, eager and compiled code generate the same numbers, and a saved run can resume.
"""

import math

import numpy as np

from autograd.core.array_type import ArrayType
from autograd.core.arrays import Array, DType, Numeric, Shape
from autograd.core.operation import define

_UINT32_MASK = 0xFFFFFFFF
RANDOM_BITS = 24  # As many as a float32 holds.


def _hash_uint32(x: Numeric) -> Numeric:
    """Scramble 32 bits. The constants are those of Chris Wellons's lowbias32 hash."""
    x = ((x ^ (x >> 16)) * 0x7FEB352D) & _UINT32_MASK
    x = ((x ^ (x >> 15)) * 0x846CA68B) & _UINT32_MASK
    return x ^ (x >> 16)


def generate_random_bits(key: Numeric, count: Numeric, position: Numeric) -> Numeric:
    """Return `RANDOM_BITS` random bits for element `position` of sample number `count`.

    The arguments may be Python integers, uint32 arrays or the compiler's registers.
    """
    return _hash_uint32(
        position * 0x9E3779B9 + _hash_uint32(_hash_uint32(count & _UINT32_MASK) ^ key)
    ) >> (32 - RANDOM_BITS)


def _generate_uniform(key: float, count: float, shape: Shape, dtype: DType) -> Array:
    bits = generate_random_bits(int(key), int(count), np.arange(math.prod(shape), dtype=np.uint32))
    samples: Array = bits.astype(dtype) * 2.0**-RANDOM_BITS
    return samples.reshape(shape)


uniform = define(
    "uniform",
    _generate_uniform,
    infer_type=lambda key, count, shape, dtype: ArrayType(shape, np.dtype(dtype)),
)
