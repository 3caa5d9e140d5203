"""The base of the traces that run inside other code: `vmap`'s, and that of a `scan` body.

Each has a higher level than everything outside it. To the code inside, a node from outside is a
constant whose payload is that node. So `grad` inside differentiates only its own nodes, while the
operations on their payloads extend the graph outside.
"""

import itertools
from collections.abc import Callable, Sequence
from types import TracebackType
from typing import NoReturn, Self

from autograd.core.arrays import Numeric
from autograd.core.mode import MODE, Mode, NodeState, get_current_mode, override_mode
from autograd.core.operands import Params
from autograd.core.operation import Operation
from autograd.graph.node import Node, make_constant, make_leaf, make_result
from autograd.tracing.tracer import BaseTrace, Tracer

_next_level = itertools.count(1).__next__


class NestedTrace(BaseTrace):
    def __init__(self) -> None:
        self.level = _next_level()
        self.outer_mode = get_current_mode()
        self.is_compiling = self.outer_mode.is_compiling

    def __enter__(self) -> Self:
        self._block = override_mode(trace=self)
        self._block.__enter__()
        return self

    def __exit__(
        self,
        error_type: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self.is_open = False
        self._block.__exit__(None, None, None)

    def refuse_update(self) -> NoReturn:
        """Raise, because the function inside is changing state that lives outside."""
        raise NotImplementedError

    def run_outside[T](self, function: Callable[..., T], *args: object) -> T:
        """Call `function` at the level below this trace."""
        inner_mode, outer_mode = get_current_mode(), self.outer_mode
        if outer_mode.grad_enabled and not inner_mode.grad_enabled:
            outer_mode = Mode(False, outer_mode.anomaly_enabled, outer_mode.trace, outer_mode.scope)
        try:
            MODE.set(outer_mode)
            return function(*args)
        finally:
            MODE.set(inner_mode)

    def _is_inner_node(self, value: object) -> bool:
        return isinstance(value, Node) and value.trace_level >= self.level

    def record(self, op: Operation, args: Sequence[Numeric], params: Params) -> Numeric:
        """Apply `op` to arguments of which at least one is a node."""
        if not any(self._is_inner_node(arg) or self.owns(arg) for arg in args):
            return self.run_outside(lambda: op.bind(*args, **params))
        parents = [arg if self._is_inner_node(arg) else _wrap_constant(arg) for arg in args]
        inputs = [parent.payload for parent in parents]
        if any(map(self.owns, inputs)):
            # A decomposition that meets a node from outside comes back here, and gives a node.
            result = self.unwrap_node(self.apply(op, inputs, params))
        else:
            result = self.run_outside(lambda: op.bind(*inputs, **params))
        return make_result(op, parents, inputs, params, result, get_current_mode().scope)

    def wrap_like(self, tracer: Tracer, original: object) -> Numeric:
        """Return `tracer` as the function should see it: in a node, if `original` was one."""
        if isinstance(original, Node):
            return make_leaf(tracer.copy(), original.label, requires_grad=False)
        return tracer

    def unwrap_node(self, value: Numeric) -> Numeric:
        """Return a result of the function without the node that was made for it inside."""
        return value.payload if self._is_inner_node(value) else value

    def capture_node(self, node: Node) -> NodeState:
        if self._is_inner_node(node):
            return node
        return _OuterState(self, self.run_outside(node.get_state))

    def has_grad(self, node: Node) -> bool:
        if self._is_inner_node(node):
            return node.grad_payload is not None
        return self.run_outside(lambda: node.has_grad)

    def assume[T](self, read: Callable[[], T]) -> T:
        outer_trace = self.outer_mode.trace
        return read() if outer_trace is None else outer_trace.assume(read)


def _wrap_constant(value: Numeric) -> Numeric:
    return make_leaf(value, None, False) if isinstance(value, Node) else make_constant(value)


class _OuterState:
    """A read-only view of the state of a node from outside `trace`."""

    payload: Numeric
    grad_payload: Numeric
    _trace: NestedTrace

    def __init__(self, trace: NestedTrace, state: NodeState) -> None:
        vars(self).update(_trace=trace, payload=state.payload, grad_payload=state.grad_payload)

    def __setattr__(self, name: str, value: object) -> None:
        self._trace.refuse_update()
