"""`draw(program)`."""

import numpy as np
import pytest

import autograd as ag
from tests.visualize import gallery
from tests.visualize.svg_text import get_texts, join_texts
from visualize import draw


def test_programs():
    assert {"tanh", "result"} <= set(get_texts(draw(ag.compile(ag.tanh, np.ones(3)))))
    assert draw(ag.compile(lambda x: x * x, 1.0)).to_graphviz().source.count("n0 -> n1") == 2
    assert "Folded" in join_texts(draw(gallery.compile_training_step()))


def scan_products(carry, xs):
    return ag.scan(lambda carry, x: (ag.tanh(carry * x), carry), carry, xs)


@pytest.mark.parametrize("length", [5, 5000])
def test_a_scan_is_one_box_for_any_length(length):
    diagram = draw(ag.compile(scan_products, np.ones(2), np.ones((length, 2))))
    assert get_texts(diagram, "box").count("scan") == 1
    assert {f"{length}×2", "result 0", "result 1"} <= set(get_texts(diagram))


def test_the_gradient_of_a_scan_adds_a_reverse_scan():
    gradient = ag.grad(lambda carry, xs: scan_products(carry, xs)[0].sum())
    diagram = draw(ag.compile(gradient, np.ones(2), np.ones((5, 2))), fold=False)
    assert get_texts(diagram, "box").count("scan") == 2


def test_integer_operations_have_operator_signs():
    program = ag.compile(lambda x, i: x[(i * 2 + 1) % 4] * (i // 2 - i), np.ones(4), np.arange(3))
    assert {"×", "+", "%", "//", "−", "index"} <= set(get_texts(draw(program, fold=False), "box"))
    assert "result" in get_texts(draw(program))
