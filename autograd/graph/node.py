"""`Node`: a value in the graph, and how applying an operation to nodes creates the next one."""

import itertools
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import ClassVar

import numpy as np

from autograd.core.arrays import Numeric
from autograd.core.mode import Scope, get_current_mode
from autograd.core.operands import NO_PARAMS, ArrayLike, Operand, Params, is_weak_scalar
from autograd.core.operation import Operation
from autograd.graph.accessors import NodeAccessors

next_sequence_number = itertools.count().__next__
get_sequence_number = attrgetter("sequence_number")
get_requires_grad = attrgetter("requires_grad")


class Node[Data = Numeric](NodeAccessors[Data]):
    """The base of `Value` and `Tensor`: a result, with the operation and operands behind it.

    Each operator calls an operation: `a * b` is `mul(a, b)`, which ends in `record_operation`.
    """

    __slots__ = {  # noqa: RUF023 (in reading order)
        "payload": "The float or array behind `.data`. It can be replaced, but never mutated.",
        "grad_payload": "The float or array behind `.grad`, or None until a backward pass.",
        "requires_grad": "Whether a backward pass computes this node's gradient.",
        "operation": "The `Operation` that computed this node, or None for a leaf.",
        "saved_output": "What `operation` returned. VJPs read it, since `.data` can be assigned.",
        "sequence_number": "Increases with each new node, so it exceeds those of the parents.",
        "label": "The name that pictures show, or None.",
        "creation_scope": "The `scope` block that this node was created in, or None.",
        "trace_level": "The level of the `vmap` or `scan` that this node was created in, or 0.",
        "__weakref__": None,
    }
    scalar_class: ClassVar[type[Node]]  # `Value` and `Tensor` register themselves here.
    array_class: ClassVar[type[Node]]
    parents: tuple[Node, ...]  # The operands, in order, with repeats and constants.

    def initialize(self, payload: Numeric, label: str | None, requires_grad: bool) -> None:
        """Make this node a leaf that holds `payload`."""
        if label is not None and not isinstance(label, str):
            raise TypeError(
                f"label must be text, got {label!r:.60}: the arguments are (data, label)"
            )
        mode = get_current_mode()
        self.payload = payload
        self.grad_payload = self.operation = self.saved_output = None
        self.requires_grad = bool(requires_grad)
        self.sequence_number = next_sequence_number()
        self.label, self.creation_scope = label, mode.scope
        self.trace_level = mode.trace_level
        self._set_operands((), (), NO_PARAMS)

    def _set_operands(
        self, parents: tuple[Node, ...], inputs: tuple[Numeric, ...], params: Params
    ) -> None:
        """Store `parents`, `saved_inputs` (their payloads in the forward pass) and `params`."""
        raise NotImplementedError

    def backward(self, grad: ArrayLike | None = None) -> None:
        """Compute the gradient of this node with respect to every node that it depends on.

        Leaves add it to their `.grad`. Other nodes keep the gradient of this pass alone.

        Args:
            grad: The gradient of the loss with respect to this node. If None, it is 1, and this
                node must have one element.

        Raises:
            RuntimeError: If this node is not tracked, or was created under `vmap` or `scan`.
        """
        self._run_backward(self._make_seed(grad))

    def _run_backward(self, seed: Numeric) -> None:
        """Call `run_backward`, in backward.py. That module imports this one."""
        raise NotImplementedError

    def zero_grad(self) -> None:
        """Zero the gradient of this node and of every node that it was computed from."""
        for node in topological_order(self):
            node.get_state().grad_payload = None

    def detach(self) -> Node[Data]:
        """Return a constant leaf with the same data and label."""
        leaf: Node[Data] = make_leaf(self._get_detached_payload(), self.label, False)
        return leaf


def topological_order(node: Node, keep: Callable[[Node], bool] | None = None) -> list[Node]:
    """Return `node` and all that it was computed from, each after its parents.

    Args:
        node: The last node of the order.
        keep: If given, the search skips each ancestor for which `keep(ancestor)` is false.
    """
    nodes, visited = [node], {node}
    for child in nodes:  # The list grows during the loop, so no recursion limit applies.
        for parent in child.parents:
            if parent not in visited and (keep is None or keep(parent)):
                visited.add(parent)
                nodes.append(parent)
    nodes.sort(key=get_sequence_number)  # A node is always created after its parents.
    return nodes


def make_leaf(payload: Numeric, label: str | None = None, requires_grad: bool = True) -> Numeric:
    """Return a `Value` for a float `payload`, or a `Tensor` for an array, which is not copied."""
    is_array = type(payload) is np.ndarray or not is_weak_scalar(payload)
    node = object.__new__(Node.array_class if is_array else Node.scalar_class)
    node.initialize(payload, label, requires_grad)
    return node


def make_constant(x: Numeric) -> Numeric:
    """Return a leaf that needs no gradient. It holds a copy of `x`, which the caller may mutate."""
    is_array = isinstance(x, (np.ndarray, Operand))
    return make_leaf(x.copy() if is_array else float(x), None, False)


def make_result(
    op: Operation,
    parents: Sequence[Node],
    inputs: Sequence[Numeric],
    params: Params,
    result: Numeric,
    scope: Scope | None,
) -> Numeric:
    """Return the node for `result`, which `op` computed from the payloads `inputs` of `parents`."""
    if not op.vjps and op.variadic_vjp is None:  # A comparison, for example.
        return result
    node = make_leaf(result, None, False)
    if get_current_mode().grad_enabled and any(map(get_requires_grad, parents)):
        node.requires_grad, node.creation_scope = True, scope
        node.operation, node.saved_output = op, result
        node._set_operands(tuple(parents), tuple(inputs), params)
    return node


def record_operation(op: Operation, args: Sequence[Numeric], params: Params) -> Numeric:
    """Apply `op` to `args`, which are nodes and constants, and return the node for the result."""
    parents, inputs = [], []
    all_floats = True
    for arg in args:
        parent = arg if isinstance(arg, Node) else make_constant(arg)
        parents.append(parent)
        inputs.append(parent.payload)
        all_floats = all_floats and type(parent.payload) is float
    result = op.compute_floats(inputs, params) if all_floats else op.array_kernel(*inputs, **params)
    return make_result(op, parents, inputs, params, result, get_current_mode().scope)
