"""Describe the forward and backward passes over a picture, one step at a time."""

from typing import Literal, TypedDict

import numpy as np

from autograd.core.operation import Operation
from autograd.ops import elementwise as ew
from visualize.core.notation import describe_broadcast
from visualize.core.text import format_count
from visualize.core.value_formatting import NON_FINITE_TEXTS, Payload
from visualize.formulas import expressions
from visualize.formulas.definitions import format_definition, format_node, format_total_derivative
from visualize.formulas.expressions import format_payload, join_formulas
from visualize.formulas.symbolic import STRUCTURAL_ZERO_REMARK, format_vjp
from visualize.graph.folding import sort_unique
from visualize.picture.detail_level import Picture

_HINTS: dict[Operation | None, str] = {
    ew.add: "Addition passes the gradient through unchanged.",
    ew.sub: "Subtraction passes the gradient to its first input, and its negative to the second.",
    ew.mul: "Multiplication swaps its inputs: the local derivative is {}.",
    ew.relu: "ReLU passes the gradient where its input was positive, and blocks it elsewhere.",
}


class Step(TypedDict):
    """One step of `explore`: the box and edges that it reveals, and its caption."""

    kind: Literal["forward", "backward", "sum"]  # "sum" accumulates the cotangents at a fork.
    box: int
    edges: list[int]
    text: str
    hint: str


def build_steps(picture: Picture, precision: int) -> list[Step]:
    """Return the forward steps of `picture`, followed by its backward steps."""
    return _StepBuilder(picture, precision).build()


