"""Build the scene of a folded graph: box titles, annotations, tooltips and edge labels."""

import math
from dataclasses import replace

import numpy as np

from autograd.core.arrays import Array
from visualize.core import notation
from visualize.core.options import Style
from visualize.core.text import format_count, format_number, format_shape, sanitize_label
from visualize.core.value_formatting import Payload, ValueLabel, build_value_label, compute_norm
from visualize.graph.anomalies import find_anomaly
from visualize.graph.folded_graph import EdgeBundle, FoldedGraph
from visualize.graph.folding import MIXED, SCOPE, SUM, sort_unique
from visualize.layout.scene import Box, BoxKind, Edge, Scene

_INPUT_BOX_KINDS: tuple[BoxKind, ...] = ("input", "parameter", "constant", "outside")


def build_scene(folded_graph: FoldedGraph, style: Style) -> Scene:
    """Return the scene of the materialized `folded_graph` in `style`."""
    return _SceneBuilder(folded_graph, style).build()


class _SceneBuilder:
    def __init__(self, folded_graph: FoldedGraph, style: Style) -> None:
        self.folded_graph, self.style, self.snapshot = folded_graph, style, folded_graph.snapshot
        self.anomaly = find_anomaly(self.snapshot)
        self.outgoing: list[list[EdgeBundle]] = [[] for _ in folded_graph.nodes]
        self.incoming_edge_counts = [0] * len(folded_graph.nodes)
        for bundle in folded_graph.bundles:
            self.outgoing[bundle.source].append(bundle)
            self.incoming_edge_counts[bundle.target] += len(bundle.edges)

    def build(self) -> Scene:
        folded_graph, snapshot = self.folded_graph, self.snapshot
        boxes = [self._build_box(i) for i in range(len(folded_graph.nodes))]
        edges = [self._build_edge(bundle, boxes[bundle.source]) for bundle in folded_graph.bundles]
        name = snapshot.get_name(snapshot.root)
        if self.style.is_compact:
            self._move_labels_into_boxes(boxes, edges)
        description = f"graph of {name}, {format_count(len(snapshot.operations), 'operation')}"
        gradient_caption = ".grad" if snapshot.is_partial else f"gradient of {name}"
        return Scene(boxes, edges, description, gradient_caption=gradient_caption)

    def _build_box(self, i: int) -> Box:
        folded_graph, snapshot = self.folded_graph, self.snapshot
        nodes = folded_graph.nodes[i]
        if i == folded_graph.output_box:
            tooltip = self._format_tooltip(snapshot.root)
            return Box("output", snapshot.get_name(snapshot.root), tooltip=tooltip)
        if i == folded_graph.downstream_box:
            return Box("outside", f"… {snapshot.get_name(snapshot.root)}", is_ordered=True)
        if i < folded_graph.first_operation_box:
            box = self._build_input_box(nodes)
        elif folded_graph.is_folded(i):
            box = self._build_folded_box(i)
        else:
            box = self._build_operation_box(int(nodes[0]))
        box.has_anomaly = self.anomaly is not None and self.anomaly.node in nodes
        box.is_focus = folded_graph.region.focus is not None and folded_graph.region.focus in nodes
        if len(self.outgoing[i]) > 1 and not self.style.is_compact:
            box.bottom_annotation = self._format_gradient_sum(self.outgoing[i])
        return box

    def _build_input_box(self, nodes: Array) -> Box:
        snapshot, first = self.snapshot, int(nodes[0])
        kind = _INPUT_BOX_KINDS[snapshot.kinds[first]]
        if snapshot.is_literal[nodes].all() and (
            len(nodes) == 1 or len(np.unique(snapshot.extremes[nodes])) == 1
        ):
            title = format_number(float(snapshot.values[first]), self.style.precision)
            return Box(kind, title, is_literal=True)
        if len(nodes) == 1:
            node = snapshot.nodes[first]
            has_name = kind != "constant" or node.label or self.style.names_all_nodes
            title = snapshot.get_name(first) if has_name else "constant"
            details = [notation.format_node_symbol(node)] if kind == "outside" else []
            return Box(kind, title, details, tooltip=self._format_tooltip(first))
        labels = dict.fromkeys(
            sanitize_label(snapshot.nodes[i].label or "", 10) for i in nodes[:50]
        )
        summary = sanitize_label(", ".join(label for label in labels if label), 60)
        summary = summary if len(summary) <= 14 else f"{summary.split(', ')[0]}, …"
        title = format_count(len(nodes), "value" if kind == "outside" else kind)
        return Box(kind, title, [summary] * bool(summary), is_stack=True)

    def _get_scope_name(self, i: int) -> str:
        """Return the innermost visible scope of node `i`, or "" if it repeats the operation."""
        operation_name = (self.snapshot.nodes[i].op or "").replace("_", "")
        region, depth = self.folded_graph.region, self.folded_graph.grouping.depth
        scope_path = region.get_scope_path(i)[region.depths[-1] : depth + 1]
        name = scope_path[-1].name if scope_path else ""
        return "" if name.lower().replace("_", "") == operation_name else sanitize_label(name, 16)

    def _build_operation_box(self, i: int) -> Box:
        node = self.snapshot.nodes[i]
        box = Box("op", notation.format_node_symbol(node), tooltip=self._format_tooltip(i))
        box.is_ordered = notation.is_ordered(node.operation)
        axis = node.params.get("axis", node.params.get("axes"))
        if axis is not None and len(axes := np.ravel(axis)) < np.ndim(node.saved_inputs[0]):
            box.details.append(f"axis {','.join(map(str, axes))}")
        box.is_named = i != self.snapshot.root and bool(node.label or self.style.names_all_nodes)
        box.top_annotation = self.snapshot.get_name(i) if box.is_named else self._get_scope_name(i)
        return box

    def _build_folded_box(self, i: int) -> Box:
        folded_graph, snapshot = self.folded_graph, self.snapshot
        nodes, kind = folded_graph.nodes[i], folded_graph.get_kind(i)
        first, repeat_count = int(nodes[0]), len(sort_unique(folded_graph.get_instances(i)))
        size = format_count(len(nodes), "op")
        runs = f"{repeat_count:,} runs"
        if kind == SCOPE:
            scope = folded_graph.region.get_scope_path(first)[folded_graph.grouping.depth]
            details = [size] if repeat_count == 1 else [runs, size]
            box = Box("group", sanitize_label(scope.name), details)
        elif kind == MIXED:
            details = self._describe_scope_range(nodes) or self._describe_frequent_operations(nodes)
            box = Box("group", size, details)
        elif kind == SUM:
            terms = f"of {self.incoming_edge_counts[i]:,}" if repeat_count == 1 else runs
            box = Box("group", "sum", [terms], top_annotation=self._get_scope_name(first))
        else:
            box = Box("op", notation.format_node_symbol(snapshot.nodes[first]))
            box.is_ordered = notation.is_ordered(snapshot.nodes[first].operation)
            box.top_annotation = f"{self._get_scope_name(first)} ×{repeat_count:,}".strip()
        box.is_stack = repeat_count > 1
        box.tooltip = f"{format_count(len(nodes), 'operation')} folded into one box"
        last = snapshot.nodes[nodes[-1]]
        if last.label and repeat_count == 1 and nodes[-1] != snapshot.root:
            box.top_annotation, box.is_named = sanitize_label(last.label), True
        return box

    def _describe_scope_range(self, nodes: Array) -> list[str]:
        """Return lines such as "Neuron 1" and "to Neuron 8" if `nodes` span numbered scopes."""
        depth = self.folded_graph.grouping.depth
        scope_paths = [self.folded_graph.region.get_scope_path(i) for i in nodes[[0, -1]]]
        names = [
            sanitize_label(scope_path[depth].name, 16)
            for scope_path in scope_paths
            if len(scope_path) > depth
        ]
        is_series = len(set(names)) == 2 and len({name.rstrip("0123456789") for name in names}) == 1
        return [names[0], f"to {names[1]}"] if is_series else []

    def _describe_frequent_operations(self, nodes: Array) -> list[str]:
        operation_counts = self.folded_graph.region.count_operations(nodes)
        lines = [f"{n:,} {sanitize_label(op, 14)}" for op, n in operation_counts[:3]]
        return lines if len(operation_counts) <= 3 else [*lines[:2], "and more"]

    def _format_tooltip(self, i: int) -> str:
        snapshot = self.snapshot
        parts = [sanitize_label(snapshot.nodes[i].label or "", 200) or snapshot.get_name(i)]
        for prefix, payload in (("value", snapshot.values[i]), ("gradient", snapshot.gradients[i])):
            if payload is None:
                continue
            if not isinstance(payload, np.ndarray) or not payload.shape:
                parts.append(f"{prefix} {format_number(float(payload), 10)}")
            elif payload.size:
                span = f"{format_number(payload.min(), 4)} to {format_number(payload.max(), 4)}"
                parts.append(f"{prefix} {format_shape(payload.shape)}, from {span}")
        return "\n".join(parts)

    def _format_gradient_sum(self, bundles: list[EdgeBundle]) -> str:
        snapshot = self.snapshot
        edges = np.concatenate([bundle.edges for bundle in bundles])
        sources = sort_unique(snapshot.sources[edges])
        if len(sources) > 1 or len(edges) < snapshot.fan_out[sources[0]]:
            return ""
        total = snapshot.gradients[sources[0]]
        if total is None:
            return ""
        text = str(build_value_label(total, self.style.precision, is_gradient=True))
        if len(text) > 18 and np.ndim(total):
            text = f"norm {format_number(compute_norm(total), 3)}"
        return f"Σ = {text}" if "norm" not in text else f"Σ: {text}"

    def _build_edge(self, bundle: EdgeBundle, source: Box) -> Edge:
        snapshot = self.snapshot
        edge = Edge(bundle.source, bundle.target)
        if source.is_literal:
            return edge
        values, cotangents = self._collect_payloads(bundle.edges)
        edge.value = self._build_label(values, False)
        if cotangents:
            edge.gradient = self._build_label(cotangents, True)
            # A stored zero may only have been cleared.
            edge.is_blocked = not snapshot.is_partial and not any(
                x.any() if isinstance(x, np.ndarray) else x for x in cotangents
            )
            if len(bundle.edges) == 1 and (
                note := notation.describe_broadcast(*snapshot.get_consumer(int(bundle.edges[0])))
            ):
                edge.gradient = replace(edge.gradient, captions=[*edge.gradient.captions, note])
        return edge

    def _collect_payloads(self, edges: Array) -> tuple[list[Payload], list[Payload]]:
        """Return the values and cotangents of `edges`. An empty `edges` is the output edge."""
        snapshot = self.snapshot
        if not len(edges):
            cotangents = [] if snapshot.seed is None else [snapshot.seed]
            return [snapshot.values[snapshot.root]], cotangents
        return snapshot.collect_payloads(edges)

    def _build_label(self, payloads: list[Payload], is_gradient: bool) -> ValueLabel:
        label = self._format_payloads(payloads, is_gradient)
        label.highlights_non_finite = self.anomaly is not None
        return label

    def _format_payloads(self, payloads: list[Payload], is_gradient: bool) -> ValueLabel:
        precision = self.style.precision
        if len(payloads) == 1:
            return build_value_label(payloads[0], precision, is_gradient=is_gradient)
        if all(not isinstance(x, np.ndarray) or x.size == 1 for x in payloads):
            numbers = [x.item() if isinstance(x, np.ndarray) else x for x in payloads]
            caption = format_count(len(numbers), "value")
            return build_value_label(numbers, precision, is_gradient=is_gradient, caption=caption)
        if not is_gradient:
            return ValueLabel(captions=[format_count(len(payloads), "array")])
        total = math.hypot(*(compute_norm(np.asarray(x)) for x in payloads))
        return ValueLabel(captions=[f"norm {format_number(total, min(precision, 3))}"])

    def _move_labels_into_boxes(self, boxes: list[Box], edges: list[Edge]) -> None:
        """Move the labels from `edges` into `boxes`, for the compact style."""
        snapshot = self.snapshot
        for box, bundles in zip(boxes, self.outgoing, strict=True):
            if not bundles or box.is_literal:
                continue
            edge_indices = np.concatenate([bundle.edges for bundle in bundles])
            nodes = sort_unique(snapshot.sources[edge_indices]).tolist() or [snapshot.root]
            box.value = self._build_label(self._collect_payloads(edge_indices)[0], False)
            gradients = [gradient for i in nodes if (gradient := snapshot.gradients[i]) is not None]
            is_complete = len(gradients) == len(nodes) or not snapshot.is_partial
            box.gradient = self._build_label(gradients, True) if gradients and is_complete else None
            if box.gradient is not None and not box.gradient.has_brackets and box.gradient.grid:
                box.gradient = replace(box.gradient, prefix="grad ")
            if box.is_named:
                box.title, box.top_annotation = f"{box.top_annotation}: {box.title}", ""
        for edge in edges:
            edge.value = edge.gradient = None
        if self.folded_graph.output_box is not None:
            output, last = boxes.pop(), boxes[edges.pop().source]
            if last.kind == "op":
                last.title, last.kind = f"{output.title}: {last.title}", "output"
            elif last.kind in ("group", "constant"):
                last.top_annotation, last.is_named = output.title, True
