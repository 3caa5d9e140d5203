"""Extract a model's chain of dense layers for the network diagram, and reject any other model."""

from dataclasses import dataclass, field

import numpy as np

import nn
import nn.scalar
from autograd import Node, Tensor, topological_order
from autograd.core.arrays import Array
from autograd.core.stored_names import Picklable
from autograd.core.traits import Category
from autograd.ops import linalg, shapes
from nn.modules.activations import Activation
from nn.modules.introspection import get_scope_name
from visualize.core.notation import format_operation_symbol
from visualize.core.text import sanitize_label
from visualize.views.forward_pass import copy_model, record_forward_pass

# These keep each unit at its index. A normalization also reads the other units.
_UNIT_PRESERVING_CATEGORIES = {Category.ELEMENTWISE, Category.NORMALIZATION, Category.CAST}
_UNCAPTIONED_OPERATIONS = {shapes.reshape_operation, shapes.astype_operation, shapes.identity}
_PROBE_ROW_COUNT = 7


@dataclass
class Column(Picklable):
    """One layer of units in the network diagram."""

    size: int
    # From the previous column. None for inputs, or after omitted layers.
    weights: Array | None = None
    mask: Array | None = None
    bias: Array | None = None
    # The names of the modules applied to the units.
    activations: list[str] = field(default_factory=list)
    # The drawn indices. None is the ellipsis.
    units: list[int | None] = field(default_factory=list)
    title: str = "input"

    def list_connections(self, previous: Column) -> list[tuple[int, int, float]]:
        """Return (row in `previous`, row in this column, weight) for each drawn weight."""
        if self.weights is None:
            return []
        return [
            (source_row, target_row, float(self.weights[j, i]))
            for source_row, i in enumerate(previous.units)
            for target_row, j in enumerate(self.units)
            if i is not None and j is not None and (self.mask is None or self.mask[j, i])
        ]


def find_columns(model: nn.Module) -> tuple[list[Column], bool]:
    """Return a column for the input and for each layer, and whether `forward` had to be run."""
    columns = _read_columns(model)
    was_traced = columns is None
    if columns is None:
        columns = _probe_columns(model)
    input_sizes = [column.weights.shape[1] for column in columns if column.weights is not None]
    if not input_sizes or input_sizes[1:] != [column.size for column in columns[1:-1]]:
        raise ValueError(
            f"draw(model) shows only a plain chain of dense layers, and cannot show this "
            f"{type(model).__name__} as one. Pass an example input to draw its real wiring: "
            "draw(model, example), such as draw(model, X[:2])"
        )
    columns[0].size = input_sizes[0]
    for i, column in enumerate(columns[1:], start=1):
        column.title = "output" if i == len(columns) - 1 else f"hidden {i}"
    return columns, was_traced


def _has_library_forward(module: nn.Module) -> bool:
    """Return whether calling `module` runs only code from `nn`."""
    methods = [getattr(module, name, None) for name in ("__call__", "forward", "activate")]
    return not isinstance(module, nn.Lambda) and all(
        getattr(method, "__self__", None) is module and method.__module__.startswith("nn.")
        for method in filter(None, methods)
    )


def _read_columns(model: nn.Module) -> list[Column] | None:
    """Return the columns of `model` if its classes determine its connectivity, else None."""
    columns, pending = [Column(0)], [model]
    while pending:
        module = pending.pop()
        if not _has_library_forward(module):
            return None
        match module:
            case nn.Linear():
                bias = None if module.bias is None else module.bias.data
                mask = None if module.mask is None else module.mask.data
                columns.append(Column(module.nout, module.weight.data, mask, bias))
            case nn.scalar.Neuron() | nn.scalar.Layer():
                neurons = module.neurons if isinstance(module, nn.scalar.Layer) else [module]
                if not all(map(_has_library_forward, neurons)):
                    return None
                columns.append(_read_scalar_column(neurons))
            case nn.Sequential() | nn.scalar.MLP():
                pending += reversed(list(module.layers))
            case Activation() | nn.Dropout() | nn.BatchNorm1d() | nn.LayerNorm():
                columns[-1].activations.append(sanitize_label(type(module).__name__, 14))
            case nn.Flatten() if len(columns) == 1:
                columns[-1].activations.append(sanitize_label(type(module).__name__, 14))
            case _:
                return None
    return columns


