"""Pickles and copies graphs of any depth.

`pickle` and `copy` would follow parents by recursion, which overflows the stack on a long chain.
So a node first handles its ancestors in topological order, and each finds its parents finished.
"""

import copy
import threading
import weakref
from functools import partial
from typing import Any, NamedTuple

from autograd.core.arrays import Numeric
from autograd.core.mode import Scope
from autograd.core.operands import NO_PARAMS, Params
from autograd.core.operation import Operation
from autograd.core.stored_names import (
    STATE_VERSION,
    check_state_version,
    get_public_path,
    resolve_public_class,
    upgrade_operation_parameters,
)
from autograd.graph.node import Node, topological_order


class _NodeFields(NamedTuple):
    """The state of a node. Pickles store the values in this order."""

    payload: Numeric
    grad_payload: Numeric
    label: str | None
    requires_grad: bool
    scope: Scope | None
    operation: Operation | None
    saved_output: Numeric
    parents: tuple[Node, ...]
    saved_inputs: tuple[Numeric, ...]
    params: Params | None
    attributes: dict[str, object] | None  # The `__dict__` of a user's subclass.


def _get_fields(node: Node, parents: tuple[Node, ...]) -> _NodeFields:
    state = node.get_state()
    return _NodeFields(
        state.payload,
        state.grad_payload,
        node.label,
        node.requires_grad,
        node.creation_scope,
        node.operation,
        None if node.operation is None else node.saved_output,
        parents,
        node.saved_inputs,
        dict(node.params) or None,  # Protocols 0 and 1 cannot pickle a frozendict.
        getattr(node, "__dict__", None),
    )


def _build_node(cls: type[Node], fields: _NodeFields) -> Node:
    node = object.__new__(cls)
    node.initialize(fields.payload, fields.label, fields.requires_grad)
    node.grad_payload, node.creation_scope = fields.grad_payload, fields.scope
    node.operation, node.saved_output = fields.operation, fields.saved_output
    node._set_operands(fields.parents, fields.saved_inputs, fields.params or NO_PARAMS)
    if fields.attributes:
        vars(node).update(fields.attributes)
    return node


def load_node(state_version: int, ancestors: object, cls: type | str, *fields: object) -> Node:
    """Rebuild a pickled node of class `cls` from its `fields`, as of `state_version`.

    `ancestors` is stored only to fix the order of unpickling.
    """
    check_state_version(state_version)
    node_class = resolve_public_class(cls) if isinstance(cls, str) else cls
    node = _build_node(node_class, _NodeFields._make(fields))
    if state_version < STATE_VERSION and node.operation is not None:
        params = upgrade_operation_parameters(node.operation.name, node.params, state_version)
        node._set_operands(node.parents, node.saved_inputs, params)
    return node


load_unversioned_node = partial(load_node, 0)


def copy_node(node: Node, parents: tuple[Node, ...]) -> Node:
    """Return a copy of `node` with these `parents`. Payloads are immutable, so they are shared."""
    return _build_node(type(node), _get_fields(node, parents))


def copy_graph(root: Node, memo: dict[int, Any]) -> Node:
    """Return a copy of `root` and its ancestors. `memo` is that of `copy.deepcopy`."""
    originals = topological_order(root, lambda node: id(node) not in memo)
    for node in originals:
        parents = tuple([memo[id(parent)] for parent in node.parents])
        memo[id(node)] = duplicate = copy_node(node, parents)
    for node in originals:
        if hasattr(node, "__dict__"):
            vars(memo[id(node)]).update(copy.deepcopy(vars(node), memo))
    memo[id(originals)] = originals  # Keeps them alive, so that their ids are not reused.
    return duplicate


class _PicklerState:
    """The nodes passed to one pickler, by sequence number. Only its memo keeps this alive."""

    def __init__(self) -> None:
        self.listed: set[int] = set()
        self.pending: set[int] = set()  # Listed as an ancestor, but not yet written.

    def __reduce__(self) -> tuple[object, ...]:
        return tuple, ()


class _PicklerTracker(threading.local):
    """A pickler writes each object once, so a call of `__reduce__` indicates a new pickler."""

    def __init__(self) -> None:
        self.get_state = weakref.ref(_PicklerState())

    def __reduce__(self) -> tuple[object, ...]:
        state = _PicklerState()
        self.get_state = weakref.ref(state)
        return list, ([state],)


_tracker = _PicklerTracker()


class _Ancestors:
    """Pickles as the list of the ancestors of `node` that the current pickler has not seen."""

    def __init__(self, node: Node) -> None:
        self.node = node

    def __reduce__(self) -> tuple[object, ...]:
        state = _tracker.get_state() or _PicklerState()
        order = topological_order(self.node, lambda node: node.sequence_number not in state.listed)
        state.listed.update(node.sequence_number for node in order)
        state.pending.update(node.sequence_number for node in order[:-1])
        return list, (order[:-1],)


def reduce_node(node: Node) -> tuple[object, ...]:
    """Return the `__reduce__` value of `node`."""
    ancestors = None
    state = _tracker.get_state()
    if state is not None and node.sequence_number in state.pending:
        state.pending.remove(node.sequence_number)
    elif node.operation is not None:
        ancestors = (_tracker, _Ancestors(node))
    cls = get_public_path(type(node)) or type(node)
    return load_node, (STATE_VERSION, ancestors, cls, *_get_fields(node, node.parents))
