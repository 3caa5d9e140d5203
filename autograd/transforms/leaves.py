"""The leaves that `vmap` and `scan` slice and stack. Integer arrays and masks keep their dtype."""

from collections.abc import Sequence

import numpy as np

from autograd.core.arrays import Numeric, as_real_array
from autograd.core.operands import Operand, as_operand
from autograd.graph.node import Node
from autograd.ops.shapes import stack


def to_array_leaf(value: object, name: str) -> Numeric:
    """Return `value` as an array, a node or a tracer. `name` identifies it in an error."""
    if isinstance(value, Operand):
        return value
    try:
        array = as_real_array(value)
    except (TypeError, ValueError) as error:
        raise type(error)(f"{name}: {error}") from None
    # A view, so that a result that is this array is recognised as shared.
    return (array if array.dtype.kind in "iub" else as_operand(array))[()]


def stack_leaves(leaves: Sequence[Numeric]) -> Numeric:
    """Stack the values of one leaf along a new first axis. `None` stays `None`."""
    if leaves[0] is None:
        return None
    if any(isinstance(leaf, Node) for leaf in leaves):
        return stack(leaves)
    return np.stack(leaves)
