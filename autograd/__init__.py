"""chainrule's engine: numbers and arrays that remember how they were computed."""

from collections.abc import Callable

from autograd import migration  # noqa: F401 (first, so that it sees every submodule load)

# isort: split
from autograd.core.eager_jit import register_backend as _register_backend
from autograd.core.mode import detect_anomaly, no_grad, scope
from autograd.core.operation_pickling import load_operation
from autograd.core.pytree import PyTree
from autograd.core.stored_names import create_instance, publish_functions
from autograd.graph.node import Node, topological_order
from autograd.graph.pickling import load_node
from autograd.graph.tensor import Tensor
from autograd.graph.value import Value
from autograd.ops.elementwise import absolute as abs
from autograd.ops.elementwise import (
    arccos,
    arcsin,
    arctan,
    arctan2,
    clip,
    cos,
    cosh,
    exp,
    expm1,
    floor,
    leaky_relu,
    log,
    log1p,
    maximum,
    minimum,
    normal_cdf,
    relu,
    sigmoid,
    sign,
    sin,
    sinh,
    softplus,
    sqrt,
    tan,
    tanh,
    where,
)
from autograd.ops.linalg import dot, einsum, inv, matmul, outer, slogdet, solve
from autograd.ops.reductions import (
    cumsum,
    log_softmax,
    logsumexp,
    max,
    mean,
    min,
    norm,
    prod,
    softmax,
    std,
    sum,
    var,
)
from autograd.ops.shapes import (
    astype,
    broadcast_to,
    concatenate,
    expand_dims,
    ravel,
    reshape,
    squeeze,
    stack,
    swapaxes,
    transpose,
)
from autograd.transforms.custom import primitive
from autograd.transforms.differentiation import grad, jvp, value_and_grad, vjp
from autograd.transforms.gradient_check import gradcheck, numerical_grad
from autograd.transforms.jacobians import hessian, jacobian
from autograd.transforms.scan import scan
from autograd.transforms.vmap import vmap
lazy from autograd.compiler import Program
lazy from autograd.compiler.eager.backend import load_backend as _load_backend

# fmt: off
__all__ = [
    "Node", "Tensor", "Value", "abs", "arccos", "arcsin", "arctan", "arctan2", "astype",
    "broadcast_to", "clip", "compile", "concatenate", "cos", "cosh", "cumsum", "detect_anomaly",
    "dot", "einsum", "exp", "expand_dims", "expm1", "floor", "grad", "gradcheck", "hessian", "inv",
    "jacobian", "jvp", "leaky_relu", "log", "log1p", "log_softmax", "logsumexp", "matmul", "max",
    "maximum", "mean", "min", "minimum", "no_grad", "norm", "normal_cdf", "numerical_grad", "outer",
    "primitive", "prod", "ravel", "relu", "reshape", "scan", "scope", "sigmoid", "sign", "sin",
    "sinh", "slogdet", "softmax", "softplus", "solve", "sqrt", "squeeze", "stack", "std", "sum",
    "swapaxes", "tan", "tanh", "topological_order", "transpose", "value_and_grad", "var", "vjp",
    "vmap", "where",
]
# fmt: on


def compile(f: Callable[..., PyTree], *example_args: object) -> Program:
    """Return a `Program` that computes `f` in native code. It also works as a decorator.

    Args:
        f: A function of numbers, arrays or nodes, or of tuples, lists and dicts of them. It must
            not branch on their values, and has no side effect other than updating nodes.
        *example_args: If given, `f` is traced now, and later calls must have these shapes.
            Otherwise it is traced at the first call with each combination of shapes and dtypes.

    Raises:
        autograd.compiler.TracingError: If a program could not do what `f` does.
    """
    return Program(f, example_args)


_register_backend(lambda: _load_backend())  # The lambda defers the compiler's import.
# New pickles call these three as attributes of this package, so their names are permanent.
publish_functions(__name__, create_instance, load_node, load_operation)
