"""Records operations on `Tensor`s directly, without the operand checks of the general path."""

from collections.abc import Callable, Sequence

from autograd.core.arrays import Numeric
from autograd.core.mode import Scope, get_current_mode
from autograd.core.operands import NO_PARAMS, ArrayLike, Params
from autograd.core.operation import Operation
from autograd.graph.dispatch import record
from autograd.graph.fast_paths.values import make_value
from autograd.graph.node import Node, get_requires_grad, make_result, next_sequence_number
from autograd.graph.tensor import Tensor

type _BinaryMethod = Callable[[Node, ArrayLike], Numeric]

_allocate = object.__new__
_is_node = Node.__instancecheck__


def make_tensor(
    payload: Numeric,
    scope: Scope | None,
    op: Operation | None = None,
    parents: tuple[Node, ...] = (),
    inputs: tuple[Numeric, ...] = (),
    params: Params = NO_PARAMS,
) -> Tensor:
    """Return the tracked result of `op`, or a constant if `op` is None. Not for nested traces."""
    node = _allocate(Tensor)
    node.payload = node.saved_output = payload
    node.operation, node.params = op, params
    node.parents, node.saved_inputs = parents, inputs
    node.grad_payload = node.label = None
    node.requires_grad = op is not None
    node.creation_scope = scope
    node.sequence_number = next_sequence_number()
    node.trace_level = 0
    return node


def record_tensor(op: Operation, args: tuple[Numeric, ...], params: Params) -> Numeric:
    """As `record`, for a differentiable `op` whose result is known to be an array."""
    mode = get_current_mode()
    if not (mode.is_eager and all(map(_is_node, args))):
        return record(op, args, params)
    inputs = tuple([arg.payload for arg in args])
    result = op.array_kernel(*inputs, **params) if params else op.array_kernel(*inputs)
    if mode.grad_enabled and any(map(get_requires_grad, args)):
        return make_tensor(result, mode.scope, op, args, inputs, params)
    return make_tensor(result, mode.scope)


def make_binary_methods(op: Operation) -> tuple[_BinaryMethod, _BinaryMethod]:
    """Return the operator for `op`, and its reflected form."""

    def apply(left: Node, right: ArrayLike) -> Numeric:
        mode = get_current_mode()
        if (type(right) is float or type(right) is int) and not mode.trace_level:
            right = make_value(float(right), mode.scope)
        elif not isinstance(right, Node):
            return op(left, right)
        if not (mode.records_eagerly and (left.requires_grad or right.requires_grad)):
            return record(op, (left, right), NO_PARAMS)
        x, y = left.payload, right.payload
        return make_tensor(op.array_kernel(x, y), mode.scope, op, (left, right), (x, y))

    def apply_reflected(right: Node, left: ArrayLike) -> Numeric:
        mode = get_current_mode()
        if (type(left) is float or type(left) is int) and not mode.trace_level:
            return apply(make_value(float(left), mode.scope), right)
        return op(left, right)

    return apply, apply_reflected


def make_unary_method(op: Operation) -> Callable[[Tensor], Numeric]:
    """Return the method for the elementwise operation `op`."""

    def apply(x: Tensor) -> Numeric:
        mode = get_current_mode()
        if not (mode.records_eagerly and x.requires_grad):
            return record_tensor(op, (x,), NO_PARAMS)
        return make_tensor(op.array_kernel(x.payload), mode.scope, op, (x,), (x.payload,))

    return apply


def apply_operation(
    self: Tensor, op: Operation, args: Sequence[Numeric], params: Params
) -> Numeric:
    """Return the node for `op(*args, **params)`, where `args` contains `self`."""
    mode = get_current_mode()
    has_vjp = op.vjps or op.variadic_vjp
    if not (len(args) == 1 and has_vjp and mode.records_eagerly and self.requires_grad):
        return record(op, args, params)
    x = self.payload
    result = op.array_kernel(x, **params) if params else op.array_kernel(x)
    if type(result) is float:
        return make_result(op, args, (x,), params, result, mode.scope)
    return make_tensor(result, mode.scope, op, (self,), (x,), params)
