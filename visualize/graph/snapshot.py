"""An indexed copy of a graph's nodes, edges and gradients. Building it changes no node."""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np

from autograd import Node, topological_order
from autograd.core.arrays import Array
from autograd.core.mode import override_mode
from autograd.core.operands import Operand
from autograd.graph.cotangents import apply_vjp, sum_to_shape
from autograd.graph.dispatch import propagate
from autograd.graph.masked_pass import EdgeGradients, contains_nan
from autograd.ops.elementwise import add, mul
from autograd.ops.indexing import SparseGradient, scatter
from autograd.ops.linalg import compute_dot_cotangents, scalar_dot
from visualize.core.notation import is_neuron
from visualize.core.text import sanitize_label
from visualize.core.value_formatting import Payload

MAX_NODES = 2_000_000
INPUT, PARAMETER, CONSTANT, OPERATION = range(4)


def check_node(node: object, argument_name: str) -> None:
    """Raise TypeError, naming `argument_name`, unless `node` is a node with a concrete value."""
    if not isinstance(node, Node):
        raise TypeError(
            f"{argument_name} must be a Value or a Tensor, got {type(node).__name__}: "
            "pass the node itself, rather than its .data or .item()"
        )
    if isinstance(node.payload, Operand):
        raise TypeError(
            f"{argument_name} holds a tracer, which has no value: draw the compiled Program"
        )


def select_seed(root: Node, gradients: bool | None) -> Payload | None:
    """Return the cotangent of `root` for `draw`'s option `gradients`, or None for no gradients."""
    check_node(root, "subject")
    if gradients is False or not root.requires_grad:
        return None
    seed: Payload | None = root.grad_payload
    if gradients is None or (seed is not None and root.operation is not None and np.any(seed)):
        return seed
    if root.size != 1:
        raise ValueError(
            f"gradients=True expected a scalar or a node with a gradient, got shape {root.shape}: "
            "call .backward(grad) on it first, or reduce it with .sum() or .mean()"
        )
    unit_seed: Payload = root.to_payload(1.0)
    return unit_seed


def _concatenate_ranges(starts: Array, stops: Array) -> Array:
    """Return the concatenation of `arange(start, stop)` over `starts` and `stops`."""
    sizes = stops - starts
    return np.asarray(np.repeat(stops - np.cumsum(sizes), sizes) + np.arange(sizes.sum()))


