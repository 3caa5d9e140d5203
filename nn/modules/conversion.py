"""Converts a layer's input to a node."""

import numpy as np

import autograd as ag
from autograd import Node, Tensor
from autograd.core.arrays import to_float_array
from autograd.core.mode import get_current_mode
from autograd.core.operands import ArrayLike, Operand, as_operand
from autograd.graph.fast_paths.tensors import make_tensor
from autograd.graph.node import make_leaf
from nn.data.tabular import read_numbers


def to_input_node(x: ArrayLike, dtype: np.dtype) -> Node:
    """Return `x` unchanged if it is a node, and otherwise as a constant of `dtype`."""
    mode = get_current_mode()
    if type(x) is np.ndarray and x.dtype == dtype and not mode.trace_level:
        # The graph needs a copy, since the caller may overwrite the array before `backward`.
        return make_tensor(x.copy() if mode.grad_enabled else x, mode.scope)
    if isinstance(x, list | tuple):
        return to_input_node(as_operand(x), dtype)
    if isinstance(x, Node):
        return x
    if isinstance(x, Operand):
        payload = x if x.dtype == dtype else ag.astype(x, dtype)
    else:
        payload = to_float_array(read_numbers(x, "the input"), dtype)
    constant: Tensor = make_leaf(payload, None, False)
    return constant
