"""The formulas that `explain` and `explore` print evaluate to the numbers printed beside them."""

import math
import re

import numpy as np
import pytest
import scipy.special
import torch

import autograd as ag
import nn
from autograd import Tensor, Value
from tests.autograd.table import CASES, ELEMENTWISE
from tests.visualize.svg_text import get_texts
from visualize import draw, explain, explore


def scatter_add(shape, key, values):
    result = np.zeros(shape)
    np.add.at(result, key, values)
    return result


def dot_general(lhs, rhs, contracting_axes, batch_axes):
    left, right = [*range(np.ndim(lhs))], [*range(26, 26 + np.ndim(rhs))]
    for i, j in [*zip(*contracting_axes, strict=True), *zip(*batch_axes, strict=True)]:
        right[j] = i
    free = [label for label in left + right if (label in left) != (label in right)]
    return np.einsum(lhs, left, rhs, right, [*batch_axes[0], *free])


def standardize(x, axis, eps):
    return (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + eps)


def wrap_torch(name):
    function = getattr(torch.nn.functional, name)

    def call(*args, **keywords):
        args = [torch.tensor(x) if isinstance(x, np.ndarray) else x for x in args]
        return function(*args, **keywords).numpy()

    return call


# The formulas are evaluated by NumPy, SciPy and PyTorch, without the engine.
TORCH_NAMES = "cross_entropy binary_cross_entropy binary_cross_entropy_with_logits elu hardtanh"
FUNCTIONS = {
    **{name: getattr(np, name) for name in np.__all__},
    **{name: getattr(np.linalg, name) for name in ("inv", "solve", "slogdet", "norm")},
    **{name: getattr(scipy.special, name) for name in ("softmax", "log_softmax", "logsumexp")},
    **{name: wrap_torch(name) for name in TORCH_NAMES.split()},
    "scaled_softplus": wrap_torch("softplus"),
    "sigmoid": scipy.special.expit,
    "normal_cdf": scipy.special.ndtr,
    "softplus": lambda x: np.logaddexp(x, 0),
    "relu": lambda x: np.maximum(x, 0),
    "leaky_relu": lambda x, slope: np.where(x > 0, x, slope * x),
    "dot_general": dot_general,
    "standardize": standardize,
    "scatter_add": scatter_add,
}


def evaluate_formula(formula, variables):
    for sign, operator in {"×": "*", "÷": "/", "−": "-", "²": "**2"}.items():
        formula = formula.replace(sign, operator)
    formula = re.sub(r"∂y/∂(\w+)", r"grad_\1", formula)
    formula = re.sub(
        r"zeros\((\([\d, ]*\))\)\.at(\[.*?\])\.add\(", r"scatter_add(\1, s_\2, ", formula
    )
    with np.errstate(all="ignore"):
        return eval(formula, FUNCTIONS | variables)


def label_and_differentiate(output):
    """Label every node, run the backward pass, and return each value and gradient by name."""
    nodes = ag.topological_order(output.named("y"))
    output.backward()
    variables = {}
    for i, node in enumerate(nodes):
        if not node.label and (node.requires_grad or node.shape):
            node.named(f"n{i}")
        if node.label:
            variables |= {node.label: node.data, f"grad_{node.label}": node.grad}
    return variables


def check_tensor_explanation(output, wrt, variables):
    """Evaluate each formula, and compare it with the node or gradient on its left side."""
    text = re.sub(r"\n +\+", " +", str(explain(output, wrt, precision=17)))
    equations = re.findall(r"^ *(\S+) = (.*?)(?: = .*)?$", text, re.MULTILINE)
    assert equations, text
    for left, formula in equations:
        actual, expected = evaluate_formula(formula, variables), evaluate_formula(left, variables)
        assert np.shape(actual) == np.shape(expected), formula
        np.testing.assert_allclose(actual, expected, rtol=1e-9, atol=1e-12, err_msg=formula)


def reduce_with_weights(x):
    return (x * np.random.default_rng(1).normal(size=x.shape)).sum()


@pytest.mark.parametrize("name", CASES)
def test_formulas_of_every_operation_evaluate(name):
    inputs = [Tensor(array) for array in CASES[name].make_inputs()]
    output = reduce_with_weights(ag.reshape(CASES[name].function(*inputs), -1))
    variables = label_and_differentiate(output)
    for x in inputs:
        check_tensor_explanation(output, x, variables)


TARGETS = np.array([[0.25, 0.75, 0], [0, 0, 1]])
FUNCTIONS_OF_A_MATRIX = {
    "softmax": lambda x: x.softmax(axis=0),
    "mean": lambda x: x.mean(0),
    "square": lambda x: x**2,
    "product with itself": lambda x: x * x,
    "mixed products": lambda x: x * ((x * x) @ x.T @ x),
    "linear": nn.Linear(3, 2, seed=0),
    "layer norm": nn.LayerNorm(3, eps=0.1),
    "batch norm": nn.BatchNorm1d(3, eps=0.1),
    "elu": nn.ELU(0.5),
    "hardtanh": nn.Hardtanh(-0.2, 0.3),
    "softplus": nn.Softplus(2, 1),
    "bce": lambda x: nn.binary_cross_entropy(x.sigmoid(), TARGETS),
    "bce with logits": lambda x: nn.binary_cross_entropy_with_logits(x, TARGETS),
    "soft cross entropy": lambda x: nn.cross_entropy(x, TARGETS),
    **{
        f"cross entropy {reduction}": lambda x, r=reduction: nn.cross_entropy(x, [2, 0], r)
        for reduction in ("mean", "sum", "none")
    },
}


