"""Evaluation of a model for a plot, without side effects on the model."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec

import numpy as np
lazy import narwhals as nw

from autograd import Node, Tensor, no_grad, topological_order
from autograd.core.arrays import Array
from autograd.core.mode import override_mode
from autograd.ops.linalg import affine, matmul
from nn import Module
from nn.core.fit_records import OutputKind
from nn.data.frames import as_frame
from nn.data.inputs import InputReader
from nn.data.tabular import read_table
from nn.losses.metrics import find_output_kind
from nn.modules.evaluation import ForwardPass, is_per_sample_model
from nn.modules.forward_order import preserve_state
from nn.modules.modes import evaluation_mode
from visualize.plots.inputs import check_lengths, to_numpy
from visualize.plots.protocols import LossFunction

_FRAME_LIBRARIES = ("pandas", "polars", "pyarrow")


@dataclass
class Activations:
    """The nodes of one forward pass.

    Attributes:
        hidden: The activations of the hidden layers, in forward order.
        output: The model's output.
        has_index_input: Whether the model uses its input as indices, which must be integers.
    """

    hidden: list[Node]
    output: Node
    has_index_input: bool


@contextmanager
def probe_model(model: object, grad_enabled: bool = False) -> Iterator[None]:
    """Enter evaluation mode with `grad_enabled`, and restore the state of `model` on exit."""
    with preserve_state(model), evaluation_mode(), override_mode(grad_enabled=grad_enabled):
        yield


def compute_outputs(
    model: object, features: Array, method: str = "predict", *, like: object = None
) -> Array:
    """Return the outputs of `model` as a matrix with one row per row of `features`.

    Args:
        model: A module, a scikit-learn estimator or a function.
        features: The input matrix.
        method: The name of the method to call, if `model` has it.
        like: The user's data. An estimator fitted on a DataFrame receives one from its library.
    """
    function = getattr(model, method, model)
    if not callable(function):
        raise TypeError(f"model must be a module, an estimator or a function, got {model!r:.60}")
    with probe_model(model):
        outputs = to_numpy(function(_match_training_format(model, features, like)))
    if outputs.shape[:1] != (len(features),):
        raise ValueError(
            f"model returned shape {outputs.shape} for {len(features)} rows: "
            "it must take a matrix and return one output per row"
        )
    return outputs.reshape(len(features), -1)


def _match_training_format(model: object, features: Array, like: object) -> object:
    if not hasattr(model, "feature_names_in_"):
        return features
    frame = as_frame(like)
    if frame is None:  # An estimator records the column names, but not the data frame library.
        library = nw.Implementation(next(filter(find_spec, _FRAME_LIBRARIES)))
    else:
        library = frame.implementation
    names, backend = list(model.feature_names_in_), library.to_native_namespace()
    return nw.from_numpy(features, names, backend=backend).to_native()


def probe_output_kind(model: object, X: object) -> OutputKind | None:
    """Return the kind of the single output of `model`, which may be evaluated on `X`."""
    if not isinstance(model, Module):
        if hasattr(model, "decision_function") or hasattr(model, "classes_"):
            return "margins"
        if hasattr(model, "predict"):  # A regressor.
            return "values"
        model = _get_predict_owner(model)
    with probe_model(model, grad_enabled=True), np.errstate(all="ignore"):
        if isinstance(model, Module):
            features, forward = _prepare_forward_pass(model, X)
            output = forward(features[:2])
        else:
            output = model(X) if callable(model) else None
    return find_output_kind(output, model)


def _get_predict_owner(function: object) -> object:
    """Return the module if `function` is its bound `predict`, and otherwise `function`."""
    owner = getattr(function, "__self__", None)
    return owner if isinstance(owner, Module) and function == owner.predict else function


def _prepare_forward_pass(model: Module, X: object) -> tuple[Array, ForwardPass]:
    """Return `X` as an array, and a function that passes it to `model` as `predict` does."""
    inputs = InputReader(model)
    with no_grad():  # X may be a node that requires grad.
        features = inputs.read(X)
    return features, ForwardPass(model, inputs.integer_formats)


def record_activations(model: object, X: object) -> Activations:
    """Run `model` on `X`, and return its hidden activations and its output.

    A hidden activation is an input of a matrix product that depends on an earlier product.
    Finding these in the graph, rather than among the submodules, supports any `forward`.
    """
    model = getattr(model, "model_", model)  # The network of an estimator from nn.estimators.
    if not isinstance(model, Module):
        raise TypeError(f"model must be an nn.Module to have hidden layers, got {model!r:.60}")
    features, forward = _prepare_forward_pass(model, X)
    has_index_input = any(module.nin == 0 for _, module in model.named_modules())
    with probe_model(model, grad_enabled=True):
        try:  # A Tensor input makes the graph record frozen layers too.
            output = None if is_per_sample_model(model) else model(Tensor(features))
        except IndexError, TypeError:
            output, has_index_input = forward(features), True
    if isinstance(output, Node):
        hidden = _find_hidden_nodes(output, len(features), has_index_input)
        if hidden:
            return Activations(hidden, output, has_index_input)
    raise ValueError(
        "model has no hidden layer: it must be an nn.scalar.MLP, or have at least two Linear layers"
    )


def _find_hidden_nodes(output: Node, row_count: int, has_index_input: bool) -> list[Node]:
    operands: dict[Node, None] = {}
    product_descendants: set[Node] = set()
    for node in topological_order(output):
        is_product = node.operation in (affine, matmul)
        if is_product and node.parents[0].shape[:1] == (row_count,):
            operands[node.parents[0]] = None
        if is_product or not product_descendants.isdisjoint(node.parents):
            product_descendants.add(node)
    hidden = [node for node in operands if node in product_descendants]
    if has_index_input and not hidden:  # The rows that the model looked up are its only layer.
        return [node for node in operands if node.parents]
    return hidden


def make_loss_closure(
    model: Module, X: object, y: object, loss: LossFunction | None
) -> Callable[[], Node]:
    """Return a function that computes `loss` on `X` and `y` at the current weights of `model`."""
    if X is None or y is None or not callable(loss):
        raise TypeError("this plot requires X, y and a loss function, such as loss=nn.mse_loss")
    features, forward = _prepare_forward_pass(model, X)
    with no_grad():  # y may be a node that requires grad.
        targets = read_table(y, "y", None)
    check_lengths(features, targets)
    return lambda: loss(forward(features), targets)
