"""Run a copy of a model, to draw the graph that its `forward` records."""

import copy
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from numbers import Real

import numpy as np

import autograd as ag
from autograd import Node, Tensor, Value
from autograd.core.arrays import Array
from autograd.core.mode import override_mode
from nn import Module
from nn.data.inputs import InputReader
from nn.modules.evaluation import forward_batch, is_per_sample_model
from nn.modules.modes import evaluation_mode


def copy_model(model: Module, memo: dict[int, object]) -> Module:
    """Return a deep copy of `model`, since its `forward` may write to any attribute.

    `memo` receives the copy of each object under the id of its original.
    """
    try:
        model_copy = copy.deepcopy(model, memo)
    except TypeError as error:
        raise TypeError(
            f"draw runs a copy of the model, and this {type(model).__name__} cannot be copied "
            f"({error}): call draw(model(example)) instead"
        ) from error
    model_copy.zero_grad()
    return model_copy


@contextmanager
def record_forward_pass() -> Iterator[None]:
    """Track operations in evaluation mode, whatever the caller's settings."""
    with evaluation_mode(), override_mode(grad_enabled=True, anomaly_enabled=False, scope=None):
        yield


def run_example(model: Module, example: object) -> Node:
    """Return the output of `model` for `example`, or for the arguments in a tuple."""
    is_argument_tuple = isinstance(example, tuple) and not all(isinstance(x, Real) for x in example)
    arguments = list(example) if isinstance(example, tuple) and is_argument_tuple else [example]
    with record_forward_pass():
        # Only a tracked input shows all of its uses. But `forward` may need a plain array, such
        # as integer indices, so integers and then floats are passed as they are if it fails.
        for tracked_kinds in ("iuf", "f"):
            try:
                output = _call_model(model, arguments, tracked_kinds)
                break
            except TypeError, AttributeError, IndexError:
                continue
        else:
            output = _call_model(model, arguments, "")
        return _join_outputs(output)


def _call_model(model: Module, arguments: list[object], tracked_kinds: str) -> object:
    labels = ["x"] if len(arguments) == 1 else [f"x{i + 1}" for i in range(len(arguments))]
    inputs = [
        _make_input(model, argument, label, tracked_kinds)
        for argument, label in zip(arguments, labels, strict=True)
    ]
    if len(inputs) == 1 and isinstance(inputs[0], Tensor) and inputs[0].ndim == 2:
        return forward_batch(model, inputs[0], is_per_sample_model(model))
    return model(*inputs)


def _make_input(model: Module, argument: object, label: str, tracked_kinds: str) -> object:
    if isinstance(argument, Node):
        label, argument = argument.label or label, argument.data
    if isinstance(argument, float):
        return Value(argument, label)
    if not (isinstance(argument, list | tuple) or hasattr(argument, "shape")):
        return argument
    if isinstance(argument, list | tuple) and any(isinstance(x, Node) for x in argument):
        return [
            _make_input(model, x, f"{label}{i + 1}", tracked_kinds) for i, x in enumerate(argument)
        ]
    spec = InputReader(model)
    array: Array = spec.read(argument) if hasattr(argument, "columns") else np.array(argument)
    if array.dtype.kind not in tracked_kinds:
        return array
    parameters = model.parameters()
    if array.ndim == 1 and parameters and all(isinstance(p, Value) for p in parameters):
        return [Value(x, f"{label}{i + 1}") for i, x in enumerate(array.tolist())]
    return Tensor(array, label, dtype=spec.dtype)


def _list_nodes(output: object) -> list[Node]:
    if isinstance(output, Mapping):
        output = list(output.values())
    if isinstance(output, list | tuple):
        return [node for item in output for node in _list_nodes(item)]
    return [output] if isinstance(output, Node) else []


def _join_outputs(output: object) -> Node:
    nodes = _list_nodes(output)
    if not any(node.requires_grad for node in nodes):
        raise ValueError(
            f"the model's output ({type(output).__name__}) has no graph to draw: forward must "
            "return a Value or Tensor that is computed from its input or its parameters"
        )
    if len(nodes) == 1:
        return nodes[0]
    with ag.scope("all outputs"):
        has_one_shape = len({node.shape for node in nodes}) == 1
        joined: Node = ag.stack(nodes) if has_one_shape else ag.concatenate(nodes, axis=None)
    return joined
