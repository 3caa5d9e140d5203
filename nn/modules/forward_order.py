"""Finds the order in which a forward pass uses layers, which may differ from attribute order."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np

from autograd import Node, topological_order
from autograd.core.arrays import Array
from autograd.core.mode import override_mode
from autograd.ops.indexing import index_operation
from nn.core.state import apply_changes, take_snapshot
from nn.data.inputs import IntegerFormat
from nn.modules.evaluation import ForwardPass, list_mutable_nodes
from nn.modules.module import Module


@contextmanager
def preserve_state(model: object) -> Iterator[None]:
    """On exit, restore the attributes, parameters, buffers and random state of `model`."""
    nodes, attributes = [], []
    if isinstance(model, Module):
        nodes = [*model.parameters(), *list_mutable_nodes(model)]
        attributes = [(vars(module), vars(module).copy()) for _, module in model.named_modules()]
    payloads = take_snapshot(nodes)
    try:
        yield
    finally:
        apply_changes(payloads)
        for current, saved in attributes:
            for name in current.keys() - saved.keys():
                del current[name]
            current.update(saved)


def has_sequential_order(model: Module) -> bool:
    """Return whether no user-defined `forward` in `model` has several layers to reorder."""
    return all(
        type(module).forward.__module__.startswith("nn.")
        or sum(bool(inner.parameters()) for _, inner in module.named_modules()) <= 1
        for _, module in model.named_modules()
    )


def find_first_uses(output: object) -> dict[Node, int]:
    """Map each leaf of the graph of `output` to the index of the first operation that uses it."""
    first_uses: dict[Node, int] = {}
    sources: dict[Node, Node] = {}
    for index, node in enumerate(topological_order(output) if isinstance(output, Node) else ()):
        leaves = [sources[parent] for parent in node.parents if parent in sources]
        is_weight_transform = len(node.parents) == 1 and node.operation is not index_operation
        if not node.parents:
            sources[node] = node
        elif leaves and is_weight_transform and node is not output:
            sources[node] = leaves[0]  # `weight.T` may be computed long before the layer is called.
        else:
            for leaf in leaves:
                first_uses.setdefault(leaf, index)
    return first_uses


def trace_first_uses(
    model: Module, batch: Array, integer_formats: tuple[IntegerFormat, ...] = ()
) -> dict[Node, int]:
    """Return `find_first_uses` for one forward pass on `batch`, leaving `model` unchanged."""
    with preserve_state(model), override_mode(grad_enabled=True), np.errstate(all="ignore"):
        output = ForwardPass(model, integer_formats)(batch.copy())
        outputs = output if isinstance(output, tuple | list) else [output]
        return find_first_uses(sum(node.sum() for node in outputs if isinstance(node, Node)))


def sort_layers(
    layers: Mapping[str, Sequence[Node]],
    first_uses: Mapping[Node, int],
    with_gradients: Collection[Node],
) -> list[str]:
    """Return the names of `layers` in forward order.

    Args:
        layers: The parameters of each layer, by name.
        first_uses: The result of `find_first_uses` for the model's output.
        with_gradients: The parameters that have a gradient.
    """

    def get_index(name: str) -> float:
        # A layer outside the graph is frozen or detached, so it precedes the graph, unless it has
        # a gradient: then only the loss uses it.
        default = math.inf if any(p in with_gradients for p in layers[name]) else -1
        return min((first_uses[p] for p in layers[name] if p in first_uses), default=default)

    return sorted(layers, key=get_index)
