"""Training and validation loss by epoch."""

from collections.abc import Mapping, Sequence

import numpy as np
lazy from matplotlib.axes import Axes

from autograd import Node
from autograd.core.arrays import Array
from nn import History, Module
from nn.data.frames import as_frame, series_to_array
from visualize.plots import style
from visualize.plots.inputs import to_numpy
from visualize.plots.protocols import LossSource

_SPLIT_LINE_STYLES = {"training": "-", "validation": "--"}


def plot_loss(
    history: LossSource | Sequence[LossSource] | Mapping[str, LossSource],
    *,
    ax: Axes | None = None,
    log: bool | None = None,
    xlabel: str = "epoch",
    ylabel: str = "loss",
    title: str | None = None,
) -> Axes:
    """Plot the loss of one or more training runs. Validation loss is dashed.

    Args:
        history: The result of `fit`, a fitted model or estimator, or a list of losses. For
            several runs, a dict of those, a list of histories or models, or a DataFrame with one
            run per column.
        ax: The axes to draw on. By default, those of a new figure.
        log: Whether the y axis is logarithmic. By default, if the losses span a factor of 100.
        xlabel: The label of the x axis.
        ylabel: The label of the y axis.
        title: The title of the axes.

    Returns:
        The axes.

    Raises:
        ValueError: If a run has no losses, or there are more than 30 runs.
    """
    named_runs = _name_runs(history)
    style.check_series_count(len(named_runs))
    runs = {name: _read_losses(run) for name, run in named_runs.items()}
    has_validation = any("validation" in splits for splits in runs.values())

    ax = style.ensure_axes(ax)
    entries = []
    for index, (name, splits) in enumerate(runs.items()):
        for split, losses in splits.items():
            properties, label = style.get_line_properties(index, len(runs)), str(name)
            if has_validation:  # The line style encodes the split, so markers distinguish runs.
                properties["linestyle"] = _SPLIT_LINE_STYLES[split]
                label = f"{style.truncate_label(name, 15)} {split}".strip()
                if len(runs) > 1:
                    properties |= style.get_sparse_markers(index)
                else:
                    properties["color"] = style.get_color(split == "validation")
            if len(losses) == 1:
                properties |= {"marker": style.get_marker(index), "markevery": None}
            masked = style.mask_out_of_range(losses)
            (line,) = ax.plot(np.arange(1, len(losses) + 1), masked, label=label, **properties)
            if label:
                entries.append((line, label))
            if np.isnan(masked).any():
                epoch = int(np.isnan(masked).argmax()) + 1
                line = ax.axvline(epoch, color=properties["color"], linewidth=3, alpha=0.35)
                entries.append((line, f"{losses[epoch - 1]:.3g} at {xlabel} {epoch}"))

    values = np.concatenate([losses for splits in runs.values() for losses in splits.values()])
    values = values[abs(values) <= style.MAX_MAGNITUDE]
    spans_two_decades = len(values) > 0 and 0 < values.min() < values.max() / 100
    ax.set_yscale("log" if (spans_two_decades if log is None else log) else "linear")
    if spans_two_decades:  # The major ticks suffice, and minor ticks are slow to draw.
        ax.minorticks_off()
    ax.locator_params(axis="x", integer=True, nbins=5, min_n_ticks=1)
    style.add_grid(ax)
    if entries:
        style.add_legend(ax, entries)
    return style.label_axes(ax, xlabel, ylabel, title)


def _name_runs(history: object) -> Mapping[str, object]:
    if isinstance(history, list | tuple) and any(isinstance(x, History | Module) for x in history):
        return {f"run {number}": run for number, run in enumerate(history, start=1)}
    if (frame := as_frame(history, "history")) is not None:
        return {column.name: series_to_array(column) for column in frame.iter_columns()}
    return history if isinstance(history, Mapping) else {"": history}


def _read_losses(run: object) -> dict[str, Array]:
    """Return the losses of `run` under the keys "training" and, if it has any, "validation"."""
    if isinstance(run, Module):
        if run.last_history is None:
            raise ValueError("model has no history: train it with fit, or pass a list of losses")
        run = run.last_history
    run = getattr(run, "loss_curve_", run)  # A scikit-learn estimator.
    training: object = run.loss if isinstance(run, History) else run
    if isinstance(training, Sequence):
        training = [loss.item() if isinstance(loss, Node) else loss for loss in training]
    losses = to_numpy(training)
    if losses.ndim == 0 or losses.shape[1:] not in ((), (1,)) or losses.dtype.kind in "SU":
        raise TypeError(f"history must be a History, a model or a list of losses, got {run!r:.60}")
    if not len(losses):
        raise ValueError("history has no losses: train for at least one epoch")
    splits = {"training": losses.astype(float).ravel()}
    if isinstance(run, History) and len(run.val_loss):
        splits["validation"] = np.asarray(run.val_loss, float)
    return splits
