"""`fit` rejects an attribute that receives gradients but is not a parameter."""

import numpy as np
import pytest

import autograd as ag
import nn
from tests.nn.helpers import assert_equal, make_mlp, train_model

eager_and_compiled = pytest.mark.parametrize("compile", [False, True])


class Scaled(nn.Module):
    def __init__(self, gain):
        self.body, self.gains = make_mlp(), {"output": [gain]}

    def forward(self, x):
        return self.body(x) * self.gains["output"][0]


GAINS = {
    "tensor": lambda: ag.Tensor(np.ones(2)),
    "scaled tensor": lambda: ag.Tensor(np.ones(2)) * 0.1,
    "scaled parameter": lambda: nn.Parameter(np.ones(2)) * 0.1,
    "scaled value": lambda: ag.Value(1.0) * 0.1,
}


@eager_and_compiled
@pytest.mark.parametrize("make_gain", GAINS.values(), ids=GAINS)
def test_tracked_attribute_is_rejected_before_any_update(make_gain, compile):
    model = Scaled(make_gain())
    with pytest.raises(ValueError, match=r"gains\.output\.0.*Parameter.*requires_grad=False"):
        train_model(model, compile=compile)
    assert_equal(model.body.state_dict(), make_mlp().state_dict())


@eager_and_compiled
def test_constant_and_unused_attributes_are_accepted(compile):
    model = Scaled(ag.Tensor(np.ones(2), requires_grad=False))
    model.unused = ag.Tensor([1.0])
    assert train_model(model, compile=compile).loss == pytest.approx(
        train_model(make_mlp(), compile=False).loss
    )


@eager_and_compiled
def test_tensor_given_to_the_optimizer_is_trained(compile):
    model = Scaled(gain := ag.Tensor(np.ones(2)))
    train_model(model, optimizer=nn.Adam([gain, *model.parameters()]), compile=compile)
    assert (gain.data != 1).all()


def test_tensor_created_by_forward_is_rejected():
    class LazyGain(nn.Sequential):
        def forward(self, x):
            if not hasattr(self, "gain"):
                self.gain = ag.Tensor(np.ones(2))
            return super().forward(x) * self.gain

    with pytest.raises(ValueError, match=r"LazyGain\.gain receives gradients"):
        train_model(LazyGain(make_mlp()), compile=False)


def test_stored_activations_are_accepted():
    class Inspected(nn.Sequential):
        def forward(self, x):
            self.input = ag.Tensor(x)
            self.output = super().forward(self.input)
            return self.output

    model, reference = Inspected(make_mlp()), make_mlp()
    for _ in range(2):
        assert train_model(model, compile=False) == train_model(reference, compile=False)
