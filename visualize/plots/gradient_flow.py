"""The gradient norm of each layer of a network."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np
lazy from matplotlib.axes import Axes

from autograd import Node, no_grad, topological_order
from autograd.core.mode import override_mode
from autograd.core.operands import ones_like
from autograd.graph.dispatch import propagate
from nn import BatchNorm1d, History, LayerNorm, Module, PReLU
from nn.data.inputs import InputReader
from nn.modules.forward_order import (
    find_first_uses,
    has_sequential_order,
    preserve_state,
    sort_layers,
    trace_first_uses,
)
from nn.training.recording import group_parameters_by_layer
from visualize.core.value_formatting import compute_norm
from visualize.plots import style
from visualize.plots.probing import make_loss_closure
from visualize.plots.protocols import LossFunction, TableLike


def plot_gradient_flow(
    model: Module | Mapping[str, Module] | History,
    X: TableLike | None = None,
    y: TableLike | None = None,
    *,
    loss: LossFunction | None = None,
    ax: Axes | None = None,
    title: str | None = None,
) -> Axes:
    """Plot the gradient norm of each layer's weights, in forward order, on a log scale.

    With `X`, `y` and `loss`, the gradients are computed in the model's current mode. Otherwise
    they are those of the last `backward()`.

    Args:
        model: A module or a dict of modules. For the result of `fit(..., record=True)`, the plot
            shows the first, middle and last records, which include the biases.
        X: The inputs. Without `y` and `loss`, they only determine the forward order.
        y: The targets.
        loss: The loss function, such as `nn.mse_loss`.
        ax: The axes to draw on. By default, those of a new figure.
        title: The title of the axes.

    Returns:
        The axes.

    Raises:
        ValueError: If there are no parameters or no gradients to plot.
    """
    if isinstance(model, History):
        series, is_ordered = _read_recorded_norms(model), True
    else:
        models = model if isinstance(model, Mapping) else {"": model}
        style.check_series_count(len(models))
        results = {name: _compute_norms(item, X, y, loss) for name, item in models.items()}
        series = {name: norms for name, (norms, _) in results.items()}
        is_ordered = all(has_order for _, has_order in results.values())

    ax = style.ensure_axes(ax)
    entries, edge_markers = [], {}
    for index, (name, values) in enumerate(series.items()):
        norms, layer_numbers = np.array(values), np.arange(1, len(values) + 1)
        properties = style.get_line_properties(index, len(series))
        properties |= {"marker": style.get_marker(index), "markevery": 1, "markersize": 5}
        if not is_ordered:  # A line would imply a sequence.
            properties["linestyle"] = ""
        is_zero, is_out_of_range = norms == 0, np.isnan(style.mask_out_of_range(norms))
        masked = np.where(is_zero | is_out_of_range, np.nan, norms)
        (line,) = ax.plot(layer_numbers, masked, label=str(name), **properties)
        if name != "":
            entries.append((line, name))
        # A log scale cannot represent these, so they are marked on the bottom and top edges.
        for edge, mask in enumerate([is_zero, is_out_of_range]):
            if mask.any():
                label = ("exactly 0", "NaN or overflow")[edge]
                (edge_markers[label],) = ax.plot(
                    layer_numbers[mask], np.full(mask.sum(), edge), linestyle="", marker="x+"[edge],
                    color=properties["color"], markersize=9, markeredgewidth=2, clip_on=False,
                    transform=ax.get_xaxis_transform(), gid=label,
                )  # fmt: skip
    in_range = [n for values in series.values() for n in values if 0 < n <= style.MAX_MAGNITUDE]
    low, high = min(in_range, default=1.0), max(in_range, default=1.0)
    # Span at least two decades, so that similar norms look level. `low / 10` may underflow.
    ax.set_ylim(low / 10 or low, high * 10)
    ax.set_yscale("log")
    ax.minorticks_off()
    ax.set_xlim(0.5, max(map(len, series.values())) + 0.5)
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    style.add_grid(ax)
    if entries or edge_markers:
        style.add_legend(ax, entries + [(line, label) for label, line in edge_markers.items()])
    xlabel = "layer (input → output)" if is_ordered else "layer (unordered: pass X to sort)"
    return style.label_axes(ax, xlabel, "gradient norm", title)


def _read_recorded_norms(history: History) -> dict[str, list[float]]:
    if not history.gradient_norms:
        raise ValueError("the History has no gradient norms: pass record=True to fit")
    records = np.array([*history.gradient_norms.values()], float).T
    unit = "epoch" if len(records) == len(history.loss) else "step"
    return {
        f"{unit} {i + 1}": records[i].tolist() for i in (0, len(records) // 2, len(records) - 1)
    }


def _compute_norms(
    model: object, X: object, y: object, loss: LossFunction | None
) -> tuple[list[float], bool]:
    """Return each layer's gradient norm, and whether the layers are in forward order."""
    if not isinstance(model, Module):
        raise TypeError(
            f"model must be a module, a dict of modules or a History, got {model!r:.60}"
        )
    if not model.parameters():
        raise ValueError(f"model has no parameters, so no gradients: got {type(model).__name__}")
    layers, is_sequential = group_parameters_by_layer(model), has_sequential_order(model)
    if y is None and loss is None:
        gradients = {p: p.grad for p in model.parameters() if p.has_grad}
        if not gradients:
            raise ValueError("model has no gradients: call backward(), or pass X, y and loss")
        first_uses = None if is_sequential else _probe_first_uses(model, X)
    else:
        compute_loss = make_loss_closure(model, X, y, loss)
        with preserve_state(model), override_mode(grad_enabled=True), np.errstate(all="ignore"):
            loss_node = compute_loss()
            order = topological_order(loss_node, lambda node: node.requires_grad)
            # Unlike backward, propagate does not write to `.grad`.
            gradients = propagate({order[-1]: ones_like(loss_node)}, order)
        first_uses = None if is_sequential else find_first_uses(loss_node)
    if first_uses is not None:
        layers = {name: layers[name] for name in sort_layers(layers, first_uses, gradients)}
    modules = dict(model.named_modules())
    # Excluding these keeps layer numbers comparable between networks with and without them.
    auxiliary_types = BatchNorm1d | LayerNorm | PReLU
    main_groups = [
        group
        for name, group in layers.items()
        if not isinstance(modules.get(name), auxiliary_types)
    ]
    # A bias's gradient does not scale with the layer's input, so it would hide vanishing inputs.
    biases = {p for name, p in model.named_parameters() if name.split(".")[-1] in ("bias", "b")}
    groups = [
        [p for p in group if p not in biases] or group for group in main_groups or layers.values()
    ]
    flat_gradients = (
        np.concatenate([gradients.get(p, 0.0) for p in g], None, dtype=float) for g in groups
    )
    return [
        compute_norm(gradient) for gradient in flat_gradients
    ], is_sequential or first_uses is not None


def _probe_first_uses(model: Module, X: object) -> dict[Node, int] | None:
    """Trace `X`, or else zeros of each declared input width. Return None if every width fails."""
    if X is not None:
        inputs = InputReader(model)
        with no_grad():  # X may be a node that requires grad.
            batch = inputs.read(X)
        return trace_first_uses(model, batch, inputs.integer_formats)
    expected = {parameter for parameter in model.parameters() if parameter.has_grad}
    for width in dict.fromkeys(m.nin for _, m in model.named_modules() if m.nin is not None):
        with suppress(Exception):  # A user's `forward` may reject a wrong shape in any way.
            first_uses = trace_first_uses(model, np.zeros((2, width or 1)))
            if expected <= first_uses.keys():
                return first_uses
    return None
