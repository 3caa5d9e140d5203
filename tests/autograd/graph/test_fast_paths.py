"""Each fast path gives the same graph and gradients as the general code that it replaces."""

import operator

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import autograd as ag
from autograd import Node, Tensor, Value
from autograd.core.operands import NO_PARAMS
from autograd.graph.mixin import NodeMixin
from autograd.graph.node import record_operation

BINARY_OPERATORS = [operator.add, operator.sub, operator.mul, operator.truediv, operator.pow]
UNARY_FUNCTIONS = [operator.neg, ag.exp, ag.log, ag.sin, operator.methodcaller("relu")]
COMPARED_SLOTS = sorted({*Node.__slots__} - {"__weakref__", "sequence_number"})


def assert_matches_general_path(result):
    expected = record_operation(result.operation, result.parents, NO_PARAMS)
    assert type(result) is type(expected)
    for name in [*COMPARED_SLOTS, "saved_inputs"]:
        assert getattr(result, name) == getattr(expected, name), name


@pytest.mark.parametrize("make_node", [Value, Tensor])
@pytest.mark.parametrize("apply_operator", BINARY_OPERATORS)
def test_binary_operators(make_node, apply_operator):
    x = make_node(1.5)
    for operands in [(x, make_node(2)), (x, 2), (2.0, x)]:
        assert_matches_general_path(apply_operator(*operands))


@pytest.mark.parametrize("make_node", [Value, Tensor])
@pytest.mark.parametrize("function", UNARY_FUNCTIONS)
def test_unary_functions(make_node, function):
    assert_matches_general_path(function(make_node(1.5)))


def test_scalar_backward():
    xs = [Value(x) for x in np.linspace(-1, 2, 6)]
    loss = (ag.dot(xs[:3], xs[3:]).tanh() / xs[0] + xs[5].relu()) ** 2
    loss.backward()
    gradients = [node.grad for node in ag.topological_order(loss)]
    loss.zero_grad()
    NodeMixin._run_backward(loss, 1.0)
    assert_array_equal(gradients, [node.grad for node in ag.topological_order(loss)])
