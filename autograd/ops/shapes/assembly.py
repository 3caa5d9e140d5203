"""Operations that join several operands into one array."""

from collections.abc import Iterable, Sequence
from itertools import accumulate

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from autograd.core.array_type import ArrayType, make_placeholder
from autograd.core.arrays import Numeric, get_shape
from autograd.core.batching import BatchedCall
from autograd.core.operands import ArrayLike, as_operand
from autograd.core.operation import define
from autograd.core.traits import Category, Function
from autograd.ops.shapes.batching import batch_all
from autograd.ops.shapes.views import ravel


def index_axis(x: Numeric, axis: int, entry: int | slice) -> Numeric:
    """Return `x` indexed by `entry` along the non-negative `axis`."""
    return x[(slice(None),) * axis + (entry,)]


def _stack_arrays(*parts: Numeric, axis: int) -> Numeric:
    if axis == 0 and all(type(part) is np.float64 for part in parts):
        return np.array(parts)  # Many times faster than np.stack on a list of numbers.
    return np.stack(parts, axis)


def _infer_assembly_type(assemble: Function, parts: Sequence[ArrayType], axis: int) -> ArrayType:
    dtype = np.result_type(*{part.dtype for part in parts})
    if assemble is np.stack and len({part.shape for part in parts}) == 1:  # There may be thousands.
        shape = parts[0].shape
        return ArrayType((*shape[:axis], len(parts), *shape[axis:]), dtype)
    return ArrayType(assemble([make_placeholder(part.shape) for part in parts], axis).shape, dtype)


def _batch_assembly(call: BatchedCall, axis: int, **params: object) -> Numeric:
    return call.op.bind(*batch_all(call), axis=axis + 1, **params)


# fmt: off
concatenate_operation = define("concatenate",
    lambda *parts, axis, edges: np.concatenate(parts, axis),
    variadic_vjp=lambda i, g, out, parts, axis, edges:
        index_axis(g, axis, slice(edges[i], edges[i + 1])),
    infer_type=lambda *parts, axis, edges: _infer_assembly_type(np.concatenate, parts, axis),
    category=Category.ASSEMBLY, batch=_batch_assembly, accepts_integers=True)
stack_operation = define("stack", _stack_arrays,
    variadic_vjp=lambda i, g, out, parts, axis: index_axis(g, axis, i),
    infer_type=lambda *parts, axis: _infer_assembly_type(np.stack, parts, axis),
    category=Category.ASSEMBLY, batch=_batch_assembly, accepts_integers=True)
# fmt: on


def _convert_operands(arrays: Iterable[ArrayLike], function_name: str) -> list[Numeric]:
    parts = [as_operand(part) for part in arrays]
    if not parts:
        raise ValueError(f"{function_name} expected at least one array, got an empty sequence")
    return parts


def concatenate(arrays: Iterable[ArrayLike], axis: int | None = 0) -> Numeric:
    """Join `arrays` along an existing axis.

    Args:
        arrays: Tensors or arrays whose shapes differ only along `axis`.
        axis: The axis to join along. None flattens each operand first.

    Returns:
        A `Tensor` if any operand is a node, otherwise an array.
    """
    parts = _convert_operands(arrays, "concatenate")
    if axis is None:
        parts, axis = [ravel(part) for part in parts], 0
    shapes = [get_shape(part) for part in parts]
    if len({len(shape) for shape in shapes}) > 1 or not shapes[0]:
        raise ValueError(
            f"cannot concatenate shapes {sorted(set(shapes))}: all need the same number of axes, "
            "and at least one. To join single numbers, use stack"
        )
    axis = normalize_axis_index(axis, len(shapes[0]))
    edges = tuple(accumulate((shape[axis] for shape in shapes), initial=0))
    return concatenate_operation(*parts, axis=axis, edges=edges)


def stack(arrays: Iterable[ArrayLike], axis: int = 0) -> Numeric:
    """Join `arrays` along a new axis. Use it to build a `Tensor` from `Value`s.

    Args:
        arrays: Nodes, arrays or numbers of one shape.
        axis: The entry of the new axis in the result.

    Returns:
        A `Tensor` if any operand is a node, otherwise an array.
    """
    parts = _convert_operands(arrays, "stack")
    return stack_operation(*parts, axis=normalize_axis_index(axis, len(get_shape(parts[0])) + 1))
