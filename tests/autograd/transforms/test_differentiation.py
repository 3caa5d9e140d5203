"""`grad` and its kin, users' own operations, and the checker."""

import math
import pickle

import numpy as np
import pytest
import scipy.optimize
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import autograd as ag
import nn
from autograd import Tensor, Value, grad, gradcheck, hessian, jacobian, jvp, value_and_grad, vjp


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def by_jvp(f):
    return lambda x: jvp(f, (x,), (np.ones(np.shape(x)),))[1]


def by_vjp(f):
    return lambda x: vjp(f, x)[1](1.0)[0]


WAYS = [grad, by_jvp, by_vjp, jacobian]


@pytest.mark.parametrize("outer", WAYS)
@pytest.mark.parametrize("inner", WAYS)
@pytest.mark.parametrize("number", [float, int, np.array])
def test_nested_derivatives(outer, inner, number):
    results = [
        outer(inner(lambda x: x**3))(number(2)),
        outer(inner(lambda x: 3 * x))(number(2)),
        outer(lambda x: x * inner(lambda y: x + y)(1.0))(number(1)),
        outer(lambda x: x * inner(lambda y: x * y * y)(2.0))(number(3)),
        outer(lambda x: inner(lambda y: x * y)(x))(number(3)),
        inner(outer(inner(outer(lambda x: x**5))))(number(2)),
    ]
    assert results == [12, 0, 1, 24, 1, 240]
    assert {type(result) for result in results} == {float}


def test_arrays_in_and_arrays_out():
    x = np.float32([1, 2])
    value, gradient = value_and_grad(lambda x: (x * Tensor([3, 4])).sum() * Value(2))(x)
    assert type(value) is float and type(gradient) is np.ndarray and gradient.flags.writeable
    assert_array_equal(gradient, np.float32([6, 8]), strict=True)
    assert_array_equal(grad(lambda x: 5.0)([1, 2]), [0, 0])


def test_structures_argnums_and_aux():
    def f(params, k, scale=1.0):
        y = params["w"].sum() * params["b"][0] * k * scale
        return y, {"y": y, "note": "kept"}

    params = {"w": [1.0, 2.0], "b": (3.0,)}
    (of_params, of_k), aux = grad(f, (0, 1), has_aux=True)(params, 2.0, scale=10)
    assert_array_equal(of_params["w"], [60, 60])
    assert (of_params["b"], of_k, aux) == ((60,), 90, {"y": 180, "note": "kept"})


def test_several_outputs():
    w = Value(5, requires_grad=False)
    out, pullback = vjp(lambda x: (x * x, x, x, w, 7.0), 3.0)
    assert out == (9, 3, 3, 5, 7)
    assert pullback((1, 10, 100, 1, 1)) == (116,)


@pytest.mark.parametrize("kind", [Value, Tensor])
@pytest.mark.parametrize("way", WAYS)
def test_a_loss_on_a_derivative_trains_the_weights_under_it(kind, way):
    w = kind(3)
    w.grad = 100
    slope = way(lambda x: w * x * x)(2.0)
    assert w.grad == 100
    (slope**2).backward()
    assert w.grad == 100 + 2 * 12 * 4
    with ag.no_grad():
        assert type(way(lambda x: w * x * x)(2.0)) is float
    assert type(way(lambda x: w + x * x)(2.0)) is float


def test_a_node_as_cotangent_or_tangent_stays_in_the_graph():
    _, pullback = vjp(lambda x: x * x, 3.0)
    c = Value(2)
    (pullback(c)[0] + jvp(lambda x: x**3, (1.0,), (c,))[1]).backward()
    assert c.grad == 9


def test_a_pullback_uses_the_forward_values():
    w, x = Tensor([3.0]), np.array([2.0])
    _, pullback = vjp(lambda x: w * x * x, x)
    w.data, x[0] = 50, 50
    assert pullback(np.ones(1))[0].data == 12


