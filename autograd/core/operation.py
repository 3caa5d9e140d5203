"""An operation: a name, kernels that compute it, and one VJP for each input.

A VJP (vector-Jacobian product) is the chain rule for one input. `vjp(g, out, *inputs)` takes the
cotangent `g`, which is the gradient of the loss with respect to the result `out`, and returns that
input's cotangent. The VJPs of `x * y` are `g * y` and `g * x`. They use only other operations, so
they run on floats, on arrays, and on nodes, which gives higher derivatives.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Unpack

import numpy as np

from autograd.core.arrays import FLOATS, Numeric
from autograd.core.operands import NUMPY_TYPES, Operand, Param, Params, convert_operands
from autograd.core.traits import BaseOperation, Function, Traits

OPERATIONS: dict[str, Operation] = {}


@dataclass(eq=False, repr=False)
class Operation(BaseOperation):
    """A function that the engine can differentiate. `define` creates one."""

    name: str
    float_kernel: Function | None  # For Python floats. If None, `array_kernel` is used.
    array_kernel: Function
    # An input whose VJP is None gets no gradient. With no VJPs at all, as in a comparison, the
    # result is a plain value outside the graph.
    vjps: tuple[Function | None, ...] = ()

    def __call__(self, *args: Numeric, **params: Param) -> Numeric:
        """Compute the result for floats and arrays. A node among `args` records the call."""
        handler = None
        all_floats = True
        for arg in args:
            if type(arg) is float or (type(arg) is bool and self.accepts_masks):
                continue
            if isinstance(arg, Operand):
                if handler is None or arg.level > handler.level:
                    handler = arg
            elif type(arg) in NUMPY_TYPES and (
                arg.dtype in FLOATS or (self.accepts_masks and arg.dtype.kind == "b")
            ):
                all_floats = False
            elif type(arg) is int or type(arg) is bool:
                return self(*[float(x) if type(x) in (int, bool) else x for x in args], **params)
            else:  # A list, an integer array, a data frame, ...
                if self.check_operands is not None:
                    self.check_operands(*args)
                return self(*convert_operands(args), **params)
        if handler is not None:
            return handler.apply_operation(self, args, params)
        if all_floats:
            return self.compute_floats(args, params)
        return self.array_kernel(*args, **params)

    def compute_floats(self, inputs: Sequence[float], params: Params) -> Numeric:
        """Return the result for `inputs` that are all Python floats."""
        if self.float_kernel is None:
            return self.array_kernel(*map(np.float64, inputs), **params)
        try:
            return self.float_kernel(*inputs, **params)
        except ArithmeticError, ValueError:  # Python raises on 1/0, where NumPy returns inf.
            with np.errstate(all="ignore"):
                return float(self.array_kernel(*map(np.float64, inputs), **params))

    def apply_vjp(
        self, index: int, g: Numeric, out: Numeric, inputs: Sequence[Numeric], params: Params
    ) -> Numeric:
        """Return the cotangent of `inputs[index]`, given `g` for `out`. None if it has no VJP."""
        if self.variadic_vjp is not None:  # One function serves any number of inputs.
            return self.variadic_vjp(index, g, out, inputs, **params)
        if (vjp := self.vjps[index]) is None:
            return None
        try:
            return vjp(g, out, *inputs, **params)
        except ZeroDivisionError, OverflowError:
            with np.errstate(all="ignore"):
                args = [np.float64(x) if type(x) is float else x for x in (g, out, *inputs)]
                return vjp(*args, **params)


def define(
    name: str,
    array_kernel: Function,
    *vjps: Function | None,
    float_kernel: Function | None = None,
    **traits: Unpack[Traits],
) -> Operation:
    """Create an `Operation` with these fields and `traits`, and register it under `name`."""
    OPERATIONS[name] = operation = Operation(name, float_kernel, array_kernel, vjps, **traits)
    return operation
