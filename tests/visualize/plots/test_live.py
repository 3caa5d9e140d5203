from types import SimpleNamespace

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure

import nn
from tests.visualize.plots.gallery import FIT_OPTIONS, LOGISTIC_LOSS
from visualize.plots.live import LivePlot

X, Y = nn.datasets.moons(20)


def test_frames_are_throttled_and_update_one_output(notebook_output, monkeypatch):
    model, callback, titles = nn.MLP(2, [3, 1], seed=0), LivePlot(seconds=10), []
    clock = SimpleNamespace(monotonic=lambda: len(model.last_history.loss))  # 1 s per epoch.
    monkeypatch.setattr("visualize.plots.live.time", clock)

    def record_title(training):
        titles.append(callback.figure.axes[0].get_title().split(" of")[0])

    history = nn.fit(
        model,
        X,
        Y,
        loss=LOGISTIC_LOSS,
        epochs=25,
        callbacks=[callback, record_title],
        **FIT_OPTIONS,
    )
    assert list(dict.fromkeys(titles)) == ["epoch 1", "epoch 11", "epoch 21"]
    assert [kind for kind, _ in notebook_output] == ["new", "update", "update", "update"]
    assert callback.figure.axes[0].lines[0].get_ydata().tolist() == history.loss
    low, high = callback.figure.axes[0].get_ylim()
    assert low < min(history.loss) < max(history.loss) < high
    assert not plt.get_fignums()


def test_window_is_shown_once_and_not_redrawn_after_closing(monkeypatch):
    callback, events = LivePlot(0), []
    monkeypatch.setattr("visualize.plots.live._has_gui_backend", lambda: True)
    monkeypatch.setattr("visualize.plots.live._MIN_TRAINING_TO_DRAWING_RATIO", 0)
    monkeypatch.setattr(Figure, "show", lambda self: events.append("show"))
    monkeypatch.setattr(FigureCanvasBase, "flush_events", lambda self: events.append("paint"))

    def close_window(training):
        if training.epoch == 2:
            plt.close(callback.figure)

    nn.fit(
        nn.Linear(2, 1),
        X,
        Y,
        loss=LOGISTIC_LOSS,
        epochs=4,
        callbacks=[callback, close_window],
        **FIT_OPTIONS,
    )
    assert events == ["show", "paint", "paint"]
    assert callback.figure.axes[0].get_title().startswith("epoch 4")


@pytest.mark.parametrize(
    ("input_count", "output_count", "y", "loss", "panel_count"),
    [
        (2, 1, Y, LOGISTIC_LOSS, 2),
        (2, 3, Y, nn.cross_entropy, 2),
        (2, 2, np.eye(2)[Y], nn.cross_entropy, 2),
        (1, 1, X[:, 1], nn.mse_loss, 2),
        (2, 1, X[:, 1], nn.mse_loss, 1),
        (2, 2, X, nn.mse_loss, 1),
        (3, 1, Y, LOGISTIC_LOSS, 1),
    ],
)
def test_headless_run_draws_one_frame_with_the_supported_panels(
    input_count, output_count, y, loss, panel_count
):
    callback, rows = LivePlot(0), np.tile(X, 2)[:, :input_count]
    nn.fit(
        nn.Linear(input_count, output_count),
        rows,
        y,
        loss=loss,
        epochs=3,
        callbacks=[callback],
        **FIT_OPTIONS,
    )
    assert (callback.frames, len(callback.figure.axes)) == (1, panel_count)
    assert all(ax.lines for ax in callback.figure.axes)
