"""`fit` records the kind of the model's outputs."""

import pickle
from functools import partial

import pytest

import nn

X, y = nn.datasets.moons(20)


@pytest.mark.parametrize(
    ("loss", "targets", "expected"),
    [
        (nn.binary_cross_entropy_with_logits, y, "logits"),
        (nn.binary_cross_entropy, y, "probabilities"),
        (nn.hinge_loss, 2 * y - 1, "margins"),
        (nn.mse_loss, y, "values"),
        (partial(nn.huber_loss, delta=2.0), y, "values"),
        (lambda prediction, target: prediction.sum(), y, None),
    ],
)
def test_output_kind_comes_from_the_last_loss_and_is_picklable(loss, targets, expected):
    last_layer = nn.Sigmoid() if expected == "probabilities" else nn.Identity()
    model = nn.Sequential(nn.Linear(2, 1), last_layer)
    assert model._output_kind is None
    nn.fit(model, X, y, loss=nn.l1_loss, epochs=1, compile=False)
    nn.fit(model, X, targets, loss=loss, epochs=1, compile=False)
    assert pickle.loads(pickle.dumps(model))._output_kind == expected
    assert (model[1:]._output_kind, model[:1]._output_kind) == (expected, None)


def test_failed_fit_keeps_the_output_kind():
    model = nn.Linear(2, 1)
    nn.fit(model, X, y, loss=nn.mse_loss, epochs=1, compile=False)
    with pytest.raises(ValueError, match="takes targets -1 and 1"):
        nn.fit(model, X, y, loss=nn.hinge_loss, epochs=1, compile=False)
    assert model._output_kind == "values"
