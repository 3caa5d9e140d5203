"""The network diagram of `draw(model)`."""

import re

import numpy as np
import pytest

import nn
import nn.estimators
import nn.scalar
from tests.visualize.svg_text import get_texts, join_texts
from visualize import draw


def test_networks():
    layer = nn.Linear(2, 2, mask=[[1, 0], [1, 1]])
    layer.weight.data = [[0.5, 0], [-2, 1]]
    diagram = draw(layer, legend=False)
    assert re.findall(r'class="(positive|negative)-weight"', diagram.svg) == [
        "positive",
        "positive",
        "negative",
    ]
    assert {"0.5", "-2", "1"} <= set(
        get_texts(diagram)
    ) and "dashed" in diagram.to_graphviz().source
    scalar = nn.scalar.MLP(3, [40, 2], seed=0)
    assert draw(scalar).svg == draw(scalar.to_tensor()).svg
    assert "first and last units" in join_texts(draw(scalar))
    with pytest.raises(ValueError, match=r"draw\(model, example\)"):
        draw(nn.ReLU())


def test_a_bias_that_is_not_finite_is_shown():
    layer = nn.Linear(1, 2)
    layer.bias.data = [np.nan, -np.inf]
    assert {"nan", "-inf"} <= set(get_texts(draw(layer))) and "NaN or infinite" in join_texts(
        draw(layer)
    )


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_fitted_estimator_is_drawn_as_its_network():
    estimator = nn.estimators.MLPRegressor((3,), max_iter=1).fit(*nn.datasets.moons(20))
    assert draw(estimator).description == "network 2-3-1"
