"""`Signature`: the structure and types of one call's arguments, to match later calls against."""

import copy
from collections.abc import Container, Mapping, Sequence

import numpy as np

from autograd.core.array_type import WEAK_FLOAT, ArrayType, get_type, make_zeros
from autograd.core.arrays import NUMBERS, Numeric, as_real_array
from autograd.core.operands import Operand, as_operand
from autograd.core.pytree import PyTree, flatten
from autograd.core.traits import Function
from autograd.graph.node import Node, make_leaf
from autograd.tracing.errors import TracingError, make_leak_error
from autograd.tracing.guards import has_same_items, is_same_value
from autograd.tracing.stateful_trace import InputBinding, StatefulTrace
from autograd.tracing.tracer import Owner

_LEAF = "·"

# The positional arguments, and then a dict of the keyword arguments if there are any.
type Call = tuple[PyTree, ...]
type NodeArguments = dict[int, Node]


class SignatureMismatchError(Exception):
    """The call needs a trace of its own."""


def to_argument(leaf: object) -> object:
    """Return a number or an array as a program takes it, and any other object as it is."""
    if isinstance(leaf, bool | Operand):
        return leaf
    if isinstance(leaf, int | float) or not (isinstance(leaf, list) or hasattr(leaf, "__array__")):
        return float(leaf) if isinstance(leaf, NUMBERS) else leaf
    array = as_real_array(leaf)
    if array.dtype.kind == "f":
        return as_operand(array) if array.ndim else as_operand(array)[()]
    return array.astype(array.dtype.newbyteorder("="), copy=False)[()]


def _is_static(argument: object) -> bool:
    """Text, flags, functions and the like are not inputs: each value has its own trace."""
    return type(argument) is not float and not isinstance(
        argument, np.ndarray | np.generic | Operand
    )


def _make_stand_in(node: Node) -> Node:
    """Return a leaf of the same class, since a `Parameter` does not behave as a `Tensor` does."""
    stand_in = copy.copy(node)
    stand_in.initialize(node.payload, node.label, node.requires_grad)
    return stand_in


