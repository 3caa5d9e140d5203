"""`predict` and `fit` never silently detach an input that requires a gradient."""

import pytest

import autograd as ag
import nn
from tests.nn.helpers import X, assert_close, assert_equal, make_mlp, train_model, y

TRANSFORMS = {
    "jacobian": lambda f: ag.jacobian(f)(X[:2]),
    "grad": lambda f: ag.grad(lambda x: f(x).sum())(X[:2]),
    "jvp": lambda f: ag.jvp(f, (X[:2],), (X[:2],)),
    "one sample": lambda f: ag.jacobian(f)(X[0]),
    "computed": lambda f: ag.jacobian(lambda x: f(2 * x))(X[:2]),
}


@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
def test_predict_rejects_a_differentiated_input(transform):
    with pytest.raises(TypeError, match=r"model\(x\).*detach"):
        transform(make_mlp().predict)


def test_fit_rejects_data_that_expects_gradients():
    model, latent = make_mlp(), ag.Tensor(X)
    calls = [
        lambda: train_model(model, (make_mlp(1)(X), y)),
        lambda: train_model(model, (X, make_mlp(1)(X)), loss=nn.mse_loss),
        lambda: train_model(model, validation=(make_mlp(1)(X), y)),
        lambda: train_model(model, (nn.Parameter(X), y)),
        lambda: train_model(model, (latent, y), optimizer=nn.Adam([latent, *model.parameters()])),
        lambda: ag.grad(lambda x: train_model(model, (x, y)).loss[-1])(X),
    ]
    for call in calls:
        with pytest.raises(TypeError, match="tracked node"):
            call()
    assert_equal(model.state_dict(), make_mlp().state_dict())


def test_constant_nodes_are_accepted():
    model, hidden = make_mlp(), make_mlp(1)(X)
    expected = model.predict(hidden.data)
    assert_equal(model.predict(hidden.detach()), expected)
    with ag.no_grad():
        assert_equal(model.predict(hidden), expected)
    assert_close(ag.grad(lambda x: (x * model.predict(x.detach())).sum())(hidden.data), expected)
