"""A user's primitive is never mistaken for the built-in operation of the same name."""

import numpy as np
import pytest

import autograd as ag
import nn
from autograd import Tensor, Value
from tests.visualize.svg_text import get_texts
from visualize import draw, explain, explore


def define_weighted_sum(name):
    return ag.primitive(
        name, lambda a, b: a + 2 * b, lambda g, out, a, b: g, lambda g, out, a, b: 2 * g
    )


@pytest.mark.parametrize("name", ["add", "sub", "mul", "div", "matmul", "dot", "less", "gate"])
def test_symbols_formulas_and_hints_use_the_name(name):
    a, b = Value(2, "a"), Value(3, "b")
    output = define_weighted_sum(name)(a, b).named("y")
    assert name in get_texts(draw(output), "box")
    assert f"y = {name}(a, b) = 8" in str(explain(output, b))
    assert explore(output)._views[0]["steps"][-1]["hint"] == "The local derivative is 2."


@pytest.mark.parametrize("name", ["identity", "reshape", "astype", "VJP 1"])
def test_a_primitive_in_a_vjp_is_not_simplified_away(name):
    double = ag.primitive(name, lambda x: 2 * x, lambda g, out, x: 2 * g)
    square = ag.primitive("square", lambda x: x * x, lambda g, out, x: g * double(x))
    x = Value(3, "x")
    assert f"= {name}(x)" in str(explain(square(x), x))


def test_a_primitive_named_add_is_not_folded_into_a_sum():
    add, total = define_weighted_sum("add"), Value(0)
    for term in range(100):
        total = add(total, Value(term))
    assert "sum" not in get_texts(draw(total), "box")


def test_a_primitive_that_is_defined_repeatedly_is_stacked():
    total = sum(define_weighted_sum("f")(Value(i), Value(1)) for i in range(100))
    assert "×100" in get_texts(draw(total), "box")


def test_a_primitive_named_softmax_does_not_preserve_units():
    reverse = ag.primitive("softmax", lambda x: x[:, ::-1], lambda g, out, x: g[:, ::-1])
    with pytest.raises(ValueError, match="example"):
        draw(nn.Sequential(nn.Linear(3, 3), nn.Lambda(reverse), nn.Linear(3, 1)))


def test_a_primitive_named_transpose_is_not_a_view():
    double = ag.primitive("transpose", lambda x: 2 * x, lambda g, out, x: 2 * g)
    weight = Tensor(np.eye(2), "W")
    assert "No path" in str(explain(weight.sum(), double(weight)))


@pytest.mark.parametrize("name", ["add", "constant", "return"])
def test_a_compiled_primitive_is_drawn_by_its_name(name):
    program = ag.compile(define_weighted_sum(name), np.ones(2), np.ones(2))
    assert name in get_texts(draw(program), "box")