class _StepBuilder:
    def __init__(self, picture: Picture, precision: int) -> None:
        self.folded_graph, self.scene = picture.folded_graph, picture.layout.scene
        self.snapshot, self.precision = picture.folded_graph.snapshot, precision
        self.outgoing: list[list[int]] = [[] for _ in self.scene.boxes]
        self.incoming: list[list[int]] = [[] for _ in self.scene.boxes]
        for i, edge in enumerate(self.scene.edges):
            self.outgoing[edge.source].append(i)
            self.incoming[edge.target].append(i)

    def build(self) -> list[Step]:
        edges = self.scene.edges
        steps = []
        for box in self.folded_graph.operation_boxes:
            text = self._describe_forward(box)
            steps.append(
                Step(kind="forward", box=box, edges=self.outgoing[box], text=text, hint="")
            )
        pending_counts = [len(outgoing) for outgoing in self.outgoing]
        for box in reversed(range(len(self.scene.boxes))):
            for i in self.incoming[box]:
                source = edges[i].source
                if edges[i].gradient is None:
                    continue
                text, hint = self._describe_backward(i)
                steps.append(Step(kind="backward", box=box, edges=[i], text=text, hint=hint))
                pending_counts[source] -= 1
                if not pending_counts[source] and self.scene.boxes[source].bottom_annotation:
                    steps.append(self._build_sum_step(source))
        return steps

    def _format_gradient(self, gradient: Payload) -> expressions.Formula:
        return format_payload(gradient, self.precision, is_gradient=True)

    def _get_box_title(self, box_index: int) -> str:
        box = self.scene.boxes[box_index]
        return f"{box.title} ({box.top_annotation})" if box.kind == "op" else box.title

    def _describe_forward(self, box: int) -> str:
        snapshot, nodes = self.snapshot, self.folded_graph.nodes[box]
        if self.folded_graph.is_folded(box):
            results = "; ".join(str(self.scene.edges[i].value) for i in self.outgoing[box][:3])
            operations = format_count(len(nodes), "operation")
            return f"{self._get_box_title(box)} runs {operations} and gives {results}"
        i, node = int(nodes[0]), snapshot.nodes[nodes[0]]
        parts = [snapshot.get_name(i), format_definition(snapshot, i, self.precision).text]
        if len(node.saved_inputs) <= 8 and not any(np.ndim(x) for x in node.saved_inputs):
            operands = [format_payload(x, self.precision) for x in node.saved_inputs]
            parts.append(format_node(snapshot, i, operands).text)
        return " = ".join([*parts, format_payload(snapshot.values[i], self.precision).text])

    def _describe_backward(self, bundle_index: int) -> tuple[str, str]:
        snapshot, bundle = self.snapshot, self.folded_graph.bundles[bundle_index]
        root = snapshot.get_name(snapshot.root)
        gradient_label = self.scene.edges[bundle_index].gradient
        if not len(bundle.edges):
            if not snapshot.has_unit_seed:
                hint = "The backward pass starts from this gradient."
                return f"{root}.grad = {gradient_label}", hint
            subject = format_total_derivative(snapshot, snapshot.root).text
            return f"{subject} = 1", "The backward pass starts at the result."
        target_hint = f"It comes back through {self._get_box_title(bundle.target)}."
        sources = sort_unique(snapshot.sources[bundle.edges])
        if len(sources) > 1:
            subject = f"Gradient of {root} for {format_count(len(sources), 'value')}"
            return f"{subject} = {gradient_label}", target_hint
        source, edges = int(sources[0]), bundle.edges.tolist()
        subject = format_total_derivative(snapshot, source).text
        subject = subject if len(edges) == snapshot.fan_out[source] else f"Share of {subject}"
        cotangent = self._format_gradient(snapshot.compute_cotangent(edges)).text
        if bundle.target == self.folded_graph.downstream_box:
            return f"{subject} = {cotangent}", "It comes back from the rest of the graph."
        if len(edges) > 1 or self.folded_graph.is_folded(bundle.target):
            return f"{subject} = {cotangent}", target_hint
        return self._describe_single_edge(edges[0], subject, cotangent)

    def _describe_single_edge(self, edge: int, subject: str, cotangent: str) -> tuple[str, str]:
        snapshot, target = self.snapshot, int(self.snapshot.targets[edge])
        node, operand_index = snapshot.get_consumer(edge)
        hint = _HINTS.get(node.operation, "The local derivative is {}.")
        if node.shape or np.ndim(snapshot.get_edge_value(edge)):
            formula = format_vjp(
                snapshot, edge, self.precision, format_total_derivative(snapshot, target)
            )
            hint = "" if "{}" in hint else hint
            if describe_broadcast(node, operand_index):
                hint = "This input was broadcast, so its copies' gradients are summed."
            return " = ".join([subject, *([formula.text] if formula else []), cotangent]), hint
        upstream = self._format_gradient(snapshot.gradients[target] or 0.0).text
        local = self._format_gradient(snapshot.compute_local_derivative(edge)).text
        if "{}" in hint:
            local_formula = format_vjp(snapshot, edge, self.precision)
            hint = hint.format(local_formula.text) if local_formula else ""
        if cotangent == "0" and not {upstream, local}.isdisjoint(NON_FINITE_TEXTS):
            hint = STRUCTURAL_ZERO_REMARK
        return f"{subject} = upstream {upstream} × local {local} = {cotangent}", hint

    def _build_sum_step(self, box: int) -> Step:
        snapshot, bundle_indices = self.snapshot, self.outgoing[box]
        edge_groups = [self.folded_graph.bundles[i].edges.tolist() for i in bundle_indices]
        source = int(snapshot.sources[edge_groups[0][0]])
        terms = f"the sum of {len(bundle_indices)} shares"
        if len(bundle_indices) <= 8 and not snapshot.nodes[source].shape:
            cotangents = map(snapshot.compute_cotangent, edge_groups)
            terms = join_formulas(list(map(self._format_gradient, cotangents)), "+").text
        total = snapshot.gradients[source]
        assert total is not None
        subject = format_total_derivative(snapshot, source).text
        text = f"{subject} = {terms} = {self._format_gradient(total).text}"
        hint = f"{snapshot.get_name(source)} is used more than once, so its shares add up."
        return Step(kind="sum", box=box, edges=bundle_indices, text=text, hint=hint)
