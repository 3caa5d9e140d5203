"""`draw`, `explore` and `explain` on graphs that `scan` and `vmap` record."""

import numpy as np
import pytest

import autograd as ag
from autograd import Tensor, Value
from tests.visualize.gallery import label_and_backpropagate
from tests.visualize.svg_text import get_texts, join_texts
from visualize import draw, explain, explore


def build_scan(length):
    """Return the loss of a scalar recurrence, and its weight."""
    weight = Value(0.5, "w")

    def step(state, x):
        state = (state * weight + x).tanh()
        return state, state

    state, states = ag.scan(step, Value(1.0, "h0"), Tensor(np.linspace(0, 1, length), "xs"))
    return label_and_backpropagate(state + states.sum(), "loss"), weight


def build_vmap():
    """Return the summed loss of three samples, and the weight matrix."""
    weight, samples = Tensor([[1, 2], [3, 4]], "W"), Tensor(np.arange(6).reshape(3, 2) / 9, "X")
    losses = ag.vmap(lambda x: (weight @ x).tanh().sum())(samples)
    return label_and_backpropagate(losses.sum(), "loss"), weight


def build_vmap_of_scan():
    weight = Tensor([0.5, -1.0], "w")

    def run_sequence(xs):
        return ag.scan(lambda state, x: (ag.tanh(state * weight + x), None), np.ones(2), xs)[0]

    states = ag.vmap(run_sequence)(Tensor(np.linspace(0, 1, 24).reshape(3, 4, 2), "X"))
    return label_and_backpropagate(states.sum(), "loss"), weight


def test_each_step_of_a_scan_is_a_scope():
    loss, weight = build_scan(3)
    diagram = draw(loss, depth=0)
    assert get_texts(diagram, "box").count("step") == 3
    assert f"Σ = {weight.grad:.4g}" in get_texts(diagram, "sum")
    assert "Showing 4 of 15 operations, in step" in join_texts(draw(loss, focus="step"))


def test_a_long_scan_is_folded():
    diagram = draw(build_scan(200)[0])
    assert "are folded into" in join_texts(diagram) and diagram.width <= 900 * 13 / 11


def test_a_step_of_a_scan_opens_in_the_explorer():
    views = explore(build_scan(3)[0], depth=0)._views
    assert [views[i]["title"] for i in views[0]["children"].values()] == ["step"] * 3


def test_vmap_records_batched_operations():
    loss, weight = build_vmap()
    assert get_texts(draw(loss), "box").count("tanh") == 1
    assert "∂loss/∂W = (∂loss/∂v1).T" in str(explain(loss, weight))


@pytest.mark.parametrize("build", [lambda: build_scan(3), build_vmap, build_vmap_of_scan])
def test_every_view_shows_the_gradient(build):
    loss, weight = build()
    np.testing.assert_allclose(explain(loss, weight).value, weight.grad)
    assert "Shown:" not in join_texts(draw(loss))  # That note reports a mismatch with `.grad`.
    steps = explore(loss, fold=False)._views[0]["steps"]
    assert any(step["text"].startswith(f"∂loss/∂{weight.label} = ") for step in steps)
