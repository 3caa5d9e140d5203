"""A function that bypasses a transform's graph gets its derivative or an error, never zeros."""

import copy
import pickle

import numpy as np
import pytest
import scipy.integrate
import scipy.optimize
from numpy.testing import assert_allclose, assert_array_equal

import autograd as ag
import nn
from autograd import Tensor, Value

X = np.random.default_rng(0).normal(size=(6, 2))
Y = X.sum(1)
TRANSFORMS = {
    "grad": ag.grad,
    "value_and_grad": ag.value_and_grad,
    "jacobian": ag.jacobian,
    "hessian": ag.hessian,
    "jvp": lambda f: lambda x: ag.jvp(f, (x,), (np.ones(x.shape),)),
    "vjp": lambda f: lambda x: ag.vjp(f, x),
}


def make_model(rule_scale=1.0):
    tanh = ag.primitive("tanh", np.tanh, lambda g, out, x: rule_scale * g * (1 - out * out))
    return nn.Sequential(nn.Linear(2, 3, seed=0), nn.Lambda(tanh), nn.Linear(3, 1, seed=1))


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_predict_inside_a_transform_is_an_error(transform):
    model = make_model()
    with pytest.raises(TypeError, match="detach"):
        TRANSFORMS[transform](lambda x: model.predict(x).sum())(X[0])


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_load_state_dict_inside_a_transform_is_an_error(transform):
    layer = nn.Linear(2, 1)

    def compute_loss(weight):
        layer.load_state_dict(layer.state_dict() | {"weight": weight})
        return layer(X).sum()

    with pytest.raises(TypeError, match="detaches weight"):
        TRANSFORMS[transform](compute_loss)(np.ones((1, 2)))


@pytest.mark.parametrize(
    "copy_node", [copy.copy, copy.deepcopy, lambda x: copy.deepcopy([x + 0])[0]]
)
@pytest.mark.parametrize("x", [3.0, np.array(3.0), Value(3.0)])
def test_a_copy_inside_a_transform_is_differentiated(copy_node, x):
    assert ag.grad(lambda x: copy_node(x) ** 2)(x) == 6


def test_numerical_grad_inside_a_transform_is_an_error():
    with pytest.raises(TypeError, match="numerical_grad takes the numbers"):
        ag.grad(ag.numerical_grad(ag.sin))(1.0)
    with pytest.raises(TypeError, match="numerical_grad takes the numbers"):
        ag.grad(lambda a: ag.numerical_grad(lambda x, a: a * x)(1.0, a))(1.0)
    assert_allclose(ag.numerical_grad(ag.grad(ag.sin))(1.0), -np.sin(1))


def add_to_frozen_parameter(x):
    parameter = nn.Parameter(1.0)
    parameter.requires_grad = False
    parameter += x
    return parameter


@pytest.mark.parametrize(
    "f",
    [
        add_to_frozen_parameter,
        lambda x: pickle.loads(pickle.dumps(x)),
        lambda x: ag.norm([1, 9], x),
    ],
)
def test_other_ways_out_of_a_transform_are_errors(f):
    with pytest.raises(TypeError, match=r"derivative would be 0|cut this node out"):
        ag.grad(f)(2.0)


def test_returning_the_result_of_backward_is_an_error():
    def compute_slope(x):
        (x**3).backward()
        return x.grad

    with pytest.raises(TypeError, match="calls backward"):
        ag.grad(compute_slope)(2.0)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_gradcheck_perturbs_parameters_that_a_model_reads(dtype):
    for rule_scale in (1.0, 100.0):
        model = make_model(rule_scale)
        model[0].weight = nn.Parameter(model[0].weight.data, dtype=dtype)
        model[2].bias.requires_grad = False
        parameters = list(model.parameters())
        before = [(p.payload, p.requires_grad) for p in parameters]

        def compute_loss(*_, model=model):
            return nn.mse_loss(model(X), Y)

        if rule_scale == 1:
            assert ag.gradcheck(compute_loss, *parameters)
            assert ag.gradcheck(compute_loss, parameters)
        else:
            with pytest.raises(AssertionError, match="gradcheck failed"):
                ag.gradcheck(compute_loss, *parameters)
        for parameter, (payload, requires_grad) in zip(parameters, before, strict=True):
            assert parameter.payload is payload and parameter.requires_grad is requires_grad
            assert not parameter.has_grad


