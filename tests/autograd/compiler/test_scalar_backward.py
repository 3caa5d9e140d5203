"""Long computations on the elements of a vector, compiled against eager."""

import numpy as np
import pytest

import autograd as ag
from autograd.compiler import scalar_trace

PARAMETERS = np.linspace(-0.9, 0.9, 10)


@pytest.fixture(autouse=True, params=[0, 4096], ids=["fast paths", "general paths"])
def set_fast_path_threshold(request, monkeypatch):
    monkeypatch.setattr(scalar_trace, "_MAX_INSTRUCTIONS_WITH_SCALAR_CSE", request.param)


def compute_recurrence(p, scale=0.5):
    x, total = p[0], p[-1]
    for index in range(40):
        x = ag.sin(p[index % 7] * x + scale) / (2.0 + ag.relu(p[1] - x))
        total = total + x**2 - scale * x
    return total


def test_value_and_gradient_run_as_a_tape():
    function = ag.value_and_grad(compute_recurrence)
    program = ag.compile(function, PARAMETERS)
    for actual, expected in zip(program(-PARAMETERS), function(-PARAMETERS), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-12)
    assert len(program.listing()) < 80


def test_backward_accumulates_into_a_vector_and_a_value():
    def run_backward(p, scale):
        compute_recurrence(p, scale).backward()

    actual, expected = ((ag.Tensor(PARAMETERS), ag.Value(0.5)) for _ in range(2))
    program = ag.compile(lambda: run_backward(*actual))
    for _ in range(2):
        program()
        run_backward(*expected)
    np.testing.assert_allclose(actual[0].grad, expected[0].grad, rtol=1e-12)
    assert type(actual[1].grad) is float
    assert actual[1].grad == pytest.approx(expected[1].grad, rel=1e-12)


@pytest.mark.parametrize(
    "term",
    [lambda x: ag.where(x > 0, ag.sqrt(x), x), lambda x: ag.cos(ag.sqrt(x + 0.9))],
    ids=["structural zero", "arithmetic zero"],
)
def test_zero_times_infinity_is_as_in_eager_code(term):
    gradient = ag.grad(lambda p: compute_recurrence(p) + term(p[0]))
    np.testing.assert_allclose(ag.compile(gradient)(PARAMETERS), gradient(PARAMETERS), rtol=1e-12)


@pytest.mark.parametrize(
    "transform",
    [
        ag.hessian,
        lambda f: ag.grad(lambda p: f(ag.exp(p))),
        lambda f: ag.grad(lambda p: f(p) * p.sum()),
    ],
    ids=["second order", "computed vector", "mixed graph"],
)
def test_other_graphs_take_the_general_pass(transform):
    function = transform(compute_recurrence)
    actual = ag.compile(function)(PARAMETERS)
    np.testing.assert_allclose(actual, function(PARAMETERS), rtol=1e-9, atol=1e-12)
