"""The notes below a graph's picture: anomalies, hidden operations and stale state."""

import numpy as np

from visualize.core.text import format_count, format_number, sanitize_label
from visualize.graph.anomalies import Anomaly, find_anomaly, get_operand_index
from visualize.graph.snapshot import OPERATION, GraphSnapshot, is_close
from visualize.picture.detail_level import Picture


def describe_anomaly(snapshot: GraphSnapshot) -> list[str]:
    """Return a note on the first NaN or infinity in `snapshot`, if there is one."""
    if (anomaly := find_anomaly(snapshot)) is None:
        return []
    relation = "comes from" if snapshot.kinds[anomaly.node] == OPERATION else "is in"
    relation = "is in the gradient of" if anomaly.is_in_gradient else relation
    call = _format_node_as_call(snapshot, anomaly.node)
    origin = f"{relation} {call}{_describe_element(snapshot, anomaly)}"
    if anomaly.nan_node is None:
        return [f"The first {anomaly.kind} {origin}."]
    nan_call = _format_node_as_call(snapshot, anomaly.nan_node)
    return [f"An infinity {origin}. It becomes NaN in {nan_call}."]


def _describe_element(snapshot: GraphSnapshot, anomaly: Anomaly) -> str:
    """Return the anomaly's index and, for an elementwise operation, the inputs at that index."""
    node, element = snapshot.nodes[anomaly.node], anomaly.element
    if not element:
        return ""
    location = f"at index {list(element)}"
    if node.operation is None or not node.operation.is_elementwise:
        return f" {location}"
    inputs = [
        format_number(np.asarray(x)[get_operand_index(element, np.shape(x))], 4)
        for x in node.saved_inputs
    ]
    subject = "input is" if len(inputs) == 1 else "inputs are"
    return f": its {subject} {' and '.join(inputs)} {location}"


def _format_node_as_call(snapshot: GraphSnapshot, i: int) -> str:
    node = snapshot.nodes[i]
    if node.op is None:
        return snapshot.get_name(i) if node.label or node.requires_grad else "a constant"
    if len(node.saved_inputs) > 3 or any(np.ndim(x) for x in node.saved_inputs):
        return sanitize_label(node.op)
    return f"{sanitize_label(node.op)}({', '.join(format_number(x, 4) for x in node.saved_inputs)})"


def describe_hidden_operations(picture: Picture) -> list[str]:
    """Return notes on the operations that `picture` omits or folds."""
    folded_graph, region = picture.folded_graph, picture.folded_graph.region
    shown_count, total_count = len(region.members), len(folded_graph.snapshot.operations)
    notes = []
    if shown_count < total_count:
        shared = region.get_scope_path(region.members[0])[: region.depths[-1]]
        scope_names = " / ".join(sanitize_label(scope.name) for scope in shared)
        location = f", in {scope_names}" if scope_names else ""
        notes.append(f"Showing {shown_count:,} of {total_count:,} operations{location}.")
    if folded := folded_graph.folded_boxes:
        hidden_count = sum(len(folded_graph.nodes[box]) for box in folded)
        boxes = "one box" if len(folded) == 1 else f"{len(folded):,} boxes"
        notes.append(
            f"{format_count(hidden_count, 'operation')} of {shown_count:,} are folded into {boxes}."
        )
    if any(box.is_stack for box in picture.layout.scene.boxes):
        notes.append("A stack stands for several of a kind.")
    return notes


def describe_stale_state(snapshot: GraphSnapshot, precision: int) -> list[str]:
    """Return notes on each `.data` and `.grad` that differs from what `snapshot` shows."""
    notes = []
    if changed := _find_reassigned_nodes(snapshot):
        subject = snapshot.get_name(changed[0]) + f" and {len(changed) - 1:,} more" * (
            len(changed) > 1
        )
        notes.append(f"The values are those of the forward pass: {subject} changed afterwards.")
    if snapshot.seed is None:
        return notes
    if snapshot.is_partial:
        return [*notes, "Shown: only the .grad values that are set. gradients=True computes all."]
    root = snapshot.get_name(snapshot.root)
    if not snapshot.has_unit_seed:
        notes.append(f"The gradients start from {root}.grad, rather than from 1.")
    if mismatches := _find_gradient_mismatches(snapshot):
        i = mismatches[0]
        stored = snapshot.nodes[i].grad_payload
        state = "differs" if np.ndim(stored) else f"holds {format_number(stored, precision)}"
        others = f" ({format_count(len(mismatches) - 1, 'other')} too)" * (len(mismatches) > 1)
        notes.append(
            f"Shown: one backward pass from {root}. {snapshot.get_name(i)}.grad {state}{others}, "
            "from other passes, other paths or an assignment."
        )
    return notes


def _find_reassigned_nodes(snapshot: GraphSnapshot) -> list[int]:
    first_use = np.full(len(snapshot.nodes), -1)
    first_use[snapshot.sources[::-1]] = np.arange(len(snapshot.sources))[::-1]
    leaves = np.flatnonzero(snapshot.is_tracked & (snapshot.kinds != OPERATION) & (first_use >= 0))
    saved_values = list(snapshot.values)
    for i, value in zip(leaves.tolist(), snapshot.get_edge_values(first_use[leaves]), strict=True):
        saved_values[i] = value
    return [
        i
        for i, (node, value) in enumerate(zip(snapshot.nodes, saved_values, strict=True))
        if value is not node.payload and not np.array_equal(value, node.payload, equal_nan=True)
    ]


def _find_gradient_mismatches(snapshot: GraphSnapshot) -> list[int]:
    return [
        i
        for i, (node, computed) in enumerate(zip(snapshot.nodes, snapshot.gradients, strict=True))
        if node.grad_payload is not None
        and computed is not None
        and not is_close(node.grad_payload, computed)
    ]