@pytest.mark.parametrize("name", FUNCTIONS_OF_A_MATRIX)
def test_formulas_of_layers_and_losses_evaluate(name):
    x = Tensor(np.random.default_rng(0).normal(size=(2, 3)))
    output = reduce_with_weights(FUNCTIONS_OF_A_MATRIX[name](x))
    check_tensor_explanation(output, x, label_and_differentiate(output))


@pytest.mark.parametrize("shapes", [((3,), (3,)), ((1, 3), (3, 1)), ((1, 3), (3,))])
def test_formulas_evaluate_when_the_output_is_a_product(shapes):
    left, right = (Tensor(np.arange(1, 4).reshape(shape)) for shape in shapes)
    output = left @ right
    variables = label_and_differentiate(output)
    for x in (left, right):
        check_tensor_explanation(output, x, variables)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", ELEMENTWISE)
def test_scalar_formulas_evaluate(name, seed):
    case = ELEMENTWISE[name][0]
    inputs = [Value(float(x)) for x in case.make_inputs(seed=seed, shapes=[()] * len(case.shapes))]
    output = case.function(*inputs) * 3
    variables = label_and_differentiate(output)
    for x in inputs:
        derivation = re.split(r"\n[A-Zw]", str(explain(output, x, precision=17)))[0]
        sides = " ".join(derivation.split()).split(" = ")[2:]
        assert sides
        for side in sides:
            assert evaluate_formula(side, variables) == pytest.approx(x.grad, rel=1e-9), side


def test_the_derivative_of_a_square_is_twice_the_base():
    v = Value(3, "v")
    assert "∂out/∂v = 2 × v\n" in str(explain(v**2, v))
    W = Tensor([1, 2], "W")
    assert "∂out/∂W = 2 × ∂out/∂v1 × W\n" in str(explain((W**2).sum(), W))


def test_a_label_that_holds_an_operator_is_parenthesized():
    x, total = Value(2, "x"), Value(5, "a+b")
    assert "out = x × (a+b) = 10" in str(explain(x * total, x))


def test_a_vjp_that_takes_only_arrays_is_written_as_a_jacobian_product():
    roll = ag.primitive("roll", lambda x: np.roll(x, 1), lambda g, out, x: np.roll(np.array(g), -1))
    x = Tensor([1, 2, 3], "x")
    explanation = explain((roll(x) * [1, 2, 3]).sum(), x)
    assert "∂out/∂v1 · ∂v1/∂x" in str(explanation) and "is a Jacobian" in str(explanation)
    assert explanation.value.tolist() == [2, 3, 1]


def test_explore_and_draw_show_the_axis():
    x = Tensor(np.arange(6).reshape(2, 3), "x")
    output = x.softmax(axis=1).mean(0).max()
    steps = [step["text"] for step in explore(output)._views[0]["steps"]]
    assert steps[0].startswith("v1 = softmax(x, axis=1) = ")
    assert steps[1].startswith("v2 = mean(v1, axis=0) = ")
    assert [text for text in get_texts(draw(output)) if "axis" in text] == ["axis 1", "axis 0"]


VIEWS = {
    "element": lambda W: W[0, 1],
    "row": lambda W: W[1],
    "slice": lambda W: W[:, ::-1],
    "repeated rows": lambda W: W[[1, 1, 0]],
    "mask": lambda W: W[np.eye(2, dtype=bool)],
    "transpose": lambda W: W.T,
    "chain": lambda W: W.T.reshape(-1)[1],
    "copy": lambda W: W.copy(),
    "diagonal": np.diag,
    "triangle": np.triu,
    "concatenation": lambda W: np.concatenate([W[1], W[0]]),
}


@pytest.mark.parametrize("name", VIEWS)
def test_a_view_made_after_the_output_gets_its_elements_of_the_gradient(name):
    W = Tensor([[1, 2], [3, 4]], "W")
    output = (W * W).sum()
    explanation = explain(output, VIEWS[name](W))
    expected = VIEWS[name](2 * W.data)
    np.testing.assert_array_equal(explanation.value, expected, strict=True)
    assert "No path" not in str(explanation) and explanation.paths == 2 and not W.has_grad
    variables = label_and_differentiate(output)
    derivation = str(explain(output, VIEWS[name](W).named("view")))
    formula = re.search(r"∂y/∂view = (.*)", derivation)[1]
    np.testing.assert_array_equal(evaluate_formula(formula, variables), expected)


def test_a_view_is_named_by_its_expression():
    W = Tensor([[1, 2], [3, 4]], "W")
    lines = [line.strip() for line in str(explain((W * W).sum(), W[0, 1])).splitlines()]
    assert lines[lines.index("∂out/∂(W[0, 1]) = (∂out/∂W)[0, 1]") + 1] == "= 4"


def test_views_of_inner_nodes_and_of_several_nodes():
    a, b, unused = Value(2, "a"), Value(3, "b"), Value(5)
    assert explain(a * b, ag.stack([a, unused, b])).value.tolist() == [3, 0, 2]
    hidden = Tensor([0.0, 1.0]).exp()
    assert explain((hidden * hidden).sum(), hidden[1]).value == pytest.approx(2 * math.e)
    assert explain(a, a.copy()).value == 1


def test_a_view_that_the_output_uses_keeps_its_own_gradient():
    W = Tensor([1, 2], "W")
    element = W[0]
    assert explain(3 * element + W.sum(), element).value == 3


def test_a_node_that_is_not_a_view_has_no_path_and_the_reason_is_given():
    W = Tensor([1, 2], "W")
    explanation = explain((W * W).sum(), (W * W)[0])
    assert explanation.value == 0 and "Both are computed from W" in str(explanation)