@pytest.mark.parametrize("size", [3, 150, 3000])
def test_jacobians_in_one_batch_several_and_none(size):
    x = np.linspace(0, 1, size)
    assert_allclose(jacobian(lambda x: np.sin(x)[:150])(x), np.diag(np.cos(x))[:150])
    tall = jacobian(lambda p: np.exp(p[0] * x) + p[1] * np.cumsum(p[2] * x))([0.0, 1.0, 2.0])
    assert_allclose(tall, np.column_stack([x, np.cumsum(2 * x), np.cumsum(x)]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: grad(lambda x: x)(np.ones(2)), "jacobian"),
        (lambda: grad(lambda x: None)(1.0), "None"),
        (lambda: grad(lambda x: x, 1)(1.0), "argnums"),
        (lambda: grad(lambda x: x, (0, 0))(1.0), "twice"),
        (lambda: grad(lambda x: x)("1"), "real numbers"),
        (lambda: jvp(ag.exp, 1.0, 1.0), "tuple"),
        (lambda: jvp(ag.exp, (np.ones(2),), (np.ones(3),)), "shape"),
        (lambda: jacobian(ag.exp)(np.ones(20_000)), "limit"),
    ],
)
def test_misuse_is_explained(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_scipy_minimises_rosenbrock():
    start = np.linspace(-1, 2, 6)
    assert_allclose(hessian(rosenbrock)(start), scipy.optimize.rosen_hess(start))
    found = scipy.optimize.minimize(
        value_and_grad(rosenbrock), start, jac=True, hess=hessian(rosenbrock), method="trust-exact"
    )
    assert_allclose(found.x, 1, 1e-4)


def test_a_network_learns_a_differential_equation_from_its_residual():
    model = nn.MLP(1, [16, 1], "tanh", seed=0)
    optimizer, t = nn.Adam(model.parameters(), lr=0.02), np.linspace(0, 2, 30)[:, None]
    for _ in range(600):
        u, slope = jvp(model, (t,), (np.ones_like(t),))
        optimizer.zero_grad()
        (((slope + u) ** 2).mean() + (u[0, 0] - 1) ** 2).backward()
        optimizer.step()
    fine = np.linspace(0, 2, 201)[:, None]
    assert_allclose(model(fine).data, np.exp(-fine), rtol=0, atol=1e-2)


def erf_rule(g, out, x):
    return g * 2 / math.sqrt(math.pi) * ag.exp(-x * x)


erf = ag.primitive("erf", scipy.special.erf, erf_rule)


@pytest.mark.parametrize("kind", [Value, Tensor, lambda x: Tensor([x])])
def test_a_primitive_records_like_any_operation(kind):
    x = kind(0.5)
    y = erf(x)
    assert (type(y), y.op, y.item()) == (type(x), "erf", pytest.approx(math.erf(0.5)))
    y.backward()
    assert_allclose(x.grad, 2 / math.sqrt(math.pi) * math.exp(-0.25))


def test_a_primitive_nests_and_broadcasts():
    assert gradcheck(grad(lambda x: erf(x).sum()), [0.3, -1.0, 2.0])
    assert by_jvp(by_jvp(erf))(0.3) == pytest.approx(grad(grad(erf))(0.3))
    scaled = ag.primitive("scaled", np.multiply, lambda g, _, a, b: g * b, lambda g, _, a, b: g * a)
    assert gradcheck(scaled, np.ones((2, 3)), [1.0, 2.0, 3.0])


def test_a_primitive_of_named_functions_pickles():
    y = pickle.loads(pickle.dumps(erf(Value(0))))
    y.backward()
    assert y.parents[0].grad == pytest.approx(2 / math.sqrt(math.pi))


def test_a_faulty_primitive_is_named():
    with pytest.raises(TypeError, match="erf has 1 VJPs"):
        erf(1.0, 2.0)
    lopsided = ag.primitive("lopsided", np.sum, lambda g, out, x: np.ones(5))
    with pytest.raises(ValueError, match="VJP 0 of lopsided"):
        lopsided(Tensor([1, 2])).backward()
    first_order = ag.primitive("sine", math.sin, lambda g, out, x: g * math.cos(x))
    assert grad(first_order)(0.0) == 1
    with pytest.raises(TypeError, match="VJP 0 of sine"):
        grad(grad(first_order))(0.0)


@pytest.mark.parametrize("wrong", [1.001, -1.0, math.nan])
def test_gradcheck_rejects_a_wrong_rule_and_names_the_worst_entry(wrong):
    square = ag.primitive("square", np.square, lambda g, out, x: g * 2 * x * np.array([1, wrong]))
    with pytest.raises(AssertionError, match=r"argument 1, index \[1\]"):
        gradcheck(lambda a, b: (a + square(b)).sum(), 1.0, [1.0, 2.0])


def test_gradcheck_takes_nodes_and_structures_and_leaves_them_alone():
    values, t = [Value(1), Value(2)], Tensor([1, 2], dtype="float32")
    assert gradcheck(lambda vs, t: [ag.dot(vs, vs), (t * vs[0]).tanh()], values, t)
    assert not t.has_grad and not values[0].has_grad


def test_numerical_grad():
    x = np.array([0.5, -1.0, 2.0])
    assert_allclose(ag.numerical_grad(rosenbrock)(x), scipy.optimize.rosen_der(x), 1e-6)

    def rebinding(x):
        y = x
        y += 1
        return x * y

    assert ag.numerical_grad(rebinding)(3) == pytest.approx(7)
