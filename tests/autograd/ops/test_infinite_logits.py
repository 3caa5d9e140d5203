"""Losses and softmax-like functions take their limits at infinite inputs."""

from math import inf, log, nan

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd as ag
import nn

bce = nn.binary_cross_entropy_with_logits
CASES = [
    (lambda x: ag.logsumexp([ag.logsumexp(x[:2]), x[2]]), [-inf, -inf, 2], 2, [0, 0, 1]),
    (lambda x: np.logaddexp(np.logaddexp(x[0], x[1]), x[2]), [-inf, -inf, 2], 2, [0, 0, 1]),
    (lambda x: ag.logsumexp(ag.logsumexp(x, 1)), [[-inf, -inf], [-inf, 2]], 2, [[0, 0], [0, 1]]),
    (ag.logsumexp, [-inf, -inf], -inf, [0.5, 0.5]),
    (ag.logsumexp, [inf, inf, 2], inf, [0.5, 0.5, 0]),
    (ag.logsumexp, [inf, 2, -inf], inf, [1, 0, 0]),
    (lambda x: np.logaddexp(x[0], x[1]), [inf, inf], inf, [0.5, 0.5]),
    (lambda x: np.logaddexp(x[0], x[1]), [inf, -inf], inf, [1, 0]),
    (lambda x: ag.softmax(x)[0], [2, -inf], 1, [0, 0]),
    (lambda x: ag.log_softmax(x)[1], [2, -inf], -inf, [-1, 1]),
    (lambda x: nn.cross_entropy(x, 0), [2, -inf], 0, [0, 0]),
    (lambda x: nn.cross_entropy(x, 1), [2, -inf], inf, [1, -1]),
    (lambda x: nn.cross_entropy(x, [0.5, 0.5, 0]), [0, 0, -inf], log(2), [0, 0, 0]),
    (lambda x: bce(x, [0]), [-inf], 0, [0]),
    (lambda x: bce(x, [1]), [inf], 0, [0]),
    (lambda x: bce(x, [1]), [-inf], inf, [-1]),
    (lambda x: bce(x, [0.25]), [inf], inf, [0.75]),
    (lambda x: nn.hinge_loss(x, [1, -1]), [inf, -inf], 0, [0, 0]),
    (lambda x: nn.huber_loss(x, [0]), [-inf], inf, [-1]),
    (lambda x: nn.l1_loss(x, [0]), [inf], inf, [1]),
    (lambda x: nn.ELU()(x).sum(), [-inf], -1, [0]),
    (lambda x: nn.Softplus()(x).sum(), [-inf, inf], inf, [0, 1]),
    # NaN, as in PyTorch. These must not look like a result.
    (lambda x: ag.softmax(x)[0], [-inf, -inf], nan, [nan, nan]),
    (lambda x: ag.softmax(x)[0], [inf, inf, 0], nan, [nan, nan, nan]),
    (lambda x: ag.softmax(x)[0], [inf, 0], nan, [nan, nan]),
    (lambda x: bce(x, [0]), [nan], nan, [nan]),
]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("f", "x", "value", "gradient"), CASES)
def test_value_and_gradient(f, x, value, gradient, dtype):
    x, differentiate = np.array(x, dtype), ag.value_and_grad(f)
    with np.errstate(all="ignore" if np.isnan(value) else "raise"):
        results = [differentiate(x), ag.compile(differentiate, np.ones_like(x))(x)]
        tangent = ag.jvp(f, (x,), (np.ones_like(x),))[1]
    for result in results:
        assert_allclose(result[0], value, 1e-6)
        assert_allclose(result[1], gradient, 1e-6)
    assert_allclose(tangent, np.sum(gradient), 1e-6)


@pytest.mark.parametrize(("f", "x"), [case[:2] for case in CASES[:3]])
def test_impossible_paths_have_zero_curvature(f, x):
    assert not ag.hessian(f)(np.array(x)).any()


def test_infinite_logit_of_a_value():
    logit = ag.Value(-inf)
    loss = bce(logit, 0)
    loss.backward()
    assert (loss.data, logit.grad) == (0, 0)


def test_infinite_logits_in_a_large_array():
    x = np.tile([[inf, 0], [-inf, 0]], (5000, 1))
    assert_allclose(ag.grad(lambda x: ag.logsumexp(x, 1).sum())(x), np.tile(np.eye(2), (5000, 1)))
    assert_allclose(bce(x, x > 0, "none"), np.tile([0, log(2)], (10000, 1)))
