"""The operations of a scalar backward pass: each adds one edge's cotangent to a total."""

import numpy as np

from autograd.core.arrays import Numeric
from autograd.core.operation import Operation
from autograd.core.traits import Category, Function


def _add_masked(g: Numeric, cotangent: Numeric, total: Numeric) -> Numeric:
    is_structural_zero = (g == 0.0) & np.signbit(g)
    # Adding 0.0 turns an arithmetic -0.0 into 0.0.
    return np.where(is_structural_zero, total, total + (cotangent + 0.0))


def _add_product(g: Numeric, slope: Numeric, total: Numeric) -> Numeric:
    return _add_masked(g, g * slope, total)


def _add_scaled(g: Numeric, constant: Numeric, total: Numeric) -> Numeric:
    return np.where(constant == 0.0, total, _add_product(g, constant, total))


def _define_accumulation(name: str, kernel: Function) -> Operation:
    return Operation(
        name, lambda *args: float(kernel(*args)), kernel, category=Category.ELEMENTWISE
    )


# A scalar backward pass, with one instruction for each edge. Each returns `total` unchanged if `g`
# is -0.0, which `scalar_backward.py` uses for a structural zero.
ADD_MASKED = _define_accumulation("add_masked", _add_masked)
ADD_PRODUCT = _define_accumulation("add_product", _add_product)
ADD_SCALED = _define_accumulation("add_scaled", _add_scaled)