def _read_scalar_column(neurons: list[nn.scalar.Neuron]) -> Column:
    weights = np.array([[w.data for w in neuron.w] for neuron in neurons])
    names = [sanitize_label(type(n.activation).__name__, 14) for n in neurons if n.nonlin]
    captions = [
        name if names.count(name) == len(neurons) else f"{name} on {names.count(name)}"
        for name in dict.fromkeys(names)
    ]
    return Column(len(neurons), weights, None, np.array([n.b.data for n in neurons]), captions)


def _probe_columns(model: nn.Module) -> list[Column]:
    """Run `forward` on random rows, and return its columns. Return [] unless it is a chain."""
    input_sizes = dict.fromkeys(module.nin for module in nn.Module.modules(model) if module.nin)
    for input_size in input_sizes:
        rows = np.random.default_rng(0).normal(size=(_PROBE_ROW_COUNT, input_size))
        try:
            # Opposite inputs take both sides of the usual branches on a value.
            columns, other = (_trace_columns(model, probe) for probe in (rows, -rows))
        except Exception:  # A user's forward may reject a guessed input in any way.
            continue
        if len(columns) == len(other) and all(map(_is_same_column, columns, other, strict=True)):
            return columns
    return []


def _is_same_column(a: Column, b: Column) -> bool:
    return a.activations == b.activations and (
        a.weights is None or b.weights is None or np.array_equal(a.weights, b.weights, True)
    )


def _trace_columns(model: nn.Module, rows: Array) -> list[Column]:
    """Return the columns of the graph that `model` records for `rows`, or [] if it is no chain."""
    x, model = Tensor(rows), copy_model(model, {})
    with record_forward_pass():
        output = model(x)
    leaves = [module for module in nn.Module.modules(model) if len(nn.Module.modules(module)) == 1]
    leaf_names = {get_scope_name(module) for module in leaves}
    activation_names = {get_scope_name(module) for module in leaves if not module.parameters()}
    columns = [Column(0)]
    dependents: set[Node] = {x}
    current_units: set[Node] = {x}  # The last dense layer's output, and what is computed from it.
    for node in topological_order(output):
        operand_indices = [i for i, parent in enumerate(node.parents) if parent in dependents]
        if not operand_indices:
            continue
        dependents.add(node)
        if not all(node.parents[i] in current_units for i in operand_indices):
            return []  # A skip connection, or parallel branches.
        if operand_indices == [0] and (column := _read_dense_node(node)):
            columns.append(column)
            current_units = {node}
            continue
        is_activation = node.scope is not None and node.scope.name in activation_names
        if not _keeps_units(node, operand_indices, is_activation):
            return []
        current_units.add(node)
        _add_caption(columns[-1], node, leaf_names)
    return columns if output in current_units else []


def _read_dense_node(node: Node) -> Column | None:
    if node.operation is linalg.affine:
        _, weights, bias = node.saved_inputs
    elif node.operation is linalg.matmul and np.ndim(node.saved_inputs[1]) == 2:
        weights, bias = node.saved_inputs[1].T, None
    else:
        return None
    return Column(len(weights), weights, weights != 0, bias)


def _keeps_units(node: Node, operand_indices: list[int], is_activation: bool) -> bool:
    """Return whether each unit of `node` continues the unit with the same index."""
    assert node.operation is not None
    input_shape = node.parents[operand_indices[0]].shape
    if node.operation is shapes.reshape_operation:  # Such as the squeeze of a single output.
        return node.shape == input_shape or node.shape == input_shape[:1] == (node.size,)
    if node.shape != input_shape:
        return False
    if node.operation.category not in _UNIT_PRESERVING_CATEGORIES:
        return False
    # An untracked operand with a row for each sample may come from an earlier layer, through
    # `detach` or a comparison. An activation module has no access to earlier layers.
    others = [x for i, x in enumerate(node.parents) if i not in operand_indices]
    return is_activation or all(x.shape[:1] != node.shape[:1] or x.ndim < node.ndim for x in others)


def _add_caption(column: Column, node: Node, leaf_names: set[str]) -> None:
    """Name `node` by its module, such as ReLU, or by its operation if `forward` applies it."""
    if node.operation is None or node.operation in _UNCAPTIONED_OPERATIONS:
        return
    scope = node.scope
    is_module = scope is not None and scope.parent is not None and scope.name in leaf_names
    caption = sanitize_label(
        scope.name if scope and is_module else format_operation_symbol(node.operation), 14
    )
    if not (is_module and column.activations[-1:] == [caption]):
        column.activations.append(caption)
