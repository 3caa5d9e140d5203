"""User-defined operations."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from autograd.core.arrays import Array, Numeric, Shape, get_shape, make_read_only, to_float_array
from autograd.core.operands import ArrayLike, Operand, Params, as_operand
from autograd.core.operation import Operation
from autograd.core.traits import Function
from autograd.graph.masked import Masked, find_nonzeros, unite_masks
from autograd.ops.elementwise import select


def _copy_result(result: ArrayLike | None, source: str) -> Numeric:
    """Return a copy of `result`, so that the user's function `source` can reuse its buffers."""
    if result is None:
        raise TypeError(f"{source} returned None instead of a number or an array")
    if isinstance(result, np.float32 | np.ndarray):
        return to_float_array(result)
    return as_operand(result)


def _is_tracer(x: object) -> bool:
    return isinstance(x, Operand) and not x.is_node


class Primitive(Operation):
    """An operation that `primitive` defines. It pickles by its `definition`, and not by name."""

    __slots__ = ("definition",)
    _traced_attributes = ("definition",)

    def __init__(self, name: str, forward: Function, *vjps: Function | None) -> None:
        def kernel(*inputs: Numeric) -> Numeric:
            result = _copy_result(
                forward(*map(make_read_only, inputs)), f"the forward function of {name}"
            )
            if isinstance(result, Operand):
                raise TypeError(f"the forward function of {name} used a node: pass it as an input")
            is_array = any(type(x) is not float for x in inputs)
            return np.float64(result) if is_array and type(result) is float else result

        def float_kernel(*inputs: Numeric) -> Numeric:
            try:
                return kernel(*inputs)
            except ZeroDivisionError, OverflowError:
                with np.errstate(all="ignore"):
                    return float(forward(*map(np.float64, inputs)))

        wrapped_vjps = [vjp and _wrap_vjp(name, i, vjp) for i, vjp in enumerate(vjps)]
        super().__init__(name, float_kernel, kernel, tuple(wrapped_vjps), is_singular=True)
        self.definition = (name, forward, *vjps)

    def __call__(self, *args: ArrayLike, **params: object) -> Numeric:
        if len(args) != len(self.vjps) or params:
            raise TypeError(
                f"{self.name} has {len(self.vjps)} VJPs, so it takes that many positional "
                f"inputs, not {len(args)}. Pass None as the VJP of an input with no gradient"
            )
        return Operation.__call__(self, *args)

    def compute_floats(self, inputs: Sequence[float], params: Params) -> Numeric:
        """Return the result for float `inputs`. The user's `ValueError` propagates."""
        assert self.float_kernel is not None
        return self.float_kernel(*inputs)

    def __reduce__(self) -> tuple[object, ...]:
        return primitive, self.definition


def _wrap_vjp(name: str, index: int, vjp: Function) -> Function:
    """Wrap a user's `vjp`, to protect its arguments from writes and validate its result."""
    source = f"VJP {index} of {name}"

    def call_vjp(*args: Numeric) -> Numeric:
        return _copy_result(vjp(*map(make_read_only, args)), source)

    opaque_vjp = Operation(source, None, call_vjp)

    def compute_checked_vjp(g: Numeric, out: Numeric, *inputs: Numeric) -> Numeric:
        args = (g, out, *inputs)
        try:
            cotangent = call_vjp(*args)
        except TypeError as error:
            if any(isinstance(x, Operand) and x.is_node for x in args):
                error.add_note(
                    f"{source} was run on nodes, for forward mode or a higher derivative: write "
                    "it with operators, autograd's functions and other primitives"
                )
                raise
            if isinstance(g, Masked) or not any(map(_is_tracer, args)):
                raise
            cotangent = opaque_vjp(
                *args
            )  # It cannot be traced, so it runs on arrays as one operation.
        expected_shape, actual_shape = get_shape(inputs[index]), get_shape(cotangent)
        if actual_shape not in (expected_shape, (), get_shape(out)) or not _can_broadcast(
            actual_shape, expected_shape
        ):
            raise ValueError(
                f"{source} returned shape {actual_shape} for an input of shape {expected_shape}"
            )
        return cotangent

    return _accept_masks(source, compute_checked_vjp)


def _accept_masks(source: str, vjp: Function) -> Function:
    """Extend `vjp` to masked gradients, even if it calls code that needs a real array."""

    def find_dependents(probe: Array, *args: Array) -> Numeric:
        """Run the VJP on a gradient that is NaN where unmasked: the NaN reaches its dependents."""
        try:
            return vjp(probe, *args)
        except Exception:  # The VJP rejects NaN, so any element may be a dependent.
            return vjp(np.nan_to_num(probe), *args) * np.nan

    opaque_probe = Operation(f"dependents of {source}", None, find_dependents)

    def compute_masked_vjp(g: Numeric, *args: Numeric) -> Numeric:
        if not isinstance(g, Masked):
            return vjp(g, *args)
        with suppress(Exception):  # An error that the mask did not cause is raised again below.
            return vjp(g, *args)
        cotangent = vjp(g.value, *args)
        if g.mask is True:
            return Masked(cotangent)
        dependents = opaque_probe(select(g.mask, np.nan, g.value), *args)
        return Masked(cotangent, unite_masks(find_nonzeros(dependents), find_nonzeros(cotangent)))

    return compute_masked_vjp


def _can_broadcast(first: Shape, second: Shape) -> bool:
    return all(a == b or 1 in (a, b) for a, b in zip(first[::-1], second[::-1], strict=False))


def primitive(
    name: str, forward: Callable[..., ArrayLike], *vjps: Callable[..., ArrayLike] | None
) -> Operation:
    """Define a differentiable operation from a forward function and its VJPs.

    Args:
        name: The name that pictures and error messages show.
        forward: `forward(*inputs)` computes the result from floats and read-only arrays.
        *vjps: One for each input: `vjp(g, out, *inputs)` returns that input's cotangent, given the
            cotangent `g` of the result `out`. None means that the input has no gradient. VJPs that
            use only operators and other operations also give higher derivatives and forward mode.

    Returns:
        The operation. Call it with one positional argument for each VJP.

    Raises:
        TypeError: If `forward` or a VJP is not callable, or there is no VJP.
    """
    if not isinstance(name, str) or not callable(forward) or not vjps:
        raise TypeError("primitive takes a name, a forward function, and one VJP for each input")
    if not all(vjp is None or callable(vjp) for vjp in vjps):
        raise TypeError(f"each VJP of {name} must be a function vjp(g, out, *inputs), or None")
    return Primitive(name, forward, *vjps)
