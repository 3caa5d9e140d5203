"""The type of a value in a trace, and the type rules that many operations share."""

import math
from functools import lru_cache
from typing import NamedTuple, Protocol

import numpy as np

from autograd.core.arrays import BOOL, FLOAT32, FLOAT64, Array, DType, Shape


class ArrayType(NamedTuple):
    """A shape and a dtype. A weak scalar is a Python float or bool: it never promotes float32."""

    shape: Shape
    dtype: DType
    is_weak_scalar: bool = False

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    def __str__(self) -> str:
        return f"{self.dtype}{list(self.shape)}"


WEAK_FLOAT, WEAK_BOOL = ArrayType((), FLOAT64, True), ArrayType((), BOOL, True)
SCALAR_FLOAT = ArrayType((), FLOAT64)
# An operation with several results has this type, and `get_result` reads each of them.
MULTI_RESULT = ArrayType((), np.dtype(object))


class Shaped(Protocol):
    """An array, a node or a tracer."""

    @property
    def shape(self) -> Shape: ...

    @property
    def dtype(self) -> DType: ...


def get_type(value: float | Shaped) -> ArrayType:
    """Return the type of `value`: a Python scalar, an array, a node or a tracer."""
    if not hasattr(value, "dtype") and isinstance(value, float | int):
        return WEAK_BOOL if type(value) is bool else WEAK_FLOAT
    return ArrayType(value.shape, value.dtype, getattr(value, "is_weak_scalar", False))  # type: ignore[union-attr]


def promote_dtypes(*types: ArrayType) -> DType:
    """Return NumPy's result dtype for operands of `types`."""
    return np.result_type(*[t.dtype.type().item() if t.is_weak_scalar else t.dtype for t in types])


@lru_cache(1024)
def promote_to_float(*types: ArrayType) -> DType:
    """Return the dtype, float32 or float64, of a differentiable operation on `types`."""
    return FLOAT32 if types and promote_dtypes(*types) == FLOAT32 else FLOAT64


@lru_cache(1024)
def make_zeros(array_type: ArrayType) -> float | Array:
    """Return a read-only zero of `array_type`. It takes no memory, whatever its shape."""
    zero = array_type.dtype.type(0)
    if array_type.is_weak_scalar:
        scalar: float = zero.item()
        return scalar
    return np.broadcast_to(zero, array_type.shape) if array_type.shape else zero


def make_ones(array_type: ArrayType) -> float | Array:
    """Return ones of `array_type`, for use as a dummy operand."""
    one = np.ones(array_type.shape, array_type.dtype)[()]
    return one.item() if array_type.is_weak_scalar else one


def make_placeholder(shape: Shape) -> Array:
    """Return an array of `shape` that takes no memory, for NumPy to infer and check shapes."""
    return np.broadcast_to(np.False_, shape)


def keep_type(x: ArrayType, **params: object) -> ArrayType:
    """Return the shape and dtype of `x`: the type rule of an operation that changes neither."""
    return ArrayType(x.shape, x.dtype)