def test_gradcheck_of_a_closure_over_values():
    wrong_exp = ag.primitive("exp", np.exp, lambda g, out, x: 2 * g * out)
    w = Value(0.5)
    assert ag.gradcheck(lambda a, b: a * b * w.exp(), w, w)
    with pytest.raises(AssertionError):
        ag.gradcheck(lambda _: wrong_exp(w), w)
    with pytest.raises(ZeroDivisionError):
        ag.gradcheck(lambda _: w * (1 / (w.data == 0.5)), w)
    assert w.data == 0.5


def test_gradcheck_of_unused_arguments_is_an_error():
    model = make_model(100.0)
    with pytest.raises(ValueError, match="nothing to check"):
        ag.gradcheck(lambda *_: model(X).sum(), *[p.data for p in model.parameters()])


def test_numerical_grad_perturbs_parameters_that_a_model_reads():
    model = make_model()
    model(X).sum().backward()
    weight = model[0].weight
    assert_allclose(ag.numerical_grad(lambda _: model(X).sum())(weight), weight.grad, 1e-4)


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_an_argument_that_is_read_from_a_closure_is_an_error(transform):
    model, w = make_model(), Tensor([1.0, 2.0])
    square = w * w
    for f, argument in [
        (lambda _: model(X).sum(), model[0].weight),
        (lambda weight: model(X).sum() + (weight * weight).sum(), model[0].weight),
        (lambda _: (w * w).sum(), w),
        (lambda _: square.sum(), w),
        (lambda _: square.sum(), square),
    ]:
        with pytest.raises(ValueError, match="reads it from a model or a closure"):
            TRANSFORMS[transform](f)(argument)
        with ag.no_grad(), pytest.raises(ValueError, match="reads it from a model or a closure"):
            TRANSFORMS[transform](f)(argument)


def test_partial_derivatives_that_are_well_defined_still_work():
    parameter = nn.Parameter([3.0])
    assert ag.grad(lambda x: x * ag.grad(lambda _: x)(x))(2.0) == 0
    assert ag.grad(lambda x: x * ag.grad(lambda _: x)(x))(Value(2.0)) == 0
    assert ag.grad(lambda a, b: (a * b * b).sum())(parameter, parameter) == 9
    assert ag.grad(lambda w: (w * parameter).sum())(parameter.detach()) == 3
    assert ag.grad(lambda a, _: a.sum(), (0, 1))(parameter, nn.Parameter([1.0]))[1] == 0
    assert_array_equal(ag.hessian(lambda w: (w**3).sum())(parameter).data, [[18]])


@pytest.mark.parametrize("method", ["BFGS", "L-BFGS-B", "CG"])
def test_scipy_gets_an_error_that_names_no_grad(method):
    layer = nn.Linear(2, 2, seed=0, dtype="float64")
    objective = ag.value_and_grad(lambda x: ((layer(x) - 1) ** 2).sum())
    with pytest.raises(RuntimeError, match=r"no_grad\(\)"):
        scipy.optimize.minimize(objective, np.zeros(2), jac=True, method=method)
    with ag.no_grad():
        solution = scipy.optimize.minimize(objective, np.zeros(2), jac=True, method=method).x
    assert_allclose(solution, np.linalg.solve(layer.weight.data, 1 - layer.bias.data), 1e-3)


def test_other_tracked_derivatives_name_no_grad_too():
    layer = nn.Linear(2, 2, seed=0, dtype="float64")
    with pytest.raises(TypeError, match=r"no_grad\(\)"):
        scipy.optimize.minimize(np.sum, np.zeros(2), jac=ag.grad(lambda x: layer(x).sum()))
    with pytest.raises(TypeError, match=r"no_grad\(\)"):
        force = ag.grad(lambda x: layer(x).sum())
        scipy.integrate.solve_ivp(lambda t, x: force(x), (0, 1), np.zeros(2))


def test_a_tracked_objective_stays_in_the_graph():
    w = Value(3.0)
    values = [ag.value_and_grad(lambda x: w * x)(x)[0] for x in (1.0, 2.0)]
    ag.sum(values).backward()
    assert w.grad == 3


def test_a_program_inside_a_transform_is_differentiated():
    layer = nn.Linear(2, 1)
    takes_node = ag.compile(lambda w: (w * w).sum(), Tensor(np.ones((1, 2))))
    reads_layer = ag.compile(lambda x: layer(x).sum(), X)

    def run_with_weight(weight):
        layer.weight = weight
        return reads_layer(X)

    weight = np.ones((1, 2))
    assert ag.grad(takes_node)(weight).tolist() == [[2, 2]]
    with ag.no_grad():
        np.testing.assert_allclose(ag.grad(run_with_weight)(weight), [np.sum(X, 0)])
