"""Where zero meets infinity, pictures and explanations give the gradients of `backward`."""

import numpy as np
import pytest

import autograd as ag
from autograd import Tensor, Value
from visualize import explain, explore
from visualize.graph.snapshot import GraphSnapshot

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

# Each is a function, its input, and its derivative there.
CASES = {
    "unselected NaN": (lambda x: ag.where(x > 0, ag.sqrt(x), x), -9.0, 1.0),
    "unselected infinity": (lambda x: ag.maximum(ag.log(x), 1.0) + 2 * x, 0.0, 2.0),
    "constant zero factor": (lambda x: 0.0 * ag.sqrt(x) + x, 0.0, 1.0),
    "selection before the infinity": (lambda x: ag.sqrt(ag.relu(x)) + x, -1.0, 1.0),
    "arithmetic zero": (lambda x: ag.cos(ag.sqrt(x)) + x, 0.0, np.nan),
    "square of a root": (lambda x: ag.sqrt(x) ** 2 + x, 0.0, np.nan),
}


@pytest.mark.parametrize("make_leaf", [Value, lambda x: Tensor([x, x])], ids=["Value", "Tensor"])
@pytest.mark.parametrize("name", CASES)
def test_edges_and_explanations_equal_the_backward_pass(name, make_leaf):
    function, point, expected = CASES[name]
    x = make_leaf(point)
    output = function(x).sum() if x.shape else function(x)
    output.backward()
    np.testing.assert_array_equal(x.grad, expected)
    explanation = explain(output, x)
    np.testing.assert_array_equal(explanation.value, x.grad)
    if name != "selection before the infinity":  # Its formula for tensors is an exact `where`.
        assert ("stays 0" in str(explanation)) == (not np.isnan(expected))
    snapshot = GraphSnapshot(output, output.to_payload(1.0))
    for i, node in enumerate(snapshot.nodes[:-1]):
        if node.requires_grad:
            cotangents = [
                snapshot.compute_cotangent([edge]) for edge in np.flatnonzero(snapshot.sources == i)
            ]
            np.testing.assert_array_equal(sum(cotangents), node.grad)


def test_the_terms_of_a_sum_over_paths_add_up():
    x = Value(-9, "x")
    lines = str(explain(ag.where(x > 0, ag.sqrt(x), x), x)).splitlines()
    assert "= 0 + 1" in map(str.strip, lines)
    x = Value(0, "x")
    assert "= nan + 1" in map(str.strip, str(explain(ag.cos(ag.sqrt(x)) + x, x)).splitlines())


def test_explore_explains_a_structural_zero():
    x = Value(-9, "x")
    steps = explore(ag.where(x > 0, ag.sqrt(x), x))._views[0]["steps"]
    (step,) = (step for step in steps if "upstream 0 × local nan = 0" in step["text"])
    assert "stays 0" in step["hint"]
