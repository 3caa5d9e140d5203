"""The symbols and annotations of operations in pictures."""

import numpy as np

from autograd import Node
from autograd.core.operation import Operation
from autograd.ops import elementwise as ew
from autograd.ops import indexing, linalg, shapes
from autograd.ops.integers import INTEGER_OPERATIONS
from visualize.core import operations
from visualize.core.text import format_shape, sanitize_label

_SYMBOLS = {
    ew.add: "+",
    ew.sub: "−",
    ew.mul: "×",
    ew.div: "÷",
    ew.power: "**",
    ew.neg: "−",
    linalg.matmul: "@",
    operations.binary_cross_entropy: "BCE",
    operations.binary_cross_entropy_with_logits: "sigmoid + BCE",
    INTEGER_OPERATIONS[np.add]: "+",
    INTEGER_OPERATIONS[np.subtract]: "−",
    INTEGER_OPERATIONS[np.multiply]: "×",
    INTEGER_OPERATIONS[np.floor_divide]: "//",
    INTEGER_OPERATIONS[np.remainder]: "%",
    INTEGER_OPERATIONS[np.power]: "**",
    INTEGER_OPERATIONS[np.negative]: "−",
}
# The operands of these may be drawn in any order. Shapes identify those of `affine`.
_UNORDERED_OPERATIONS = {ew.add, ew.mul, ew.maximum, ew.minimum, linalg.affine, linalg.scalar_dot}


def format_index_entry(entry: object, max_elements: int = 3) -> str:
    """Format one `entry` of an index tuple. An array over `max_elements` is abbreviated."""
    if isinstance(entry, slice):
        bounds = [entry.start, entry.stop] + [entry.step] * (entry.step is not None)
        return ":".join("" if bound is None else str(bound) for bound in bounds)
    if isinstance(entry, np.ndarray):
        if entry.size <= max_elements:
            return str(entry.tolist())
        return "mask" if entry.dtype == bool else "indices"
    return "..." if entry is Ellipsis else str(entry)


def is_neuron(node: Node) -> bool:
    """Return whether `node` is a dot product whose last pair is a bias parameter and a 1."""
    if node.operation is not linalg.scalar_dot:
        return False
    factors = node.parents
    last_factor, bias = factors[-1], factors[len(factors) // 2 - 1]
    return (
        bias.is_parameter
        and not (last_factor.requires_grad or last_factor.label)
        and last_factor.payload == 1
    )


def format_node_symbol(node: Node) -> str:
    """Return the text inside the circle of `node`."""
    if is_neuron(node):
        return "w·x+b"
    if node.operation is indexing.index_operation:
        return sanitize_label(f"[{', '.join(map(format_index_entry, node.params['key']))}]", 18)
    return format_operation_symbol(node.operation) if node.operation else ""


def format_operation_symbol(op: Operation) -> str:
    """Return the mathematical symbol of `op`, or its name if it has none."""
    return _SYMBOLS.get(op) or sanitize_label(op.name)


def is_ordered(op: Operation | None) -> bool:
    """Return whether the operands of `op` must be drawn in their order."""
    return op not in _UNORDERED_OPERATIONS


def describe_broadcast(node: Node, operand_index: int) -> str:
    """Return the axes that the gradient of an operand of `node` is summed over, or ""."""
    op, result_shape = node.operation, node.shape
    assert op is not None
    if not result_shape:
        return ""
    operand_shape = np.shape(node.saved_inputs[operand_index])
    is_bias = op is linalg.affine and operand_index == 2
    if op is linalg.matmul:  # Only the batch axes broadcast.
        result_shape, operand_shape = result_shape[:-2], operand_shape[:-2]
    elif not (op.is_elementwise or op is shapes.broadcast_operation or is_bias):
        return ""
    padded_shape = (1,) * (len(result_shape) - len(operand_shape)) + operand_shape
    axes = [
        axis for axis, (a, b) in enumerate(zip(padded_shape, result_shape, strict=False)) if a != b
    ]
    if not axes or len(operand_shape) > len(result_shape):
        return ""
    if len(axes) == len(result_shape) and op is not linalg.matmul:
        return f"Σ over {format_shape(result_shape) if len(axes) > 1 else f'all {result_shape[0]}'}"
    return f"Σ axis {axes[0]}" if len(axes) == 1 else f"Σ axes {','.join(map(str, axes))}"
