import math

import numpy as np
import pytest

import autograd as ag
from autograd import Value
from tests.visualize import gallery
from visualize import explain


def find_node(root, label):
    return next(node for node in ag.topological_order(root) if node.label == label)


def test_the_apple():
    price = gallery.build_apple()
    explanation = explain(price, find_node(price, "apple"))
    lines = [line.strip() for line in str(explanation).splitlines()]
    assert lines[:4] == [
        "∂price/∂apple = ∂price/∂v1 × ∂v1/∂apple",
        "= tax × count",
        "= 1.1 × 2",
        "= 2.2",
    ]
    assert r"\frac{\partial\,\text{price}}{\partial\,\text{apple}}" in explanation._repr_latex_()


def test_a_single_step_is_not_written_as_equal_to_itself():
    x = Value(2, "x")
    assert str(explain((x * 3).named("y"), x)).splitlines()[0] == "∂y/∂x = 3"


@pytest.mark.parametrize("seed", range(20))
def test_every_numeric_line_equals_the_gradient(seed):
    y = gallery.build_random_graph(seed, 2 + 2 * seed)
    c = find_node(y, "c")
    derivation = (
        str(explain(y, c, precision=17)).split("\nwhere")[0].split("\nThe")[0].split("\nAll")[0]
    )
    sides = [" ".join(side.split()).replace("×", "*") for side in derivation.split("=")]
    numeric = [side for side in sides if set(side) <= set("0123456789.e+-*() ")]
    assert numeric
    assert [eval(side) for side in numeric] == pytest.approx([c.grad] * len(numeric), abs=1e-12)


def test_exponentially_many_paths_are_counted_and_not_listed():
    x = y = Value(1, "x")
    for step in range(200):
        y = (y + y) / 2
        if step == 39:
            assert explain(y, x).paths == 2**40
    explanation = explain(y, x)
    assert (explanation.value, explanation.paths) == (1, math.inf) and len(str(explanation)) < 2000


def test_tensors_get_vjps_in_matrix_form():
    loss = gallery.build_digits()
    explanation = explain(loss, find_node(loss, "W1"))
    assert "∂loss/∂W1 = (∂loss/∂v1).T @ X" in str(explanation)
    np.testing.assert_allclose(explanation.value, find_node(loss, "W1").grad)


def test_labels_are_escaped_and_duplicates_are_primed():
    x = Value(2, "$\\input{x}")
    latex = explain(x * Value(3, x.label), x).latex
    assert (
        r"{\$}{\backslash}\text{input}{\{}\text{x}{\}}\text{′}" in latex and r"\input" not in latex
    )


def test_unconnected_constant_and_plain_inputs():
    x = Value(2, "x")
    assert "No path" in str(explain(x * 2, Value(1))) and explain(x, x).value == 1
    cube = ag.primitive("cube", lambda a: a**3, lambda g, out, a: g * 3 * math.pow(a, 2))
    assert explain(cube(x), x).value == 12
    with pytest.raises(ValueError, match="constant"):
        explain(x, x.detach())
    with pytest.raises(TypeError, match="Value or a Tensor"):
        explain(x, 2.0)
