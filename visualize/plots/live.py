"""`LivePlot`, a callback that plots the loss and the model while `fit` runs."""

import importlib
import io
import math
import sys
import time
from collections.abc import Callable
from functools import partial

import numpy as np
lazy from matplotlib.axes import Axes
lazy from matplotlib.backends.backend_agg import FigureCanvasAgg
lazy from matplotlib.backends.registry import backend_registry
lazy from matplotlib.figure import Figure

from autograd.core.arrays import Array
from nn import Callback, Training
from nn.losses.metrics import check_threshold, has_one_class_per_row, list_thresholds
from nn.losses.output_kinds import LOGIT_LOSSES, unwrap_loss
from visualize.plots import style
from visualize.plots.curves import plot_fit
from visualize.plots.decision_boundary import plot_decision_boundary
from visualize.plots.labels import encode_labels
from visualize.plots.loss import plot_loss
from visualize.plots.probing import compute_outputs, probe_output_kind
from visualize.plots.regions import draw_points

_MAX_POINTS = 1000
_MIN_TRAINING_TO_DRAWING_RATIO = 3  # Drawing takes at most a quarter of the time.


class LivePlot(Callback):
    """A callback that plots the loss, beside a two-input boundary or a one-input curve.

    It draws in a notebook's output or in a window. Without a display it draws only the last frame.

    Args:
        seconds: The minimum interval between frames.
        threshold: The value at which a single output changes class, as in
            `plot_decision_boundary`.

    Attributes:
        figure: The Matplotlib figure with the latest frame, or None before training.
        frames: The number of frames drawn in the latest run.
    """

    threshold: float | None = None

    def __init__(self, seconds: float = 0.25, *, threshold: float | None = None) -> None:
        check_threshold(threshold)
        if not seconds >= 0:
            raise ValueError(f"seconds must be non-negative, got {seconds!r}")
        style.import_pyplot()  # Raise before training starts if Matplotlib is missing.
        self.seconds, self.threshold = seconds, threshold
        self.figure: Figure | None = None
        self.frames = 0

    def start(self, training: Training) -> None:
        """Create the figure, with a second panel if the data of `training` allows one."""
        self._plot_model, legend_size = _select_model_plot(training, self.threshold)
        self._in_notebook, self._display_handle = _is_in_notebook(), None
        self._has_window = not self._in_notebook and _has_gui_backend()
        self.figure = _create_figure(2 if self._plot_model else 1, legend_size, self._has_window)
        self.frames = 0
        self._next_frame_time = 0.0 if self._in_notebook or self._has_window else math.inf

    def lookahead(self, training: Training) -> int:
        """Return how many epochs of `training` may run before the next call."""
        # The first frame shows epoch 1. After it, `fit` calls back many times a second anyway.
        return training.epochs if self._next_frame_time else 1

    def __call__(self, training: Training) -> None:
        """Draw a frame of `training`, if one is due."""
        start_time = time.monotonic()
        if start_time >= self._next_frame_time and training.epoch < training.epochs:
            self._draw_frame(training)
            now = time.monotonic()
            self._next_frame_time = now + max(
                self.seconds, _MIN_TRAINING_TO_DRAWING_RATIO * (now - start_time)
            )

    def end(self, training: Training) -> None:
        """Draw the final frame of `training`."""
        if training.epoch:
            self._draw_frame(training)

    def _draw_frame(self, training: Training) -> None:
        figure = self.figure
        assert figure is not None  # `start` created it.
        axes = figure.axes
        for ax in axes:  # ax.clear() would also discard the ticks, which are slow to create.
            for artist in *ax.lines, *ax.collections:
                artist.remove()
            ax.relim()
        title = f"epoch {training.epoch:,} of {training.epochs:,}"
        plot_loss(training.history, ax=axes[0], title=f"{title}: {training.history.loss[-1]:.3g}")
        axes[0].set_xlim(0, training.epochs)
        if self._plot_model is not None:
            self._plot_model(axes[1])
        self.frames += 1
        if self._in_notebook:
            self._show_in_notebook(figure)
        elif self._has_window and style.import_pyplot().fignum_exists(figure.number):  # Still open.
            if self.frames == 1:  # Each `show` would bring the window to the front again.
                figure.show()
            figure.canvas.draw()
            figure.canvas.flush_events()

    def _show_in_notebook(self, figure: Figure) -> None:
        display = importlib.import_module("IPython.display")
        png = io.BytesIO()
        assert isinstance(figure.canvas, FigureCanvasAgg)
        # Unlike savefig, print_png renders the figure only once.
        figure.canvas.print_png(png, pil_kwargs={"compress_level": 3})  # type: ignore[no-untyped-call]
        image = display.Image(png.getvalue())
        if self._display_handle is None:
            self._display_handle = display.display(image, display_id=True)
        else:
            self._display_handle.update(image)


