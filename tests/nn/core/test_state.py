"""`load_state_dict` accepts nodes, unless it would detach one that is being differentiated."""

import numpy as np
import pytest

import autograd as ag
import nn
from tests.nn.helpers import X, assert_close, assert_equal, make_mlp

WEIGHT = np.array([[1.0, 2.0]])
TRANSFORMS = {
    "grad": lambda f, x: ag.grad(f)(x),
    "grad of a node": lambda f, x: ag.grad(f)(nn.Parameter(x)),
    "jvp": lambda f, x: ag.jvp(f, (x,), (x,)),
    "jacobian": lambda f, x: ag.jacobian(f)(x),
    "hessian": lambda f, x: ag.hessian(f)(x),
    "outer grad": lambda f, x: ag.grad(lambda w: ag.grad(lambda s: s * f(w))(1.0))(x),
}


@pytest.mark.parametrize("derive", [lambda w: w, lambda w: w * 2], ids=["input", "derived"])
@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
def test_differentiated_node_is_rejected(transform, derive):
    layer = nn.Linear(2, 1, bias=False, init=0)

    def compute_loss(weight):
        layer.load_state_dict({"weight": derive(weight)})
        return layer(X).sum()

    with pytest.raises(TypeError, match=r"weight.*`layer\.weight = w`"):
        transform(compute_loss, WEIGHT)
    assert not layer.weight.data.any()


def test_differentiated_scalar_is_rejected():
    neuron = nn.scalar.Neuron(1)

    def compute_output(bias):
        neuron.load_state_dict(neuron.state_dict() | {"b": bias})
        return neuron([1.0])

    with pytest.raises(TypeError, match="derivative"):
        ag.grad(compute_output)(1.0)


def test_assigning_the_node_gives_the_derivative():
    layer = nn.Linear(2, 1, bias=False)

    def compute_loss(weight):
        layer.weight = weight
        return layer(X).sum()

    assert_close(ag.grad(compute_loss)(WEIGHT), X.sum(0, keepdims=True))


@pytest.mark.parametrize("derive", [lambda p: p, lambda p: 0.5 * p + 0.5 * p])
@pytest.mark.parametrize("inside_grad", [False, True])
def test_parameters_of_another_model_are_copied(derive, inside_grad):
    source, model = make_mlp(1), make_mlp(2)

    def copy_and_square(x):
        model.load_state_dict({name: derive(p) for name, p in source.named_parameters()})
        return x * x

    assert (ag.grad(copy_and_square)(2.0) if inside_grad else copy_and_square(2.0)) == 4
    assert_equal(model.state_dict(), source.state_dict())


def test_no_grad_allows_loading_a_differentiated_node():
    layer = nn.Linear(2, 1, bias=False)

    def compute_sum(weight):
        with ag.no_grad():
            layer.load_state_dict({"weight": weight})
        return weight.sum()

    assert_equal(ag.grad(compute_sum)(WEIGHT), np.ones((1, 2)))
    assert_equal(layer.weight.data, WEIGHT)
