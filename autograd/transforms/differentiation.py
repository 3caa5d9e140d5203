"""Functions that turn a function into its derivative. They nest, and leave every `.grad` alone."""

from collections.abc import Callable, Iterator, Sequence
from functools import wraps

import numpy as np

from autograd.core.arrays import Numeric, get_shape
from autograd.core.operands import ones_like
from autograd.core.pytree import PyTree, Rebuild
from autograd.core.traits import Function
from autograd.graph.accessors import register_tracked_objective
from autograd.graph.cotangents import sum_to_shape
from autograd.graph.node import Node
from autograd.ops.shapes import identity
from autograd.transforms.linearization import Linearization, as_payload

type Argnums = int | Sequence[int]


def bind_fixed_arguments(
    f: Function, argnums: Argnums, args: Sequence[PyTree], kwargs: dict[str, PyTree]
) -> tuple[Function, list[PyTree]]:
    """Return `f` as a function of only the arguments that `argnums` selects, and their values."""
    if len(args) == 1 and type(argnums) is int and argnums == 0 and not kwargs:
        return f, list(args)
    indices = [argnums] if isinstance(argnums, (int, np.integer)) else list(argnums)
    if not all(-len(args) <= i < len(args) for i in indices):
        raise TypeError(f"argnums={argnums}, but the call has {len(args)} positional arguments")
    if len({i % len(args) for i in indices}) < len(indices):
        raise ValueError(f"argnums={argnums} names an argument twice")

    # A node may also be passed as a fixed argument. An alias tells that use from a closure's.
    variables = {args[i] for i in indices if isinstance(args[i], Node)}
    fixed_args = [identity(x) if isinstance(x, Node) and x in variables else x for x in args]

    def call_with_variables(*values: PyTree) -> PyTree:
        arguments = list(fixed_args)
        for index, value in zip(indices, values, strict=True):
            arguments[index] = value
        return f(*arguments, **kwargs)

    return call_with_variables, [args[i] for i in indices]


def unwrap_single_result(argnums: Argnums, results: tuple[PyTree, ...]) -> PyTree:
    """Return the only entry of `results` if `argnums` is an integer, and otherwise all of them."""
    return results[0] if isinstance(argnums, (int, np.integer)) else results


def value_and_grad[**P](
    f: Callable[P, object], argnums: Argnums = 0, has_aux: bool = False
) -> Callable[P, tuple[PyTree, PyTree]]:
    """Return a function that computes `(f(...), gradient)` in one pass.

    Args:
        f: A function that returns one number, or `(number, aux)` if `has_aux` is true.
        argnums: The index of the argument to differentiate with respect to, or several indices.
            The gradient has the structure of that argument, or is a tuple with one for each.
        has_aux: Whether `f` also returns a value that is not differentiated. The result is then
            `((number, aux), gradient)`.
    """

    @wraps(f)
    def compute_value_and_gradient(*args: P.args, **kwargs: P.kwargs) -> tuple[PyTree, PyTree]:
        call = Linearization(*bind_fixed_arguments(f, argnums, args, kwargs), has_aux)
        if len(call.outputs) != 1 or (call.outputs[0].shape and call.outputs[0].size != 1):
            shapes = ", ".join(str(output.shape) for output in call.outputs)
            raise ValueError(
                f"grad needs a function that returns one number, not shape {shapes}: "
                "sum the result, or use jacobian"
            )
        gradients = call.pull_back([ones_like(call.outputs[0])])
        value = call.export_outputs()
        if call.is_linked and not call.has_node_inputs and isinstance(value, Node):
            register_tracked_objective(value)
        value = (value, call.export_aux()) if has_aux else value
        return value, unwrap_single_result(argnums, call.rebuild_inputs(call.export(gradients)))

    return compute_value_and_gradient


def grad[**P](
    f: Callable[P, object], argnums: Argnums = 0, has_aux: bool = False
) -> Callable[P, PyTree]:
    """Return a function that computes the gradient of `f`.

    Args:
        f: A function that returns one number, or `(number, aux)` if `has_aux` is true.
        argnums: The index of the argument to differentiate with respect to, or several indices.
            The gradient has the structure of that argument, or is a tuple with one for each.
        has_aux: Whether `f` also returns a value that is not differentiated. The result is then
            `(gradient, aux)`.
    """
    compute_both = value_and_grad(f, argnums, has_aux)

    @wraps(f)
    def compute_gradient(*args: P.args, **kwargs: P.kwargs) -> PyTree:
        value, gradient = compute_both(*args, **kwargs)
        return (gradient, value[1]) if has_aux else gradient

    return compute_gradient


def _match_seeds(
    seeds: PyTree, nodes: Sequence[Node], rebuild: Rebuild, name: str
) -> list[Numeric]:
    """Return the user's tangent or cotangent for each of `nodes`, with its shape and dtype."""

    def match_subtree(subtree: PyTree, expected: PyTree) -> Iterator[Numeric]:
        if isinstance(expected, Node):
            seed = as_payload(subtree)
            if get_shape(seed) != expected.shape:
                raise ValueError(
                    f"a {name} has shape {get_shape(seed)}, but needs {expected.shape}"
                )
            yield sum_to_shape(seed, expected)
        elif not hasattr(subtree, "__len__") or len(subtree) != len(expected):
            raise ValueError(f"expected {len(expected)} {name}s, one for each value")
        else:
            for key in expected if isinstance(expected, dict) else range(len(expected)):
                yield from match_subtree(subtree[key], expected[key])

    return list(match_subtree(seeds, rebuild(nodes)))


def vjp(f: Callable[..., object], *primals: object) -> tuple[PyTree, Callable[[PyTree], PyTree]]:
    """Run `f`, and return its result with a function for vector-Jacobian products.

    Args:
        f: A function of numbers, arrays or nodes, or of tuples, lists and dicts of them.
        *primals: Its arguments.

    Returns:
        `(out, pullback)`. `pullback(cotangent)` takes a value with the structure of `out`, and
        returns a tuple with the cotangent of each primal.
    """
    call = Linearization(f, primals)

    def pullback(cotangent: PyTree) -> PyTree:
        seeds = _match_seeds(cotangent, call.outputs, call.rebuild_outputs, "cotangent")
        return call.rebuild_inputs(call.export(call.pull_back(seeds)))

    return call.export_outputs(), pullback


def jvp(
    f: Callable[..., object], primals: Sequence[object], tangents: Sequence[object]
) -> tuple[PyTree, PyTree]:
    """Return `(out, tangent)`: the result of `f`, and its derivative along `tangents`.

    Args:
        f: A function of numbers, arrays or nodes, or of tuples, lists and dicts of them.
        primals: A tuple of its arguments.
        tangents: A tuple with the same structure and shapes, which gives the direction.
    """
    if not isinstance(primals, tuple | list) or not isinstance(tangents, tuple | list):
        raise TypeError("jvp takes a tuple of primals and one of tangents: jvp(f, (x,), (v,))")
    call = Linearization(f, primals)
    seeds = _match_seeds(tangents, call.inputs, call.rebuild_inputs, "tangent")
    return call.export_outputs(), call.rebuild_outputs(call.export(call.push_forward(seeds)))