class GraphSnapshot:
    """The graph of `root`, with nodes in topological order and edges by (target, operand).

    The gradients are recomputed from `root`. Stored ones may be sums over several backward passes,
    or come from another root, and then would not add up along the edges.

    Args:
        root: The output node.
        seed: The cotangent of `root`, or None to compute no gradients.
    """

    def __init__(self, root: Node, seed: Payload | None = None) -> None:
        self.nodes = nodes = topological_order(root)
        if len(nodes) > MAX_NODES:
            raise ValueError(
                f"this graph has {len(nodes):,} nodes, over the limit of {MAX_NODES:,}: "
                "pass an earlier node, or the loss of a smaller batch"
            )
        self.root = len(nodes) - 1
        self.node_indices = {node: i for i, node in enumerate(nodes)}
        # Flat lists: an object for each node would trigger garbage collections.
        parents: list[Node] = []
        self.first_edge = first_edge = [0]
        for node in nodes:
            parents += node.parents
            first_edge.append(len(parents))
        self.edge_starts = np.array(first_edge)
        fan_in = self.edge_starts[1:] - self.edge_starts[:-1]
        self.sources = np.fromiter(
            map(self.node_indices.__getitem__, parents), np.intp, len(parents)
        )
        self.targets = np.arange(len(nodes)).repeat(fan_in)
        self.fan_out = np.bincount(self.sources, minlength=len(nodes))
        self.kinds = np.array(
            [_classify_leaf(x) if x.operation is None else OPERATION for x in nodes]
        )
        self.is_tracked = self.kinds != CONSTANT
        self.operations = np.flatnonzero(self.kinds == OPERATION)
        self.values: list[Payload] = [
            node.payload if node.operation is None else node.saved_output for node in nodes
        ]
        self.extremes = compute_extremes(self.values)
        # A literal is an unlabelled scalar constant, such as the 2 in x * 2.
        self.is_literal = ~self.is_tracked
        constants = [nodes[i] for i in np.flatnonzero(self.is_literal).tolist()]
        self.is_literal[~self.is_tracked] = [not (x.label or x.shape) for x in constants]
        self.is_bias_edge = np.zeros(len(self.sources), bool)
        neurons = [i for i in np.flatnonzero(fan_in > 2).tolist() if is_neuron(nodes[i])]
        self.is_bias_edge[self.edge_starts[1:][neurons] - 1] = True
        # Label -> node index -> occurrence. If not None, duplicates are named w, w′, ...
        self.duplicate_labels: dict[str, dict[int, int]] | None = None
        self.seed = seed
        self.gradients: list[Payload | None] = [None] * len(nodes)
        self.has_edge_cotangents: Array | None = None  # For each node. None unless `is_partial`.
        self._edge_cotangents: Array | None = None  # Only for graphs of floats.
        has_only_floats = type(seed) is float and set(map(type, self.values)) == {float}
        if seed is not None and not (has_only_floats and self._backpropagate_floats(float(seed))):
            tracked = [node for node in nodes if node.requires_grad]
            with np.errstate(all="ignore"), override_mode(anomaly_enabled=False):
                for node, gradient in propagate({tracked[-1]: seed}, tracked).items():
                    self.gradients[self.node_indices[node]] = gradient

    @np.errstate(all="ignore")
    def _backpropagate_floats(self, seed: float) -> bool:
        """Compute the gradients and edge cotangents from `seed`, faster than `propagate`.

        The engine's scalar backward pass is unsuitable, since it accumulates into the nodes. Return
        False at a NaN gradient, which `propagate` may find to be a structural zero.
        """
        gradients = [0.0] * self.root + [seed]
        sources, cotangents = self.sources.tolist(), [0.0] * len(self.sources)
        is_tracked = self.is_tracked.tolist()
        for i in self.operations[::-1].tolist():
            node, g, first = self.nodes[i], gradients[i], self.first_edge[i]
            op, out, inputs = node.operation, node.saved_output, node.saved_inputs
            assert op is not None
            if g == 0.0 and op in (add, mul, scalar_dot) and math.isfinite(out):
                continue  # The inputs are finite, so every cotangent is 0.
            if op is scalar_dot:  # Most edges of a scalar network.
                stop, half = first + len(inputs), len(inputs) // 2
                row = cotangents[first:stop] = [
                    *compute_dot_cotangents(g, inputs[half:] + inputs[:half])
                ]
                for source, cotangent in zip(sources[first:stop], row, strict=True):
                    gradients[source] += cotangent
                continue
            for edge in range(first, first + len(inputs)):
                if is_tracked[source := sources[edge]]:
                    cotangent = apply_vjp(op, edge - first, g, out, inputs, node.params)
                    cotangents[edge] = cotangent = 0.0 if cotangent is None else float(cotangent)
                    gradients[source] += cotangent
        if any(map(math.isnan, gradients)):
            return False
        self._edge_cotangents = np.fromiter(cotangents, float, len(cotangents))
        self.gradients = [
            g if tracked else None for g, tracked in zip(gradients, is_tracked, strict=True)
        ]
        return True

    def restrict_to_stored_gradients(self) -> None:
        """Use only the stored `.grad` values, unless the nodes hold a complete backward pass."""
        stored = [node.grad_payload for node in self.nodes]
        if self.seed is None or not any(map(_is_cleared, stored, self.gradients, strict=True)):
            return
        pairs = zip(stored, self.gradients, strict=True)
        matches = np.array([a is not None and b is not None and is_close(a, b) for a, b in pairs])
        # The cotangents of a node's edges are known only if its stored gradient and those of all
        # its consumers equal the computed ones.
        self.has_edge_cotangents = matches.copy()
        self.has_edge_cotangents[self.sources[~matches[self.targets]]] = False
        self.gradients = stored

    @property
    def is_partial(self) -> bool:
        """Whether `gradients` holds the stored `.grad` values, rather than one complete pass."""
        return self.has_edge_cotangents is not None

    @property
    def has_unit_seed(self) -> bool:
        """Whether the backward pass starts from a scalar 1."""
        return self.seed is not None and bool(np.size(self.seed) == 1 and self.seed == 1)

    def find_incoming_edges(self, nodes: Array) -> Array:
        """Return the indices of the edges whose target is one of `nodes`."""
        return _concatenate_ranges(self.edge_starts[nodes], self.edge_starts[nodes + 1])

    @cached_property
    def _edges_by_source(self) -> tuple[Array, Array]:
        return np.argsort(self.sources, kind="stable"), np.append(0, np.cumsum(self.fan_out))

    def find_outgoing_edges(self, nodes: Array) -> Array:
        """Return the indices of the edges whose source is one of `nodes`."""
        edges, starts = self._edges_by_source
        return edges[_concatenate_ranges(starts[nodes], starts[nodes + 1])]

    def get_consumer(self, edge: int) -> tuple[Node, int]:
        """Return the target node of `edge`, and the index of `edge` among its operands."""
        target = self.targets[edge]
        return self.nodes[target], edge - self.first_edge[target]

    def get_edge_value(self, edge: int) -> Payload:
        """Return the input saved for `edge`. Its source may have been reassigned since."""
        node, operand_index = self.get_consumer(edge)
        value: Payload = node.saved_inputs[operand_index]
        return value

    def get_edge_values(self, edges: Array) -> list[Payload]:
        """Return `get_edge_value` for each of `edges`."""
        nodes, targets = self.nodes, self.targets[edges]
        operand_indices = edges - self.edge_starts[targets]
        pairs = zip(targets.tolist(), operand_indices.tolist(), strict=True)
        return [nodes[target].saved_inputs[operand_index] for target, operand_index in pairs]

    def _apply_edge_vjp(self, edge: int, upstream: Payload | None) -> Payload | SparseGradient:
        node, operand_index = self.get_consumer(edge)
        assert node.operation is not None
        inputs = node.saved_inputs
        cotangent = None
        if upstream is not None:
            cotangent = apply_vjp(
                node.operation, operand_index, upstream, node.saved_output, inputs, node.params
            )
        if isinstance(cotangent, SparseGradient):
            return cotangent
        return _reduce_cotangent(cotangent, inputs[operand_index])

    @cached_property
    def _edge_gradients(self) -> EdgeGradients:
        tracked = [node for node in self.nodes if node.requires_grad]
        return EdgeGradients({tracked[-1]: self.seed}, tracked)

    def _compute_masked_cotangent(self, edge: int) -> Payload:
        """Return the cotangent of `edge` with structural zeros kept at 0, as in `backward`."""
        with override_mode(anomaly_enabled=False):
            cotangent = self._edge_gradients.compute_cotangent(*self.get_consumer(edge))
        assert not isinstance(cotangent, SparseGradient)
        return _reduce_cotangent(cotangent, self.get_edge_value(edge))

    @np.errstate(all="ignore")
    def compute_cotangent(self, edges: list[int]) -> Payload:
        """Return the sum of the cotangents of `edges`, which must have the same source."""
        source = self.sources[edges[0]]
        if len(edges) == self.fan_out[source] and (gradient := self.gradients[source]) is not None:
            return gradient
        if (cotangents := self._edge_cotangents) is not None:
            return float(cotangents[edges[0]] if len(edges) == 1 else cotangents[edges].sum())
        sparse_cotangents = []
        total: Payload = 0.0
        for edge in edges:
            cotangent = self._apply_edge_vjp(edge, self.gradients[self.targets[edge]])
            if isinstance(cotangent, SparseGradient):
                sparse_cotangents.append(cotangent)
            elif contains_nan(cotangent):
                total = total + self._compute_masked_cotangent(edge)
            else:
                total = total + cotangent
        if sparse_cotangents:
            total = total + scatter(sparse_cotangents, self.nodes[source].shape)
        return total

    def collect_payloads(self, edges: Array) -> tuple[list[Payload], list[Payload]]:
        """Return the value and the summed cotangent for each distinct source of `edges`.

        The cotangents are empty without a seed, for constants, or if one of them is not stored.
        """
        if self.has_edge_cotangents is not None:
            return self._collect_stored_payloads(edges, self.has_edge_cotangents)
        has_gradients = self.seed is not None and self.is_tracked[self.sources[edges[0]]]
        # The common case in a small picture, where NumPy's overhead dominates.
        if len(edges) == 1:
            edge = int(edges[0])
            cotangents = [self.compute_cotangent([edge])] if has_gradients else []
            return [self.get_edge_value(edge)], cotangents
        edges = edges[self.sources[edges].argsort(kind="stable")]
        sources = self.sources[edges]
        starts = np.flatnonzero(np.append(True, sources[1:] != sources[:-1]))
        values = self.get_edge_values(edges[starts])
        if not has_gradients:
            return values, []
        if self._edge_cotangents is not None:
            with np.errstate(all="ignore"):
                return values, np.add.reduceat(self._edge_cotangents[edges], starts).tolist()
        edge_list, boundaries = edges.tolist(), [*starts.tolist(), len(edges)]
        return values, [self.compute_cotangent(edge_list[a:b]) for a, b in pairwise(boundaries)]

    def _collect_stored_payloads(
        self, edges: Array, has_edge_cotangents: Array
    ) -> tuple[list[Payload], list[Payload]]:
        by_source: dict[int, list[int]] = {}
        for source, edge in sorted(zip(self.sources[edges].tolist(), edges.tolist(), strict=True)):
            by_source.setdefault(source, []).append(edge)
        values = [self.get_edge_value(group[0]) for group in by_source.values()]
        is_known = all(
            self.gradients[i] is not None
            and (has_edge_cotangents[i] or len(group) == self.fan_out[i])
            for i, group in by_source.items()
        )
        return values, [
            self.compute_cotangent(group) for group in by_source.values()
        ] if is_known else []

    @np.errstate(all="ignore")
    def compute_local_derivative(self, edge: int) -> Payload:
        """Return the derivative of the scalar target of `edge` with respect to that operand."""
        cotangent = self._apply_edge_vjp(edge, sum_to_shape(1.0, self.values[self.targets[edge]]))
        if not isinstance(cotangent, SparseGradient):
            return cotangent
        dense: Payload = scatter([cotangent], np.shape(self.get_edge_value(edge)))
        return dense

    @cached_property
    def _labels(self) -> set[str | None]:
        return {node.label for node in self.nodes}

    @cached_property
    def _ordinals(self) -> Array:
        ordinals = np.zeros(len(self.nodes), np.intp)
        is_unlabeled = np.array([not node.label for node in self.nodes])
        for kind in range(4):
            is_selected = is_unlabeled & (self.kinds == kind)
            ordinals[is_selected] = np.arange(1, is_selected.sum() + 1)
        return ordinals

    def get_name(self, i: int) -> str:
        """Return the label of node `i`, or else an unused name such as x1, w1, c1 or v1."""
        if label := sanitize_label(self.nodes[i].label or ""):
            if self.duplicate_labels is None:
                return label
            occurrences = self.duplicate_labels.setdefault(label, {})
            occurrence = occurrences.setdefault(int(i), len(occurrences))
            return label + ("′" * occurrence if occurrence < 4 else f"#{occurrence + 1}")
        name = "out" if i == self.root else f"{'xwcv'[self.kinds[i]]}{self._ordinals[i]}"
        while name in self._labels:
            name += "′"
        return name


