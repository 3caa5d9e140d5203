"""Atomic state updates: neither an error nor KeyboardInterrupt can leave one partly applied.

The `prepare_` functions validate the new state and return a list of changes without side effects.
`apply_changes` then commits the list.
"""

from collections.abc import Collection, Iterable, Mapping
from itertools import starmap
from typing import Any

import numpy as np

from autograd import Node
from autograd.core.arrays import Array, as_real_array
from autograd.core.mode import get_current_mode
from autograd.graph.active_transforms import is_being_differentiated
from nn.core.arguments import get_declared_settings

# The arguments of one `setattr` call each: (target, attribute name, new value).
type Changes = list[tuple[Any, str, Any]]


class OwnedState(dict[str, Array]):
    """A state dict that holds the only reference to its C-ordered arrays, so none is copied."""


def apply_changes(changes: Changes) -> None:
    """Apply all of `changes`. A KeyboardInterrupt is deferred until they are applied."""
    if get_current_mode().trace is not None:
        changes = [
            (target.get_state() if isinstance(target, Node) else target, name, value)
            for target, name, value in changes
        ]
    try:
        list(starmap(setattr, changes))
    except KeyboardInterrupt:
        apply_changes(changes)
        raise


def take_snapshot(nodes: Iterable[Node]) -> Changes:
    """Return the changes that restore `nodes`. Payloads are immutable, so none is copied."""
    return [(node, "payload", node.payload) for node in nodes]


def check_keys(expected: Collection[str], actual: Collection[str], owner: str) -> None:
    """Raise ValueError unless the keys match. `owner` names the object in the message."""
    missing = [key for key in expected if key not in actual]
    unexpected = [key for key in actual if key not in expected]
    if missing or unexpected:
        raise ValueError(
            f"the state does not match this {owner}: build the one that it was saved from. "
            f"Missing keys: {missing[:6]}; unexpected keys: {unexpected[:6]}"
        )


def prepare_node_changes(
    nodes: Mapping[str, Node], state: Mapping[str, object], owner: str
) -> Changes:
    """Return the changes that load `state` into `nodes`.

    Args:
        nodes: The destination of each key. Several keys may refer to one node.
        state: An array or a node for each key of `nodes`.
        owner: The name of the object in error messages, such as "model".

    Raises:
        ValueError: A shape differs, a value overflows the dtype, or tied entries differ.
        TypeError: An entry is not numeric, or is being differentiated.
    """
    changes: Changes = []
    first_entries: dict[Node, tuple[str, Array]] = {}
    for name, node in nodes.items():
        array = _read_entry(state[name], name)
        if array.shape != node.shape:
            raise ValueError(
                f"{name} has shape {array.shape} in the state, but {node.shape} in this {owner}: "
                "build the one that it was saved from"
            )
        if array.dtype != node.dtype:
            array = _cast_entry(array, node.dtype, name, owner)
        first_name, first_array = first_entries.setdefault(node, (name, array))
        if first_array is not array and not np.array_equal(first_array, array, equal_nan=True):
            raise ValueError(
                f"{first_name} and {name} are tied in this {owner}, but differ in the state: "
                "untie them, or remove one of the two keys from the state"
            )
        is_payload = isinstance(state, OwnedState) and array.ndim > 0
        changes.append((node, "payload", array if is_payload else node.to_payload(array)))
    return changes


def prepare_setting_changes(owner: object, state: Mapping[str, object]) -> Changes:
    """Return the changes that load each `Setting` of `owner` that has an entry in `state`."""
    cls: type = owner.__class__
    return [
        (owner, name, setting.check(np.asarray(state[name]).tolist(), name))
        for name, setting in get_declared_settings(cls).items()
        if name in state
    ]


def _read_entry(entry: object, name: str) -> Array:
    if not isinstance(entry, Node):
        return as_real_array(entry)
    if is_being_differentiated(entry):
        raise TypeError(
            f"load_state_dict detaches {name} from the graph, so the derivative with respect to "
            "it would be 0. Assign the node to the layer, as in `layer.weight = w`, or pass "
            "`w.data` to treat it as a constant"
        )
    return as_real_array(entry.data)


def _cast_entry(array: Array, dtype: np.dtype, name: str, owner: str) -> Array:
    try:
        with np.errstate(over="raise", under="ignore"):
            return array.astype(dtype)
    except FloatingPointError:
        raise ValueError(
            f"{name} holds numbers too large for this {owner}'s {dtype}: build the model with "
            'dtype="float64"'
        ) from None