class Signature:
    """If `is_declared`, `call` is the user's example: later calls are cast to fit, or refused."""

    _traced_attributes = ("statics",)

    def __init__(self, name: str, call: Call, has_keywords: bool, is_declared: bool) -> None:
        self.name, self.has_keywords, self.is_declared = name, has_keywords, is_declared
        leaves, self._rebuild = flatten(call)
        arguments = list(map(to_argument, leaves))
        self.statics = {index: x for index, x in enumerate(arguments) if _is_static(x)}
        # A static leaf has the type None. The others take the first input slots, in order.
        self._types = [None if _is_static(x) else get_type(x) for x in arguments]  # type: ignore[arg-type]
        self._skeleton = self._rebuild([_LEAF] * len(leaves))
        self._is_flat = all(part is _LEAF for part in self._skeleton)
        # An argument given as a node has a stand-in, through which the function may update it.
        self.stand_ins = {
            i: _make_stand_in(x) for i, x in enumerate(arguments) if isinstance(x, Node)
        }
        self._is_plain = self._is_flat and not (self.statics or self.stand_ins or has_keywords)
        self._requires_grad = {i: node.requires_grad for i, node in self.stand_ins.items()}

    def make_example_call(self) -> Call:
        """Return a call of this signature, with zeros for its numbers."""
        call: Call = self._rebuild(
            self.statics[index] if t is None else self.stand_ins.get(index, make_zeros(t))
            for index, t in enumerate(self._types)
        )
        return call

    def matches_unchanged(self, call: Call) -> bool:
        """Return whether `call` holds only floats and arrays of exactly the expected types."""
        if not (self._is_plain and len(call) == len(self._types)):
            return False
        for index, expected in enumerate(self._types):
            leaf = call[index]
            if type(leaf) is np.ndarray:
                if (leaf.shape, leaf.dtype, False) != expected:
                    return False
            elif type(leaf) is not float or expected is not WEAK_FLOAT:
                return False
        return True

    def match(self, call: Call) -> tuple[list[Numeric], NodeArguments]:
        """Return the value for each input slot, and the node for each stand-in."""
        leaves: Sequence[object] = call
        if not (self._is_flat and len(call) == len(self._types)):
            self._gather_leaves(call, self._skeleton, leaves := [])
        values = list(map(self._match_leaf, range(len(leaves)), leaves, self._types, strict=True))
        nodes = {}
        if self.stand_ins:
            nodes = {i: self._to_node(i, leaves[i], values[i]) for i in self.stand_ins}
        if self.statics:
            values = [value for index, value in enumerate(values) if index not in self.statics]
        return values, nodes

    def _make_error(self, error: Exception) -> Exception:
        return error if self.is_declared else SignatureMismatchError()

    def _gather_leaves(self, tree: PyTree, skeleton: PyTree, leaves: list[object]) -> None:
        if skeleton is _LEAF:
            leaves.append(tree)
        elif (
            not (hasattr(tree, "__len__") if self.is_declared else type(tree) is type(skeleton))
            or len(tree) != len(skeleton)
            or (isinstance(skeleton, dict) and set(tree) != set(skeleton))
        ):
            shown = str(self._skeleton).replace(repr(_LEAF), _LEAF)
            message = f"{self.name} was compiled for arguments laid out as {shown}"
            raise self._make_error(TypeError(message))
        else:
            for key in skeleton if isinstance(skeleton, dict) else range(len(skeleton)):
                self._gather_leaves(tree[key], skeleton[key], leaves)

    def _match_leaf(self, index: int, leaf: Numeric, expected: ArrayType | None) -> Numeric:
        if expected is None:
            if not is_same_value(leaf, self.statics[index]):
                raise SignatureMismatchError
            return leaf
        is_plain_input = self.is_declared or index not in self.stand_ins
        if type(leaf) is float and expected.is_weak_scalar and is_plain_input:
            return leaf
        if (
            type(leaf) is np.ndarray
            and (leaf.shape, leaf.dtype, False) == expected
            and is_plain_input
        ):
            return leaf
        if not self.is_declared:
            return self._match_exactly(index, leaf, expected)
        if isinstance(leaf, Node):
            if leaf.requires_grad and index not in self.stand_ins:
                raise TypeError(
                    f"argument {index} is a tracked node, but a program returns plain numbers, so "
                    "no gradient could reach it: pass its .data, or differentiate before compiling"
                )
            leaf = leaf.payload
        if isinstance(leaf, Operand):
            raise make_leak_error()
        return self._cast(index, as_real_array(leaf), expected)

    def _match_exactly(self, index: int, leaf: Numeric, expected: ArrayType) -> Numeric:
        is_container = isinstance(leaf, tuple | list | dict) and flatten(leaf)[0] != [leaf]
        value: Numeric = None if is_container else to_argument(leaf)
        node_class = type(self.stand_ins.get(index))
        if isinstance(value, Node) != (index in self.stand_ins) or _is_static(value):
            raise SignatureMismatchError
        if get_type(value) != expected or (
            isinstance(value, Node) and type(value) is not node_class
        ):
            raise SignatureMismatchError
        value = value.payload if isinstance(value, Node) else value
        if isinstance(value, Operand):
            raise make_leak_error()
        return value

    def _cast(self, index: int, array: Numeric, expected: ArrayType) -> Numeric:
        if array.shape != expected.shape:
            raise ValueError(
                f"argument {index} has shape {array.shape}, but {self.name} was compiled for "
                f"{expected.shape}: compile it again for the new shape"
            )
        if expected.dtype.kind == "b" and not np.isin(array, (0, 1)).all():
            raise TypeError(f"argument {index} was a mask when {self.name} was compiled")
        if expected.dtype.kind in "iu" and array.dtype != expected.dtype:
            raise SignatureMismatchError  # A cast could lose fractions, or make a mask indices.
        return float(array) if expected.is_weak_scalar else array.astype(expected.dtype, copy=False)

    def _to_node(self, index: int, leaf: object, value: Numeric) -> Node:
        if not isinstance(leaf, Node):
            payload = value if type(value) is float else value.copy()
            node: Node = make_leaf(payload, None, self._requires_grad[index])
            return node
        if get_type(leaf) != self._types[index]:
            raise TypeError(f"argument {index} has another type than when it was compiled")
        return leaf

    def bind_leaves(self, trace: StatefulTrace, values: Sequence[Numeric]) -> list[object]:
        """Return what the traced function gets for each leaf: a tracer, a stand-in or a static."""
        remaining = iter([trace.bind_input(value, InputBinding()) for value in values])
        leaves = []
        for index in range(len(self._types)):
            if index in self.statics:
                leaves.append(self.statics[index])
            else:
                tracer = next(remaining)
                tracer.owner = Owner.CALLER
                leaves.append(self.stand_ins.get(index, tracer))
        return leaves

    def call_function(self, function: Function, leaves: Sequence[object]) -> PyTree:
        """Call `function`, and refuse it if it changes a list or dict that it was given."""
        call = self._rebuild(leaves)
        result = function(*call[:-1], **call[-1]) if self.has_keywords else function(*call)
        remaining, rebuild = flatten(call, lists_are_arrays=False)
        if (
            not has_same_items(remaining, leaves)
            or rebuild([_LEAF] * len(leaves)) != self._skeleton
        ):
            raise TracingError(
                f"{self.name} changes a list or dict among its arguments, which the caller would "
                "not see: return the new values"
            )
        return result

    def load_nodes(self, nodes: Mapping[int, Node]) -> None:
        """Give each stand-in the state of the node that it stands for."""
        for index, node in nodes.items():
            stand_in = self.stand_ins[index]
            stand_in.payload, stand_in.grad_payload = node.payload, node.grad_payload
            stand_in.requires_grad = node.requires_grad

    def store_nodes(self, nodes: Mapping[int, Node], changed: Container[Node | None]) -> None:
        for index, node in nodes.items():
            if (stand_in := self.stand_ins[index]) in changed:
                node.payload, node.grad_payload = stand_in.payload, stand_in.grad_payload

    def check_aliasing(
        self,
        nodes: Mapping[int, Node],
        captured: Container[Node | None],
        changed: Container[Node | None],
    ) -> None:
        """One node under two names would get only one of the updates made to it."""
        seen: dict[Node, bool] = {}
        for index, node in nodes.items():
            is_changed = self.stand_ins[index] in changed
            is_aliased = node in seen or node in captured
            if is_aliased and (is_changed or seen.get(node) or node in changed):
                raise TracingError(
                    f"argument {index} is a node that {self.name} updates and also reaches "
                    "another way: pass it once, or leave it out of the arguments"
                )
            if is_changed and node.operation is not None:
                raise TracingError(f"{self.name} updates argument {index}, so it must be a leaf")
            seen[node] = is_changed
