"""By default, `draw` shows only the gradients that exist."""

import numpy as np
import pytest

import autograd as ag
import nn
from autograd import Tensor, Value
from tests.visualize import gallery
from tests.visualize.svg_text import get_texts, join_texts
from visualize import draw


def build_graph():
    a, b, f = Value(2, "a"), Value(-3, "b"), Value(7, "f")
    d = (a * b).named("d")
    return (d * f).named("L"), d, a, b, f


def get_gradients(node, **options):
    return sorted(map(float, get_texts(draw(node, **options), "backward-group")))


def test_gradients_appear_as_they_are_assigned():
    L, d, a, b, f = build_graph()
    expected = []
    for node, gradient in [(L, 1), (d, 7), (f, -6), (a, -21), (b, 14)]:
        assert get_gradients(L) == sorted(expected)
        node.grad = gradient
        expected.append(gradient)
    reference = build_graph()[0]
    reference.backward()
    assert draw(L).svg == draw(reference).svg


def test_an_assigned_gradient_is_shown_as_it_is():
    L, d, *_ = build_graph()
    L.grad, d.grad = 1.0, 5.0
    assert get_gradients(L) == [1, 5] and "only the .grad values that are set" in join_texts(
        draw(L)
    )
    assert [x for x in get_texts(draw(L, compact=True)) if x.startswith("grad ")] == [
        "grad 5",
        "grad 1",
    ]
    assert draw(L).to_graphviz().source.count("grad 5") == 1
    assert get_gradients(L, gradients=True) == [-21, -6, 1, 7, 14]


def test_zeroed_gradients_are_not_recomputed():
    L, d, *_ = build_graph()
    L.backward()
    d.zero_grad()
    assert get_gradients(L) == [-6, 1]
    for node in ag.topological_order(L):
        node.grad = 0.0
    assert get_gradients(L) == [0] * 5
    L.grad = 1.0
    assert get_gradients(L) == [0, 0, 0, 0, 1] and "blocked" not in get_texts(draw(L))
    L.zero_grad()
    assert get_gradients(L) == []


def test_parameters_have_no_gradient_after_the_model_is_zeroed():
    model = nn.Linear(1, 1, seed=0)
    loss = (model(np.array([[5.0]])) * 3).sum()
    loss.backward()
    assert get_gradients(loss) == [1, 1, 3, 3, 15]
    model.zero_grad()
    assert get_gradients(loss) == [1, 1, 3]


def test_a_backward_pass_from_an_inner_node_is_not_extended():
    L, d, *_ = build_graph()
    d.backward()
    assert get_gradients(L) == []
    L.grad = 1.0
    assert get_gradients(L) == [-3, 1, 1, 2]


def test_a_fork_shows_cotangents_only_if_they_sum_to_its_gradient():
    x, w = Value(3, "x"), Value(5, "w")
    product = x * w
    y = product + x
    y.grad = product.grad = x.grad = 1.0
    assert get_gradients(y) == [1, 1] and get_texts(draw(y), "sum") == ["Σ = 1"]
    x.grad = 6.0
    assert get_gradients(y) == [1, 1, 1, 5] and get_texts(draw(y), "sum") == ["Σ = 6"]


@pytest.mark.parametrize("x", [Value(0), Tensor([0.0, 1.0])])
def test_a_missing_gradient_is_not_marked_as_an_anomaly(x):
    y = ag.sqrt(x)
    y.grad = 1.0
    assert 'class="anomaly-marker"' not in draw(y).svg


def test_a_folded_graph_shows_only_the_assigned_gradient():
    loss = gallery.build_moons(3)
    loss.zero_grad()
    loss.grad = 1.0
    assert get_gradients(loss) == [1]
