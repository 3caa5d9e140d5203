"""The documented conventions for non-differentiable points, infinities, NaN and dtypes."""

from math import inf, nan

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd as ag
from autograd import Tensor, Value


def make_large_tensor(x):
    return Tensor(np.full((40, 40), x, "float32"))


either = pytest.mark.parametrize("node_class", [Value, Tensor, make_large_tensor])


def check_value_and_gradient(f, x, value, gradient):
    y = f(x)
    y.backward(1)
    assert_allclose(y.data, value, 1e-6)
    assert_allclose(x.grad, gradient, 1e-6)


@either
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("f", "x", "value", "gradient"),
    [
        (lambda x: x**0, 0, 1, 0),
        (lambda x: x ** Value(0), 0, 1, 0),
        (lambda x: 0**x, 2, 0, 0),
        (lambda x: 2**x, 3, 8, 5.545177),
        (lambda x: x**x, 2, 4, 6.772589),
        (lambda x: x**0.5, 0, 0, inf),
        (ag.sqrt, 0, 0, inf),
        (ag.tanh, 800, 1, 0),
        (ag.sigmoid, -800, 0, 0),
        (ag.sigmoid, 800, 1, 0),
        (ag.softplus, 800, 800, 1),
        (ag.softplus, -800, 0, 0),
        (ag.relu, nan, nan, 1),
        (ag.relu, 0, 0, 0),
        (abs, 0, 0, 0),
        (abs, nan, nan, nan),
        (ag.sign, 0, 0, 0),
        (ag.floor, 1, 1, 0),
        (ag.leaky_relu, 0, 0, 0.01),
        (lambda x: ag.clip(x, 0, 1), 1, 1, 1),
        (lambda x: ag.maximum(x, x), 2, 2, 1),
        (lambda x: ag.minimum(x, 2), 2, 2, 0.5),
        (lambda x: np.hypot(x, 0), 0, 0, 0),
        (lambda x: np.hypot(x, 0), 1e30, 1e30, 1),
        (lambda x: np.logaddexp(x, -inf), 3, 3, 1),
        (lambda x: ag.relu(x).sqrt(), -1, 0, 0),
        (lambda x: 0 * x.sqrt(), 0, 0, 0),
    ],
)
def test_conventions_at_non_differentiable_points(node_class, f, x, value, gradient):
    check_value_and_gradient(f, node_class(x), value, gradient)


@either
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("f", "x", "value", "gradient"),
    [
        (lambda x: 1 / x, 0, inf, -inf),
        (lambda x: x / 0, 1, inf, inf),
        (ag.log, 0, -inf, inf),
        (ag.log, -1, nan, -1),
        (lambda x: x**0.5, -4, nan, nan),
        (lambda x: x**-1, 0, inf, -inf),
        (lambda x: x**400, 10, inf, inf),
        (ag.exp, 1000, inf, inf),
        (ag.sinh, -1000, -inf, inf),
        (ag.sin, inf, nan, nan),
        (lambda x: ag.where(x > 0, ag.sqrt(x), x), -9, -9, 1),
        (lambda x: ag.where(x != 0, 1 / x, x), 0, 0, 1),
    ],
)
def test_infinity_and_nan_as_in_numpy(node_class, f, x, value, gradient):
    check_value_and_gradient(f, node_class(x), value, gradient)
    assert_allclose(ag.jvp(f, (node_class(x).data,), (node_class(1).data,))[1], gradient, 1e-6)


@pytest.mark.parametrize(
    ("f", "x", "value", "gradient"),
    [
        (ag.norm, [0, 0], 0, [0, 0]),
        (lambda x: ag.norm(x, 3), [0, 0], 0, [0, 0]),
        (ag.std, [2, 2], 0, [0, 0]),
        (ag.max, [7, 7, 1], 7, [0.5, 0.5, 0]),
        (ag.min, [7, nan, 1], nan, [0, 1, 0]),
        (ag.prod, [0, 2, 3], 0, [6, 0, 0]),
        (ag.prod, [0, 0, 3], 0, [0, 0, 0]),
        (lambda x: ag.sum(x[[2, 2, 2, 0]]), [1, 2, 3], 10, [1, 0, 3]),
        (ag.logsumexp, [1000, -inf], 1000, [1, 0]),
        (lambda x: ag.log_softmax(x)[1], [1000, 0], -1000, [-1, 1]),
    ],
)
@pytest.mark.filterwarnings("error")
def test_reductions_at_non_differentiable_points(f, x, value, gradient):
    check_value_and_gradient(f, Tensor(x), value, gradient)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.float32(2) * x,
        lambda x: np.float64(2) * x,
        lambda x: x * 2.0,
        lambda x: x * Value(2),
        lambda x: x * True + x,
        lambda x: x ** np.int64(2),
        lambda x: np.array([2], "float32") * x,
        lambda x: np.array([2], "int8") * x,
        lambda x: x * np.array([True]) + x,
        lambda x: ag.where(x > 0, 2 * x, 0),
    ],
)
def test_scalar_operands_keep_requires_grad_and_float32(f):
    for x in (Value(1), Tensor([1], dtype="float32")):
        y = f(x)
        y.backward()
        assert x.grad == 2
    assert y.dtype == x.grad.dtype == "float32"


@pytest.mark.parametrize("dtype", ["float64", "int64", "int16", "float16", "bool"])
def test_arrays_promote_as_in_numpy(dtype):
    single, other = np.ones(2, "float32"), np.ones(2, dtype)
    assert (Tensor(single) * other).dtype == (single * other).dtype


@either
def test_anomaly_in_the_forward_pass(node_class):
    x = node_class(-1).named("x")
    with ag.detect_anomaly(), pytest.raises(FloatingPointError) as error:
        ag.log(x + 2) + x.log()
    assert "log(x=" in str(error.value) and "nan" in str(error.value)
    assert __file__ in str(error.value) and "ag.log(x + 2) + x.log()" in str(error.value)


@either
def test_anomaly_in_the_backward_pass(node_class):
    x = node_class(0)
    with ag.detect_anomaly():
        root = x.sqrt()
        with pytest.raises(FloatingPointError, match=r"(?s)sqrt.*inf.*backward.*root = x.sqrt"):
            (root + 1).backward(1)
        assert not x.has_grad and root.scope is None
        with pytest.raises(FloatingPointError, match="sqrt"):
            ag.grad(ag.sqrt)(0.0)
