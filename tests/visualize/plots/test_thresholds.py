"""The plots take their threshold from the graph, the model's loss or `threshold=`."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from sklearn.linear_model import LinearRegression

import autograd as ag
import nn
from tests.visualize.plots.artists import find_artists, get_boundary
from tests.visualize.plots.gallery import FIT_OPTIONS, LOGISTIC_LOSS
from visualize import LivePlot, playground, plot_decision_boundary, plot_hidden_space

X, Y = nn.datasets.blobs(40, 0.7)


def create_linear_model():
    model = nn.Linear(2, 1)
    model.weight.data, model.bias.data = [[0.4, 0.3]], [0.3]
    return model


def assert_boundary_level(ax, function, expected):
    np.testing.assert_allclose(function(get_boundary(ax)), expected, atol=2e-3)


class SigmoidNetwork(nn.Module):
    def __init__(self):
        self.activation, self.linear = nn.Sigmoid(), create_linear_model()

    def forward(self, x):
        return self.activation(self.linear(x))


class LogitNetwork(nn.Module):
    def __init__(self):
        self.hidden, self.head = nn.Linear(2, 2, seed=0), create_linear_model()
        self.activation = nn.Sigmoid()  # The last attribute, but not the last operation.

    def forward(self, x):
        return self.head(8 * self.activation(self.hidden(x)) - 4)


@pytest.mark.parametrize("labels", [Y, 1 - Y, 0 * Y, None])
@pytest.mark.parametrize("loss", [LOGISTIC_LOSS, nn.hinge_loss])
def test_boundary_does_not_depend_on_the_plotted_labels(loss, labels):
    model, targets = LogitNetwork(), 2 * Y - 1 if loss is nn.hinge_loss else Y
    nn.fit(model, X, targets, loss=loss, epochs=1, **FIT_OPTIONS)
    for plotted in model, model.predict:
        assert_boundary_level(plot_decision_boundary(plotted, X, labels), model.predict, 0)


def test_threshold_comes_from_the_graph_or_the_estimator_type():
    model, regressor = SigmoidNetwork(), LinearRegression().fit(X, Y)
    for plotted in model, lambda rows: ag.sigmoid(model.linear(rows)):
        assert_boundary_level(plot_decision_boundary(plotted, X, Y), model.predict, 0.5)
    assert_boundary_level(plot_decision_boundary(regressor, X, Y), regressor.predict, 0.5)


def test_regression_threshold_is_the_midpoint_of_any_two_classes():
    model = create_linear_model()
    nn.fit(model, X, Y + 1, loss=nn.mse_loss, epochs=100, compile=False, **FIT_OPTIONS)
    assert_boundary_level(plot_decision_boundary(model, X, Y + 1), model.predict, 1.5)
    ax = plot_decision_boundary(lambda rows: 1 + (rows[:, 0] > 0), X, Y + 1)
    np.testing.assert_allclose(get_boundary(ax)[:, 0], 0, atol=0.03)


@pytest.mark.parametrize("plot", [plot_decision_boundary, plot_hidden_space])
def test_unknown_output_kind_requires_a_threshold(plot):
    model = LogitNetwork()
    with pytest.raises(ValueError, match="depends on the threshold"):
        plot(model, X, Y)
    assert not plt.get_fignums()
    function = model.predict if plot is plot_decision_boundary else model.head.predict
    assert_boundary_level(plot(model, X, Y, threshold=0.25), function, 0.25)


@pytest.mark.parametrize(("threshold", "expected"), [(None, 0.5), (0.6, 0.6)])
def test_hidden_space_threshold_applies_after_the_sigmoid(threshold, expected):
    model = nn.Sequential(nn.Linear(2, 2, seed=0), SigmoidNetwork())
    ax = plot_hidden_space(model, X, Y, threshold=threshold)
    assert_boundary_level(ax, model[1].predict, expected)


def test_untrained_playground_model_returns_logits():
    widget = playground(hidden=[])
    ax = plot_decision_boundary(widget.model, *widget.data)
    assert_boundary_level(ax, widget.model.predict, 0)


@pytest.mark.parametrize(
    ("loss", "threshold", "expected"),
    [
        (LOGISTIC_LOSS, None, 0),
        (nn.mse_loss, None, 0.5),
        (lambda p, t: LOGISTIC_LOSS(p, t), 0, 0),
        (lambda p, t: LOGISTIC_LOSS(p, t), None, None),
    ],
)
def test_live_plot_uses_the_same_rule(loss, threshold, expected):
    model, callback = create_linear_model(), LivePlot(threshold=threshold)
    nn.fit(model, X, Y, loss=loss, epochs=1, callbacks=[callback], **FIT_OPTIONS)
    ax = callback.figure.axes[1]
    if expected is None:
        assert "threshold=" in ax.get_title() and not find_artists(ax, "boundary")
    else:
        assert_boundary_level(ax, model.predict, expected)


def test_multi_label_targets_are_not_reduced_to_one_class():
    model, targets, callback = nn.Linear(2, 2), X > 0, LivePlot()
    nn.fit(model, X, targets, loss=LOGISTIC_LOSS, epochs=1, callbacks=[callback], **FIT_OPTIONS)
    assert len(callback.figure.axes) == 1
    with pytest.raises(ValueError, match="multi-label"):
        plot_decision_boundary(model, X, targets)
    with pytest.raises(ValueError, match="multi-label"):
        playground(X, targets)
