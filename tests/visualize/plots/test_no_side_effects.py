"""Plotting never changes a model."""

import numpy as np
import pytest

import nn
from tests.visualize.plots.gallery import FIT_OPTIONS, LOGISTIC_LOSS
from visualize import plots
from visualize.plots.live import LivePlot

X, Y = nn.datasets.moons(20)


def create_stateful_model(nin=2):
    """Return a model whose running statistics and random state change in training mode."""
    model = nn.Sequential(
        nn.Linear(nin, 4, seed=0),
        nn.BatchNorm1d(4),
        nn.RReLU(seed=0),
        nn.Dropout(0.2, seed=0),
        nn.PReLU(),
        nn.Linear(4, 1, seed=0),
    )
    LOGISTIC_LOSS(model(X[:, :nin]), Y).backward()
    model[4].eval()
    return model


def capture_state(model, nin=2):
    return [
        model.state_dict(),
        [p.grad for p in model.parameters()],
        [module.training for module in model.modules()],
        model(X[:, :nin]).data,  # The next random draws.
    ]


PLOTS = {
    "boundary": lambda m: plots.plot_decision_boundary(m, X, Y, threshold=0, resolution=10),
    "hidden": lambda m: plots.plot_hidden_space(m, X, Y),
    "surface": lambda m: plots.plot_loss_surface(m, X, Y, loss=LOGISTIC_LOSS, resolution=3),
    "flow": lambda m: plots.plot_gradient_flow(m, X, Y, loss=LOGISTIC_LOSS),
    "activation": lambda m: plots.plot_activation([m[2], m[4]]),
    "fit": lambda m: plots.plot_fit(m, X[:, 0], Y, hidden=True),
}


@pytest.mark.parametrize("name", PLOTS)
def test_plot_preserves_model_state(name):
    nin = 1 if name == "fit" else 2
    model, reference = create_stateful_model(nin), create_stateful_model(nin)
    PLOTS[name](model)
    np.testing.assert_equal(capture_state(model, nin), capture_state(reference, nin))


@pytest.mark.parametrize("plot", [plots.plot_loss_surface, plots.plot_gradient_flow])
def test_state_is_restored_after_keyboard_interrupt(plot):
    def interrupting_loss(prediction, target):
        raise KeyboardInterrupt

    model = create_stateful_model()
    with pytest.raises(KeyboardInterrupt):
        plot(model, X, Y, loss=interrupting_loss)
    np.testing.assert_equal(capture_state(model), capture_state(create_stateful_model()))


def test_live_plot_does_not_affect_training(notebook_output):
    model, reference = create_stateful_model(), create_stateful_model()
    nn.fit(
        model,
        X,
        Y,
        loss=LOGISTIC_LOSS,
        epochs=4,
        batch_size=8,
        callbacks=[LivePlot(0)],
        **FIT_OPTIONS,
    )
    nn.fit(reference, X, Y, loss=LOGISTIC_LOSS, epochs=4, batch_size=8, **FIT_OPTIONS)
    assert len(notebook_output) >= 2
    np.testing.assert_equal(capture_state(model), capture_state(reference))
