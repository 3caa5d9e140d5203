"""Declares an elementwise operation. Its category implies its type rule and its batching rule."""

import inspect
from typing import Unpack

import numpy as np

from autograd.core.operation import Operation, define
from autograd.core.traits import Category, Function, Traits

# The operation that NumPy dispatch calls for each ufunc.
UFUNC_OPERATIONS: dict[np.ufunc, Operation] = {}


def define_elementwise(
    name: str,
    float_kernel: Function,
    array_kernel: Function,
    *vjps: Function | None,
    ufunc: np.ufunc | None = None,
    **traits: Unpack[Traits],
) -> Operation:
    """Declare an elementwise operation, and return it.

    Args:
        name: The unique name that pictures show and pickles store.
        float_kernel: Computes the result from Python floats.
        array_kernel: Computes the result from arrays.
        *vjps: `vjp(g, out, *inputs)` for each input, or None if the input has no gradient.
        ufunc: The NumPy ufunc that dispatches to this operation. The default is `array_kernel`,
            if that is a ufunc or wraps one.
        **traits: The other traits. `category` is implied.
    """
    traits["category"] = Category.ELEMENTWISE
    op = define(name, array_kernel, *vjps, float_kernel=float_kernel, **traits)
    numpy_function = ufunc or inspect.unwrap(array_kernel)
    if isinstance(numpy_function, np.ufunc):
        UFUNC_OPERATIONS.setdefault(numpy_function, op)
    return op