def _create_figure(panel_count: int, legend_size: int, has_window: bool) -> Figure:
    bottom = 0.7 + 0.21 * math.ceil(legend_size / 3)  # In inches, with room for the legend.
    width, height = (9.0 if panel_count == 2 else 6.0), 3.2 + bottom
    # Only a window goes through pyplot, which would show a notebook's figure a second time.
    figure_factory = style.import_pyplot().figure if has_window else Figure
    figure: Figure = figure_factory(figsize=(width, height), layout="tight")
    if not has_window:
        FigureCanvasAgg(figure)
    # Fixed margins keep the axes in position between frames, and halve the drawing time.
    figure.set_layout_engine("none")
    figure.subplots(1, panel_count)
    figure.subplots_adjust(0.95 / width, bottom / height, 1 - 0.35 / width, 1 - 0.4 / height, 0.27)
    return figure


def _is_in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


def _has_gui_backend() -> bool:
    backend = style.import_pyplot().get_backend()
    return backend_registry.resolve_backend(backend)[1] is not None  # type: ignore[no-untyped-call]


def _select_model_plot(
    training: Training, threshold: float | None
) -> tuple[Callable[[Axes], object] | None, int]:
    """Return a function that plots the model, if the data allows one, and its legend size."""
    model, loss = training.model, unwrap_loss(training.loss)
    takes_indices = any(module.nin == 0 for _, module in model.named_modules())
    if training.X.shape[1:] not in ((1,), (2,)) or takes_indices:
        return None, 2
    sample_indices = np.random.default_rng(0).permutation(len(training.X))[:_MAX_POINTS]
    X, y = training.X[sample_indices], training.y[sample_indices]
    try:
        output_count = compute_outputs(model, X[:2]).shape[1]
    except IndexError, TypeError:
        if training.has_integer_inputs:  # The model uses X as indices, so a grid is invalid.
            return None, 2
        raise
    if X.shape[1] == 1:
        is_curve = output_count == 1 and y.size == len(y) and loss not in LOGIT_LOSSES
        return (lambda ax: plot_fit(model, X, y, ax=ax)) if is_curve else None, 2
    encodings = (
        [range(output_count)] if y.size == len(y) and output_count > 1 else [(0, 1), (-1, 1)]
    )
    if output_count > style.MAX_SERIES or not any(
        np.isin(y, classes).all() for classes in encodings
    ):
        return None, 2
    if y.size > len(y) and (y.shape[1:] != (max(2, output_count),) or not has_one_class_per_row(y)):
        return None, 2  # Multi-label targets have no single boundary.
    if output_count == 1 and threshold is None:
        # The weights change between frames, so the threshold must not depend on the outputs.
        classes = np.unique(training.y).tolist()
        kind = probe_output_kind(model, X) or ("margins" if -1 in classes else None)
        threshold, *alternatives = list_thresholds(kind, np.empty(0), classes)
        if alternatives:
            return partial(_plot_points, X, y), 2
    plot = partial(plot_decision_boundary, model, X, y, threshold=threshold, resolution=100)
    return lambda ax: plot(ax=ax), output_count


def _plot_points(X: Array, y: Array, ax: Axes) -> None:
    """Draw the data without a boundary, since raising would abort the training."""
    draw_points(ax, X, encode_labels(y))
    style.label_axes(ax, "x₁", "x₂", "For a boundary, pass LivePlot(threshold=…)")
