"""`plot_gradient_flow` orders layers by the forward pass, not by attribute assignment."""

import numpy as np
import pytest

import autograd as ag
import nn
from tests.visualize.plots.gallery import LOGISTIC_LOSS
from visualize import LivePlot, plot_gradient_flow

X, Y = nn.datasets.moons(20)


def create_layers():
    return [nn.Linear(*sizes, seed=0) for sizes in [(2, 5), (5, 4), (4, 3), (3, 1)]]


class HeadFirst(nn.Module):
    def __init__(self, layers):
        self.head, self.body, self.stem = layers[3], layers[1:3], layers[0]

    def forward(self, x):
        self.last_input = x
        for layer in self.stem, *self.body:
            x = ag.sigmoid(layer(x))
        return self.head(x)


class ReversedList(nn.Module):
    def __init__(self, layers):
        self.blocks = layers[::-1]

    def forward(self, x):
        for layer in self.blocks[:0:-1]:
            x = ag.sigmoid(layer(x))
        return self.blocks[0](x)


class EarlyTransposes(ReversedList):
    def forward(self, x):
        weights = [layer.weight.T for layer in self.blocks]
        for weight in weights[:0:-1]:
            x = ag.sigmoid(x @ weight)
        return x @ weights[0]


def nest_in_sequential(layers):
    return nn.Sequential(layers[0], nn.Sigmoid(), ReversedList(layers[1:]))


def get_norms(ax):
    return np.nan_to_num(ax.lines[0].get_ydata())


@pytest.mark.parametrize("is_first_frozen", [False, True])
@pytest.mark.parametrize("create", [HeadFirst, ReversedList, EarlyTransposes, nest_in_sequential])
def test_layers_are_in_forward_order(create, is_first_frozen):
    layers = create_layers()
    for parameter in layers[0].parameters():
        parameter.requires_grad = not is_first_frozen
    model = create(layers)
    LOGISTIC_LOSS(model(X), Y).backward()
    expected = [np.linalg.norm(layer.weight.grad) for layer in layers]
    for ax in (
        plot_gradient_flow(model),
        plot_gradient_flow(model, X),
        plot_gradient_flow(model, X, Y, loss=LOGISTIC_LOSS),
    ):
        np.testing.assert_allclose(get_norms(ax), expected)
        assert ax.get_xlabel() == "layer (input → output)"


@pytest.mark.parametrize("compile", [False, True])
@pytest.mark.parametrize("create", [ReversedList, nest_in_sequential])
def test_recorded_norms_are_in_forward_order(create, compile):
    layers = create_layers()
    model = create(layers)
    LOGISTIC_LOSS(model(X), Y).backward()
    expected = [np.linalg.norm(np.append(layer.weight.grad, layer.bias.grad)) for layer in layers]
    history = nn.fit(model, X, Y, loss=LOGISTIC_LOSS, epochs=1, record=True, compile=compile)
    np.testing.assert_allclose(get_norms(plot_gradient_flow(history)), expected)


def test_module_that_indexes_a_table():
    class TableModel(nn.Module):
        def __init__(self):
            self.head, self.table = nn.Linear(3, 1, seed=0), nn.Linear(3, 4, seed=1)

        def forward(self, x):
            return self.head(self.table.weight[x[:, 0]])

    model, indices = TableModel(), np.arange(20)[:, None] % 4
    LOGISTIC_LOSS(model(indices), Y).backward()
    expected = [np.linalg.norm(layer.weight.grad) for layer in (model.table, model.head)]
    for ax in (
        plot_gradient_flow(model, indices),
        plot_gradient_flow(model, indices, Y, loss=LOGISTIC_LOSS),
    ):
        np.testing.assert_allclose(get_norms(ax), expected)
    callback = LivePlot()
    nn.fit(model, indices, Y, loss=LOGISTIC_LOSS, epochs=1, callbacks=[callback])
    assert callback.frames == 1


def test_probing_restores_attributes():
    model = HeadFirst(create_layers())
    plot_gradient_flow(model, X, Y, loss=LOGISTIC_LOSS)
    assert not hasattr(model, "last_input")
    LOGISTIC_LOSS(model(X), Y).backward()
    plot_gradient_flow(model)
    assert model.last_input is X


def test_unknown_order_is_not_drawn_as_a_sequence():
    class SequenceModel(HeadFirst):
        def forward(self, x):
            return super().forward(x[:, -1, :])

    layers, sequences = create_layers(), np.stack([X, X], axis=1)
    model = SequenceModel(layers)
    LOGISTIC_LOSS(model(sequences), Y).backward()
    ax = plot_gradient_flow(model)
    assert "pass X" in ax.get_xlabel() and ax.lines[0].get_linestyle() == "None"
    expected = [np.linalg.norm(layer.weight.grad) for layer in layers]
    np.testing.assert_allclose(get_norms(plot_gradient_flow(model, sequences)), expected)
