"""What an operation can be applied to, and how other values are converted to that."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import numpy.typing as npt

from autograd.core.arrays import FLOAT32, FLOATS, NUMBERS, DType, Numeric, Shape, to_float_array

# What a user may pass as an operand.
type ArrayLike = npt.ArrayLike | Operand | Sequence[ArrayLike]
type Param = Any  # An axis, a shape, a dtype, an index key, ...
type Params = Mapping[str, Param]

NO_PARAMS: Params = frozendict()
# Subclasses are excluded: np.matrix and masked arrays would change what the kernels compute.
NUMPY_TYPES = frozenset({np.ndarray, np.float64, np.float32, np.bool_})


class Operand:
    """A value that handles the operations applied to it: a node, a tracer or a masked cotangent."""

    __slots__ = ()
    is_node: ClassVar[bool] = False
    # The operand with the highest level handles a call: a masked cotangent, then a node, then the
    # tracer of the innermost trace.
    level: int

    @property
    def shape(self) -> Shape:
        """The size of each axis."""
        raise NotImplementedError

    @property
    def dtype(self) -> DType:
        """The NumPy type of the elements."""
        raise NotImplementedError

    @property
    def is_weak_scalar(self) -> bool:
        """Whether it represents a Python float, rather than an array."""
        raise NotImplementedError

    # `op` is an `Operation`. That class imports this module, so overrides name the type.
    def apply_operation(self, op: Any, args: Sequence[Numeric], params: Params) -> Numeric:
        """Return the result of `op(*args, **params)`, where `args` contains `self`."""
        raise NotImplementedError


def is_weak_scalar(x: object) -> bool:
    """Return whether `x` is a Python float or represents one. These never promote float32."""
    return type(x) is float or (isinstance(x, Operand) and x.is_weak_scalar)


def zeros_like(x: Numeric) -> Numeric:
    """Return a float or an array of zeros, with the shape and dtype of the operand `x`."""
    return 0.0 if is_weak_scalar(x) else np.zeros(x.shape, x.dtype)


def ones_like(x: Numeric) -> Numeric:
    """Return a float or an array of ones, with the shape and dtype of the operand `x`."""
    if is_weak_scalar(x):
        return 1.0
    shape = x.shape
    return np.ones(shape, x.dtype) if shape else np.array(1, x.dtype)


def as_operand(x: object) -> Numeric:
    """Convert `x` to a float or a float array. A node or a tracer is returned unchanged."""
    if isinstance(x, Operand) or (type(x) is np.ndarray and x.dtype in FLOATS):
        return x
    if isinstance(x, NUMBERS):
        return float(x)
    try:
        return to_float_array(x)
    except TypeError, RuntimeError:
        if isinstance(x, list | tuple):  # It may hold nodes, to which NumPy dispatches `stack`.
            return np.stack([as_operand(item) for item in x])
        raise


def convert_operands(args: Sequence[object]) -> list[Numeric]:
    """Apply `as_operand` to the arguments of one call, with NumPy's dtype promotion."""
    dtypes = [
        arg.dtype
        for arg in args
        if isinstance(arg, (np.ndarray, Operand)) and not is_weak_scalar(arg)
    ]
    # As in NumPy, masks and small integers do not promote float32.
    if dtypes and np.result_type(*dtypes) == FLOAT32:
        return [
            to_float_array(x, FLOAT32) if isinstance(x, np.ndarray) else as_operand(x) for x in args
        ]
    return [as_operand(x) for x in args]
