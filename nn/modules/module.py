"""`Module`, the base class of layers and models, and the tensors that hold its state."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from autograd import Node, Tensor, Value
from autograd.core.arrays import Array
from autograd.core.mode import MODE, get_current_mode
from autograd.core.operands import ArrayLike
from autograd.core.stored_names import Picklable
from autograd.graph.random_stream import RandomStream
from nn.core.arguments import format_settings
from nn.core.state import Changes, apply_changes, check_keys, prepare_node_changes
from nn.data.tabular import reorder_columns
from nn.modules.evaluation import predict
from nn.modules.modes import ModeMixin
lazy from nn.core.fit_records import History, OutputKind

type Member = Module | Node | RandomStream
# What a layer returns if its result follows its input: a node for a node, else a plain value.
type LayerOutput = Tensor | Value | Array | float


class Parameter(Tensor):
    """A tensor that its module trains and saves.

    Args:
        data: The initial values, which are copied.
        label: The name in printed output and in visualisations.
        requires_grad: False freezes the parameter. It can be assigned later.
        dtype: "float64" or "float32". The default is float64, unless `data` is a float32 array.
    """

    __slots__ = ()
    is_parameter = True


class Buffer(Tensor):
    """A tensor that its module saves but does not train, such as a running mean.

    Args:
        data: The initial values, which are copied.
        label: The name in printed output and in visualisations.
        dtype: "float64" or "float32". The default is float64, unless `data` is a float32 array.
    """

    __slots__ = ()

    def __init__(
        self, data: ArrayLike, label: str | None = None, dtype: DTypeLike | None = None
    ) -> None:
        super().__init__(data, label, requires_grad=False, dtype=dtype)


class Module(ModeMixin, Picklable):
    """The base class of layers and models. Subclass it and implement `forward`.

    Parameters, buffers and submodules are discovered in its attributes, including those nested in
    lists, tuples and dicts. A subclass need not call `super().__init__()`.

    Attributes:
        nin: The number of features in a sample; 0 for indices, and None if it is unspecified.
        last_history: The `History` of the most recent `fit`, or None.
    """

    nin: int | None = None
    last_history: History | None = None
    # `fit` sets the remaining attributes. This is an `Optimizer`, which is in a higher layer.
    _default_optimizer: object = None
    # The parameter payloads that the default optimiser's moments are valid for. None matches any.
    _optimized_payloads: tuple[Array | float, ...] | None = None
    _feature_names: tuple[str, ...] | None = None
    _target_names: tuple[str, ...] | None = None
    _output_kind: OutputKind | None = None

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Compute the output. Subclasses implement this; callers call the module itself."""
        raise NotImplementedError(f"{type(self).__name__} must implement forward")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Return `forward(*args, **kwargs)`, with its nodes in a scope named after this module."""
        if self._feature_names is not None and args:
            args = reorder_columns(args[0], self._feature_names), *args[1:]
        outer_mode = get_current_mode()
        inner_mode = outer_mode.enter_scope(self._get_scope_name())
        try:  # Equivalent to `with scope(...)`, without the context manager's overhead.
            MODE.set(inner_mode)
            if len(args) == 1 and not kwargs:  # Much faster than a call with unpacking.
                return self.forward(args[0])
            return self.forward(*args, **kwargs)
        finally:
            MODE.set(outer_mode)
            inner_mode.expire()

    def predict(self, X: object) -> Array:
        """Return the outputs for `X` as an array, in evaluation mode and without a graph.

        The model is not modified, so threads can share it.

        Args:
            X: A list, array or DataFrame with a row for each sample. A 1-D `X` is one sample,
                unless the model has a single input. DataFrame columns are matched by name.

        Raises:
            TypeError: `X` is not numeric, or is a node that requires a gradient.
            ValueError: `X` has the wrong shape or columns, or a non-finite element.
        """
        return predict(self, X)

    def named_modules(self) -> list[tuple[str, Module]]:
        """Return this module, named "", and each distinct descendant with its dotted name."""
        return [(name, m) for name, m in self._list_members() if isinstance(m, Module)]

    def modules(self) -> list[Module]:
        """Return this module and each distinct descendant, in order of assignment."""
        return [module for _, module in self.named_modules()]

    def named_parameters(self) -> list[tuple[str, Node]]:
        """Return each distinct parameter with its dotted name: the first, if it is shared."""
        members = self._list_members()
        return [(name, m) for name, m in members if isinstance(m, Node) and is_parameter_node(m)]

    def parameters(self) -> list[Node]:
        """Return each distinct parameter, including frozen ones, in order of assignment."""
        return [parameter for _, parameter in self.named_parameters()]

    def zero_grad(self) -> None:
        """Reset the gradient of each parameter."""
        for parameter in self.parameters():
            parameter.grad = None

    def state_dict(self) -> dict[str, Array]:
        """Return copies of the parameters and buffers as arrays, with PyTorch's keys."""
        return {name: np.array(x, order="C") for name, x in self._get_state_arrays().items()}

    def load_state_dict(self, state: Mapping[str, ArrayLike]) -> None:
        """Copy every parameter and buffer from `state`, or on an error none of them.

        Args:
            state: An array or a node for each key of `state_dict()`. A shared parameter needs
                only one of its keys.

        Raises:
            ValueError: The keys or a shape do not match this model.
            TypeError: An entry is not numeric, or is being differentiated.
        """
        apply_changes(self._prepare_load(state))

    def _prepare_load(self, state: Mapping[str, object]) -> Changes:
        nodes = self._get_state_nodes()
        # Some writers store a shared parameter under only one of its names.
        present = {node for name, node in nodes.items() if name in state}
        nodes = {name: node for name, node in nodes.items() if name in state or node not in present}
        check_keys(nodes, state, "model")
        changes = prepare_node_changes(nodes, state, "model")
        if get_current_mode().trace is not None:
            return changes
        # The default optimiser's moments are invalid for the new weights.
        loaded = {node: payload for node, _, payload in changes}
        payloads = tuple(loaded.get(p, p.payload) for p in self.parameters())
        return [
            *changes,
            (self, "_default_optimizer", None),
            (self, "_optimized_payloads", payloads),
        ]

    def _get_attributes(self) -> dict[str, object]:
        return vars(self).copy()  # Another thread may add an attribute during the traversal.

    def _get_children(self) -> list[Module]:
        return _find_modules(self._get_attributes().values(), set())

    def _list_members(self, repeats: bool = False) -> list[tuple[str, Member]]:
        """Return every module, node and random stream with its dotted name, depth first.

        With `repeats`, a shared member is listed under each of its names.
        """
        members: list[tuple[str, Member]] = [("", self)]
        _collect_members("", self._get_attributes().items(), members, {id(self)}, repeats)
        return members

    def _get_random_streams(self) -> dict[str, RandomStream]:
        return {name: m for name, m in self._list_members() if type(m) is RandomStream}

    def _get_state_nodes(self) -> dict[str, Node]:
        # As in PyTorch, a shared parameter is saved under each of its names.
        return {
            name: member
            for name, member in self._list_members(repeats=True)
            if isinstance(member, Node)
            and (is_parameter_node(member) or isinstance(member, Buffer))
        }

    def _get_state_arrays(self) -> dict[str, Array]:
        payloads = {name: x.get_state().payload for name, x in self._get_state_nodes().items()}
        return {
            name: np.asarray(payload, np.int64 if name.endswith("num_batches_tracked") else None)
            for name, payload in payloads.items()
        }

    def _get_scope_name(self) -> str:
        return type(self).__name__

    def _mixes_samples(self) -> bool:
        """Return whether, in evaluation mode, a sample's output can depend on other samples."""
        return False

    def _get_signature(self) -> str | None:
        """Describe what the weights' shapes do not determine. Weight files store this text."""
        return None

    def _format_arguments(self) -> str:
        return format_settings(self)

    def __repr__(self) -> str:
        children = [
            f"\n  ({name}): " + repr(child).replace("\n", "\n  ")
            for name, child in self._get_attributes().items()
            if isinstance(child, Module)
        ]
        body = "".join(children) + "\n" if children else self._format_arguments()
        return f"{type(self).__name__}({body})"


