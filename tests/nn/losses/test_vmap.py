"""Every loss gives the same values, gradients and errors under `vmap` as in a loop."""

from functools import partial

import numpy as np
import pytest

import autograd as ag
import nn
from tests.nn.helpers import assert_close, assert_vmap_matches_loop

EXAMPLE_COUNT = 5
ELEMENTWISE_LOSSES = [
    nn.mse_loss, nn.l1_loss, nn.huber_loss, nn.hinge_loss, nn.binary_cross_entropy,
    nn.binary_cross_entropy_with_logits,
]  # fmt: skip
each_reduction = pytest.mark.parametrize("reduction", ["mean", "sum", "none"])


def assert_loss_matches_loop(loss, predictions, targets):
    """Compare values and gradients, with both arguments mapped and with each one alone."""
    for function in loss, ag.grad(lambda p, t: ag.sum(loss(p, t) ** 2)):
        assert_vmap_matches_loop(function, predictions, targets)
        assert_vmap_matches_loop(lambda p, f=function: f(p, targets[0]), predictions)
        assert_vmap_matches_loop(partial(function, predictions[0]), targets)


@each_reduction
@pytest.mark.parametrize(
    "shapes", [((), ()), ((3, 2), (3, 2)), ((3, 1), (3,)), ((1,), ())], ids=str
)
@pytest.mark.parametrize("loss", ELEMENTWISE_LOSSES)
def test_elementwise_losses(loss, shapes, reduction):
    rng = np.random.default_rng(0)
    predictions, targets = (rng.uniform(size=(EXAMPLE_COUNT, *shape)) for shape in shapes)
    if loss is nn.hinge_loss:
        targets = np.where(targets > 0.5, 1, -1)
    assert_loss_matches_loop(partial(loss, reduction=reduction), predictions, targets)


@each_reduction
@pytest.mark.parametrize("shape", [(4,), (3, 4)], ids=str)
@pytest.mark.parametrize("encoding", ["integers", "floats", "column", "probabilities"])
def test_cross_entropy(encoding, shape, reduction):
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(EXAMPLE_COUNT, *shape))
    labels = rng.integers(4, size=logits.shape[:-1])
    targets = {
        "integers": labels,
        "floats": labels.astype(float),
        "column": labels[..., None],
        "probabilities": rng.uniform(size=logits.shape),
    }[encoding]
    assert_loss_matches_loop(partial(nn.cross_entropy, reduction=reduction), logits, targets)


def test_l2_penalty():
    weights = np.random.default_rng(0).normal(size=(EXAMPLE_COUNT, 3))
    assert_vmap_matches_loop(lambda w: nn.l2_penalty([w, w[0]]), weights)
    assert_close(ag.vmap(ag.grad(lambda w: nn.l2_penalty([w])))(weights), 2 * weights)


@pytest.mark.parametrize(
    ("loss", "targets", "message"),
    [
        (nn.cross_entropy, [0, 2], "2 is not a class"),
        (nn.hinge_loss, [[1, -1], [1, 3]], "not 3"),
        (nn.binary_cross_entropy, [[0, 1], [0, 3]], "not 3"),
        (nn.binary_cross_entropy_with_logits, [[0, 1], [0, 3]], "not 3"),
    ],
)
def test_invalid_target_in_one_example_is_rejected(loss, targets, message):
    with pytest.raises(ValueError, match=message):
        ag.vmap(loss)(np.full((2, 2), 0.5), np.array(targets))
