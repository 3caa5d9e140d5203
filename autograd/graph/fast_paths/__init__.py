"""Faster versions of the most frequent methods. Each gives the result of the method it replaces.

For floats and small arrays, dispatch and node creation take longer than the arithmetic.
"""

from autograd.core.operation import Operation
from autograd.core.traits import Function
from autograd.graph.cotangents import apply_vjp
from autograd.graph.fast_paths import tensors, values
from autograd.graph.fast_paths.scalar_backward import run_scalar_backward
from autograd.graph.tensor import Tensor
from autograd.graph.value import Value
from autograd.ops import elementwise as ew
from autograd.ops.linalg import matmul

_BINARY_OPERATORS = frozendict(add=ew.add, sub=ew.sub, mul=ew.mul, truediv=ew.div, pow=ew.power)
_UNARY_METHODS = frozendict(
    __neg__=ew.neg, exp=ew.exp, log=ew.log, relu=ew.relu, tanh=ew.tanh, sigmoid=ew.sigmoid
)


def install_fast_paths() -> None:
    """Replace methods of `Value`, `Tensor` and `Operation`. `autograd.graph` calls this once."""
    _set_method(Operation, "apply_vjp", apply_vjp)
    _set_method(Value, "_run_backward", run_scalar_backward)
    for cls, module, operators in (
        (Value, values, _BINARY_OPERATORS),
        (Tensor, tensors, {**_BINARY_OPERATORS, "matmul": matmul}),
    ):
        _set_method(cls, "apply_operation", module.apply_operation)
        for name, op in operators.items():
            method, reflected_method = module.make_binary_methods(op)
            _set_method(cls, f"__{name}__", method)
            _set_method(cls, f"__r{name}__", reflected_method)
        for name, op in _UNARY_METHODS.items():
            _set_method(cls, name, module.make_unary_method(op))


def _set_method(cls: type, name: str, method: Function) -> None:
    """Replace a method, and keep its name and docstring for `help`, tracebacks and pickle."""
    if method.__doc__ is None:
        method.__name__, method.__qualname__ = name, f"{cls.__name__}.{name}"
        method.__module__, method.__doc__ = cls.__module__, getattr(cls, name).__doc__
    setattr(cls, name, method)