def is_parameter_node(node: Node) -> bool:
    """Return whether a module trains `node`. As in micrograd, that includes tracked leaf values."""
    return node.is_parameter or (
        isinstance(node, Value) and node.operation is None and node.requires_grad
    )


_LEAF_TYPES = (Node, RandomStream)
_TRAVERSED_TYPES = (*_LEAF_TYPES, Module, list, tuple, dict)
# These tuples can be long, and never hold a module or a node.
_SKIPPED_ATTRIBUTES = frozenset({"_feature_names", "_target_names", "_optimized_payloads"})


def _find_modules(values: Iterable[object], visited: set[int]) -> list[Module]:
    """Return the modules in `values` and in its containers, without descending into modules."""
    modules = []
    for value in values:
        if isinstance(value, Module):
            modules.append(value)
        elif isinstance(value, (list, tuple, dict)) and id(value) not in visited:
            visited.add(id(value))
            modules += _find_modules(value.values() if isinstance(value, dict) else value, visited)
    return modules


def _collect_members(
    prefix: str,
    items: Iterable[tuple[object, object]],
    members: list[tuple[str, Member]],
    visited: set[int],
    repeats: bool,
) -> None:
    for key, value in items:
        if not isinstance(value, _TRAVERSED_TYPES) or id(value) in visited:
            continue
        visited.add(id(value))
        name = f"{prefix}{key}"
        if isinstance(value, _LEAF_TYPES):
            members.append((name, value))
        elif isinstance(value, Module):
            members.append((name, value))
            _collect_members(f"{name}.", value._get_attributes().items(), members, visited, repeats)
        elif key not in _SKIPPED_ATTRIBUTES:
            children = value.items() if isinstance(value, dict) else enumerate(value)
            _collect_members(f"{name}.", children, members, visited, repeats)
        if repeats:  # `visited` then holds only the current path, to detect cycles.
            visited.remove(id(value))