def compute_extremes(payloads: Sequence[Payload | None]) -> Array:
    """Return a number for each of `payloads`, which is NaN or infinite if any element is."""
    return np.array([x if type(x) is float else _compute_extreme(x) for x in payloads])


def _compute_extreme(payload: Payload | None) -> float:
    if payload is None:
        return 0.0
    return float(np.abs(payload).max(initial=0) if np.size(payload) != 1 else np.ravel(payload)[0])


def _reduce_cotangent(cotangent: Payload | None, operand: Payload) -> Payload:
    """Return `cotangent` summed to the shape of `operand`. None counts as 0."""
    reduced: Payload = sum_to_shape(0.0 if cotangent is None else cotangent, operand)
    return reduced


def _is_cleared(stored: Payload | None, computed: Payload | None) -> bool:
    """Return whether a node lacks its gradient: `.grad` was never set, or was zeroed."""
    if stored is None or computed is None:
        return computed is not None
    if type(stored) is float:
        return stored == 0.0 and not is_close(stored, computed)
    return not np.any(stored) and not is_close(stored, computed)


def is_close(a: Payload, b: Payload) -> bool:
    """Return whether `a` and `b` are equal up to rounding error. NaN equals NaN."""
    if type(a) is float and type(b) is float:
        return a == b or abs(a - b) <= 1e-9 * abs(b) + 1e-14 or (a != a and b != b)
    return bool(np.equal(a, b).all()) or bool(np.allclose(a, b, 1e-5, 1e-14, equal_nan=True))


def _classify_leaf(node: Node) -> int:
    return PARAMETER if node.is_parameter else INPUT if node.requires_grad else CONSTANT
