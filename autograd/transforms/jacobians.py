"""`jacobian` and `hessian`: a `vmap` of VJPs or of JVPs over the standard basis."""

from collections.abc import Callable, Sequence
from functools import wraps

import numpy as np

from autograd.core.arrays import Numeric, get_shape
from autograd.core.mode import get_current_mode
from autograd.core.operands import Params, ones_like
from autograd.core.operation import Operation
from autograd.core.pytree import PyTree
from autograd.core.traits import Category, Function
from autograd.graph.node import Node
from autograd.ops.shapes import concatenate, reshape, stack
from autograd.transforms.custom import Primitive
from autograd.transforms.differentiation import Argnums, bind_fixed_arguments, unwrap_single_result
from autograd.transforms.linearization import Linearization
from autograd.transforms.vmap import vmap

MAX_JACOBIAN_ENTRIES = 1 << 28  # 2 GiB of float64.
_MAX_CHUNK_ELEMENTS, _MAX_COMPILED_CHUNK_ELEMENTS = 1 << 14, 1 << 24
_MIN_CHUNK_SIZE = 3  # For fewer seeds, `vmap` costs more than it saves.


def _map_over_basis(
    sweep: Function, nodes: Sequence[Node], index: int, axis: int, chunk_size: int
) -> list[Numeric]:
    """Run `sweep` for each element of `nodes[index]`, with a seed of 1 there and 0 elsewhere.

    Each of the sweep's results comes back stacked along `axis`, unless the node is 0-d.
    """
    node = nodes[index]

    def run_sweep(seed: Numeric) -> tuple[Numeric, ...]:
        return tuple(sweep([seed if i == index else None for i in range(len(nodes))]))

    if not node.shape:
        return list(run_sweep(ones_like(node)))
    chunks = []
    for start in range(0, node.size, chunk_size):
        count = min(chunk_size, node.size - start)
        seeds = np.eye(count, node.size, start, node.dtype).reshape(count, *node.shape)
        if count < _MIN_CHUNK_SIZE and not get_current_mode().is_compiling:
            results = zip(*map(run_sweep, seeds), strict=True)
            chunks.append([stack(parts, axis) for parts in results])
        else:
            chunks.append(list(vmap(run_sweep, out_axes=axis)(seeds)))
    return [
        concatenate(parts, axis) if len(parts) > 1 else parts[0]
        for parts in zip(*chunks, strict=True)
    ]


def _uses_primitive(op: Operation | None, params: Params) -> bool:
    if op is not None and op.category is Category.LOOP and "loop" in params:
        return any(_uses_primitive(i.op, i.params) for i in params["loop"].body.instructions)
    return isinstance(op, Primitive)


def compute_jacobian_blocks(call: Linearization) -> list[Numeric]:
    """Return the derivatives of each output with respect to each input, output by output."""
    inputs, outputs = call.inputs, call.outputs
    rows, columns = sum(node.size for node in outputs), sum(node.size for node in inputs)
    if rows * columns > MAX_JACOBIAN_ENTRIES:
        raise ValueError(
            f"this Jacobian has {rows:,} × {columns:,} entries, over the limit of "
            f"{MAX_JACOBIAN_ENTRIES:,}: use jvp or vjp for its products with vectors"
        )
    # Eagerly, a chunk's arrays should stay in the processor's cache.
    largest_size = max([1, *(node.size for node in call.order)])
    budget = (
        _MAX_COMPILED_CHUNK_ELEMENTS if get_current_mode().is_compiling else _MAX_CHUNK_ELEMENTS
    )
    chunk_size = max(budget // largest_size, 1)
    # A forward sweep gives a column and a backward sweep a row: take the shorter way. A user's own
    # VJP may not be differentiable, which forward mode needs.
    has_primitives = any(_uses_primitive(node.operation, node.params) for node in call.order)
    is_forward = 2 * columns < rows and not has_primitives
    sweep, nodes, axis = (
        (call.push_forward, inputs, -1) if is_forward else (call.pull_back, outputs, 0)
    )
    sweep_results = [_map_over_basis(sweep, nodes, i, axis, chunk_size) for i in range(len(nodes))]

    def get_block(output_index: int, input_index: int) -> Numeric:
        shape = outputs[output_index].shape + inputs[input_index].shape
        if 0 in shape:
            return np.zeros(shape, inputs[input_index].dtype)
        stacked = (
            sweep_results[input_index][output_index]
            if is_forward
            else sweep_results[output_index][input_index]
        )
        return stacked if get_shape(stacked) == shape else reshape(stacked, shape)

    return [
        get_block(output_index, input_index)
        for output_index in range(len(outputs))
        for input_index in range(len(inputs))
    ]


def jacobian[**P](f: Callable[P, object], argnums: Argnums = 0) -> Callable[P, PyTree]:
    """Return a function that computes every derivative of `f`, in the cheaper of the two modes.

    Args:
        f: A function of numbers, arrays or nodes, or of tuples, lists and dicts of them.
        argnums: The index of the argument to differentiate with respect to, or several indices.

    Returns:
        A function whose result has shape `output.shape + input.shape` for each output and input.
    """

    @wraps(f)
    def compute_jacobian(*args: P.args, **kwargs: P.kwargs) -> PyTree:
        call = Linearization(*bind_fixed_arguments(f, argnums, args, kwargs))
        blocks = iter(call.export(compute_jacobian_blocks(call)))
        rows = (unwrap_single_result(argnums, call.rebuild_inputs(blocks)) for _ in call.outputs)
        return call.rebuild_outputs(rows)

    return compute_jacobian


def hessian[**P](f: Callable[P, object], argnums: Argnums = 0) -> Callable[P, PyTree]:
    """Return a function that computes the second derivatives of `f`.

    Args:
        f: A function of numbers, arrays or nodes, or of tuples, lists and dicts of them.
        argnums: The index of the argument to differentiate with respect to, or several indices.
    """
    return jacobian(jacobian(f, argnums), argnums)
