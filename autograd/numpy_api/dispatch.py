"""NumPy's dispatch protocols, which keep `np.tanh(t)` and `np.sum(t)` in the graph."""

import inspect
from collections.abc import Mapping, Sequence
from functools import cache
from types import FrameType, SimpleNamespace

import numpy as np

from autograd.core.arrays import Numeric
from autograd.core.operands import Operand, Params
from autograd.core.traits import Function
from autograd.numpy_api.tables import FUNCTIONS, REDUCERS, UFUNCS
from autograd.ops import shapes

TAKE_CODE = inspect.unwrap(np.take).__code__


def _make_unsupported_error(description: str) -> TypeError:
    return TypeError(
        f"{description} is not supported on nodes. Pass .data to leave the graph explicitly, "
        "compute it inside `with no_grad():`, or define the operation with autograd.primitive"
    )


def call_ufunc(ufunc: np.ufunc, method: str, inputs: Sequence[Numeric], params: Params) -> Numeric:
    """Implement `__array_ufunc__`: return `getattr(ufunc, method)(*inputs, **params)`.

    Raises:
        TypeError: If the ufunc, the method or a keyword is not supported.
    """
    implementation = (REDUCERS if method == "reduce" else UFUNCS).get(ufunc)
    if implementation is not None and method == "__call__" and not params:
        return implementation(*inputs)
    name = f"the ufunc {ufunc.__name__}" + ("" if method == "__call__" else f".{method}")
    if implementation is None or method not in ("__call__", "reduce", "outer"):
        raise _make_unsupported_error(name)
    if "out" in params:
        raise TypeError(
            f"{name} cannot write a node into an array (out=, or += on an array): write "
            "`a = a + t` to stay in the graph, or use t.data to leave it"
        )
    params = {key: value for key, value in params.items() if key != "dtype" or value is not None}
    if unknown := params.keys() - ({"axis", "keepdims"} if method == "reduce" else set()):
        raise _make_unsupported_error(f"{name} with {min(unknown)}=")
    if method == "reduce":
        return implementation(*inputs, **{"axis": 0, **params})
    if method == "outer":
        a, b = inputs
        inputs = shapes.reshape(a, np.shape(a) + (1,) * np.ndim(b)), b
    return implementation(*inputs)


@cache
def _get_parameters(function: Function) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(function).parameters
    except ValueError:  # Older NumPy gives no signature for its functions written in C.
        return {}


def _bind_arguments(
    function: Function, args: Sequence[object], params: Params
) -> tuple[list[object], dict[str, object]]:
    """Return the required arguments of a call to `function` in order, and the others by name."""
    required, named = list(args), dict(params)
    for position, (name, parameter) in enumerate(_get_parameters(function).items()):
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            break
        if parameter.default is parameter.empty:
            if name in named:
                required.append(named.pop(name))
        elif position < len(args):
            del required[position:]
            named[name] = args[position]
    return required, named


def _is_default(function: Function, name: str, value: object) -> bool:
    parameter = _get_parameters(function).get(name)
    default = None if parameter is None else parameter.default
    return value is default or (isinstance(value, str) and value == default)


def _get_qualified_name(function: Function) -> str:
    return f"{function.__module__}.{function.__name__}"


def call_function(function: Function, args: Sequence[object], params: Params) -> Numeric:
    """Implement `__array_function__`: return `function(*args, **params)`.

    Raises:
        TypeError: If the function or one of its arguments is not supported.
    """
    implementation = FUNCTIONS.get(function)
    if implementation is None:
        raise _make_unsupported_error(_get_qualified_name(function))
    required, named = _bind_arguments(function, args, params)
    for name in named.keys() - _get_parameters(implementation).keys():
        if not _is_default(function, name, named.pop(name)):
            raise _make_unsupported_error(f"{_get_qualified_name(function)} with {name}=")
    try:
        return implementation(*required, **named)
    except TypeError:
        try:
            inspect.signature(implementation).bind(*required, **named)
        except TypeError:
            name = _get_qualified_name(function)
            raise _make_unsupported_error(f"{name} with {len(args)} positional arguments") from None
        raise


def redirect_take(frame: FrameType) -> None:
    """Make the `np.take` call that is starting in `frame` dispatch on its indices too.

    NumPy dispatches only on `a`, and then calls `a.take`, which cannot accept a tracer.
    """
    variables = frame.f_locals
    if isinstance(variables["indices"], Operand):
        table = variables["a"]
        variables["a"] = SimpleNamespace(
            take=lambda indices, **params: call_function(np.take, (table, indices), params)
        )
