"""Records operations on `Value`s directly. A scalar network's forward pass runs entirely here."""

from collections.abc import Callable, Sequence
from functools import cache
from math import sumprod

from autograd.core.arrays import Numeric
from autograd.core.mode import Scope, get_current_mode
from autograd.core.operands import NO_PARAMS, ArrayLike, Params
from autograd.core.operation import Operation
from autograd.graph.dispatch import record
from autograd.graph.node import next_sequence_number
from autograd.graph.value import Value
from autograd.ops import elementwise as ew
from autograd.ops.linalg import scalar_dot

type _BinaryMethod = Callable[[Value, ArrayLike], Numeric]

_allocate = object.__new__


def make_value(
    payload: float,
    scope: Scope | None,
    op: Operation | None = None,
    left: Numeric = None,
    left_input: Numeric = None,
    right: Numeric = None,
    right_input: Numeric = None,
) -> Value:
    """Return the tracked result of `op`, or a constant if `op` is None. Not for nested traces."""
    node = _allocate(Value)
    node.payload = node.saved_output = payload
    node.operation = op
    node._left, node._left_input = left, left_input
    node._right, node._right_input = right, right_input
    node.grad_payload = node.label = None
    node.requires_grad = op is not None
    node.creation_scope = scope
    node.sequence_number = next_sequence_number()
    node.trace_level = 0
    return node


def make_binary_methods(op: Operation) -> tuple[_BinaryMethod, _BinaryMethod]:
    """Return the operator for `op`, and its reflected form."""
    kernel = op.float_kernel
    assert kernel is not None

    def apply(left: Value, right: ArrayLike) -> Numeric:
        mode = get_current_mode()
        if (type(right) is float or type(right) is int) and not mode.trace_level:
            right = make_value(float(right), mode.scope)
        elif not isinstance(right, Value):
            return op(left, right)
        if not (left.requires_grad or right.requires_grad):
            return record(op, (left, right), NO_PARAMS)
        if mode.records_eagerly:
            x, y = left.payload, right.payload
        elif mode.trace is None or mode.trace_level or not mode.grad_enabled or op is ew.power:
            return record(op, (left, right), NO_PARAMS)
        else:  # Python's own operators work on the compiler's tracers.
            capture_node = mode.trace.capture_node
            x, y = capture_node(left).payload, capture_node(right).payload
        try:
            result = kernel(x, y)
        except ArithmeticError, ValueError:
            result = op.compute_floats((x, y), NO_PARAMS)
        return make_value(result, mode.scope, op, left, x, right, y)

    def apply_reflected(right: Value, left: ArrayLike) -> Numeric:
        mode = get_current_mode()
        if (type(left) is float or type(left) is int) and not mode.trace_level:
            return apply(make_value(float(left), mode.scope), right)
        return op(left, right)

    return apply, apply_reflected


@cache
def make_unary_method(op: Operation) -> Callable[[Value], Numeric]:
    """Return the method for the elementwise operation `op`."""
    kernel: Numeric = op.float_kernel

    def apply(x: Value) -> Numeric:
        mode = get_current_mode()
        if not (mode.records_eagerly and x.requires_grad):
            return record(op, (x,), NO_PARAMS)
        payload = x.payload
        try:
            result = kernel(payload)
        except ArithmeticError, ValueError:
            result = op.compute_floats((payload,), NO_PARAMS)
        return make_value(result, mode.scope, op, x, payload)

    return apply


def apply_operation(self: Value, op: Operation, args: Sequence[Numeric], params: Params) -> Numeric:
    """Return the node for `op(*args, **params)`, where `args` contains `self`."""
    if len(args) == 1 and op.is_elementwise and op.vjps and op.float_kernel and not params:
        return make_unary_method(op)(self)
    return record(op, args, params)


def make_dot_product(values: Sequence[Value]) -> Callable[[tuple[Value, ...]], Numeric]:
    """Return a function for the dot product of a tuple of weights with `values`.

    Its results share one tuple of `values` and one of their payloads, as a layer's neurons can.
    """
    mode, sample = get_current_mode(), tuple(values)
    sample_payloads = tuple([value.payload for value in sample])

    def compute_dot(weights: tuple[Value, ...]) -> Numeric:
        if not (mode.records_eagerly and weights[0].requires_grad):
            return record(scalar_dot, weights + sample, NO_PARAMS)
        payloads = tuple([weight.payload for weight in weights])
        result = sumprod(payloads, sample_payloads)
        return make_value(
            result, mode.scope, scalar_dot, weights, payloads, sample, sample_payloads
        )

    return compute_dot
