"""Find the operation that causes a graph's first NaN or infinity."""

from collections.abc import Callable
from typing import Literal, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from autograd.core.arrays import Array, Shape
from autograd.core.traits import Category
from autograd.graph.anomaly import find_new_anomalies
from visualize.graph.snapshot import GraphSnapshot, compute_extremes

MAX_EDGES_SEARCHED = 1000

type AnomalyKind = Literal["NaN", "infinity"]


class Anomaly(NamedTuple):
    """The origin of a NaN or an infinity. Nodes are given by their snapshot indices."""

    node: int
    kind: AnomalyKind
    is_in_gradient: bool
    element: Shape = ()  # The index of the element in the node's value or gradient.
    nan_node: int | None = None  # The later node at which this infinity becomes NaN.


# Every candidate picture of a snapshot needs its anomaly, and the search visits all nodes.
_ANOMALY_CACHE: WeakKeyDictionary[GraphSnapshot, Anomaly | None] = WeakKeyDictionary()


def _find_first_element(mask: Array | np.bool_) -> Shape:
    return tuple(map(int, np.unravel_index(np.argmax(mask), np.shape(mask))))


def find_anomaly(snapshot: GraphSnapshot) -> Anomaly | None:
    """Return the origin of the first NaN in `snapshot`, or else of the first infinity."""
    if snapshot not in _ANOMALY_CACHE:
        _ANOMALY_CACHE[snapshot] = _search_for_anomaly(snapshot)
    return _ANOMALY_CACHE[snapshot]


@np.errstate(all="ignore")
def _search_for_anomaly(snapshot: GraphSnapshot) -> Anomaly | None:
    values, gradients = snapshot.extremes, compute_extremes(snapshot.gradients)
    if np.isfinite(values).all() and np.isfinite(gradients).all():
        return None
    if len(nan_nodes := np.flatnonzero(np.isnan(values))):
        i = int(nan_nodes[0])
        element = _find_first_element(np.isnan(snapshot.values[i]))
        return _find_causing_infinity(snapshot, i, element) or Anomaly(i, "NaN", False, element)
    if np.isnan(gradients).any():
        return _find_gradient_origin(snapshot, gradients, "NaN", np.isnan)
    for i in np.flatnonzero(np.isinf(values) & snapshot.is_tracked).tolist():
        if (created := _find_created_infinities(snapshot, i)).any():
            return Anomaly(i, "infinity", False, _find_first_element(created))
    if np.isinf(gradients).any():
        return _find_gradient_origin(snapshot, gradients, "infinity", np.isinf)
    return None


def _find_created_infinities(snapshot: GraphSnapshot, i: int) -> Array:
    """Return a mask of the infinities that node `i` did not inherit from an operand."""
    node, is_infinite = snapshot.nodes[i], np.isinf(snapshot.values[i])
    # As in `detect_anomaly`, an infinite leaf is deliberate unless it is a parameter.
    if node.operation is None:
        return np.asarray(is_infinite & node.is_parameter)
    is_new = find_new_anomalies(node.operation, node.saved_output, node.saved_inputs, node.params)
    return np.asarray(is_infinite & is_new)


def _find_causing_infinity(
    snapshot: GraphSnapshot, nan_node: int, element: Shape
) -> Anomaly | None:
    """Follow a NaN back through infinite operands, as from 0 × log(0) to the logarithm."""
    pending, visited = [(nan_node, element)], set()
    while pending:
        i, element = pending.pop()
        if i != nan_node and _find_created_infinities(snapshot, i)[element]:
            return Anomaly(i, "infinity", False, element, nan_node)
        for edge in reversed(range(snapshot.first_edge[i], snapshot.first_edge[i + 1])):
            source = int(snapshot.sources[edge])
            if source in visited or not np.isinf(snapshot.extremes[source]):
                continue
            if (candidates := _find_infinite_operands(snapshot, edge, element)).any():
                visited.add(source)
                pending.append((source, _find_first_element(candidates)))
    return None


def _find_infinite_operands(snapshot: GraphSnapshot, edge: int, element: Shape) -> Array:
    """Return a mask of the infinities along `edge` that can reach `element` of its target."""
    (node, operand_index), operand = snapshot.get_consumer(edge), snapshot.get_edge_value(edge)
    assert node.operation is not None
    is_infinite, is_read = np.isinf(operand), np.zeros(np.shape(operand), bool)
    if node.operation.is_elementwise:
        is_read[get_operand_index(element, is_read.shape)] = True
        return np.asarray(is_infinite & is_read)
    if node.operation.is_linear or node.operation.category is Category.ASSEMBLY:
        one_hot = np.zeros(node.shape)
        one_hot[element] = 1.0
        cotangent = one_hot if node.shape else 1.0
        return np.asarray(is_infinite & (node.local_derivatives[operand_index](cotangent) != 0))
    return np.asarray(is_infinite)


def get_operand_index(element: Shape, shape: Shape) -> Shape:
    """Return the index into an operand of `shape` that broadcasts to `element` of the result."""
    trailing = element[len(element) - len(shape) :]
    return tuple(i if size > 1 else 0 for i, size in zip(trailing, shape, strict=True))


def _find_gradient_origin(
    snapshot: GraphSnapshot,
    gradients: Array,
    kind: AnomalyKind,
    predicate: Callable[[Array], Array],
) -> Anomaly:
    i = int(np.flatnonzero(predicate(gradients))[-1])
    if not snapshot.is_partial:
        for edge in np.flatnonzero(snapshot.sources == i)[:MAX_EDGES_SEARCHED].tolist():
            if (mask := predicate(np.asarray(snapshot.compute_cotangent([edge])))).any():
                target = int(snapshot.targets[edge])
                has_same_shape = np.shape(mask) == snapshot.nodes[target].shape
                return Anomaly(
                    target, kind, True, _find_first_element(mask) if has_same_shape else ()
                )
    return Anomaly(i, kind, True)
