"""Checking derivatives against finite differences."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from autograd.core.arrays import Array, Numeric
from autograd.core.mode import no_grad
from autograd.core.operands import as_operand
from autograd.core.pytree import PyTree, flatten
from autograd.core.traits import Function
from autograd.graph.active_transforms import reject_if_differentiated
from autograd.graph.node import Node, make_leaf
from autograd.transforms.differentiation import (
    Argnums,
    bind_fixed_arguments,
    unwrap_single_result,
)
from autograd.transforms.jacobians import compute_jacobian_blocks
from autograd.transforms.linearization import Linearization


def _to_float64(entry: Numeric) -> float | Array:
    """Return the numbers of `entry` in float64, since float32 is too coarse for differences."""
    x = as_operand(entry)
    x = x.data if isinstance(x, Node) else x
    return x if type(x) is float else np.array(x, np.float64)


@contextmanager
def _use_as_variables(leaves: Sequence[Numeric]) -> Iterator[list[Node]]:
    """Yield a float64 leaf for each entry, and restore the caller's leaves afterwards.

    A leaf stands for itself, since the function may read it through a model and not as an argument.
    """
    variables: dict[Node, tuple[Numeric, bool]] = {}
    try:
        for entry in map(as_operand, leaves):
            is_leaf = isinstance(entry, Node) and entry.operation is None and entry not in variables
            variable = entry if is_leaf else make_leaf(_to_float64(entry))
            variables[variable] = variable.payload, variable.requires_grad
            variable.payload, variable.requires_grad = _to_float64(variable), True
        with no_grad():
            yield list(variables)
    finally:
        for variable, (payload, requires_grad) in variables.items():
            variable.payload, variable.requires_grad = payload, requires_grad


def _compute_differences(f: Function, variables: Sequence[Node], step: float) -> list[Array]:
    """Return a Jacobian for each variable, with a row for each element of the results of `f`."""

    def evaluate() -> Array:
        results, _ = flatten(f(*[variable.detach() for variable in variables]))
        return np.concatenate([np.ravel(_to_float64(result)) for result in results])

    def evaluate_at(variable: Node, point: Array) -> Array:
        center = variable.payload
        variable.payload = float(point) if variable.is_weak_scalar else point
        results = evaluate()
        variable.payload = center
        return results

    row_count, jacobians = evaluate().size, []
    for variable in variables:
        columns = np.empty((row_count, *variable.shape))
        for index in np.ndindex(variable.shape):
            upper, lower = np.array(variable.payload), np.array(variable.payload)
            distance = step * max(1.0, abs(float(upper[index])))
            upper[index] += distance
            lower[index] -= distance
            difference = evaluate_at(variable, upper) - evaluate_at(variable, lower)
            columns[(slice(None), *index)] = difference / (upper[index] - lower[index])
        jacobians.append(columns)
    return jacobians


def numerical_grad[**P](
    f: Callable[P, object], argnums: Argnums = 0, step: float = 1e-6
) -> Callable[P, PyTree]:
    """Return a function like `grad(f)` that uses central differences in float64.

    Args:
        f: A function that returns one number. It is called twice for each element.
        argnums: The index of the argument to differentiate with respect to, or several indices.
        step: The distance to each side, relative to the element's magnitude if that is above 1.
    """

    def compute_gradient(*args: P.args, **kwargs: P.kwargs) -> PyTree:
        for entry in flatten((args, kwargs))[0]:
            reject_if_differentiated(entry, "numerical_grad", "use grad instead")
        call_with_variables, selected_args = bind_fixed_arguments(f, argnums, args, kwargs)
        leaves, rebuild = flatten(tuple(selected_args))
        with _use_as_variables(leaves) as variables:
            jacobians = _compute_differences(
                lambda *xs: call_with_variables(*rebuild(xs)), variables, step
            )
        if any(len(rows) != 1 for rows in jacobians):
            raise ValueError("numerical_grad needs a function that returns one number")
        gradients = (rows[0] if rows.ndim > 1 else float(rows[0]) for rows in jacobians)
        return unwrap_single_result(argnums, rebuild(gradients))

    return compute_gradient


def gradcheck(
    f: Callable[..., object],
    *args: object,
    step: float = 1e-6,
    rtol: float = 1e-4,
    atol: float = 1e-6,
) -> bool:
    """Return True if every derivative of `f` agrees with finite differences.

    Args:
        f: The function to check. It may also read the nodes among `args` through a model.
        *args: The point to check at: numbers, arrays or nodes, or containers of them.
        step: The step of the central differences, as in `numerical_grad`.
        rtol: The tolerance relative to each finite difference.
        atol: The absolute tolerance.

    Raises:
        AssertionError: If a derivative differs. The message names the worst entry.
    """
    inputs, rebuild = flatten(args)
    if not inputs:
        raise TypeError("gradcheck needs the arguments to check at: gradcheck(f, x)")
    argument_indices = [index for index, arg in enumerate(args) for _ in flatten(arg)[0]]

    def call_flat(*leaves: Node) -> Numeric:
        return f(*rebuild(leaves))

    with _use_as_variables(inputs) as variables:
        call = Linearization(call_flat, variables, copies_inputs=False)
        if not call.order and any(output.requires_grad for output in call.outputs):
            raise ValueError(
                "gradcheck has nothing to check: the function reads tracked nodes, but none of its "
                "arguments. Pass the leaves that it reads, as in gradcheck(f, *model.parameters())"
            )
        blocks = [_to_float64(block) for block in compute_jacobian_blocks(call)]
        differences = _compute_differences(call_flat, variables, step)
    max_excess, failure = 1.0, None
    for i, numerical in enumerate(differences):
        if not numerical.size:
            continue
        output_blocks = [
            np.reshape(block, (-1, *numerical.shape[1:])) for block in blocks[i :: len(inputs)]
        ]
        analytic = np.concatenate(output_blocks)
        with np.errstate(all="ignore"):
            excess = abs(analytic - numerical) / (atol + rtol * abs(numerical))
        excess = np.where(analytic == numerical, 0.0, np.nan_to_num(excess, nan=np.inf))
        if excess.max() > max_excess:
            max_excess = excess.max()
            entry = np.unravel_index(excess.argmax(), excess.shape)
            row, *element_index = map(int, entry)
            failure = (
                f"gradcheck failed, worst at argument {argument_indices[i]}"
                + (f", index {element_index}" if element_index else "")
                + (f", output element {row}" if len(numerical) > 1 else "")
                + f": the rules give {analytic[entry]:.8g}, "
                + f"finite differences {numerical[entry]:.8g}"
            )
    if failure:
        raise AssertionError(failure)
    return True
